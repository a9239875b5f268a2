#include "taper/formats/pt2/unpickler.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>

#include "taper/core/base/fail.h"
#include "taper/formats/io/limits.h"
#include "taper/formats/pt2/damaged.h"

namespace taper::detail::pt2 {
namespace {

/// Pickle's stack machine.
class Unpickler {
 public:
  Unpickler(std::string_view& program, PickledObjects& objects)
      : rest_(program), objects_(objects) {}

  size_t run() {
    while (true) {
      spend(1);
      const char code = take(1).front();
      if (code == '.') return pop();
      if (!push_literal(code) && !fill_container(code) && !make_object(code)) step(code);
    }
  }

 private:
  using Kind = PickledObject::Kind;

  void spend(size_t instructions) { limits::pickle_instructions.check(spent_ += instructions); }

  std::string_view take(uint64_t bytes) {
    if (bytes > rest_.size()) bad_pickle("ends too early");
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  std::string_view take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return line;
  }

  uint64_t take_unsigned(size_t bytes) {
    uint64_t value = 0;
    take(bytes).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  /// An integer of over 64 bits, such as a seed, is of no use but no reason to fail either.
  void push_signed(size_t bytes) {
    const uint64_t low = take_unsigned(bytes);
    if (bytes > sizeof low) return push({});
    const size_t unused = bytes == 0 ? 0 : 8 * (sizeof low - bytes);
    push({Kind::Number, static_cast<int64_t>(low << unused) >> unused});
  }

  void push_decimal(std::string_view digits) {
    if (digits == "00" || digits == "01") return push({Kind::Number, digits == "01"});
    int64_t value = 0;
    const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    push(result.ec == std::errc() ? PickledObject{Kind::Number, value} : PickledObject{});
  }

  void push(PickledObject object) {
    stack_.push_back(objects_.size());
    objects_.push_back(std::move(object));
  }

  size_t top() const {
    if (stack_.size() <= (marks_.empty() ? 0 : marks_.back())) bad_pickle("lacks an operand");
    return stack_.back();
  }

  size_t pop() {
    const size_t object = top();
    stack_.pop_back();
    return object;
  }

  std::vector<size_t> pop(size_t count) {
    std::vector<size_t> items(count);
    for (size_t i = count; i-- > 0;) items[i] = pop();
    return items;
  }

  std::vector<size_t> pop_to_mark() {
    if (marks_.empty()) bad_pickle("lacks a mark");
    std::vector<size_t> items = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  /// A pickle can recall one large container any number of times, so each copy counts.
  template <class T>
  std::vector<T> copy_of(const std::vector<T>& contents) {
    spend(contents.size());
    return contents;
  }

  std::vector<size_t> items_of(size_t sequence) {
    return copy_of(expect_kind(Kind::Sequence, objects_, sequence).items);
  }

  /// The container on top of the stack. An instance may derive from either kind.
  PickledObject& filled(Kind kind) {
    if (objects_[top()].kind != Kind::Instance) expect_kind(kind, objects_, top());
    return objects_[top()];
  }

  void append(const std::vector<size_t>& added) {
    std::vector<size_t>& items = filled(Kind::Sequence).items;
    items.insert(items.end(), added.begin(), added.end());
  }

  void set_items(const std::vector<size_t>& added) {
    if (added.size() % 2 != 0) bad_pickle("has a key without a value");
    auto& entries = filled(Kind::Dict).entries;
    for (size_t i = 0; i < added.size(); i += 2) entries.emplace_back(added[i], added[i + 1]);
  }

  bool push_literal(char code) {
    const auto text = [&](size_t length_bytes) {
      push({.kind = Kind::Text, .text = take(take_unsigned(length_bytes))});
    };
    switch (code) {
      case 'N': push({}); break;
      case '\x88': push({Kind::Number, true}); break;
      case '\x89': push({Kind::Number, false}); break;
      case 'K': push({Kind::Number, take_unsigned(1)}); break;
      case 'M': push({Kind::Number, take_unsigned(2)}); break;
      case 'J': push_signed(4); break;
      case '\x8a': push_signed(take_unsigned(1)); break;
      case '\x8b': push_signed(take_unsigned(4)); break;
      case 'I':
      case 'L': push_decimal(take_line()); break;
      case 'G':
        push({Kind::Number, std::bit_cast<double>(__builtin_bswap64(take_unsigned(8)))});
        break;
      case 'C':
      case 'U':
      case '\x8c': text(1); break;
      case 'B':
      case 'T':
      case 'X': text(4); break;
      case '\x8d':
      case '\x8e':
      case '\x96': text(8); break;
      case ')':
      case ']':
      case '\x8f': push({Kind::Sequence}); break;
      case '}': push({Kind::Dict}); break;
      default: return false;
    }
    return true;
  }

  bool fill_container(char code) {
    switch (code) {
      case '(': marks_.push_back(stack_.size()); break;
      case 't':
      case '\x91': push({.kind = Kind::Sequence, .items = pop_to_mark()}); break;
      case '\x85':
      case '\x86':
      case '\x87': push({.kind = Kind::Sequence, .items = pop(code - '\x84')}); break;
      case 'a': append(pop(1)); break;
      case 'e':
      case '\x90': append(pop_to_mark()); break;
      case 's': set_items(pop(2)); break;
      case 'u': set_items(pop_to_mark()); break;
      default: return false;
    }
    return true;
  }

  bool make_object(char code) {
    switch (code) {
      case 'c': {
        const std::string_view module = take_line();
        push({.kind = Kind::Global, .text = module, .name = take_line()});
        break;
      }
      case '\x93': {
        const std::string_view name = expect_kind(Kind::Text, objects_, pop()).text;
        const std::string_view module = expect_kind(Kind::Text, objects_, pop()).text;
        push({.kind = Kind::Global, .text = module, .name = name});
        break;
      }
      case '\x82':
      case '\x83':
      case '\x84':  // A global by its number in `copyreg`.
        take(size_t{1} << (code - '\x82'));
        push({Kind::Global});
        break;
      case 'Q': push({.kind = Kind::Reference, .items = items_of(pop())}); break;
      case 'R':
      case '\x81':
      case '\x92': {
        const std::vector<size_t> parts = pop(code == '\x92' ? 3 : 2);
        push_call(parts[0], items_of(parts[1]));
        if (parts.size() == 3) set_state(parts[2]);  // The keyword arguments.
        break;
      }
      case 'o': {
        const std::vector<size_t> parts = pop_to_mark();
        if (parts.empty()) bad_pickle("lacks an operand");
        push_call(parts[0], {parts.begin() + 1, parts.end()});
        break;
      }
      case 'b': set_state(pop()); break;
      default: return false;
    }
    return true;
  }

  void step(char code) {
    switch (code) {
      case '\x80': take(1); break;  // The protocol.
      case '\x95': take(8); break;  // The length of a frame.
      case 'q': memo_[take_unsigned(1)] = top(); break;
      case 'r': memo_[take_unsigned(4)] = top(); break;
      case '\x94': memo_.emplace(memo_.size(), top()); break;
      case 'h': recall(take_unsigned(1)); break;
      case 'j': recall(take_unsigned(4)); break;
      case '0': pop(); break;
      case '1': pop_to_mark(); break;
      case '2': stack_.push_back(top()); break;
      default:
        if (std::string_view("dlpPV").find(code) != std::string_view::npos) {
          fail<IoError>(
              "its pickle has protocol 0, from which PyTorch cannot load tensors either. Save it "
              "again without pickle_protocol=0.");
        }
        bad_pickle(fmt::format("has the instruction {:#04x}", static_cast<uint8_t>(code)));
    }
  }

  void recall(uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) bad_pickle("refers to an object that it has not made");
    stack_.push_back(found->second);
  }

  void push_call(size_t callee, std::vector<size_t> arguments) {
    PickledObject made{.kind = Kind::Instance, .items = std::move(arguments)};
    const auto name_after = [&](size_t global) {
      if (objects_[global].kind != Kind::Global) return;
      made.text = objects_[global].text;
      made.name = objects_[global].name;
    };
    const auto is = [&](std::string_view module, std::initializer_list<std::string_view> names) {
      return made.text == module && std::ranges::count(names, made.name) != 0;
    };
    name_after(callee);
    if (is("copy_reg", {"_reconstructor"})) {  // From (class, built-in base, contents).
      name_after(item_of(made, 0));
      take_contents(made, item_of(made, 2));
    } else if (is("collections", {"defaultdict"})) {
      made = {Kind::Dict};
    } else if (is("collections", {"OrderedDict", "Counter"})) {
      made.kind = Kind::Dict;
      if (!made.items.empty()) take_contents(made, made.items[0]);
      // Python 2 passed a list of pairs.
      for (const size_t pair : std::exchange(made.items, {}))
        made.entries.emplace_back(item_of(objects_[pair], 0), item_of(objects_[pair], 1));
    } else if (is("builtins", {"set", "frozenset"}) || is("__builtin__", {"set", "frozenset"}) ||
               is("collections", {"deque"}) || is("torch", {"Size"})) {
      made.kind = Kind::Sequence;
      if (!made.items.empty()) take_contents(made, made.items[0]);
    }
    push(std::move(made));
  }

  void take_contents(PickledObject& made, size_t container) {
    made.items = copy_of(objects_[container].items);
    made.entries = copy_of(objects_[container].entries);
  }

  /// The state is a dict of attributes, a pair of those for a class with slots, or whatever the
  /// class chose. That of a plain container, such as a state dict's `_metadata`, is of no use.
  void set_state(size_t state) {
    PickledObject& object = objects_[top()];
    if (object.kind != Kind::Instance) return;
    const auto is_attributes = [&](size_t part) {
      return objects_[part].kind == Kind::Dict || objects_[part].kind == Kind::None;
    };
    const bool is_pair =
        objects_[state].kind == Kind::Sequence && objects_[state].items.size() == 2;
    const std::vector<size_t> parts = is_pair ? objects_[state].items : std::vector{state};
    if (!std::ranges::all_of(parts, is_attributes)) return object.items.push_back(state);
    for (const size_t part : parts) {
      const auto attributes = copy_of(objects_[part].entries);
      object.entries.insert(object.entries.end(), attributes.begin(), attributes.end());
    }
  }

  std::string_view& rest_;
  PickledObjects& objects_;
  std::vector<size_t> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, size_t> memo_;
  uint64_t spent_ = 0;
};

}  // namespace

size_t unpickle(std::string_view& program, PickledObjects& objects) {
  return Unpickler(program, objects).run();
}

void bad_pickle(std::string_view how) { damaged(fmt::format("its pickle {}", how)); }

const PickledObject& expect_kind(PickledObject::Kind kind, const PickledObjects& objects,
                                 size_t position) {
  if (objects[position].kind != kind) bad_pickle("has an operand of the wrong kind");
  return objects[position];
}

size_t item_of(const PickledObject& object, size_t position) {
  if (position >= object.items.size()) bad_pickle("has a tuple that is too short");
  return object.items[position];
}

}  // namespace taper::detail::pt2

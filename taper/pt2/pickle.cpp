#include "taper/pt2/pickle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "taper/base/fail.h"
#include "taper/base/printable.h"
#include "taper/io/limits.h"
#include "taper/pt2/damaged.h"
#include "taper/pt2/storages.h"

namespace taper::detail::pt2 {
namespace {

using Kind = Pickle::Object::Kind;

/// In the order of DType.
constexpr std::array<std::string_view, all_dtypes.size()> storage_classes = {
    "BoolStorage", "ByteStorage", "CharStorage",     "ShortStorage", "IntStorage",
    "LongStorage", "HalfStorage", "BFloat16Storage", "FloatStorage", "DoubleStorage"};

enum class Builder : uint8_t { Dict, Sequence, Tensor, Parameter, Decorated, None };

/// The globals that a pickle may name, with what calling one means here.
std::optional<Builder> builder_of(std::string_view module, std::string_view name) {
  static const std::map<std::pair<std::string_view, std::string_view>, Builder> known = {
      {{"collections", "OrderedDict"}, Builder::Dict},
      {{"torch", "Size"}, Builder::Sequence},
      {{"builtins", "set"}, Builder::Sequence},
      {{"__builtin__", "set"}, Builder::Sequence},
      {{"torch._utils", "_rebuild_tensor_v2"}, Builder::Tensor},
      {{"torch._utils", "_rebuild_parameter"}, Builder::Parameter},
      {{"torch._utils", "_rebuild_parameter_with_state"}, Builder::Parameter},
      {{"torch._tensor", "_rebuild_from_type_v2"}, Builder::Decorated},
      {{"torch", "Tensor"}, Builder::None},
  };
  if (module == "torch" && std::ranges::count(storage_classes, name) != 0) return Builder::None;
  const auto found = known.find({module, name});
  return found != known.end() ? std::optional(found->second) : std::nullopt;
}

[[noreturn]] void bad_pickle(std::string_view how) { damaged(fmt::format("its pickle {}", how)); }

}  // namespace

/// Pickle's stack machine, for protocols 2 to 5.
class Pickle::Machine {
 public:
  Machine(std::string_view program, const Zip& zip, std::vector<Object>& objects)
      : rest_(program), storages_(zip), objects_(objects) {}

  size_t run() {
    for (size_t count = 1;; ++count) {
      limits::pickle_instructions.check(count);
      const char code = take(1).front();
      if (code == '.') return pop();
      if (!push_literal(code) && !fill_container(code)) step(code);
    }
  }

 private:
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

  void push(Object object) {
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

  Object& as(Kind kind, size_t object) {
    if (objects_[object].kind != kind) bad_pickle("has an operand of the wrong kind");
    return objects_[object];
  }

  size_t item(size_t sequence, size_t position) {
    const std::vector<size_t>& items = as(Kind::Sequence, sequence).items;
    if (position >= items.size()) bad_pickle("has a tuple that is too short");
    return items[position];
  }

  SymInt integer(size_t object) {
    const Scalar& number = as(Kind::Number, object).number;
    if (number.dtype() == DType::Float64) bad_pickle("has a float in place of an integer");
    return number.to_int();
  }

  Shape integers(size_t sequence) {
    const std::vector<size_t>& items = as(Kind::Sequence, sequence).items;
    limits::rank.check(items.size());
    Shape list;
    for (const size_t object : items) list.push_back(integer(object));
    return list;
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
      case 'G':
        push({Kind::Number, std::bit_cast<double>(__builtin_bswap64(take_unsigned(8)))});
        break;
      case 'C':
      case 'U':
      case '\x8c': text(1); break;
      case 'B':
      case 'T':
      case 'X': text(4); break;
      case '\x8d': text(8); break;
      case ')':
      case ']':
      case '\x8f': push({Kind::Sequence}); break;
      case '}': push({Kind::Dict}); break;
      default: return false;
    }
    return true;
  }

  bool fill_container(char code) {
    const auto extend = [&](Kind kind, const std::vector<size_t>& added) {
      if (kind == Kind::Dict && added.size() % 2 != 0) bad_pickle("has a key without a value");
      std::vector<size_t>& items = as(kind, top()).items;
      items.insert(items.end(), added.begin(), added.end());
    };
    switch (code) {
      case '(': marks_.push_back(stack_.size()); break;
      case 't': push({.kind = Kind::Sequence, .items = pop_to_mark()}); break;
      case '\x85':
      case '\x86':
      case '\x87': push({.kind = Kind::Sequence, .items = pop(code - '\x84')}); break;
      case 'a': extend(Kind::Sequence, pop(1)); break;
      case 'e':
      case '\x90': extend(Kind::Sequence, pop_to_mark()); break;
      case 's': extend(Kind::Dict, pop(2)); break;
      case 'u': extend(Kind::Dict, pop_to_mark()); break;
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
      case 'b': pop(); break;  // An object's attributes, such as the `_metadata` of a state dict.
      case 'c': {
        const std::string_view module = take_line();
        push_global(module, take_line());
        break;
      }
      case '\x93': {
        const std::vector<size_t> parts = pop(2);
        push_global(as(Kind::Text, parts[0]).text, as(Kind::Text, parts[1]).text);
        break;
      }
      case 'Q': {
        const size_t id = pop();
        push({.kind = Kind::Storage,
              .text = as(Kind::Text, item(id, 2)).text,
              .name = as(Kind::Global, item(id, 1)).name});
        break;
      }
      case 'R': {
        const std::vector<size_t> parts = pop(2);
        build(parts[0], parts[1]);
        break;
      }
      default: bad_pickle(fmt::format("has the instruction {:#04x}", static_cast<uint8_t>(code)));
    }
  }

  void recall(uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) bad_pickle("refers to an object that it has not made");
    stack_.push_back(found->second);
  }

  void push_global(std::string_view module, std::string_view name) {
    if (!builder_of(module, name)) {
      fail<IoError>(
          "its pickle names {}, and Taper reads only plain real tensors and containers and runs no "
          "code. Save just those, such as model.state_dict().",
          printable(fmt::format("{:.100}.{:.100}", module, name)));
    }
    push({.kind = Kind::Global, .text = module, .name = name});
  }

  Builder builder(size_t global) {
    const Object& object = as(Kind::Global, global);
    return *builder_of(object.text, object.name);
  }

  void build(size_t global, size_t arguments) {
    switch (builder(global)) {
      case Builder::Dict:
        if (!as(Kind::Sequence, arguments).items.empty()) bad_pickle("fills a dict by a call");
        return push({Kind::Dict});
      case Builder::Sequence: return stack_.push_back(item(arguments, 0));
      case Builder::Tensor: return push_stored(arguments);
      case Builder::Parameter:
        return push_tensor(shallow_alias(as(Kind::Tensor, item(arguments, 0)).tensor),
                           item(arguments, 1));
      case Builder::Decorated:
        if (builder(item(arguments, 0)) == Builder::Tensor) return push_stored(item(arguments, 2));
        break;
      case Builder::None: break;
    }
    bad_pickle("calls something that is not a function");
  }

  /// From (storage, offset, sizes, strides, requires_grad, hooks, metadata).
  void push_stored(size_t arguments) {
    const Object& storage = as(Kind::Storage, item(arguments, 0));
    const auto position =
        std::ranges::find(storage_classes, storage.name) - storage_classes.begin();
    if (position == std::ssize(storage_classes)) bad_pickle("has a storage without a dtype");
    // The metadata marks a negated view, whose memory does not hold its values.
    const std::vector<size_t>& all = objects_[arguments].items;
    if (all.size() > 6 && !objects_[all[6]].items.empty()) {
      fail<IoError>("it holds a negated view. Save tensor.resolve_neg() instead.");
    }
    const TensorType type{all_dtypes[position], integers(item(arguments, 2)),
                          integers(item(arguments, 3)), integer(item(arguments, 1))};
    push_tensor(storages_.view(fmt::format("data/{:.200}", storage.text), type),
                item(arguments, 4));
  }

  void push_tensor(const Tensor& tensor, size_t requires_grad) {
    if (integer(requires_grad) != 0 && is_floating(tensor.dtype())) tensor.requires_grad_();
    push({.kind = Kind::Tensor, .tensor = tensor});
  }

  std::string_view rest_;
  Storages storages_;
  std::vector<Object>& objects_;
  std::vector<size_t> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, size_t> memo_;
};

Pickle::Pickle(Zip archive) {
  archive.enter(archive.folder_of("data.pkl").value_or(""));
  expect_little_endian(archive);
  program_ = std::make_unique<const std::string>(archive.read_text("data.pkl"));
  root_ = Machine(*program_, archive, objects_).run();
}

std::string Pickle::key_text(size_t key) const {
  const Object& object = objects_[key];
  return object.kind == Kind::Number ? to_string(object.number) : std::string(object.text);
}

const Pickle::Object* Pickle::child(const Object& container, std::string_view key,
                                    size_t position) const {
  const std::vector<size_t>& items = container.items;
  if (container.kind != Kind::Dict) {
    return position < items.size() ? &objects_[items[position]] : nullptr;
  }
  for (size_t i = 0; i < items.size(); i += 2) {
    const Object& found = objects_[items[i]];
    if (found.kind == Kind::Number ? key_text(items[i]) == key : found.text == key) {
      return &objects_[items[i + 1]];
    }
  }
  return nullptr;
}

StateDict Pickle::tensors() const {
  // A container may hold itself, or be shared so often that its paths are countless.
  constexpr size_t most_bytes = size_t{1} << 27;
  size_t bytes = 0;
  StateDict tensors;
  std::vector<std::pair<std::string, size_t>> pending = {{"", root_}};
  while (!pending.empty()) {
    const auto [path, position] = std::move(pending.back());
    pending.pop_back();
    const Object& object = objects_[position];
    if (object.kind == Kind::Tensor && !tensors.emplace(path, object.tensor).second) {
      fail<IoError>("two of its tensors would be named {:.200?}. Rename one.", path);
    }
    const bool is_dict = object.kind == Kind::Dict;
    for (size_t i = is_dict ? 1 : 0; i < object.items.size(); i += is_dict ? 2 : 1) {
      const std::string key = is_dict ? key_text(object.items[i - 1]) : std::to_string(i);
      pending.emplace_back(
          position == root_ && path.empty() ? key : fmt::format("{}.{}", path, key),
          object.items[i]);
      bytes += sizeof(Object) + pending.back().first.size();
      if (bytes > most_bytes) bad_pickle("has containers without end");
    }
  }
  return tensors;
}

}  // namespace taper::detail::pt2

#include "taper/formats/pt2/pickle.h"

#include <algorithm>
#include <map>
#include <set>

#include "taper/core/base/fail.h"
#include "taper/core/base/printable.h"
#include "taper/formats/io/limits.h"
#include "taper/formats/pt2/pickled_tensors.h"

namespace taper::detail::pt2 {
namespace {

bool is_tensor_object(const PickledObject& object) {
  return object.kind == PickledObject::Kind::Tensor ||
         object.kind == PickledObject::Kind::UnreadableTensor;
}

const PickledObject* value_under(const PickledObjects& objects, const PickledObject& container,
                                 std::string_view key) {
  for (const auto& [name, value] : container.entries) {
    const PickledObject& found = objects[name];
    if (found.kind == PickledObject::Kind::Number ? to_string(found.number) == key
                                                  : found.text == key) {
      return &objects[value];
    }
  }
  return nullptr;
}

/// For each object, whether a tensor can be reached from it.
std::vector<bool> lead_to_tensors(const PickledObjects& objects) {
  std::vector<std::pair<size_t, size_t>> holders;  // Each after what it holds.
  std::vector<size_t> pending;
  for (size_t i = 0; i < objects.size(); ++i) {
    if (is_tensor_object(objects[i])) pending.push_back(i);
    for (const size_t item : objects[i].items) holders.emplace_back(item, i);
    for (const auto& [key, value] : objects[i].entries) holders.emplace_back(value, i);
  }
  std::ranges::sort(holders);
  std::vector<bool> leads(objects.size());
  while (!pending.empty()) {
    const size_t held = pending.back();
    pending.pop_back();
    if (leads[held]) continue;
    leads[held] = true;
    auto holder = std::ranges::lower_bound(holders, std::pair(held, size_t{0}));
    for (; holder != holders.end() && holder->first == held; ++holder)
      pending.push_back(holder->second);
  }
  return leads;
}

/// Finds and names tensors, depth first. Configurations and trainers refer back to their owners, so
/// it never enters an object from within itself.
class TensorSearch {
 public:
  explicit TensorSearch(const PickledObjects& objects)
      : objects_(objects), leads_(lead_to_tensors(objects)), is_closed_(objects.size()) {}

  std::vector<SavedTensor> run(size_t start) {
    pending_.push_back({.object = start});
    while (!pending_.empty()) {
      const Step step = std::move(pending_.back());
      pending_.pop_back();
      if (step.reopens) {
        is_closed_[step.object] = false;
      } else if (is_tensor_object(objects_[step.object])) {
        record(step);
      } else if (!is_closed_[step.object]) {
        enter(step);
      }
    }
    return std::move(found_);
  }

 private:
  using Kind = PickledObject::Kind;

  struct Step {
    size_t object = 0;
    /// Empty at the start, and otherwise ending in a dot.
    std::string path;
    size_t container = 0;
    bool is_in_module = false;
    /// Marks the end of the object's contents.
    bool reopens = false;
  };

  /// Containers can be shared so often that the paths through them are countless.
  void spend(size_t bytes) {
    spent_ += bytes;
    if (spent_ > size_t{1} << 28) bad_pickle("has containers without end");
  }

  void record(const Step& step) {
    const std::string name = step.path.substr(0, step.path.size() - 1);
    const auto [named, is_new] = named_.emplace(name, step.object);
    if (named->second != step.object)
      fail<IoError>("two of its tensors would be named {:.200?}. Rename one.", name);
    const PickledObject& object = objects_[step.object];
    if (is_new)
      found_.push_back({name, object.tensor, printable(object.text.substr(0, 40)), step.container});
  }

  void enter(const Step& step) {
    const PickledObject& object = objects_[step.object];
    spend(8 * (object.items.size() + object.entries.size()));
    const bool is_module = object.kind == Kind::Instance &&
                           value_under(objects_, object, "_parameters") != nullptr &&
                           value_under(objects_, object, "_modules") != nullptr;
    is_closed_[step.object] = true;
    if (is_module || object.kind != Kind::Instance)
      pending_.push_back({.object = step.object, .reopens = true});

    const size_t first = pending_.size();
    const Step holder{.path = step.path,
                      .container = is_module && step.is_in_module ? step.container : step.object,
                      .is_in_module = is_module};
    if (is_module) {
      add_state(holder, object);
    } else {
      for (size_t i = 0; i < object.items.size(); ++i) {
        if (leads_[object.items[i]]) add(holder, std::to_string(i), object.items[i]);
      }
      add_entries(holder, object, {});
    }
    std::reverse(pending_.begin() + static_cast<ptrdiff_t>(first), pending_.end());
  }

  void add_state(const Step& holder, const PickledObject& module) {
    std::set<std::string_view> transient;
    if (const auto* names = value_under(objects_, module, "_non_persistent_buffers_set")) {
      for (const size_t name : names->items) {
        spend(8 + objects_[name].text.size());
        transient.insert(objects_[name].text);
      }
    }
    for (const char* group : {"_parameters", "_buffers", "_modules"}) {
      if (const auto* parts = value_under(objects_, module, group)) {
        spend(8 * parts->entries.size());
        add_entries(holder, *parts, transient);
      }
    }
  }

  void add_entries(const Step& holder, const PickledObject& dict,
                   const std::set<std::string_view>& left_out) {
    for (size_t i = 0; i < dict.entries.size(); ++i) {
      const auto [position, value] = dict.entries[i];
      const PickledObject& key = objects_[position];
      if (!leads_[value]) continue;
      if (key.kind != Kind::Text) {
        // An optimizer keys its state by the parameters themselves.
        add(holder, key.kind == Kind::Number ? to_string(key.number) : fmt::format("#{}", i),
            value);
        continue;
      }
      spend(key.text.size());
      if (!left_out.contains(key.text)) add(holder, key.text, value);
    }
  }

  void add(const Step& holder, std::string_view key, size_t object) {
    spend(sizeof(Step) + sizeof(SavedTensor) + holder.path.size() + key.size());
    pending_.push_back(
        {object, fmt::format("{}{}.", holder.path, key), holder.container, holder.is_in_module});
  }

  const PickledObjects& objects_;
  std::vector<bool> leads_;
  std::vector<bool> is_closed_;
  std::vector<Step> pending_;
  std::map<std::string, size_t> named_;
  std::vector<SavedTensor> found_;
  size_t spent_ = 0;
};

[[noreturn]] void refuse_tensor(std::string_view subject, std::string_view kind) {
  fail<IoError>(
      "{} is {}, which Taper cannot read. Convert it to a plain real tensor before saving.",
      subject, kind);
}

}  // namespace

const Tensor& SavedTensor::value() const {
  if (!tensor.defined())
    refuse_tensor(fmt::format("the tensor {:?}", name.substr(0, 200)), unreadable);
  return tensor;
}

Pickle::Pickle(Zip archive) {
  archive.enter(archive.folder_of("data.pkl").value_or(""));
  expect_little_endian(archive);
  program_ = std::make_unique<const std::string>(archive.read_text("data.pkl"));
  std::string_view rest = *program_;
  root_ = unpickle(rest, objects_);
  Storages storages(archive);
  rebuild_tensors(objects_, storages);
}

Pickle::Pickle(const InputFile& file)
    // Only reading the pickles tells where they end.
    : program_(std::make_unique<const std::string>(
          file.read(0, std::min(file.size(), limits::description_bytes.most)))) {
  std::string_view rest = *program_;
  // A magic number, a version, and a description of the machine.
  for (int i = 0; i < 3; ++i) unpickle(rest, objects_);
  root_ = unpickle(rest, objects_);
  const size_t keys = unpickle(rest, objects_);
  Storages storages = legacy_storages(file, program_->size() - rest.size(), objects_, keys);
  rebuild_tensors(objects_, storages);
}

bool Pickle::is_legacy(const InputFile& file) {
  // The magic number, in binary and as protocol 1 writes it.
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 32));
  return start.find("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") != std::string::npos ||
         start.starts_with("L119547037146038801333356L");
}

const Pickle::Object& Pickle::readable(size_t position) const {
  const Object& object = objects_[position];
  if (object.kind == Object::Kind::UnreadableTensor)
    refuse_tensor("a tensor", printable(object.text.substr(0, 40)));
  return object;
}

const Pickle::Object* Pickle::child(const Object& container, std::string_view key,
                                    size_t position) const {
  if (container.entries.empty())
    return position < container.items.size() ? &readable(container.items[position]) : nullptr;
  const Object* value = value_under(objects_, container, key);
  return value != nullptr ? &readable(value - objects_.data()) : nullptr;
}

std::vector<SavedTensor> Pickle::tensors_in(const Object& object) const {
  return TensorSearch(objects_).run(&object - objects_.data());
}

StateDict Pickle::by_name(const std::vector<SavedTensor>& saved) {
  StateDict tensors;
  for (const SavedTensor& one : saved) tensors.emplace(one.name, one.value());
  return tensors;
}

}  // namespace taper::detail::pt2

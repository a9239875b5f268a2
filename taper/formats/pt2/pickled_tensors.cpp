#include "taper/formats/pt2/pickled_tensors.h"

#include <algorithm>
#include <array>

#include "taper/core/base/fail.h"
#include "taper/formats/io/limits.h"
#include "taper/formats/pt2/damaged.h"

namespace taper::detail::pt2 {
namespace {

/// In the order of DType. The newer dtypes have untyped storages.
constexpr auto storage_classes = text_for_each_dtype(
    "BoolStorage", "ByteStorage", "CharStorage", "ShortStorage", "IntStorage", "LongStorage",
    "HalfStorage", "BFloat16Storage", "FloatStorage", "DoubleStorage", "ComplexFloatStorage",
    "ComplexDoubleStorage", "", "", "", "", "", "", "", "");

/// From the reference ("storage", class, key, device, size).
struct StorageId {
  StorageId(const PickledObjects& objects, const PickledObject& reference)
      : type(expect_kind(PickledObject::Kind::Global, objects, item_of(reference, 1)).name),
        entry(entry_of(objects, item_of(reference, 2))) {}

  static std::string entry_of(const PickledObjects& objects, size_t key) {
    const std::string_view text = expect_kind(PickledObject::Kind::Text, objects, key).text;
    return fmt::format("data/{}", text.substr(0, 200));
  }

  std::optional<DType> dtype() const {
    const auto position = std::ranges::find(storage_classes, type) - storage_classes.begin();
    if (type.empty() || position == std::ssize(storage_classes)) return std::nullopt;
    return all_dtypes[position];
  }

  uint64_t element_bytes() const {
    if (const std::optional<DType> known = dtype()) return itemsize(*known);
    return type == "QInt32Storage" ? 4 : 1;
  }

  std::string_view type;
  std::string entry;
};

class TensorBuilder {
 public:
  TensorBuilder(const PickledObjects& objects, Storages& storages)
      : objects_(objects), storages_(storages) {}

  /// Nothing if the call makes no tensor.
  std::optional<PickledObject> build(const PickledObject& call) {
    if (call.text != "torch._tensor" || !call.name.starts_with("_rebuild_from_type"))
      return build(call, call);
    // A subclass, or a tensor with attributes, from (function, class, arguments, attributes).
    return build(at(call, 0), at(call, 2)).value_or(unreadable("of a class with its own format"));
  }

 private:
  using Kind = PickledObject::Kind;

  static PickledObject unreadable(std::string_view what) {
    return {.kind = Kind::UnreadableTensor, .text = what};
  }

  const PickledObject& at(const PickledObject& container, size_t position) const {
    return objects_[item_of(container, position)];
  }

  SymInt integer(size_t object) const {
    const Scalar& number = expect_kind(Kind::Number, objects_, object).number;
    if (number.dtype() == DType::Float64) bad_pickle("has a float in place of an integer");
    return number.to_int();
  }

  Shape integers(size_t sequence) const {
    const std::vector<size_t>& items = expect_kind(Kind::Sequence, objects_, sequence).items;
    limits::rank.check(items.size());
    Shape list;
    for (const size_t object : items) list.push_back(integer(object));
    return list;
  }

  std::optional<PickledObject> build(const PickledObject& function,
                                     const PickledObject& arguments) {
    constexpr std::string_view prefix = "_rebuild_";
    if (function.text != "torch._utils" || !function.name.starts_with(prefix)) return std::nullopt;
    const std::string_view what = function.name.substr(prefix.size());
    if (what == "tensor" || what == "tensor_v2") return stored(arguments, std::nullopt);
    if (what == "parameter" || what == "parameter_with_state") return around(arguments, 1);
    if (what == "device_tensor_from_cpu_tensor") return around(arguments, 3);
    if (what == "tensor_v3") {
      const std::string_view name = at(arguments, 6).name;
      const auto* dtype =
          std::ranges::find(all_dtypes, name, [](DType d) { return dtype_traits(d).name; });
      return dtype != all_dtypes.end() ? stored(arguments, *dtype) : unreadable(name);
    }
    if (what == "sparse_tensor") return unreadable("sparse");
    if (what == "qtensor") return unreadable("quantized");
    if (what == "nested_tensor") return unreadable("nested");
    if (what == "meta_tensor_no_storage") return unreadable("from the meta device");
    return unreadable("of a class with its own format");
  }

  /// From (storage, offset, sizes, strides), and then maybe (requires_grad, hooks, metadata). An
  /// untyped storage has its `dtype` before the metadata.
  PickledObject stored(const PickledObject& arguments, std::optional<DType> dtype) {
    const PickledObject& reference = expect_kind(Kind::Reference, objects_, item_of(arguments, 0));
    const StorageId id(objects_, reference);
    const size_t metadata = dtype ? 7 : 6;
    if (!dtype) dtype = id.dtype();
    if (!dtype) bad_pickle("has a storage without a dtype");
    if (reference.items.size() > 5 && at(reference, 5).kind != Kind::None)
      return unreadable("in a view of a storage");
    TensorType type{*dtype, integers(item_of(arguments, 2)), integers(item_of(arguments, 3)),
                    integer(item_of(arguments, 1))};
    if (arguments.items.size() > metadata) {
      for (const auto& [key, value] : at(arguments, metadata).entries) {
        if (objects_[key].text != "conj" || !is_complex(*dtype))
          return unreadable("a negated view");
        type.is_conjugate = integer(value).value() != 0;
      }
    }
    return object_of(storages_.view(id.entry, type),
                     arguments.items.size() > 4 && integer(arguments.items[4]).value() != 0);
  }

  /// Another tensor for the first argument's elements.
  PickledObject around(const PickledObject& arguments, size_t requires_grad) const {
    if (at(arguments, 0).kind == Kind::UnreadableTensor) return at(arguments, 0);
    if (at(arguments, 0).kind != Kind::Tensor) return unreadable("of a class with its own format");
    return object_of(shallow_alias(at(arguments, 0).tensor),
                     integer(item_of(arguments, requires_grad)).value() != 0);
  }

  static PickledObject object_of(const Tensor& tensor, bool requires_grad) {
    if (requires_grad && is_differentiable(tensor.dtype())) tensor.requires_grad_();
    return {.kind = Kind::Tensor, .tensor = tensor};
  }

  const PickledObjects& objects_;
  Storages& storages_;
};

}  // namespace

void rebuild_tensors(PickledObjects& objects, Storages& storages) {
  TensorBuilder builder(objects, storages);
  // A call's arguments come before it.
  for (PickledObject& object : objects) {
    if (object.kind != PickledObject::Kind::Instance) continue;
    if (std::optional<PickledObject> tensor = builder.build(object)) object = std::move(*tensor);
  }
}

Storages legacy_storages(const InputFile& file, uint64_t offset, const PickledObjects& objects,
                         size_t keys) {
  using Kind = PickledObject::Kind;
  std::map<std::string, uint64_t> element_bytes;
  for (const PickledObject& object : objects) {
    // The others refer to the source code of modules.
    if (object.kind != Kind::Reference || objects[item_of(object, 0)].text != "storage") continue;
    const StorageId id(objects, object);
    element_bytes.emplace(id.entry, id.element_bytes());
  }

  std::map<std::string, Storages::Extent> extents;
  for (const size_t key : expect_kind(Kind::Sequence, objects, keys).items) {
    const auto found = element_bytes.find(StorageId::entry_of(objects, key));
    if (found == element_bytes.end()) damaged("it has a storage that nothing refers to");
    uint64_t count = 0;
    if (file.size() - offset < sizeof count) damaged("it is truncated");
    file.read(offset, &count, sizeof count);
    offset += sizeof count;
    if (count > (file.size() - offset) / found->second) damaged("it is truncated");
    extents[found->first] = {offset, count * found->second};
    offset += count * found->second;
  }
  return {file, std::move(extents)};
}

}  // namespace taper::detail::pt2

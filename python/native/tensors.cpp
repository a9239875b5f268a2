// Tensors over PyTorch's memory, and Taper's memory for PyTorch.

#include <nanobind/ndarray.h>

#include "bindings.h"
#include "taper/autograd/history.h"

namespace taper::python {
namespace {

using detail::Edge;
using detail::Storage;
using detail::TensorType;
using detail::ViewOrigin;
using Integers = std::vector<int64_t>;

Integers integers_of(const Shape& shape) {
  Integers integers;
  for (const SymInt& value : shape) integers.push_back(value.value());
  return integers;
}

void place(Storage& storage, uintptr_t address, int64_t bytes) {
  storage.data = reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
  storage.bytes = bytes;
}

Memory borrow(nb::handle owner, uintptr_t address, int64_t bytes) {
  auto storage = std::make_shared<Storage>();
  place(*storage, address, bytes);
  storage->is_borrowed = true;
  owner.inc_ref();
  storage->on_release = [owner] {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    owner.dec_ref();
  };
  return {std::move(storage)};
}

Tensor tensor_in(const Memory& memory, DType dtype, const Integers& sizes, const Integers& strides,
                 int64_t offset) {
  TensorType type{dtype, {sizes.begin(), sizes.end()}, {strides.begin(), strides.end()}, offset};
  const int64_t span = detail::span(type).value();
  if (span != 0 && (offset + span) * itemsize(dtype) > memory.storage->bytes.value()) {
    throw ValueError("a tensor " + to_string(type) + " reaches beyond its storage");
  }
  // Unlike from_blob, this takes unaligned memory: weights mapped from a file often are, and no
  // kernel uses an aligned load.
  return detail::make_tensor(std::move(type), memory.storage);
}

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using enum nb::dlpack::dtype_code;
  nb::dlpack::dtype_code code = is_floating(dtype) ? Float : Int;
  if (dtype == DType::Bool) code = Bool;
  if (dtype == DType::UInt8) code = UInt;
  if (dtype == DType::BFloat16) code = Bfloat;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

/// Holds the storage alone, as the tensor would keep its history alive.
nb::ndarray<> to_dlpack(const Tensor& tensor) {
  using Reference = std::shared_ptr<Storage>;
  const nb::capsule owner(new Reference(tensor.impl().storage),
                          [](void* held) noexcept { delete static_cast<Reference*>(held); });
  const Integers sizes = integers_of(tensor.sizes());
  const std::vector<size_t> shape(sizes.begin(), sizes.end());
  return {tensor.data_ptr(),
          shape.size(),
          shape.data(),
          owner,
          integers_of(tensor.strides()).data(),
          dlpack_dtype(tensor.dtype()),
          nb::device::cpu::value};
}

Edge track(const Tensor& tensor, bool is_leaf) {
  if (is_leaf) return detail::history(tensor.requires_grad_());
  Edge edge = add_result(detail::make_grad_node<detail::LeafNode>(), detail::type_of(tensor));
  detail::set_history(tensor, edge);
  return edge;
}

template <class T>
std::optional<T> if_present(bool is_present, const T& value) {
  return is_present ? std::optional(value) : std::nullopt;
}

template <class T>
uintptr_t number_of(const T* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (const DType dtype : all_dtypes) dtypes.value(to_string(dtype).c_str(), dtype);

  nb::enum_<ViewOrigin>(module, "ViewOrigin")
      .value("OPERATOR", ViewOrigin::Operator)
      .value("NO_GRAD", ViewOrigin::NoGrad)
      .value("CUSTOM_FUNCTION", ViewOrigin::CustomFunction);

  nb::class_<Edge>(module, "Edge").def("is_same", [](const Edge& a, const Edge& b) {
    return a == b;
  });

  using M = const Memory&;
  nb::class_<Memory>(module, "Memory")
      .def_static("borrow", borrow)
      .def("move", [](M m, uintptr_t address, int64_t bytes) { place(*m.storage, address, bytes); })
      .def_prop_ro("id", [](M m) { return number_of(m.storage.get()); })
      .def_prop_ro("address", [](M m) { return number_of(m.storage->data); })
      .def_prop_ro("size", [](M m) { return m.storage->bytes.value(); })
      .def_prop_ro("version", [](M m) { return m.storage->version.load(); });

  using T = const Tensor&;
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::new_(&tensor_in))
      .def("to_dlpack", to_dlpack)
      .def("track", track)
      .def("set_base", [](T t, T base) { t.impl().base = base; })
      .def_prop_ro("id", [](T t) { return number_of(t.handle().get()); })
      .def_prop_ro("memory", [](T t) { return Memory{t.impl().storage}; })
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("sizes", [](T t) { return integers_of(t.sizes()); })
      .def_prop_ro("strides", [](T t) { return integers_of(t.strides()); })
      .def_prop_ro("offset", [](T t) { return t.storage_offset().value(); })
      .def_prop_ro("fills_memory",
                   [](T t) {
                     const int64_t bytes = span(t.impl().type).value() * itemsize(t.dtype());
                     return bytes == t.impl().storage->bytes.value();
                   })
      .def_prop_ro("may_overlap_itself", [](T t) { return may_overlap_itself(t.impl().type); })
      .def_prop_ro("base", [](T t) { return if_present(t.impl().base.defined(), t.impl().base); })
      .def_prop_ro("view_origin", [](T t) { return t.impl().view_origin; })
      .def_prop_ro("edge", [](T t) {
        const Edge edge = detail::history(t);
        return if_present(edge.node != nullptr, edge);
      });
}

}  // namespace taper::python

// Tensors over PyTorch's memory, and Taper's memory for PyTorch.

#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>

#include <unordered_map>
#include <unordered_set>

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

Tensor tensor_of_type(const Memory& memory, TensorType type) {
  const int64_t span = detail::span(type).value();
  const int64_t end = (type.offset.value() + span) * itemsize(type.dtype);
  if (span != 0 && end > memory.storage->bytes.value()) {
    throw ValueError("a tensor " + to_string(type) + " reaches beyond its storage");
  }
  // Unlike from_blob, this takes unaligned memory: weights mapped from a file often are, and no
  // kernel uses an aligned load.
  return detail::make_tensor(std::move(type), memory.storage);
}

Tensor tensor_in(const Memory& memory, DType dtype, const Integers& sizes, const Integers& strides,
                 int64_t offset, bool is_conjugate) {
  return tensor_of_type(memory, {.dtype = dtype,
                                 .sizes = {sizes.begin(), sizes.end()},
                                 .strides = {strides.begin(), strides.end()},
                                 .offset = offset,
                                 .is_conjugate = is_conjugate});
}

bool fills_memory(const Tensor& tensor) {
  const detail::TensorImpl& impl = tensor.impl();
  return span(impl.type).value() * itemsize(impl.type.dtype) == impl.storage->bytes.value();
}

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using enum nb::dlpack::dtype_code;
  nb::dlpack::dtype_code code = Float;
  if (is_integer(dtype)) code = detail::dtype_traits(dtype).is_signed ? Int : UInt;
  if (is_complex(dtype)) code = Complex;
  if (dtype == DType::Bool) code = Bool;
  if (dtype == DType::BFloat16) code = Bfloat;
  if (dtype == DType::Float8E4M3FN) code = Float8_E4M3FN;
  if (dtype == DType::Float8E5M2) code = Float8_E5M2;
  if (dtype == DType::Float8E4M3FNUZ) code = Float8_E4M3FNUZ;
  if (dtype == DType::Float8E5M2FNUZ) code = Float8_E5M2FNUZ;
  if (dtype == DType::Float8E8M0FNU) code = Float8_E8M0FNU;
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

/// The members of PyTorch's tensors and storages. Making a name costs as much as looking it up.
struct Members {
  static nb::handle named(const char* text) { return PyUnicode_InternFromString(text); }

  nb::handle untyped_storage = named("untyped_storage");
  nb::handle data_ptr = named("data_ptr");
  nb::handle nbytes = named("nbytes");
  nb::handle dtype = named("dtype");
  nb::handle shape = named("shape");
  nb::handle stride = named("stride");
  nb::handle storage_offset = named("storage_offset");
  nb::handle requires_grad = named("requires_grad");
  nb::handle is_leaf = named("is_leaf");
  nb::handle is_conj = named("is_conj");
};

const Members& members() {
  static const Members names;
  return names;
}

Shape shape_from(nb::handle tuple) {
  Shape shape;
  for (const nb::handle item : nb::cast<nb::tuple>(tuple))
    shape.emplace_back(nb::cast<int64_t>(item));
  return shape;
}

const Tensor* tensor_if(nb::handle object) {
  return nb::isinstance<Tensor>(object) ? nb::inst_ptr<Tensor>(object) : nullptr;
}

std::tuple<nb::list, nb::list, nb::list> borrow_all(const nb::list& arguments,
                                                    nb::handle tensor_type, const nb::dict& dtypes,
                                                    bool differentiable) {
  const Members& member = members();
  nb::list inputs;
  nb::list sources;
  nb::list targets;
  // Each key is kept alive, by the arguments or by its memory.
  std::unordered_map<PyObject*, nb::object> borrowed;
  std::unordered_map<PyObject*, Memory> memories;
  for (const nb::handle theirs : arguments) {
    if (!nb::isinstance(theirs, tensor_type)) {
      inputs.append(theirs);
      continue;
    }
    nb::object& ours = borrowed[theirs.ptr()];
    if (!ours.is_valid()) {
      const nb::object storage = theirs.attr(member.untyped_storage)();
      Memory& memory = memories[storage.ptr()];
      if (memory.storage == nullptr) {
        memory = borrow(storage, nb::cast<uintptr_t>(storage.attr(member.data_ptr)()),
                        nb::cast<int64_t>(storage.attr(member.nbytes)()));
      }
      Tensor tensor =
          tensor_of_type(memory, {nb::cast<DType>(dtypes[nb::getattr(theirs, member.dtype)]),
                                  shape_from(nb::getattr(theirs, member.shape)),
                                  shape_from(theirs.attr(member.stride)()),
                                  nb::cast<int64_t>(theirs.attr(member.storage_offset)())});
      if (is_complex(tensor.dtype()))
        tensor.impl().type.is_conjugate = nb::cast<bool>(theirs.attr(member.is_conj)());
      if (differentiable && nb::cast<bool>(theirs.attr(member.requires_grad))) {
        sources.append(theirs);
        targets.append(track(tensor, nb::cast<bool>(theirs.attr(member.is_leaf))));
      }
      ours = nb::cast(std::move(tensor));
    }
    inputs.append(ours);
  }
  return {inputs, sources, targets};
}

bool are_all_fresh(const nb::list& outputs, const nb::list& inputs) {
  for (const nb::handle input : inputs) {
    const Tensor* tensor = tensor_if(input);
    if (tensor != nullptr && tensor->impl().storage->version != 0) return false;
  }
  std::unordered_set<const Storage*> seen;
  for (const nb::handle output : outputs) {
    const Tensor* tensor = tensor_if(output);
    if (tensor == nullptr) continue;
    const Storage* storage = tensor->impl().storage.get();
    if (storage->is_borrowed || storage->bytes == 0 || !fills_memory(*tensor) ||
        tensor->impl().type.is_conjugate || !seen.insert(storage).second) {
      return false;
    }
  }
  return true;
}

std::optional<std::tuple<nb::list, nb::list, nb::list>> take_fresh(const nb::list& outputs,
                                                                   const nb::list& inputs,
                                                                   nb::handle from_dlpack) {
  if (!are_all_fresh(outputs, inputs)) return std::nullopt;
  nb::list taken;
  nb::list results;
  nb::list roots;
  for (const nb::handle output : outputs) {
    const Tensor* tensor = tensor_if(output);
    const nb::object theirs =
        tensor != nullptr ? from_dlpack(to_dlpack(*tensor)) : nb::borrow(output);
    taken.append(theirs);
    if (tensor == nullptr) continue;
    if (Edge edge = detail::history(*tensor); edge.node != nullptr) {
      results.append(theirs);
      roots.append(std::move(edge));
    }
  }
  return std::tuple(taken, results, roots);
}

nb::list shared_among(const std::vector<SavedValue>& saved, const nb::list& ours,
                      const nb::list& theirs) {
  std::unordered_map<const Storage*, std::vector<nb::handle>> holders;
  for (size_t i = 0; i < ours.size(); ++i) {
    if (const Tensor* tensor = tensor_if(ours[i]))
      holders[tensor->impl().storage.get()].push_back(theirs[i]);
  }
  nb::list shared;
  for (const SavedValue& value : saved) {
    const Memory memory{value.storage.lock()};
    const auto found = holders.extract(memory.storage.get());
    if (found.empty()) continue;
    nb::list tensors;
    for (const nb::handle tensor : found.mapped()) tensors.append(tensor);
    const nb::object storage = memory.storage->is_borrowed
                                   ? found.mapped()[0].attr(members().untyped_storage)()
                                   : nb::none();
    shared.append(nb::make_tuple(Memory(memory), tensors, storage));
  }
  return shared;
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
  dtypes.def_prop_ro("is_native", detail::is_native);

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

  module.def("borrow_all", borrow_all);
  module.def("take_fresh", take_fresh);
  module.def("shared_among", shared_among);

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
      .def_prop_ro("is_conjugate", [](T t) { return t.impl().type.is_conjugate; })
      .def_prop_ro("fills_memory", fills_memory)
      .def_prop_ro("may_overlap_itself", [](T t) { return may_overlap_itself(t.impl().type); })
      .def_prop_ro("base", [](T t) { return if_present(t.impl().base.defined(), t.impl().base); })
      .def_prop_ro("view_origin", [](T t) { return t.impl().view_origin; })
      .def_prop_ro("edge", [](T t) {
        const Edge edge = detail::history(t);
        return if_present(edge.node != nullptr, edge);
      });
}

}  // namespace taper::python

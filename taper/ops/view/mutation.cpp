#include "taper/ops/view/mutation.h"

#include <cstring>

#include <algorithm>
#include "taper/core/base/fail.h"
#include "taper/core/tensor/device_runtime.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/overlap.h"
#include "taper/ops/catalog.h"
#include "taper/ops/dtypes/pairs.h"
#include "taper/ops/registry.h"
#include "taper/ops/view/strided.h"

namespace taper {
namespace detail {
namespace {

/// The loop of `write_`. It is only ever run in place, so it never enters dispatch.
struct Assign {
  static constexpr std::string_view schema = "prims::assign(Tensor self, Tensor value) -> Tensor";
  static constexpr Form form = Form::Map;
  static constexpr bool differentiable = false;

  static TensorType infer(const Tensor& x, const Operand& /*value*/) {
    return type_like(type_of(x), x.dtype());
  }

  static loop::Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Operand& value) {
    return load_broadcast(loop, value, at, x.dtype());
  }
};

/// Autograd handles these three itself, since they change a history instead of extending one.
struct MutationBase {
  static constexpr Form form = Form::Mutation;
  static constexpr bool differentiable = false;
};

struct Write : MutationBase {
  static constexpr std::string_view schema =
      "prims::write_(Tensor(a!) self, Tensor value, bool discards_old_contents) -> Tensor(a!)";
  static constexpr OperatorTraits traits = {.kind = OpKind::Write};

  static TensorType infer(const Tensor& x, const Operand& /*value*/, OldContents /*old*/) {
    return type_of(x);
  }

  static void run(const Results& /*results*/, const Tensor& x, Operand value, OldContents /*old*/) {
    ++x.impl().storage->version;
    if (is_fake(x)) return;
    if (!is_native(x.dtype()) || !is_native(value.dtype())) {
      const Tensor source = value.is_tensor() ? to(shallow_alias(value.tensor()), x.dtype())
                                              : scalar_tensor(value.scalar(), x.dtype());
      return assign(as_native(shallow_alias(x)), as_native(source));
    }
    assign(x, std::move(value));
  }

 private:
  static void assign(const Tensor& x, Operand value) {
    if (value.is_tensor() &&
        address_range(x.impl()).intersects(address_range(value.tensor().impl()))) {
      value = clone(shallow_alias(value.tensor()));
    }
    const std::array<Argument, 2> arguments = {x, value};
    runtime_of(x.device()).run_in_place(operator_of<Assign>(), arguments);
  }
};

struct SetLayout : MutationBase {
  static constexpr std::string_view schema =
      "prims::set_layout_(Tensor(a!) self, Tensor view) -> Tensor(a!)";
  static constexpr OperatorTraits traits = {.kind = OpKind::SetLayout};

  static TensorType infer(const Tensor& /*x*/, const Tensor& view) { return type_of(view); }

  static void run(const Results& /*results*/, const Tensor& x, const Tensor& view) {
    x.impl().type = type_of(view);
    ++x.impl().storage->version;
  }
};

struct GrowStorage : MutationBase {
  static constexpr std::string_view schema =
      "prims::grow_storage_(Tensor(a!) self, SymInt bytes) -> Tensor(a!)";
  static constexpr OperatorTraits traits = {.kind = OpKind::GrowStorage};

  static TensorType infer(const Tensor& x, const SymInt& /*bytes*/) { return type_of(x); }

  static void run(const Results& /*results*/, const Tensor& x, const SymInt& bytes) {
    Storage& storage = *x.impl().storage;
    if (storage.is_borrowed) {
      fail<ValueError>("the tensor wraps {} bytes of the caller's memory, which cannot grow to {}",
                       storage.bytes, bytes);
    }
    if (!storage.is_fake) {
      const Device device = storage.device;
      Allocation grown(bytes.value(), device);
      const auto kept = static_cast<size_t>(storage.bytes.value());
      copy_bytes({grown.data(), device}, {storage.data, device}, kept);
      const Allocation zeros(grown.size() - kept);
      std::memset(zeros.data(), 0, zeros.size());
      copy_bytes({grown.data() + kept, device}, {zeros.data(), Device::Cpu}, zeros.size());
      storage.data = grown.data();
      storage.allocation = std::move(grown);
    }
    storage.bytes = bytes;
  }
};

Tensor become(const Tensor& x, const Tensor& view) { return call<SetLayout>(x, view); }

struct TransposeMatrixInPlace {
  static constexpr std::string_view schema = "aten::t_(Tensor(a!) self) -> Tensor(a!)";
  static Tensor body(const Tensor& x) { return become(x, t(x)); }
};

struct TransposeInPlace {
  static constexpr std::string_view schema =
      "aten::transpose_(Tensor(a!) self, int dim0, int dim1) -> Tensor(a!)";
  static Tensor body(const Tensor& x, int64_t dim0, int64_t dim1) {
    return become(x, transpose(x, dim0, dim1));
  }
};

struct SqueezeInPlace {
  static constexpr std::string_view schema =
      "aten::squeeze_.dims(Tensor(a!) self, int[] dim) -> Tensor(a!)";
  static Tensor body(const Tensor& x, const Dims& dims) { return become(x, squeeze(x, dims)); }
};

struct UnsqueezeInPlace {
  static constexpr std::string_view schema =
      "aten::unsqueeze_(Tensor(a!) self, int dim) -> Tensor(a!)";
  static Tensor body(const Tensor& x, int64_t dim) { return become(x, unsqueeze(x, dim)); }
};

struct AsStridedInPlace {
  static constexpr std::string_view schema =
      "aten::as_strided_(Tensor(a!) self, SymInt[] size, SymInt[] stride, SymInt? "
      "storage_offset=None) -> Tensor(a!)";
  static Tensor body(const Tensor& x, const Shape& sizes, const Shape& strides,
                     const std::optional<SymInt>& offset) {
    return become(x, as_strided(x, sizes, strides, offset));
  }
};

struct Resize {
  static constexpr std::string_view schema =
      "aten::resize_(Tensor(a!) self, SymInt[] size) -> Tensor(a!)";
  static Tensor body(const Tensor& x, const Shape& sizes) {
    check_sizes(sizes);
    if (x.sizes() == sizes) return x;
    if (x.requires_grad()) {
      fail<AutogradError>("cannot resize a tensor that requires a gradient, from {} to {}",
                          x.sizes(), sizes);
    }
    const SymInt bytes = (x.storage_offset() + numel(sizes)) * itemsize(x.dtype());
    if (bytes > x.impl().storage->bytes && numel(sizes) != 0) grow_storage(x, bytes);
    return as_strided_(x, sizes, contiguous_type(x.dtype(), sizes).strides);
  }
};

struct ResizeAs {
  static constexpr std::string_view schema =
      "aten::resize_as_(Tensor(a!) self, Tensor the_template, *, MemoryFormat? memory_format=None) "
      "-> Tensor(a!)";
  static Tensor body(const Tensor& x, const Tensor& model, std::optional<MemoryFormat> format) {
    const TensorType type =
        type_like(type_of(model), x.dtype(), format.value_or(MemoryFormat::Contiguous));
    if (format && x.sizes() == type.sizes && x.strides() != type.strides) {
      // The dense layout may need more of the storage than the present one.
      resize_(x, {0});
    }
    resize_(x, type.sizes);
    return format && x.strides() != type.strides ? as_strided_(x, type.sizes, type.strides) : x;
  }
};

}  // namespace

const Operator& write_operator() { return operator_of<Write>(); }
const Operator& set_layout_operator() { return operator_of<SetLayout>(); }

void grow_storage(const Tensor& x, const SymInt& bytes) { call<GrowStorage>(x, bytes); }

void overwrite(const Tensor& x, const Operand& value, OldContents old_contents) {
  const TensorType& type = type_of(x);
  if (!may_overlap_itself(type)) {
    call<Write>(x, value, old_contents);
    return;
  }
  // Elements in the gaps are written back unchanged, and only the base knows their history.
  const Tensor& base = x.impl().base.defined() ? x.impl().base : x;
  if (base.dtype() != x.dtype() || type.is_conjugate || type_of(base).is_conjugate) {
    fail<ValueError>(
        "cannot write through a view that overlaps itself and that real, conj or the like has "
        "made. clone() it first.");
  }
  const Tensor image = as_strided(base, {span(type)}, {1}, type.offset);
  image.impl().view_origin = std::max(image.impl().view_origin, x.impl().view_origin);
  call<Write>(image, write_image(image, type.offset, type, conform(value, x)), OldContents::Used);
}

void register_mutation(Registry& registry) {
  registry.add<Write, SetLayout, GrowStorage, TransposeMatrixInPlace, TransposeInPlace,
               SqueezeInPlace, UnsqueezeInPlace, AsStridedInPlace, Resize, ResizeAs>();

  Catalog catalog(registry);
  catalog.add("aten::squeeze_(Tensor(a!) self) -> Tensor(a!)",
              [](const Tensor& x) { return squeeze_(x); });
  catalog.add("aten::squeeze_.dim(Tensor(a!) self, int dim) -> Tensor(a!)",
              [](const Tensor& x, int64_t dim) { return squeeze_(x, dim); });
  catalog.add("aten::swapaxes_(Tensor(a!) self, int axis0, int axis1) -> Tensor(a!)",
              [](const Tensor& x, int64_t a, int64_t b) { return transpose_(x, a, b); });
}

}  // namespace detail

namespace {

template <class Definition, class... Values>
const Tensor& change(const Tensor& x, const Values&... values) {
  detail::call<Definition>(x, values...);
  return x;
}

}  // namespace

const Tensor& t_(const Tensor& x) { return change<detail::TransposeMatrixInPlace>(x); }
const Tensor& transpose_(const Tensor& x, int64_t dim0, int64_t dim1) {
  return change<detail::TransposeInPlace>(x, dim0, dim1);
}
const Tensor& squeeze_(const Tensor& x) { return squeeze_(x, detail::dim_range(0, x.dim())); }
const Tensor& squeeze_(const Tensor& x, const Dims& dims) {
  return change<detail::SqueezeInPlace>(x, dims);
}
const Tensor& unsqueeze_(const Tensor& x, int64_t dim) {
  return change<detail::UnsqueezeInPlace>(x, dim);
}
const Tensor& as_strided_(const Tensor& x, const Shape& sizes, const Shape& strides,
                          const std::optional<SymInt>& storage_offset) {
  return change<detail::AsStridedInPlace>(x, sizes, strides, storage_offset);
}
const Tensor& resize_(const Tensor& x, const Shape& sizes) {
  return change<detail::Resize>(x, sizes);
}
const Tensor& resize_as_(const Tensor& x, const Tensor& model, std::optional<MemoryFormat> format) {
  return change<detail::ResizeAs>(x, model, format);
}

void detail::check_out(const Tensor& out, const Tensor& result) {
  if (is_grad_enabled() && (out.requires_grad() || result.requires_grad()))
    fail<AutogradError>("out= does not support gradients, but a tensor requires one. Use copy_.");
  if (!can_cast(result.dtype(), out.dtype()))
    fail<DTypeError>("a {} result cannot be written to a {} tensor", result.dtype(), out.dtype());
}

const Tensor& write_out(const Tensor& out, const Tensor& result) {
  detail::check_out(out, result);
  return copy_(resize_(out, result.sizes()), result);
}

void write_out(const Tensors& outs, const Tensors& results) {
  if (outs.size() != results.size()) {
    detail::fail<ValueError>("there are {} results, but out= has {} tensors", results.size(),
                             outs.size());
  }
  for (size_t i = 0; i < outs.size(); ++i) write_out(outs[i], results[i]);
}

}  // namespace taper

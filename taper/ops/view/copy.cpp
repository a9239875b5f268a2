#include "taper/ops/view/copy.h"

#include <algorithm>
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/overlap.h"
#include "taper/core/tensor/possible_aliases.h"
#include "taper/ops/catalog.h"
#include "taper/ops/preconditions.h"

namespace taper {
namespace detail {
namespace {

struct Convert {
  static constexpr std::string_view schema =
      "prims::convert(Tensor self, ScalarType dtype, SymInt[] stride) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& x, DType dtype, const Shape& strides) {
    need(std::ssize(strides) == x.dim(), "a stride for each size");
    TensorType type{dtype, x.sizes(), strides};
    if (numel(type.sizes).is_constant() && std::ranges::all_of(strides, &SymInt::is_constant)) {
      need(is_dense(type), "strides that leave no gaps or overlaps");
    } else if (UncheckedCall::is_being_traced()) {
      // Unlike density, this can be checked of sizes that depend on data.
      need_within(type.sizes, strides, 0, numel(type.sizes));
    }
    return type;
  }

  // The tape converts back.
  static void vjp(Tape& tape, const Tensor& x, DType /*dtype*/, const Shape& /*strides*/) {
    tape.gradient(x, same_gradient);
  }

  static loop::Expr lower(Lowering& loop, const Index& at, const Tensor& x, DType dtype,
                          const Shape& /*strides*/) {
    return cast(loop.load(x, at), dtype);
  }
};

struct Clone {
  static constexpr std::string_view schema =
      "aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor";
  static constexpr OperatorTraits traits = {.keeps_values = true};
  static Tensor body(const Tensor& x, std::optional<MemoryFormat> format) {
    const TensorType type =
        type_like(type_of(x), x.dtype(), format.value_or(MemoryFormat::Preserve));
    return convert(x, x.dtype(), type.strides);
  }
};

struct Contiguous {
  static constexpr std::string_view schema =
      "aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=contiguous_format) -> "
      "Tensor(a)";
  static Tensor body(const Tensor& x, MemoryFormat format) {
    if (format == MemoryFormat::Preserve)
      fail<ValueError>("needs a memory format other than Preserve");
    PossibleAliases* aliases = PossibleAliases::current_for(x);
    if (aliases != nullptr && !is_known_to_have(x, format))
      return aliases->add(x, clone(x, format));
    return x.is_contiguous(format) ? x : clone(x, format);
  }

 private:
  static bool is_known_to_have(const Tensor& x, MemoryFormat format) {
    const Shape strides = type_like(type_of(x), x.dtype(), format).strides;
    for (int64_t d = 0; d < x.dim(); ++d) {
      if (!is_implied((x.stride(d) == strides[d]) | (x.size(d) == 1))) return false;
    }
    return true;
  }
};

struct To {
  static constexpr std::string_view schema =
      "aten::to.dtype(Tensor(a) self, ScalarType dtype, bool non_blocking=False, "
      "bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.keeps_values = true};
  static Tensor body(const Tensor& x, DType dtype, bool /*non_blocking*/, bool copy,
                     std::optional<MemoryFormat> format) {
    return converted(x, dtype, copy, format);
  }
};

struct CopyInto {
  static constexpr std::string_view schema =
      "aten::copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)";
  static constexpr OperatorTraits traits = {.kind = OpKind::CopyInto};
  static Tensor body(const Tensor& x, const Tensor& source) {
    if (!expect_equal(broadcast_shapes(x.sizes(), source.sizes()), x.sizes())) {
      fail<ShapeError>("a source with sizes {} does not broadcast to {}", source.sizes(),
                       x.sizes());
    }
    check_no_broadcast(x);
    check_no_partial_overlap(x, source);
    overwrite(x, source, OldContents::Discarded);
    return x;
  }
};

struct Fill {
  static constexpr std::string_view schema =
      "aten::fill_.Tensor(Tensor(a!) self, Tensor value) -> Tensor(a!)";
  static Tensor body(const Tensor& x, const Operand& value) {
    if (value.is_tensor() && value.tensor().dim() != 0) {
      fail<ShapeError>("the value has sizes {}, but must have no dimensions. Use copy_.",
                       value.tensor().sizes());
    }
    // Elements that share a place all get the same value, so writing one of them is enough.
    Tensor places = x;
    for (int64_t d = 0; d < x.dim(); ++d) {
      if (surely((x.stride(d) == 0) & (x.size(d) > 1))) places = narrow(places, d, 0, 1);
    }
    overwrite(places, value, OldContents::Discarded);
    return x;
  }
};

struct Zero {
  static constexpr std::string_view schema = "aten::zero_(Tensor(a!) self) -> Tensor(a!)";
  static Tensor body(const Tensor& x) { return fill_(x, 0); }
};

Tensor to_dtype_layout(const Tensor& x, OptionalDType dtype, bool /*non_blocking*/, bool copy,
                       OptionalFormat format) {
  return converted(x, dtype.value_or(x.dtype()), copy, format);
}

Tensor overwritten_copy(const Tensor& x, const Operand& values) {
  return convert(conform(values, x), x.dtype(), type_like(type_of(x), x.dtype()).strides);
}

}  // namespace

Tensor convert(const Tensor& x, DType dtype, const Shape& strides) {
  return call<Convert>(x, dtype, strides);
}

const Operator& convert_operator() { return operator_of<Convert>(); }

Tensor conform(const Operand& value, const Tensor& x) {
  if (!value.is_tensor()) return full(x.sizes(), value.scalar(), x.dtype());
  const Tensor values = to(value.tensor(), x.dtype());
  return identical(values.sizes(), x.sizes()) ? values : expand(values, x.sizes());
}

void register_copy(Registry& registry) {
  registry.add<Convert, Contiguous, To, CopyInto, Fill, Zero>();
  registry.add<Clone>();

  Catalog catalog(registry);
  catalog.add(
      "aten::to.dtype_layout(Tensor(a) self, *, ScalarType? dtype=None, bool non_blocking=False, "
      "bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
      to_dtype_layout, {.keeps_values = true});
  catalog.add(
      "aten::to.device(Tensor(a) self, Device device, ScalarType dtype, bool non_blocking=False, "
      "bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
      [](const Tensor& x, std::string_view device, DType dtype, bool, bool copy,
         OptionalFormat format) {
        if (device != "cpu") fail<ValueError>("the device {:?} is unsupported.", device);
        return converted(x, dtype, copy, format);
      },
      {.keeps_values = true});
  catalog.add(
      "aten::to.other(Tensor(a) self, Tensor other, bool non_blocking=False, bool copy=False, "
      "MemoryFormat? memory_format=None) -> Tensor(a)",
      [](const Tensor& x, const Tensor& other, bool, bool copy, OptionalFormat format) {
        return converted(x, other.dtype(), copy, format);
      },
      {.keeps_values = true});
  catalog.add(
      "aten::_to_copy(Tensor self, *, ScalarType? dtype=None, bool non_blocking=False, "
      "MemoryFormat? memory_format=None) -> Tensor",
      [](const Tensor& x, OptionalDType dtype, bool, OptionalFormat format) {
        return converted(x, dtype.value_or(x.dtype()), true, format);
      });
  catalog.add("aten::type_as(Tensor self, Tensor other) -> Tensor",
              [](const Tensor& x, const Tensor& other) { return to(x, other.dtype()); });
  catalog.add("aten::copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor",
              [](const Tensor& x, const Tensor& source, bool) {
                check_broadcasts_to(source, "the source", x.sizes());
                return overwritten_copy(x, source);
              });
  catalog.add("aten::fill.Tensor(Tensor self, Tensor value) -> Tensor",
              [](const Tensor& x, const Operand& value) { return fill_(clone(x), value); });
  catalog.add("aten::zero(Tensor self) -> Tensor", [](const Tensor& x) { return zero_(clone(x)); });
  catalog.add("aten::lift_fresh(Tensor(a) self) -> Tensor(a)", [](const Tensor& x) { return x; });
  catalog.add("aten::lift_fresh_copy(Tensor self) -> Tensor", fresh);
}

}  // namespace detail

using detail::call;

Tensor clone(const Tensor& x, MemoryFormat format) { return call<detail::Clone>(x, format); }
Tensor contiguous(const Tensor& x, MemoryFormat format) {
  return call<detail::Contiguous>(x, format);
}
Tensor to(const Tensor& x, DType dtype) {
  return call<detail::To>(x, dtype, false, false, std::nullopt);
}

const Tensor& copy_(const Tensor& x, const Tensor& source) {
  call<detail::CopyInto>(x, source);
  return x;
}

const Tensor& fill_(const Tensor& x, const Operand& value) {
  call<detail::Fill>(x, value);
  return x;
}

const Tensor& zero_(const Tensor& x) {
  call<detail::Zero>(x);
  return x;
}

}  // namespace taper

// Copies, and changes of dtype, layout and scale.

#include "taper/ops/catalog.h"

namespace taper::detail::by_name {
namespace {

Tensor to_dtype_layout(const Tensor& x, OptionalDType dtype, bool /*non_blocking*/, bool copy,
                       OptionalFormat format) {
  return converted(x, dtype.value_or(x.dtype()), copy, format);
}

Tensor overwritten_copy(const Tensor& x, const Operand& values) {
  return convert(conform(values, x), x.dtype(), type_like(type_of(x), x.dtype()).strides);
}

void check_flag(const Tensor& flag, std::string_view name) {
  if (flag.dtype() != DType::Float32)
    fail<DTypeError>("{} must be a float tensor, but is {}.", name, flag.dtype());
  if (!expect(flag.numel() == 1))
    fail<ShapeError>("{} must be a 1-element tensor, but has sizes {}.", name, flag.sizes());
}

void check_and_unscale(const Tensors& grads, const Tensor& found_inf, const Tensor& inv_scale) {
  check_flag(found_inf, "found_inf");
  check_flag(inv_scale, "inv_scale");
  for (const Tensor& grad : grads) check_floating(grad, "a gradient");
  const Tensor factor = reshape(inv_scale, {});
  Tensor is_finite = scalar_tensor(true);
  for (const Tensor& grad : grads) {
    is_finite = is_finite & all(isfinite(grad));
    mul_(grad, factor);
  }
  copy_(found_inf, where(is_finite, found_inf, 1));
}

}  // namespace

void add_conversions(Catalog& catalog) {
  catalog.add(
      "aten::to.dtype_layout(Tensor(a) self, *, ScalarType? dtype=None, bool non_blocking=False, "
      "bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
      to_dtype_layout);
  catalog.add(
      "aten::to.device(Tensor(a) self, Device device, ScalarType dtype, bool non_blocking=False, "
      "bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
      [](const Tensor& x, std::string_view device, DType dtype, bool, bool copy,
         OptionalFormat format) {
        if (device != "cpu") fail<ValueError>("the device {:?} is unsupported.", device);
        return converted(x, dtype, copy, format);
      });
  catalog.add(
      "aten::to.other(Tensor(a) self, Tensor other, bool non_blocking=False, bool copy=False, "
      "MemoryFormat? memory_format=None) -> Tensor(a)",
      [](const Tensor& x, const Tensor& other, bool, bool copy, OptionalFormat format) {
        return converted(x, other.dtype(), copy, format);
      });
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
  catalog.add("aten::lift_fresh_copy(Tensor self) -> Tensor", fresh);
  catalog.add(
      "aten::_amp_foreach_non_finite_check_and_unscale_(Tensor(a!)[] self, Tensor(b!) found_inf, "
      "Tensor inv_scale) -> ()",
      check_and_unscale);

  // No tensor is complex, so these do nothing.
  for (const std::string_view name :
       {"conj", "conj_physical", "lift_fresh", "positive", "real", "resolve_conj", "resolve_neg"}) {
    catalog.add(fmt::format("aten::{}(Tensor(a) self) -> Tensor(a)", name),
                [](const Tensor& x) { return x; });
  }
  Registry& registry = catalog.registry();
  registry.insert(make_in_place_form(*registry.find("aten::conj_physical")));
}

}  // namespace taper::detail::by_name

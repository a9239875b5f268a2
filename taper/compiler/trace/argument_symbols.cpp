#include "taper/compiler/trace/argument_symbols.h"

#include <algorithm>

#include "taper/core/base/fail.h"

namespace taper::detail {
namespace {

/// Layouts and loop orders follow the hints, and sizes of 0 and 1 would tell them nothing.
constexpr int64_t hint_for_tiny_sizes = 64;

}  // namespace

SymInt ArgumentSymbols::add(const Dim& dim, int64_t value) {
  const int64_t hint = value > 1 ? value : std::clamp(hint_for_tiny_sizes, dim.min(), dim.max());
  SymInt symbol = make_int_symbol(dim.name(), {dim.min(), dim.max()}, hint);
  if (hint != value) shapes_.set_value(symbol, value);
  symbols_.emplace_back(symbol);
  return symbol;
}

Scalar ArgumentSymbols::scalar(const Scalar& value, const ScalarDynamism& spec) {
  const auto& [name, dim, is_fixed] = spec;
  if (value.dtype() == DType::Bool)
    return symbols_.emplace_back(make_bool_symbol(name, value.to_bool().value()));
  if (value.dtype() != DType::Int64)
    return symbols_.emplace_back(make_float_symbol(name, value.to_float().value()));
  const int64_t number = value.to_int().value();
  if (is_fixed || !dim.is_marked()) {
    const Scalar& symbol = symbols_.emplace_back(make_int_symbol(name, {}, number));
    return is_fixed ? Scalar(shapes_.guard(symbol.to_int())) : symbol;
  }
  if (dim.scale() != 1 || dim.shift() != 0) return add(Dim(name), number);
  SymInt symbol = add(dim, number);
  by_name_.emplace(dim.name(), symbol);
  return symbol;
}

SymInt ArgumentSymbols::bind(std::vector<Binding>& bindings, LayoutField field, const Dim& dim,
                             const TensorImpl& real) {
  bindings.push_back({field, symbols_.size(), dim.scale(), dim.shift(), {dim.min(), dim.max()}});
  return add(dim, (field.of(real) - dim.shift()) / dim.scale());
}

SymInt ArgumentSymbols::any_value(std::vector<Binding>& bindings, LayoutField field,
                                  const TensorImpl& real, const std::string& name) {
  return bind(bindings, field, Dim(field.name_in(name)), real);
}

SymbolicLayout ArgumentSymbols::layout(const TensorImpl& real, const TensorDynamism& spec) {
  SymbolicLayout layout{real.type};
  for (size_t d = 0; d < spec.sizes.size(); ++d) {
    const Dim& dim = spec.sizes[d];
    if (!dim.is_marked()) continue;
    const auto [named, is_new] = by_name_.try_emplace(dim.name());
    if (is_new) named->second = bind(layout.bindings, {.dim = d}, dim, real);
    layout.type.sizes[d] = (named->second * dim.scale()) + dim.shift();
  }
  follow_sizes(layout, real, spec);
  place_anywhere(layout, real, spec.name);
  return layout;
}

SymbolicLayout ArgumentSymbols::layout(const TensorImpl& real, const Shape& sizes,
                                       const std::string& name) {
  SymbolicLayout layout{{real.type.dtype, sizes, real.type.strides}};
  follow_sizes(layout, real, {name});
  place_anywhere(layout, real, name);
  return layout;
}

// Slices of one dataset differ in where they lie, which hardly any program cares about.
void ArgumentSymbols::place_anywhere(SymbolicLayout& layout, const TensorImpl& real,
                                     const std::string& name) {
  layout.type.offset = any_value(layout.bindings, {LayoutField::Kind::Offset}, real, name);
  layout.storage_bytes = any_value(layout.bindings, {LayoutField::Kind::StorageBytes}, real, name);
}

// Writes each stride in terms of the dimensions that lie inside it.
void ArgumentSymbols::follow_sizes(SymbolicLayout& layout, const TensorImpl& real,
                                   const TensorDynamism& spec) {
  TensorType& type = layout.type;
  const auto may_change = [&](size_t d) { return !spec.strides.empty() && spec.strides[d]; };
  const bool has_fixed_sizes = std::ranges::all_of(type.sizes, &SymInt::is_constant);
  if (is_contiguous(real.type)) {
    if (!has_fixed_sizes) type.strides = contiguous_type(type.dtype, type.sizes).strides;
    return;
  }
  const Dims order = memory_order(real.type);
  SymInt inside = 1;
  int64_t actual_inside = 1;
  for (size_t k = order.size(); k-- > 0;) {
    const auto d = static_cast<size_t>(order[k]);
    const LayoutField field{LayoutField::Kind::Stride, d};
    const int64_t actual = field.of(real);
    if (actual == 0 || identical(type.sizes[d], 1)) continue;
    const bool leaves_gap = actual > actual_inside;
    if (actual == actual_inside) {
      type.strides[d] = inside;
    } else if (may_change(d) || (leaves_gap && !inside.is_constant())) {
      const SymInt stride = bind(layout.bindings, field, Dim(field.name_in(spec.name), 1), real);
      // In this form the algebra sees the gap, and needs no guard to know that rows are apart.
      type.strides[d] = leaves_gap ? max(stride, inside + 1) : stride;
    }
    inside = type.strides[d] * type.sizes[d];
    actual_inside = actual * LayoutField{.dim = d}.of(real);
  }
}

}  // namespace taper::detail

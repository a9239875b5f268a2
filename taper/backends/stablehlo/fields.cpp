#include "taper/backends/stablehlo/fields.h"

#include <algorithm>

#include "taper/backends/stablehlo/arithmetic.h"
#include "taper/core/base/fail.h"
#include "taper/core/loop/op_traits.h"
#include "taper/core/symbolic/operation.h"
#include "taper/ops/support.h"

namespace taper::detail::stablehlo {
namespace {

bool has(const Dims& list, int64_t item) { return std::ranges::count(list, item) != 0; }

/// `first`, then those of `second` that it lacks.
Dims united(Dims first, const Dims& second) {
  for (const int64_t item : second) {
    if (!has(first, item)) first.push_back(item);
  }
  return first;
}

Dims without(const Dims& list, const Dims& removed) {
  Dims rest;
  for (const int64_t item : list) {
    if (!has(removed, item)) rest.push_back(item);
  }
  return rest;
}

Dims axes_of(const Fields& fields) {
  Dims axes;
  for (const Field& field : fields) axes = united(axes, field.axes);
  std::ranges::sort(axes);
  return axes;
}

Dims positions_in(const Dims& list, const Dims& items) {
  Dims positions;
  for (const int64_t item : items)
    positions.push_back(std::ranges::find(list, item) - list.begin());
  return positions;
}

}  // namespace

std::optional<int64_t> FieldSpace::axis_of(const Scalar& symbol) const {
  for (int64_t axis = 0; axis < std::ssize(loops_); ++axis) {
    if (identical(symbol, loops_[axis].symbol)) return axis;
  }
  return std::nullopt;
}

Dims FieldSpace::extents(const Dims& axes) const {
  Dims sizes;
  for (const int64_t axis : axes) sizes.push_back(loops_[axis].extent.value());
  return sizes;
}

Dims FieldSpace::serial_axes() const {
  Dims axes;
  for (int64_t axis = 0; axis < std::ssize(loops_); ++axis) {
    if (loops_[axis].is_serial) axes.push_back(axis);
  }
  return axes;
}

Value FieldSpace::spread(const Field& field, const Dims& axes) {
  return out_.broadcast(field.value, extents(axes), positions_in(axes, field.axes));
}

Field FieldSpace::combine(const Fields& operands,
                          const std::function<Value(const Values&)>& function) {
  const Dims axes = axes_of(operands);
  Values arrays;
  for (const Field& operand : operands) arrays.push_back(spread(operand, axes));
  return {function(arrays), axes};
}

Value FieldSpace::collect(const Field& element, const Index& at, const Dims& sizes) {
  return out_.reshape(spread(element, box_of(at)->axes), sizes);
}

Field FieldSpace::apply(sym::Op op, const Fields& operands) {
  return combine(operands, [&](const Values& arrays) { return compute(out_, op, arrays); });
}

Field FieldSpace::evaluate(const Scalar& expression) {
  if (const auto known = evaluated_.find(expression); known != evaluated_.end())
    return known->second;
  const Field field = evaluate_anew(expression);
  return evaluated_[expression] = field;
}

Field FieldSpace::evaluate_anew(const Scalar& expression) {
  if (expression.is_constant()) return {out_.constant(expression, expression.dtype())};
  if (const std::optional<int64_t> axis = axis_of(expression))
    return {out_.iota(extents({*axis}), 0), {*axis}};
  if (is_symbol(expression)) return find_symbol_(expression);
  std::optional<Field> total;
  const auto fold = [&](std::optional<Field>& sum, sym::Op op, const Field& next) {
    sum = sum ? apply(op, {*sum, next}) : next;
  };
  if (expression.dtype() != DType::Int64) {
    const auto [op, operands] = sym::operation_of(expression);
    if (operands.size() == 1) return apply(op, {evaluate(operands.front())});
    for (const Scalar& operand : operands) fold(total, op, evaluate(operand));
    return *total;
  }
  for (const Term& term : terms_of(expression.to_int())) {
    std::optional<Field> product;
    if (term.coefficient != 1 || term.atoms.empty()) product = evaluate(term.coefficient);
    for (const SymInt& atom : term.atoms) fold(product, sym::Op::Multiply, evaluate_atom(atom));
    fold(total, sym::Op::Add, *product);
  }
  return *total;
}

Field FieldSpace::evaluate_atom(const SymInt& atom) {
  const auto [kind, left, right] = inspect_atom(atom);
  if (kind == Atom::Kind::Symbol) return evaluate(atom);
  const Fields operands = {evaluate(left), evaluate(right)};
  if (kind == Atom::Kind::Min || kind == Atom::Kind::Max)
    return apply(kind == Atom::Kind::Min ? sym::Op::Min : sym::Op::Max, operands);
  const bool is_quotient = kind == Atom::Kind::FloorDiv;
  if (range_of(left).lower < 0 || range_of(right).lower < 0)
    return apply(is_quotient ? sym::Op::FloorDiv : sym::Op::Mod, operands);
  return combine(operands, [&](const Values& pair) {
    return out_.map(is_quotient ? "divide" : "remainder", pair);
  });
}

std::optional<FieldSpace::Linear> FieldSpace::linear(const SymInt& index) const {
  Linear form;
  for (const Term& term : terms_of(index)) {
    if (term.atoms.empty()) {
      form.start = term.coefficient;
      continue;
    }
    const std::optional<int64_t> axis = axis_of(term.atoms.front());
    if (term.atoms.size() != 1 || !axis) return std::nullopt;
    form.steps_and_axes.emplace_back(term.coefficient, *axis);
  }
  return form;
}

std::optional<FieldSpace::Box> FieldSpace::box_of(const Index& at) const {
  Box box;
  for (int64_t d = 0; d < std::ssize(at); ++d) {
    const std::optional<Linear> form = linear(at[d]);
    if (!form || form->steps_and_axes.size() > 1) return std::nullopt;
    box.starts.push_back(form->start);
    box.counts.push_back(1);
    box.steps.push_back(1);
    for (const auto& [step, axis] : form->steps_and_axes) {
      if (has(box.axes, axis)) return std::nullopt;
      box.axes.push_back(axis);
      box.counts[d] = loops_[axis].extent.value();
      box.steps[d] = std::abs(step);
      if (step > 0) continue;
      box.starts[d] += step * (box.counts[d] - 1);
      box.reversed.push_back(d);
    }
  }
  return box;
}

Field FieldSpace::load(const Value& array, const Index& at) {
  if (const std::optional<Box> box = box_of(at)) {
    const Value part = out_.slice(array, box->starts, box->counts, box->steps);
    return {out_.reshape(out_.reverse(part, box->reversed), extents(box->axes)), box->axes};
  }
  std::optional<Field> reshaped = load_reshaped(array, at);
  return reshaped ? std::move(*reshaped) : gather(array, at);
}

// The loops count through evenly spaced elements in row-major order.
std::optional<Field> FieldSpace::load_reshaped(const Value& array, const Index& at) {
  std::optional<Linear> form =
      linear(flatten_index(at, Shape(array.sizes.begin(), array.sizes.end())));
  if (!form || form->steps_and_axes.empty()) return std::nullopt;
  std::ranges::sort(form->steps_and_axes);
  const int64_t spacing = form->steps_and_axes.front().first;
  Dims axes;
  int64_t count = 1;
  for (const auto& [step, axis] : form->steps_and_axes) {
    if (spacing <= 0 || step != spacing * count) return std::nullopt;
    count *= loops_[axis].extent.value();
    axes.insert(axes.begin(), axis);
  }
  const int64_t total = element_count(array.sizes);
  const Value run =
      count == total ? array
                     : out_.slice(out_.reshape(array, {total}), {form->start}, {count}, {spacing});
  return Field{out_.reshape(run, extents(axes)), axes};
}

FieldSpace::Lookup FieldSpace::lookup_of(const Value& array, const Index& at) {
  std::vector<std::optional<int64_t>> whole;
  Dims seen;
  Dims shared;
  for (int64_t d = 0; d < array.rank(); ++d) {
    std::optional<int64_t> axis = axis_of(at[d]);
    if (axis && (has(seen, *axis) || loops_[*axis].extent.value() != array.sizes[d])) axis.reset();
    if (axis) seen.push_back(*axis);
    if (!axis) shared = united(shared, evaluate(at[d]).axes);
    whole.push_back(axis);
  }
  Lookup lookup;
  for (int64_t d = 0; d < array.rank(); ++d) {
    const bool is_last_chance = d + 1 == array.rank() && lookup.indices.empty();
    if (whole[d] && !has(shared, *whole[d]) && !is_last_chance) {
      lookup.whole_dims.push_back(d);
      lookup.whole_axes.push_back(*whole[d]);
    } else {
      lookup.indexed_dims.push_back(d);
      lookup.indices.push_back(evaluate(at[d]));
    }
  }
  return lookup;
}

Value FieldSpace::index_array(const Lookup& lookup, const Dims& axes) {
  Dims sizes = extents(axes);
  sizes.push_back(1);
  Values columns;
  for (const Field& index : lookup.indices)
    columns.push_back(out_.reshape(spread(index, axes), sizes));
  if (columns.size() == 1) return columns.front();
  sizes.back() = std::ssize(columns);
  return out_.emit_one("concatenate", columns, DType::Int64, sizes,
                       fmt::format("dimension = {} : i64", axes.size()));
}

Field FieldSpace::gather(const Value& array, const Index& at) {
  const Lookup lookup = lookup_of(array, at);
  const Dims batch = axes_of(lookup.indices);
  const Dims axes = united(batch, lookup.whole_axes);
  Dims slice_sizes = array.sizes;
  for (const int64_t d : lookup.indexed_dims) slice_sizes[d] = 1;
  const std::string attributes = fmt::format(
      "dimension_numbers = #stablehlo.gather<offset_dims = {0}, collapsed_slice_dims = {1}, "
      "start_index_map = {1}, index_vector_dim = {2}>, slice_sizes = {3}",
      list_text(positions_in(axes, lookup.whole_axes)), list_text(lookup.indexed_dims),
      batch.size(), array_text(slice_sizes));
  return {out_.emit_one("gather", {array, index_array(lookup, batch)}, array.dtype, extents(axes),
                        attributes),
          axes};
}

Value FieldSpace::store(const Value& array, const Index& at, const Field& element,
                        std::optional<loop::Reduction> reduction) {
  const std::optional<Box> box = box_of(at);
  const bool is_block = box && !reduction && box->axes.size() == loops_.size() &&
                        element_count(box->steps) == 1 && box->reversed.empty();
  if (!is_block) {
    if (array.rank() > 0) return scatter(array, at, element, reduction);
    return out_.reshape(scatter(out_.reshape(array, {1}), {0}, element, reduction), {});
  }
  Value block = out_.reshape(spread(element, box->axes), box->counts);
  if (block.sizes == array.sizes) return block;
  Values operands = {array, block};
  for (const int64_t start : box->starts) operands.push_back(evaluate(start).value);
  return out_.emit_one("dynamic_update_slice", operands, array.dtype, array.sizes);
}

Value FieldSpace::scatter(const Value& array, const Index& at, const Field& element,
                          std::optional<loop::Reduction> reduction) {
  const Lookup lookup = lookup_of(array, at);
  const Dims batch = without(dim_range(0, std::ssize(loops_)), lookup.whole_axes);
  const Dims axes = united(batch, lookup.whole_axes);
  const Values operands = {array, index_array(lookup, batch), spread(element, axes)};
  const Values numbers(2, Value{array.dtype});
  const auto second = [](const Values& pair) { return Values{pair[1]}; };
  const std::string update =
      reduction ? out_.combiner(*reduction, array.dtype) : out_.region(numbers, second);
  const std::string attributes = fmt::format(
      "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {0}, "
      "inserted_window_dims = {1}, scatter_dims_to_operand_dims = {1}, index_vector_dim = {2}>",
      list_text(positions_in(axes, lookup.whole_axes)), list_text(lookup.indexed_dims),
      batch.size());
  return out_.emit_one("scatter", operands, array.dtype, array.sizes, attributes, {update});
}

Field FieldSpace::reduce(loop::Reduction reduction, const Field& field) {
  const DType dtype = field.value.dtype;
  const Dims serial = serial_axes();
  const Dims axes = united(field.axes, serial);
  const Dims kept = without(axes, serial);
  const Values operands = {spread(field, axes),
                           out_.constant(identity_of(reduction, dtype), dtype)};
  return {out_.emit_one("reduce", operands, dtype, extents(kept),
                        "dimensions = " + array_text(positions_in(axes, serial)),
                        {out_.combiner(reduction, dtype)}),
          kept};
}

Field FieldSpace::scan(loop::Reduction reduction, const Field& field) {
  const DType dtype = field.value.dtype;
  const Dims serial = serial_axes();
  ensure(serial.size() == 1, "a scan runs along one loop");
  const Dims axes = united(field.axes, serial);
  const Dims sizes = extents(axes);
  const int64_t dim = positions_in(axes, serial).front();
  Dims window(axes.size(), 1);
  Dims before(axes.size(), 0);
  window[dim] = sizes[dim];
  before[dim] = sizes[dim] - 1;
  const Values operands = {spread(field, axes),
                           out_.constant(identity_of(reduction, dtype), dtype)};
  const std::string attributes = fmt::format("window_dimensions = {}, {}", array_text(window),
                                             padding_text(before, Dims(axes.size(), 0)));
  return {out_.emit_one("reduce_window", operands, dtype, sizes, attributes,
                        {out_.combiner(reduction, dtype)}),
          axes};
}

}  // namespace taper::detail::stablehlo

// Operators that return new tensors.

#include "tests/compiler/programs/draft.h"
#include "tests/compiler/programs/vocabulary.h"

namespace taper::test {
namespace {

void combine(Draft& d) {
  Term a = d.pick();
  Term b = d.dice.percent(25) ? Term(d.number(d.dtype())) : Term(d.partner(*a.tensor));
  if (d.dice.percent(30)) std::swap(a, b);
  switch (d.dice.below(d.theme.has_rounding ? 15 : 12)) {
    case 0: d.add(STEP(sub, a, b)); break;
    case 1: d.add(STEP(maximum, a, b)); break;
    case 2: d.add(STEP(minimum, a, b)); break;
    case 3: d.add(d.dice.percent(50) ? STEP(lt, a, b) : STEP(eq, a, b)); break;
    case 4: d.add(d.dice.percent(50) ? STEP(remainder, a, b) : STEP(floor_divide, a, b)); break;
    case 5:
    case 6:
    case 7: d.add(STEP(add, a, b)); break;
    case 12:
    case 13:
    case 14: d.add(STEP(div, a, b)); break;
    default: d.add(STEP(mul, a, b));
  }
}

void map(Draft& d) {
  const Var x = d.pick();
  switch (d.dice.below(d.theme.has_rounding ? 12 : 8)) {
    case 0: d.add(STEP(neg, x)); break;
    case 1: d.add(STEP(abs, x)); break;
    case 2: d.add(STEP(relu, x)); break;
    case 3: d.add(STEP(square, x)); break;
    case 4: d.add(STEP(floor, x)); break;
    case 5: d.add(STEP(to, x, d.dtype())); break;
    case 6:
    case 7: d.add(STEP(clone, x)); break;
    case 8: d.add(STEP(sigmoid, x)); break;
    case 9: d.add(STEP(tanh, x)); break;
    case 10: d.add(STEP(sqrt, x)); break;
    default: d.add(STEP(cos, x));
  }
}

void choose(Draft& d) {
  const Var x = d.pick();
  const Var condition = d.add(STEP(gt, d.partner(x), 0));
  d.add(STEP(where, condition, x, d.term_for(x)));
}

void reduce(Draft& d) {
  const Var x = d.pick();
  const int64_t dim = d.dim_of(x);
  const Dims dims = d.dice.percent(25) ? Dims() : Dims(dim);
  const KeepDim keep = d.dice.among({KeepDim::No, KeepDim::Yes});
  switch (d.dice.below(9)) {
    case 0: d.add(STEP(amax, x, dims, keep)); break;
    case 1: d.add(STEP_PART(min, values, x, dim, keep)); break;
    case 2: d.add(STEP(argmax, x, dim, keep)); break;
    case 3: d.add(STEP(any, x, dims, keep)); break;
    case 4: d.add(STEP(cumsum, x, dim)); break;
    default: d.add(STEP(sum, x, dims, keep));
  }
}

void multiply(Draft& d) {
  const Var x = d.pick(1);
  Extents sizes = {Extent(x, -1)};
  const bool may_be_wide =
      d.theme.has_long_axes && d[x].dim() == 2 && d.size(x, 0) + d.size(x, 1) < 5000;
  if (d.dice.percent(75)) sizes.emplace_back(d.dice.between(1, may_be_wide ? 70 : 4));
  d.add(STEP(matmul, x, d.with_sizes(sizes, d[x].dtype())));
}

void rearrange(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dice.below(d[x].dim());
  Extents sizes = d.sizes_of(x);
  switch (d.dice.below(7)) {
    case 0: d.add(STEP(flip, x, Dims(dim))); break;
    case 1: d.add(STEP(stack, Vars{x, d.with_sizes(sizes)}, dim)); break;
    case 2: d.add(STEP(pad, x, Shape{d.dice.between(-1, 2), d.dice.between(-1, 2)})); break;
    case 3: d.add(STEP(cat, Vars(d.dice.between(1, 3), x), dim)); break;
    default: sizes[dim] = d.dice.between(0, 3); d.add(STEP(cat, Vars{d.with_sizes(sizes), x}, dim));
  }
}

void look_up(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dice.below(d[x].dim());
  const int64_t count = d.dice.between(1, 4);
  Extents sizes = d.sizes_of(x);
  sizes[dim] = count;
  switch (d.dice.below(3)) {
    case 0: d.add(STEP(index_select, x, dim, d.positions(x, dim, {count}))); break;
    case 1: d.add(STEP(gather, x, dim, d.positions(x, dim, sizes))); break;
    default: d.add(STEP(index, x, Vars{d.positions(x, 0, {count})}));
  }
}

void replace_part(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dim_of(x);
  const int64_t at = d.dice.below(d.size(x, dim));
  const int64_t step = d.dice.between(1, 2);
  const auto like = [&](Step view) { return d.with_sizes(d.sizes_of(d.add(std::move(view)))); };
  switch (d.dice.below(4)) {
    case 0: d.add(STEP(select_scatter, x, like(STEP(select, x, dim, at)), dim, at)); break;
    case 1: d.add(STEP(diagonal_scatter, x, like(STEP(diagonal, x, step - 1)), step - 1)); break;
    case 2: d.add(STEP(as_strided_scatter, x, d.with_sizes({2}), Shape{2}, Shape{step})); break;
    default:
      d.add(STEP(slice_scatter, x, like(STEP(slice, x, dim, at, 99, step)), dim, at, 99, step));
  }
}

void create(Draft& d) {
  const Var x = d.pick();
  switch (d.dice.below(5)) {
    case 0: d.add(STEP(zeros_like, x)); break;
    case 1: d.add(STEP(full_like, x, d.number(d[x].dtype()))); break;
    case 2: d.add(STEP(randint_like, x, 0, 4)); break;
    default: d.add(STEP(dropout, x, d.dice.among({0.5, 0.5, 0.75, 0.0, 1.0})));
  }
}

}  // namespace

void add_computation(Draft& d) {
  d.dice.among<Move>({combine, combine, combine, combine, map, map, map, choose, reduce, reduce,
                      multiply, rearrange, look_up, replace_part, create})(d);
}

}  // namespace taper::test

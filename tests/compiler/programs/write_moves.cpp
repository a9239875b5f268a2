// Operators that overwrite elements.

#include "tests/compiler/programs/draft.h"
#include "tests/compiler/programs/vocabulary.h"

namespace taper::test {
namespace {

void update_with_operand(Draft& d) {
  const Var x = d.pick();
  const Term other = d.term_for(x);
  switch (d.dice.below(10)) {
    case 0: d.add(STEP(sub_, x, other)); break;
    case 1: d.add(STEP(add_, x, other, 2)); break;
    case 2: d.add(STEP(clamp_, x, other)); break;
    case 3: d.add(STEP(gt_, x, other)); break;
    case 4: d.add(d.theme.has_rounding ? STEP(div_, x, other) : STEP(div_, x, 2)); break;
    case 5:
    case 6: d.add(STEP(add_, x, other)); break;
    default: d.add(STEP(mul_, x, other));
  }
}

void update_alone(Draft& d) {
  const Var x = d.pick();
  switch (d.dice.below(d.theme.has_rounding ? 9 : 6)) {
    case 0: d.add(STEP(neg_, x)); break;
    case 1: d.add(STEP(abs_, x)); break;
    case 2: d.add(STEP(relu_, x)); break;
    case 3: d.add(STEP(square_, x)); break;
    case 4: d.add(STEP(tril_, x, d.dice.between(-1, 1))); break;
    case 5: d.add(STEP(cumsum_, x, d.dim_of(x))); break;
    case 6: d.add(STEP(tanh_, x)); break;
    case 7: d.add(STEP(sin_, x)); break;
    default: d.add(STEP(uniform_, x));
  }
}

void copy(Draft& d) {
  const Var x = d.pick();
  d.add(STEP(copy_, x, d.partner(x)));
}

/// Each element's new value comes from another's old one.
void copy_onto_itself(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dim_of(x);
  if (d.dice.percent(50)) {
    const Var moved =
        d.add(d.dice.percent(60) ? STEP(flip, x, Dims(dim)) : STEP(transpose, x, 0, -1));
    d.add(STEP(copy_, x, d.dice.percent(50) ? moved : d.add(STEP(add, moved, 1))));
    return;
  }
  Var target = d.add(STEP(slice, x, dim, 1));
  Var source = d.add(STEP(slice, x, dim, 0, -1));
  if (d.dice.percent(50)) std::swap(target, source);
  if (d.dice.percent(70)) source = d.add(STEP(clone, source));
  d.add(d.dice.percent(50) ? STEP(copy_, target, source) : STEP(add_, target, source));
}

void fill(Draft& d) {
  const Var x = d.pick();
  const DType dtype = d[x].dtype();
  switch (d.dice.below(5)) {
    case 0: d.add(STEP(zero_, x)); break;
    case 1: d.add(STEP(fill_, x, d.with_sizes({}))); break;
    case 2: d.add(STEP(masked_fill_, x, d.partner(x, DType::Bool), d.number(dtype))); break;
    default: d.add(STEP(fill_, x, d.number(dtype)));
  }
}

void write_rows(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dice.below(d[x].dim());
  const int64_t count = d.dice.between(1, 3);
  Extents sizes = d.sizes_of(x);
  sizes[dim] = count;
  const Var at = d.positions(x, dim, {count});
  const Var rows = d.with_sizes(sizes, d[x].dtype());
  const int64_t kind = d.dice.below(dim == 0 ? 4 : 2);
  if (d.dice.percent(70)) {
    d.add(kind == 0   ? STEP(index_add_, x, dim, at, rows)
          : kind == 1 ? STEP(index_copy_, x, dim, at, rows)
                      : STEP(index_put_, x, Vars{at}, rows, kind == 2));
  } else {
    d.add(kind == 0   ? STEP(index_add, x, dim, at, rows)
          : kind == 1 ? STEP(index_copy, x, dim, at, rows)
                      : STEP(index_put, x, Vars{at}, rows, kind == 2));
  }
}

void write_elements(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dice.below(d[x].dim());
  Extents sizes = d.sizes_of(x);
  sizes[dim] = d.dice.between(1, 3);
  const Var at = d.positions(x, dim, sizes);
  const Var values = d.with_sizes(sizes, d[x].dtype());
  switch (d.dice.below(5)) {
    case 0: d.add(STEP(scatter_, x, dim, at, values)); break;
    case 1: d.add(STEP(scatter_, x, dim, at, d.number(d[x].dtype()))); break;
    case 2: d.add(STEP(scatter_add_, x, dim, at, values)); break;
    case 3: d.add(STEP(scatter, x, dim, at, values)); break;
    default: d.add(STEP(scatter_add, x, dim, at, values));
  }
}

void write_result(Draft& d) {
  const Var out = d.pick();
  const Var x = d.dice.percent(70) ? d.with_sizes(d.sizes_of(out)) : d.pick();
  d.add(STEP(write_out, out, d.add(STEP(add, x, d.term_for(x)))));
}

}  // namespace

void add_write(Draft& d) {
  d.dice.among<Move>({update_with_operand, update_with_operand, update_with_operand,
                      update_with_operand, update_alone, update_alone, copy, copy, copy_onto_itself,
                      fill, write_rows, write_elements, write_result})(d);
}

}  // namespace taper::test

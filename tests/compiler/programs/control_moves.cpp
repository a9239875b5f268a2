// Branches, loops, and sizes and positions that depend on data.

#include "tests/compiler/programs/draft.h"
#include "tests/compiler/programs/vocabulary.h"

namespace taper::test {
namespace {

Var mask_for(Draft& d, Var x) { return d.add(STEP(gt, d.with_sizes(d.sizes_of(x)), 0)); }

void branch(Draft& d) {
  const Var x = d.pick();
  d.add(STEP(product_or_masked_product, d.with_sizes({}), x, d.partner(x)));
  d.has_cond = true;
}

void repeat(Draft& d) {
  const Var x = d.pick();
  d.add(STEP(add_repeatedly, d.pick(), x, d.partner(x)));
}

/// Only returned, since such a size does not broadcast and cannot be branched on.
void find_by_mask(Draft& d) {
  const Var x = d.pick();
  d.seal(d.add(d.dice.percent(70) ? STEP(masked_select, x, mask_for(d, x)) : STEP(nonzero, x)));
}

void write_by_mask(Draft& d) {
  const Var x = d.pick(1);
  const Var mask = mask_for(d, x);
  d.add(d.dice.percent(50) ? STEP(square_where_, x, mask)
                           : STEP(index_put_, x, Vars{mask}, d.with_sizes({}, d[x].dtype())));
}

void select_by_value(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dim_of(x);
  d.add(STEP(select_at, x, dim, d.positions(x, dim, {})));
}

}  // namespace

void add_control_flow(Draft& d) {
  d.dice.among<Move>({branch, branch, repeat, find_by_mask, write_by_mask, select_by_value})(d);
}

}  // namespace taper::test

// The samples of docs/aliasing.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

TEST(AliasingPage, a_result_is_a_view_of_an_input) {
  auto transposed = compile([](const Tensor& x) { return x.t(); });
  const Tensor x = zeros({2, 2});
  transposed(x)[0].add_(1);  // x is now [[1, 0], [1, 0]].
  expect_values(x, {1, 0, 1, 0});
}

TEST(AliasingPage, overlapping_inputs) {
  int runs = 0;
  auto bump = compile([&](const Tensor& a, const Tensor& b) {
    ++runs;
    a.add_(1);
    return b.clone();
  });
  const Tensor apart = bump(zeros({2}), zeros({2}));  // [0, 0], after one run.
  const Tensor x = zeros({3});
  const Tensor shared = bump(x.narrow(0, 0, 2), x.narrow(0, 1, 2));  // [1, 0], after two more.
  expect_values(apart, {0, 0});
  expect_values(shared, {1, 0});
  EXPECT_EQ(runs, 3);
  EXPECT_EQ(bump.compile_count(), 2);
}

TEST(AliasingPage, a_write_to_a_view_reaches_the_history_of_its_base) {
  auto twice = compile([](const Tensor& part) { part.mul_(2); });
  const Tensor leaf = ones({3}).requires_grad_();
  const Tensor base = leaf.clone();
  twice(base.narrow(0, 0, 2));
  base.sum().backward();  // leaf.grad() is [2, 2, 1].
  expect_values(leaf.grad(), {2, 2, 1});
}

TEST(AliasingPage, a_copy_that_is_sometimes_an_alias) {
  const Dim n("n");
  auto reads = compile([](const Tensor& x) { return x.t().contiguous() + 1; }, {.shapes = {{n}}});
  auto writes = compile([](const Tensor& x) { x.t().contiguous().add_(1); }, {.shapes = {{n}}});
  for (const int64_t rows : {2, 1}) {
    const Tensor x = zeros({rows, 3});
    reads(x);   // One program serves both sizes.
    writes(x);  // Each size gets a program, and x changes only if it has one row.
    expect_values(x.sum(), {rows == 1 ? 3.0 : 0.0});
  }
  EXPECT_EQ(reads.compile_count(), 1);
  EXPECT_EQ(writes.compile_count(), 2);
}

TEST(AliasingPage, history_between_inputs_is_refused) {
  auto slope = compile([](const Tensor& x, const Tensor& y) { return grad((x * y).sum(), x); });
  const Tensor x = ones({2}).requires_grad_();
  expect_values(slope(x, full({2}, 3.0)), {3, 3});
  expect_error<TraceError>([&] { slope(x, x * 3); }, "history made outside");
}

}  // namespace
}  // namespace manual

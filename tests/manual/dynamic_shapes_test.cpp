// The samples of docs/dynamic-shapes.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

using DynamicShapesPage = Page;

TEST_F(DynamicShapesPage, marked_dimensions) {
  const Dim batch("batch", 1, 16);  // Inclusive. The default range is from 0, with no end.
  const Dim length("length", 1, 128);
  auto loss = compile(
      [&](const Tensor& tokens, const Tensor& targets) { return model.loss(tokens, targets); },
      {.shapes = {{batch, length}, {batch, length}}, .names = {"tokens", "targets"}});
  for (const Shape& sizes : {Shape{2, 4}, Shape{4, 2}, Shape{1, 8}})
    expect_values(loss(tokens.view(sizes), targets.view(sizes)), {first_loss});
  EXPECT_EQ(loss.compile_count(), 1);
  const Tensor too_many = zeros({17, 2}, DType::Int64);
  expect_error<ShapeError>([&] { loss(too_many, too_many); },
                           shown_in("dynamic-shapes.md", "tokens.size(0)"));
}

TEST_F(DynamicShapesPage, an_integer_is_a_run_time_value) {
  const Tensor cache = zeros({7});
  auto write = compile([&](const Tensor& rows, const SymInt& start) {
    cache.narrow(0, start, rows.size(0)).copy_(rows);
    return start + rows.size(0);
  });
  SymInt end = 0;
  for (const double value : {1, 2, 3}) end = write(full({2}, value), end);
  expect_values(cache, {1, 1, 2, 2, 3, 3, 0});
  EXPECT_EQ(write.compile_count(), 1);
}

}  // namespace
}  // namespace manual

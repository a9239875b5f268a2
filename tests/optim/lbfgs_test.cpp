// tests/oracle/names compares its steps with PyTorch's.

#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::optim {
namespace {

using test::expect_error;
using test::expect_values;

std::function<Tensor()> closure_for(const Optimizer& optimizer, std::function<Tensor()> loss) {
  return [&optimizer, loss = std::move(loss)] {
    optimizer.zero_grad();
    Tensor value = loss();
    value.backward();
    return value;
  };
}

TEST(LBFGS, finds_a_minimum_and_leaves_unused_parameters) {
  const Tensor w = tensor({5.0, -3.0}).requires_grad_();
  const Tensor unused = ones({1}).requires_grad_();
  const LBFGS optimizer({unused, w});
  const auto closure =
      closure_for(optimizer, [&] { return ((w - 1) * tensor({1, 2})).square().sum(); });
  expect_values(optimizer.step(closure), {80});
  expect_values(w, {1, 1});
  expect_values(unused, {1});
}

TEST(LBFGS, backs_away_from_where_the_loss_is_not_a_number) {
  const Tensor w = tensor({3}, DType::Float64).requires_grad_();
  const LBFGS optimizer({w},
                        {.lr = 10, .max_eval = 100, .line_search_fn = LineSearch::StrongWolfe});
  optimizer.step(closure_for(optimizer, [&] { return (w - w.log()).sum(); }));
  expect_values(w, {1}, test::Tolerance{.absolute = 1e-4});
}

TEST(LBFGS, a_closure_that_throws_in_a_search_leaves_the_parameters) {
  const Tensor w = tensor({3.0}).requires_grad_();
  const LBFGS optimizer({w}, {.line_search_fn = LineSearch::StrongWolfe});
  int calls = 0;
  const auto closure = closure_for(optimizer, [&] {
    check(++calls < 2, "gave up");
    return w.square().sum();
  });
  expect_error<ValueError>([&] { optimizer.step(closure); }, "gave up");
  expect_values(w, {3});
}

TEST(LBFGS, refuses_bad_options_and_steps) {
  const Tensor w = ones({1}).requires_grad_();
  expect_error<ValueError>([&] { LBFGS({w}, {.history_size = 0}); }, "history_size 0");
  const LBFGS optimizer({w});
  const auto closure = closure_for(optimizer, [&] { return w.sum(); });
  expect_error<TraceError>(compile([&] { optimizer.step(closure); }), "compile its closure");
  closure();
  expect_error<ValueError>([&] { optimizer.Optimizer::step(); }, "pass it a closure");
  expect_error<DTypeError>([] { LBFGS({arange(2)}); }, "real floats");
  const nn::Linear model(1, 1);
  const LBFGS early(model.parameters());
  model.to(DType::Float64);
  expect_error<ValueError>([&] { early.step(closure); }, "changed their dtype");
}

}  // namespace
}  // namespace taper::optim

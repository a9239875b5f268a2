// Each recompile says why it happened.

#include "taper/core/tensor/grad_mode.h"
#include "taper/nn/layers.h"
#include "tests/compiler/shapes/support.h"

namespace taper::test {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

using Reasons = Validated;

std::string ending_at(int line) { return "recompile_test.cpp:" + std::to_string(line) + ")"; }

TEST_F(Reasons, a_failed_condition_has_the_users_names_and_line) {
  constexpr int line = __LINE__ + 2;
  const auto branch = [](const Tensor& x) {
    if (x.size(0) > 4) return x.sum();
    return x.squeeze(1).mean();
  };
  const auto f = compile(branch, {.shapes = {{Dim("batch"), Dim("length")}}});
  for (const Shape& sizes : {Shape{5, 2}, {3, 2}, {3, 1}}) f(ones(sizes));
  EXPECT_THAT(f.recompile_reasons().at(0),
              AllOf(StartsWith("batch >= 5 is false for batch = 3"), EndsWith(ending_at(line))));
  EXPECT_THAT(f.recompile_reasons().at(1),
              AllOf(StartsWith("length != 1 is false for length = 1 (assumed by squeeze at "),
                    EndsWith(ending_at(line + 1))));
}

TEST_F(Reasons, a_change_in_an_argument_names_it_and_both_values) {
  const auto f = compile([](const Tensor& x, int /*mode*/, const Scalar& k) { return x * k; },
                         {.names = {"x", "mode"}});
  f(ones({2, 3}), 0, 1);
  f(ones({2, 4}), 0, 1);
  f(ones({2, 1}), 0, 1);
  f(ones({4, 2}).t(), 0, 1);
  f(ones({2, 4}), 1, 1);
  f(ones({2, 4}), 1, 0.5);
  f(ones({2, 4}, DType::Int32), 1, 0.5);
  f(ones({2, 4}).requires_grad_(), 1, 0.5);
  const NoGrad no_grad;
  f(ones({2, 4}), 1, 0.5);
  EXPECT_THAT(f.recompile_reasons(),
              ElementsAre("x.size(1) is 4, but was 3", "x.size(1) is 1, but was at least 2",
                          "x.stride(0) is 1, but was x.size(1) for x.size(1) = 4",
                          StartsWith("mode differs in a plain number"),
                          "argument2 is float64, but was int64",
                          "x is int32[2, 4], but was float32[2, x.size(1)]",
                          StartsWith("x differs in requires_grad()"), "gradients are now off"));
}

TEST_F(Reasons, aliasing_gradients_and_module_state_are_named) {
  const nn::Dropout dropout(0.5);
  const Tensor weight = ones({3}).requires_grad_();
  const auto f = compile([&](const Tensor& a, const Tensor& b) {
    (dropout(a.add_(b)) * weight.sum()).sum().backward();
  });
  const Tensor data = ones({4});
  const Tensor x = ones({2});
  f(x, x);
  f(x, x);
  f(x, ones({2}));
  f(data.slice(0, 0, 2), data.slice(0, 2));
  dropout.eval();
  f(x, x);
  EXPECT_THAT(
      f.recompile_reasons(),
      ElementsAre("(captured float32[3]).grad() is present, but was absent",
                  "argument1 is no longer the same tensor as argument0", HasSubstr("training")));
}

TEST_F(Reasons, the_warning_at_the_limit_gives_the_reason) {
  const auto f = compile([](const Tensor& x) { return x * x.size(0).value(); },
                         {.shapes = {{n}}, .recompile_limit = 2});
  ::testing::internal::CaptureStderr();
  for (const int size : {2, 3, 4, 5}) expect_close(f(ones({size})), full({size}, 1.0 * size));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("n == 3 is false for n = 4"));
}

}  // namespace
}  // namespace taper::test

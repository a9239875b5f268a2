#include "tests/compiler/flow/agreement.h"

#include "tests/support/expect.h"

namespace taper::test {
namespace {

/// The gradients of a nonlinear sum of `outputs`. An input that it does not reach gets zeros.
Tensors gradients_of(const Tensors& outputs, const Tensors& inputs, bool create_graph) {
  Tensors sources = inputs;
  std::erase_if(sources, [](const Tensor& x) { return !x.requires_grad(); });
  Tensor total = zeros({}, DType::Float64);
  for (const Tensor& y : outputs) {
    if (y.requires_grad()) total = total + sum(sin(y));
  }
  Tensors gradients(sources.size());
  if (total.requires_grad())
    gradients = grad({total}, sources, {.create_graph = create_graph, .allow_unused = true});
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(sources[i]);
  }
  return gradients;
}

TensorFunction with_derivatives(const TensorFunction& function) {
  return [function](In inputs) {
    Tensors all = function(inputs);
    const Tensors first = gradients_of(all, inputs, true);
    all.insert(all.end(), first.begin(), first.end());
    for (const Tensor& second : gradients_of(first, inputs, false)) all.push_back(second);
    return all;
  };
}

void expect_same_results(const TensorFunction& function, const TensorFunction& eager,
                         const std::vector<Tensors>& calls) {
  for (size_t call = 0; call < calls.size(); ++call) {
    manual_seed(call);
    const Tensors expected = eager(calls[call]);
    const uint64_t draws = rng_state().draws;
    manual_seed(call);
    const Tensors actual = function(calls[call]);
    EXPECT_EQ(rng_state().draws, draws);
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      SCOPED_TRACE(::testing::Message() << "call " << call << ", result " << i);
      expect_close(actual[i], expected[i]);
      EXPECT_EQ(actual[i].is_contiguous(), expected[i].is_contiguous());
    }
  }
}

void expect_one_program(const TensorFunction& function, const std::vector<Tensors>& calls,
                        const std::vector<Dim>& marks,
                        TensorFunction (*around)(const TensorFunction&)) {
  const auto compiled = compile(
      [&](const Tensor& first, Tensors others) {
        others.insert(others.begin(), first);
        return function(others);
      },
      {.shapes = {marks}});
  const auto call = [&](In x) { return compiled(x.front(), Tensors(x.begin() + 1, x.end())); };
  expect_same_results(around(call), around(function), calls);
  EXPECT_THAT(compiled.recompile_reasons(), ::testing::IsEmpty());
}

}  // namespace

void expect_as_eager(const TensorFunction& function, const std::vector<Tensors>& calls,
                     const std::vector<Dim>& marks, std::source_location where) {
  const auto trace = trace_to(where);
  expect_one_program(function, calls, marks, with_derivatives);
  SCOPED_TRACE("as a whole step");
  expect_results_as_eager(with_derivatives(function), calls, marks);
}

void expect_results_as_eager(const TensorFunction& function, const std::vector<Tensors>& calls,
                             const std::vector<Dim>& marks, std::source_location where) {
  const auto trace = trace_to(where);
  expect_one_program(function, calls, marks, [](const TensorFunction& plain) { return plain; });
}

}  // namespace taper::test

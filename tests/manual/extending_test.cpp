// The samples of docs/extending.md.

#include <iostream>

#include "tests/manual/support.h"

namespace manual {
namespace {

TEST(ExtendingPage, a_custom_operator) {
  static const CustomOperator<Tensor(const Tensor&, double)> cube(
      {.schema = "mine::cube(Tensor x, float factor) -> Tensor",
       .shape = [](const Tensor& x, double) { return ResultType{x.dtype(), x.sizes()}; },
       .kernel =
           [](const Tensor& x, double factor) {
             Tensor y = empty_like(x);
             const double* in = x.data_ptr<double>();  // Throws for any other dtype.
             double* out = y.data_ptr<double>();
             for (int64_t i = 0; i < x.numel().value(); ++i)
               out[i] = factor * in[i] * in[i] * in[i];
             return y;
           },
       .gradient = [](const GradientContext& from, const Tensor& x,
                      double factor) { return Tensors{from.grads[0] * (3 * factor) * x * x}; }});

  const Tensor x = tensor({1, 2}, DType::Float64).requires_grad_();
  const Tensor y = cube(x, 0.5);  // [0.5, 4]: eagerly, in a trace, or in a compiled function.
  expect_values(y, {0.5, 4});
  expect_values(grad(compile([](const Tensor& t) { return cube(t, 0.5).sum(); })(x), x), {1.5, 6});
  expect_error<DTypeError>([] { cube(ones({2}), 1); }, "float32");
}

fx::Graph cheaper_sines(fx::Graph graph) {
  for (const fx::Node& node : graph.nodes()) {
    if (!node.is("sin")) continue;
    const auto here = graph.inserting_before(node);
    node.result().replace_all_uses_with(graph.call("tanh", node.arguments()));
    graph.erase(node);
  }
  return graph;
}

TEST(ExtendingPage, a_pass_changes_the_values_but_not_the_gradient) {
  const auto function = [](const Tensor& x) { return sin(x); };
  auto f = compile(function, {.passes = {cheaper_sines, fx::eliminate_dead_code}});
  const Tensor x = ones({1}).requires_grad_();
  expect_close(f(x), tanh(x));
  expect_close(grad(f(x), x), cos(x));
}

fx::TensorFunction printing(const fx::Graph& graph) {
  std::cout << graph;
  return compile(graph);
}

TEST(ExtendingPage, back_ends) {
  const auto function = [](const Tensor& x) { return sin(x); };
  const fx::Compiler forward_compiler = [](const fx::Graph& graph) { return graph; };
  const fx::Compiler backward_compiler = printing;
  auto f = compile(function, {.backend = printing});

  // Ahead-of-time autograd, with one compiler for each direction.
  auto g = aot_function(function, forward_compiler, backward_compiler);

  const Tensor x = ones({1}).requires_grad_();
  ::testing::internal::CaptureStdout();
  expect_close(f(x), sin(x));
  EXPECT_THAT(::testing::internal::GetCapturedStdout(), HasSubstr("aten::sin"));
  ::testing::internal::CaptureStdout();
  expect_close(grad(g(x), x), cos(x));
  EXPECT_THAT(::testing::internal::GetCapturedStdout(),
              ::testing::AllOf(HasSubstr("aten::cos"), ::testing::Not(HasSubstr("aten::sin"))));
}

}  // namespace
}  // namespace manual

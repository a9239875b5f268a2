// Uses only what a user can.

#include <taper/taper.h>

#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

using UnaryOperator = CustomOperator<Tensor(const Tensor&)>;

ResultType like(const Tensor& x) { return {x.dtype(), x.sizes()}; }

/// `factor * x^3`, by a loop over the elements.
Tensor cube(const Tensor& input, double scale) {
  static const CustomOperator<Tensor(const Tensor&, double)> op(
      {.schema = "test::cube(Tensor x, float factor=1.0) -> Tensor",
       .shape =
           [](const Tensor& x, double) {
             if (x.dtype() != DType::Float64) throw DTypeError("x must be float64");
             return like(x);
           },
       .kernel =
           [](const Tensor& x, double factor) {
             Tensor y = empty_like(x);
             for (int64_t i = 0; i < x.numel().value(); ++i)
               y.data_ptr<double>()[i] = factor * std::pow(x.data_ptr<double>()[i], 3);
             return y;
           },
       .gradient = [](const GradientContext& from, const Tensor& x,
                      double factor) { return Tensors{from.grads[0] * (3 * factor) * x * x}; }});
  return op(input, scale);
}

/// The exponentials of the first `count` elements, their sum plus an optional bias, and their
/// signs.
Tensors head(const Tensor& input, const SymInt& length, const Tensor& offset = {}) {
  static const CustomOperator<Tensors(const Tensor&, const SymInt&, const Tensor&)> op(
      {.schema = "test::head.exp(Tensor x, SymInt count, Tensor? bias) -> (Tensor, Tensor, Tensor)",
       .shape =
           [](const Tensor& x, const SymInt& count, const Tensor&) {
             return std::vector<ResultType>{
                 {x.dtype(), {count}}, {x.dtype(), {}}, {DType::Bool, {count}}};
           },
       .kernel =
           [](const Tensor& x, const SymInt& count, const Tensor& bias) {
             const Tensor part = x.narrow(0, 0, count);
             const Tensor total = exp(part).sum();
             return Tensors{exp(part), bias.defined() ? total + bias : total, part > 0};
           },
       .gradient =
           [](const GradientContext& from, const Tensor& x, const SymInt& count, const Tensor&) {
             const Tensor part = (from.grads[0] + from.grads[1]) * from.results[0];
             return Tensors{cat({part, zeros({x.size(0) - count}, x.dtype())}), from.grads[1]};
           },
       .saves_results = true});
  return op(input, length, offset);
}

TEST(CustomOperator, runs_eagerly_on_any_layout) {
  const Tensor x = arange(4, DType::Float64).view({2, 2});
  expect_values(cube(x.t(), 2), {0, 16, 2, 54});
  expect_values(cube(x.select(1, 1).expand({2, 2}), 1), {1, 27, 1, 27});
  EXPECT_EQ(cube(zeros({0, 3}, DType::Float64), 1).sizes(), Shape({0, 3}));
  expect_error<DTypeError>([] { cube(ones({2}), 1); }, "cube: x must be float64");
  expect_error<ValueError>([] { cube({}, 1); }, "cube: x is undefined");
}

TEST(CustomOperator, differentiates_twice_eagerly_and_compiled) {
  const TensorFunction f = [](const Tensors& in) {
    const Tensors parts = head(cube(in[0] + 0.5, 0.1), in[0].size(0) - 1, in[1]);
    return Tensors{parts[0] * 2, parts[1]};
  };
  const Tensors inputs = {leaf({0.1, -0.7, 0.4, 1.2}), ones({}, DType::Float64).requires_grad_()};
  for (const TensorFunction& variant : {f, TensorFunction(compile(f))}) {
    gradcheck(variant, inputs);
    gradgradcheck(variant, inputs);
  }
}

TEST(CustomOperator, compiles_once_for_symbolic_sizes) {
  const auto f = [](const Tensor& x) {
    const Tensors parts = head(sin(x), x.size(0) / 2);
    return where(parts[2], cube(parts[0], 1), 0.0).sum();
  };
  const auto compiled = compile(f, {.shapes = {{Dim("n", 6)}}});
  for (const int64_t n : {6, 9, 30}) {
    const Tensor x = random_leaf({n});
    expect_close(compiled(x), f(x));
    expect_close(grad(compiled(x), x), grad(f(x), x));
  }
  EXPECT_EQ(compiled.compile_count(), 1);
}

TEST(CustomOperator, is_one_node_that_prints_and_parses_back) {
  const auto f = [](const Tensor& x) { return head(cube(x, 2), 2)[1]; };
  const Tensor x = tensor({0.5, 1.0, 3.0}, DType::Float64);
  const fx::Graph graph = fx::trace(f, {x});
  ASSERT_EQ(graph.nodes().size(), 2);
  EXPECT_TRUE(graph.nodes()[0].is("test::cube"));
  const fx::Graph parsed = fx::parse(to_string(graph));
  EXPECT_EQ(to_string(parsed), to_string(graph));
  expect_close(parsed({x})[0], f(x));
  EXPECT_EQ(fx::overloads("test::head").at(0).qualified_name(), "test::head.exp");
  expect_values(fx::parse("input %x: float64[3]\n%y = test::cube(%x)\nreturn %y\n")({x})[0],
                {0.125, 1, 27});
}

TEST(CustomOperator, takes_lists_and_every_kind_of_number) {
  using Op = CustomOperator<Tensors(const Tensors&, const Dims&, std::optional<int64_t>, bool,
                                    const Scalar&, DType, std::string_view)>;
  static const Op op(
      {.schema = "test::totals(Tensor[] xs, int[1] dims, int? plus, bool negate, Scalar times, "
                 "ScalarType dtype, str word) -> Tensor[]",
       .shape =
           [](const Tensors& xs, const Dims& dims, auto, bool, const Scalar&, DType dtype, auto) {
             std::vector<ResultType> types;
             for (const Tensor& x : xs) types.push_back({dtype, x.sum(dims).sizes()});
             return types;
           },
       .kernel =
           [](Tensors xs, const Dims& dims, std::optional<int64_t> plus, bool negate,
              const Scalar& times, DType dtype, std::string_view word) {
             const int64_t extra = plus.value_or(std::ssize(word));
             for (Tensor& x : xs) x = ((x.sum(dims) * times + extra) * (negate ? -1 : 1)).to(dtype);
             return xs;
           }});
  const auto f = compile([](const Tensor& x, const Scalar& times) {
    return op({x, x.t()}, {0}, {}, true, times, DType::Int64, "four");
  });
  expect_values(f(ones({2, 3}), 10)[0], {-24, -24, -24});
  expect_values(f(ones({2, 3}), 100)[1], {-304, -304});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(CustomOperator, refuses_a_bad_schema) {
  const auto expect_refused = [](const std::string& schema, const std::string& cause) {
    expect_error<ValueError>(
        [&] { UnaryOperator({schema, like, [](const Tensor& x) { return x; }}); }, cause);
  };
  expect_refused("nonsense", "is not of the form 'space::name(parameters) -> results'");
  expect_refused("f(Tensor x) -> Tensor", "is not of the form");
  expect_refused("aten::mine(Tensor x) -> Tensor", "the namespace aten is Taper's");
  expect_refused("test::a<b>(Tensor x) -> Tensor", "the name \"a<b>\" is not an identifier");
  expect_refused("test::f(Tensor) -> Tensor", "needs a type and a name");
  expect_refused("test::f(Tensor x, int n) -> Tensor", "2 parameters, but the C++ signature has 1");
  expect_refused("test::f(float x) -> Tensor",
                 "x is float, but the C++ signature calls for Tensor");
  expect_refused("test::f(Tensor(a!) x) -> Tensor", "it writes to x");
  expect_refused("test::f(Tensor(a) x) -> Tensor(a)", "but must return Tensor");
  expect_refused("test::f(Tensor x) -> ()", "but must return Tensor");
  expect_refused("test::f(Tensor x) -> (Tensor, Tensor)", "C++ signature returns one Tensor");
  expect_error<ValueError>([] { UnaryOperator({"test::f(Tensor x) -> Tensor", like}); },
                           "test::f has no kernel");
  EXPECT_TRUE(fx::overloads("test::f").empty());
  expect_values(cube(ones({1}, DType::Float64), 1), {1});
  expect_refused("test::cube(Tensor x) -> Tensor", "test::cube is already defined");
}

TEST(CustomOperator, holds_its_kernel_to_its_shape_rule) {
  static const CustomOperator<Tensor(const Tensor&, std::string_view)> op(
      {.schema = "test::faulty(Tensor x, str fault) -> Tensor",
       .shape = [](const Tensor& x, auto) { return like(x); },
       .kernel =
           [](const Tensor& x, std::string_view fault) {
             if (fault == "sizes") return x.narrow(0, 0, 1);
             if (fault == "dtype") return x.to(DType::Int64);
             return fault == "write" ? x.add_(1) : Tensor();
           }});
  for (const bool is_compiled : {false, true}) {
    const auto run = [=](std::string_view fault) {
      const auto f = [=](const Tensor& x) { return op(x * 2, fault); };
      return [=] { is_compiled ? compile(f)(ones({3})) : f(ones({3})); };
    };
    expect_error<ShapeError>(run("sizes"),
                             "faulty: its kernel returned float32[1] as result 0, but its shape "
                             "rule gave float32[3]");
    expect_error<DTypeError>(run("dtype"), "returned int64[3]");
    expect_error<ValueError>(run("write"), "its kernel changed an argument");
    expect_error<ValueError>(run("nothing"), "an undefined tensor");
  }
}

TEST(CustomOperator, returns_new_memory_and_fails_only_in_backward_without_a_gradient) {
  static const UnaryOperator same(
      {"test::same(Tensor x) -> Tensor", like, [](const Tensor& x) { return x; }});
  static const UnaryOperator miscounts(
      {"test::miscounts(Tensor x) -> Tensor", like, [](const Tensor& x) { return x; },
       [](const GradientContext&, const Tensor&) { return Tensors(); }});
  const Tensor x = leaf({2});
  EXPECT_FALSE(same(x).is_alias_of(x));
  for (const Tensor& y : {same(x), compile([](const Tensor& v) { return same(v); })(x)}) {
    expect_values(y, {2});
    expect_error<AutogradError>([&] { y.backward(); }, "test::same has no gradient");
  }
  expect_error<AutogradError>([&] { miscounts(x).backward(); }, "returned 0 tensors for 1");
}

}  // namespace
}  // namespace taper::test

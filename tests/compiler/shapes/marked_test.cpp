// Dimensions that are marked by name.

#include "taper/autograd/grad.h"
#include "tests/compiler/shapes/support.h"

namespace taper::test {
namespace {

class Marked : public Validated {
 protected:
  using Function = std::function<Tensor(const Tensor&)>;

  /// Compares values and gradients for inputs [n, m, 4], the smallest first.
  void expect_one_program(const Function& function,
                          std::source_location where = std::source_location::current()) const {
    const auto trace = trace_to(where);
    const auto f = compile(function, {.shapes = {{n, m}}});
    for (const auto& [rows, columns] : {std::pair(1, 1), {3, 5}, {0, 2}, {2, 0}, {1, 3}, {3, 1}}) {
      SCOPED_TRACE(to_string(Shape{rows, columns}));
      const Tensor x = randn({rows, columns, 4}).requires_grad_();
      const Tensor expected = function(x);
      const Tensor actual = f(x);
      expect_close(actual, expected);
      expect_close(grad(actual.square().sum(), x), grad(expected.square().sum(), x),
                   {{1e-4, 1e-4}});
    }
    EXPECT_THAT(f.recompile_reasons(), ::testing::IsEmpty());
  }
};

TEST_F(Marked, broadcasts_and_reductions_serve_0_and_1) {
  expect_one_program([](const Tensor& x) { return x * x.sum(1, KeepDim::Yes) + x.sum(0); });
  expect_one_program([](const Tensor& x) { return softmax(x, 1) + layer_norm(x, {4}); });
}

TEST_F(Marked, views_and_copies_serve_0_and_1) {
  expect_one_program([](const Tensor& x) { return x.transpose(0, 1).flatten() * 2; });
  expect_one_program([](const Tensor& x) { return x.transpose(1, 2).contiguous().exp(); });
  expect_one_program(
      [](const Tensor& x) { return unflatten(x.chunk(2, 2)[1], 2, {2, 1}).clone(); });
  expect_one_program([](const Tensor& x) { return cat({x.slice(1, 1), x}, 1); });
}

TEST_F(Marked, matmuls_serve_0_and_1) {
  const Tensor weight = randn({3, 2});
  expect_one_program([&](const Tensor& x) { return linear(x.slice(2, 0, 2), weight); });
  expect_one_program([](const Tensor& x) {
    const Tensor part = x.slice(2, 1, 3);
    return matmul(matmul(part, part.transpose(1, 2)), x);
  });
}

TEST_F(Marked, a_program_that_depends_on_1_gets_its_own) {
  const auto f = compile([](const Tensor& x) { return x.squeeze(0); }, {.shapes = {{n}}});
  EXPECT_EQ(f(ones({3, 2})).dim(), 2);
  EXPECT_EQ(f(ones({1, 2})).dim(), 1);
  const auto add =
      compile([](const Tensor& a, const Tensor& b) { return a + b; }, {.shapes = {{n}, {m}}});
  expect_values(add(arange(3), arange(3)), {0, 2, 4});
  expect_values(add(arange(3), tensor({5})), {5, 6, 7});
  expect_values(add(tensor({5}), arange(2)), {5, 6});
}

TEST_F(Marked, a_reshape_aliases_as_in_eager_mode_wherever_that_can_be_seen) {
  const std::vector<Function> functions = {
      [](const Tensor& x) { return x.t().flatten(); },
      [](const Tensor& x) { return x.t().contiguous().t().contiguous(); },
      [](const Tensor& x) { return x.t().flatten().add_(1) * 1; },
      [](const Tensor& x) {
        const Tensor flat = x.t().flatten();
        x.add_(1);
        return flat * 1;
      }};
  for (const Function& function : functions) {
    const auto f = compile(function, {.shapes = {{n}}});
    for (const int rows : {3, 1, 2}) {
      const Tensor x = zeros({rows, 2});
      const Tensor twin = zeros({rows, 2});
      expect_close(f(x).add_(10), function(twin).add_(10));
      expect_close(x, twin);
    }
  }
}

TEST_F(Marked, relations_need_no_guard) {
  const auto f = compile([](const Tensor& pairs,
                            const Tensor& x) { return pairs.slice(0, 1).view({-1, 2}).sum(1) + x; },
                         {.shapes = {{(2 * n) + 1}, {n}}});
  for (const int size : {2, 0, 5, 1})
    expect_close(f(ones({(2 * size) + 1}), ones({size})), full({size}, 3.0));
  EXPECT_THAT(f.recompile_reasons(), ::testing::IsEmpty());
}

TEST_F(Marked, a_range_decides_branches) {
  const auto f = compile([](const Tensor& x) { return x.size(0) < 9 ? x.amax() : x.sum(); },
                         {.shapes = {{Dim("n", 1, 8)}}});
  for (const int size : {1, 8}) expect_values(f(arange(size)), {size - 1.0});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST_F(Marked, a_mark_covers_all_tensors_of_its_parameter_and_integers_too) {
  const auto f = compile([](const std::optional<Tensor>& /*unused*/, const Tensors& parts,
                            const SymInt& length) { return stack(parts).sum(0) * arange(length); },
                         {.shapes = {{}, {{}, n}, {n}}});
  expect_values(f({}, {ones({1, 2}), ones({1, 2})}, 2), {0, 2});
  expect_values(f({}, {ones({1, 3}), ones({1, 3})}, 3), {0, 2, 4});
  EXPECT_EQ(f.compile_count(), 1);
  expect_error<ShapeError>([&] { f({}, {ones({1, 3}), ones({1, 2})}, 3); },
                           "argument1[1].size(1) is 2");
  expect_error<ShapeError>([&] { f({}, {ones({1, 3})}, 4); }, "argument2 is 4");
}

TEST_F(Marked, a_size_that_breaks_its_declaration_is_named) {
  const Dim batch("batch", 1, 16);
  const auto f = compile([](const Tensor& x, const Tensor& y) { return x.sum() + y.sum(); },
                         {.shapes = {{batch}, {2 * batch}}, .names = {"x", "y"}});
  const auto expect_refusal = [&](const Shape& x, const Shape& y, const std::string& text) {
    expect_error<ShapeError>([&] { f(ones(x), ones(y)); }, text);
  };
  expect_refusal({0}, {0}, "x.size(0) is 0");
  f(ones({16}), ones({32}));
  expect_refusal({17}, {34},
                 "x.size(0) is 17, but is declared as batch, and batch has the range [1, 16]");
  expect_refusal({3}, {7}, "y.size(0) is 7, but is declared as 2*batch");
  expect_refusal({3}, {8}, "an earlier size makes batch 3");
  expect_refusal({}, {2}, "x has the sizes []");
  EXPECT_EQ(f.compile_count(), 1);
}

TEST_F(Marked, bad_declarations_are_refused) {
  const auto declare = [](const CompileOptions& options) {
    compile([](const Tensor& x) { return x; }, options);
  };
  expect_error<ValueError>([] { Dim("n", 3, 2); }, "[3, 2]");
  expect_error<ValueError>([] { Dim(""); }, "name");
  expect_error<ValueError>([&] { n - 1; }, "negative where n is 0");
  expect_error<ValueError>([&] { 0 * n; }, "not positive");
  expect_error<ValueError>([] { Dim() + 1; }, "without a name");
  expect_error<ValueError>([&] { declare({.shapes = {{n, Dim("n", 1)}}}); }, "two ranges");
  expect_error<ValueError>([&] { declare({.shapes = {{n}, {n}}}); }, "1 parameters");
}

}  // namespace
}  // namespace taper::test

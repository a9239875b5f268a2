// The C++ functions of the smaller families, and what a row of the table cannot check.

#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

constexpr int64_t draws = 40'000;
constexpr DType f64 = DType::Float64;

/// The mean within five standard errors, and the variance within a tenth.
void expect_moments(const Tensor& x, double expected_mean, double variance,
                    std::source_location where = std::source_location::current()) {
  const auto trace = trace_to(where);
  EXPECT_NEAR(mean(x).item<double>(), expected_mean, 5 * std::sqrt(variance / draws));
  EXPECT_NEAR(var(x).item<double>(), variance, variance / 10);
}

Tensor all_equal_to(double value) { return full({draws}, value, f64); }

TEST(Distributions, have_their_moments) {
  manual_seed(1);
  const Tensor x = empty({draws}, f64);
  expect_moments(normal(all_equal_to(3), 2), 3, 4);
  expect_moments(exponential_(x, 4), 0.25, 0.0625);
  expect_moments(geometric_(x, 0.25), 4, 12);
  expect_moments(log(log_normal_(x, 1, 0.5)), 1, 0.25);
  expect_moments(to(abs(cauchy_(x, 3, 2) - 3) < 2, f64), 0.5, 0.25);
  expect_moments(random_(x, -2, 4), 0.5, 35.0 / 12);
  expect_moments(rrelu(all_equal_to(-1), 1, 4, true), -2.5, 0.75);
  for (const double size : {0.3, 50.0, 1e9, 1e14}) {
    SCOPED_TRACE(size);
    expect_moments(poisson(all_equal_to(size)), size, size);
    expect_moments(standard_gamma(all_equal_to(size)), size, size);
    const double count = std::ceil(size);
    expect_moments(binomial(all_equal_to(count), all_equal_to(0.75)), 0.75 * count, 0.1875 * count);
  }
}

TEST(Distributions, a_gamma_sample_moves_as_its_mean_does) {
  manual_seed(1);
  for (const double size : {0.2, 3.0, 400.0}) {
    const Tensor concentration = all_equal_to(size).requires_grad_();
    EXPECT_NEAR(mean(grad(sum(standard_gamma(concentration)), concentration)).item<double>(), 1,
                0.05);
  }
}

TEST(Distributions, refuse_bad_parameters) {
  const Tensor x = ones({2});
  expect_error<ValueError>([&] { poisson(-x); }, "a rate is -1");
  expect_error<ValueError>([&] { normal(0, -x); }, "standard deviation is negative");
  expect_error<ValueError>([&] { exponential_(x, 0); }, "lambd is 0");
  expect_error<ValueError>([&] { geometric_(x, 1); }, "between 0 and 1");
}

TEST(SpecialFunctions, bessel_functions_have_float64_precision) {
  // The Wronskian of J and Y is 2 / (pi x).
  const Tensor x = linspace(0.1, 40, 50, f64);
  const Tensor wronskian = (special::bessel_j1(x) * special::bessel_y0(x)) -
                           (special::bessel_j0(x) * special::bessel_y1(x));
  expect_close(wronskian * x, full_like(x, 2 / M_PI), {{.relative = 1e-13}});
}

TEST(SpecialFunctions, the_airy_function_solves_its_equation) {
  const Tensor x = linspace(-30, 6, 37, f64);
  const double step = 1e-3;
  const Tensor y = special::airy_ai(x);
  const Tensor bend = special::airy_ai(x + step) + special::airy_ai(x - step) - (2 * y);
  expect_close(bend / (step * step), x * y, {{.relative = 1e-5, .absolute = 1e-6}});
}

TEST(SpecialFunctions, huge_arguments_take_no_long_time) {
  const Tensor x = tensor({2.0}, f64);
  expect_values(special::zeta(1e18, x), {0});
  expect_values(special::gammainc(x * 1e300, x * 1e300), {0.5});
  expect_error<ValueError>([&] { special::legendre_polynomial_p(x / 4, 1e18); }, "unsupported");
}

TEST(SpecialFunctions, a_gradient_that_is_missing_throws) {
  const Tensor a = ones({2}).requires_grad_();
  expect_error<AutogradError>([&] { sum(igamma(a, ones({2}))).backward(); }, "first argument");
}

TEST(Counting, functions_pass_their_options_on) {
  const Tensor x = tensor({1.0, 4.0, 1.0, 2.0});
  expect_values(histc(x, 3), {2, 1, 1});
  expect_values(histogram(x, 2, {{0, 2}}, {.weight = x}).hist, {0, 4});
  expect_values(histogram(x, tensor({0.0, 2.0, 4.0}), {.density = true}).hist, {0.25, 0.25});
  expect_values(mode(x).indices, {2});
  expect_values(cov(x, {.correction = 0}), {1.5});
  expect_values(segment_reduce(x, "min", {.offsets = tensor({1, 2, 2}), .initial = 5}), {4, 5});
  expect_error<ValueError>([&] { histc(x / 0); }, "needs a range");
  expect_error<ValueError>([&] { segment_reduce(x, "sum", {.lengths = tensor({3})}); }, "add up");
}

TEST(Combinations, cost_only_their_result) {
  const Tensor rows = combinations(arange(70), 69);
  EXPECT_EQ(rows.sizes(), Shape({70, 69}));
  expect_close(sum(rows, 1), arange(70) + (68 * 69 / 2));
  EXPECT_EQ(combinations(arange(2), 3).sizes(), Shape({0, 3}));
}

TEST(GroupedMm, gives_zeros_past_the_last_group_and_refuses_bad_offsets) {
  const Tensor rows = ones({3, 2});
  const Tensor experts = stack({ones({2, 1}), full({2, 1}, 2.0)});
  expect_values(grouped_mm(rows, experts, tensor({1, 2})), {2, 4, 0});
  expect_error<ValueError>([&] { grouped_mm(rows, experts, tensor({2, 1})); }, "offset 1 is 1");
  expect_error<ValueError>([&] { grouped_mm(rows, experts, tensor({2, 4})); }, "from 2 to 3");
}

TEST(CtcLoss, has_the_gradient_of_its_values_through_a_log_softmax) {
  const Tensor scores = view(sin(arange(40, f64)), {5, 2, 4}).requires_grad_();
  const auto loss = [](const Tensor& x, int64_t label) {
    return ctc_loss(log_softmax(x, 2), tensor({1, 1, label, 2, 3}), tensor({5, 3}), tensor({3, 2}));
  };
  gradcheck([&](const Tensors& x) { return Tensors{loss(x[0], 3)}; }, {scores});
  expect_error<ValueError>([&] { loss(scores, 4); }, "a target is 4");
}

TEST(Unpooling, restores_the_sizes_before_pooling) {
  const Tensor x = tensor({5.0, 7.0}, {1, 2});
  const Tensor indices = tensor({1, 2}, {1, 2});
  expect_values(max_unpool1d(x, indices, 2), {0, 5, 7, 0});
  expect_values(max_unpool1d(x, indices, 2, {}, {}, {5}), {0, 5, 7, 0, 0});
  expect_error<ShapeError>([&] { max_unpool1d(x, indices, 2, {}, {}, {6}); }, "does not pool");
  expect_error<IndexError>([&] { max_unpool1d(x, indices + 2, 2); }, "out of range");
  expect_values(fractional_max_pool2d(view(arange(9.0), {1, 3, 3}), 2, 2), {4, 5, 7, 8});
}

}  // namespace
}  // namespace taper::test

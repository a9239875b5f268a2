#include <cmath>
#include <limits>

#include "taper/autograd/grad.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/ops.h"
#include "tests/ops/call_text.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using enum DType;

Tensor vector_of(DType dtype) { return ones({2}, dtype); }

/// The gradient of the sum of `function` at `values`.
Tensor slope(const std::function<Tensor(const Tensor&)>& function,
             const std::vector<Scalar>& values) {
  const Tensor x = tensor(values).requires_grad_();
  return grad(sum(function(x)), x);
}

TEST(Promotion, tensors_with_dimensions_take_the_smallest_common_dtype) {
  EXPECT_EQ((vector_of(UInt8) + vector_of(Int8)).dtype(), Int16);
  EXPECT_EQ((vector_of(Int64) * vector_of(Float16)).dtype(), Float16);
  EXPECT_EQ((vector_of(Float16) - vector_of(BFloat16)).dtype(), Float32);
  EXPECT_EQ((vector_of(Bool) + vector_of(Bool)).dtype(), Bool);
  EXPECT_EQ(cat({vector_of(Int32), vector_of(Float64)}).dtype(), Float64);
}

TEST(Promotion, numbers_and_tensors_without_dimensions_raise_only_the_category) {
  EXPECT_EQ((vector_of(Int8) + 1).dtype(), Int8);
  EXPECT_EQ((vector_of(Bool) + 1).dtype(), Int64);
  EXPECT_EQ((vector_of(Int8) + 1.5).dtype(), Float32);
  EXPECT_EQ((vector_of(Float16) * ones({}, Float64)).dtype(), Float16);
  EXPECT_EQ((vector_of(Int64) * ones({}, Float64)).dtype(), Float64);
  EXPECT_EQ((ones({}, Float16) * 2.5).dtype(), Float16);
  EXPECT_EQ(where(vector_of(Bool), 1, 2.5).dtype(), Float32);
}

TEST(Promotion, integers_become_float32_where_the_result_is_a_fraction) {
  expect_close(tensor({1, 3}) / 2, tensor({0.5, 1.5}));
  expect_close(sqrt(tensor({4, 9})), tensor({2.0, 3.0}));
  expect_close(pow(tensor({4, 9}), 0.5), tensor({2.0, 3.0}));
}

TEST(Promotion, a_number_is_rounded_to_16_bits_except_in_products_and_quotients) {
  EXPECT_TRUE((scalar_tensor(0.1, Float16) == 0.1).item<bool>());
  expect_values(tensor({0x1p-10}, Float16) * 1e6, {976.5}, Tolerance());
  expect_values(tensor({1000}, Float16) / 0x1p17, {1000 / 0x1p17}, Tolerance());
}

TEST(Pointwise, results_keep_the_order_of_dimensions_of_the_first_operand_that_has_one) {
  const Tensor columns = t(ones({3, 2}));
  EXPECT_EQ(exp(columns).strides(), Shape({1, 2}));
  EXPECT_EQ((columns + ones({2, 3})).strides(), Shape({1, 2}));
  EXPECT_EQ((ones({2, 3}) + columns).strides(), Shape({3, 1}));
  EXPECT_EQ((ones({3}) + columns).strides(), Shape({1, 2}));
  EXPECT_EQ((ones({1, 3}) + ones({2, 3})).strides(), Shape({3, 1}));
  EXPECT_EQ((ones({2, 1}) + ones({3})).strides(), Shape({3, 1}));
  EXPECT_EQ(zeros_like(columns).strides(), Shape({1, 2}));
}

TEST(Pointwise, integers_wrap) {
  expect_values(tensor({127, -128}, Int8) + 1, {-128, -127});
  expect_values(-tensor({1}, UInt8), {255});
  const Tensor lowest = tensor({std::numeric_limits<int64_t>::min()});
  expect_close(floor_divide(lowest, -1), lowest);
  expect_values(lowest % -1, {0});
}

TEST(Pointwise, bools_add_as_or_and_multiply_as_and) {
  const Tensor a = tensor({false, true, true});
  const Tensor b = tensor({false, false, true});
  expect_close(a + b, a);
  expect_close(a * b, b);
}

TEST(Pointwise, nan_passes_through_extremes_and_clamps) {
  const Tensor x = tensor({nan, 1.0});
  expect_values(maximum(x, 2), {nan, 2});
  expect_values(minimum(2, x), {nan, 1});
  expect_values(clamp(x, 2, 3), {nan, 2});
  expect_values(relu(x), {nan, 1});
  expect_values(sign(x), {0, 1});
  expect_values(x != x.clone(), {1, 0});
}

TEST(Pointwise, zeros_keep_their_sign) {
  const Tensor zeros = tensor({-0.0, 0.0});
  expect_values(1 / -zeros, {inf, -inf});
  expect_values(1 / (zeros + zeros), {-inf, inf});
  expect_values(1 / floor_divide(zeros, 3), {-inf, inf});
}

TEST(Pointwise, floor_division_of_floats_does_not_round_up_to_an_integer) {
  expect_values(floor_divide(tensor({1, -1, 5}, Float64), tensor({0.1, inf, 0}, Float64)),
                {9, -1, inf});
}

TEST(Pointwise, activations_do_not_overflow) {
  const Tensor x = tensor({-1e4, 1e4});
  expect_values(sigmoid(x), {0, 1});
  expect_values(softplus(x), {0, 1e4});
  expect_values(gelu(x, GeluApproximation::Tanh), {0, 1e4});
  expect_values(slope([](auto& v) { return gelu(v, GeluApproximation::Tanh); }, {-1e4, 1e4}),
                {0, 1});
  expect_values(slope([](auto& v) { return silu(v) + softplus(v); }, {-1e4, 1e4}), {0, 2});
}

TEST(Pointwise, gradients_at_kinks_are_those_of_pytorch) {
  expect_values(slope([](auto& x) { return abs(x) + relu(x); }, {0.0}), {0});
  expect_values(slope([](auto& x) { return maximum(x, 1); }, {0.0, 1.0, 2.0}), {0, 0.5, 1});
  expect_values(slope([](auto& x) { return clamp(x, 0, 1); }, {0.0, 0.5, 1.0}), {0, 1, 0});
  expect_values(slope([](auto& x) { return clamp(x, zeros({2})); }, {0.0, 0.5}), {0.5, 1});
  expect_values(slope([](auto& x) { return clamp(tensor({nan}), x); }, {0.0}), {1});
  expect_values(slope([](auto& x) { return clamp(tensor({nan}), x, x + 1); }, {0.0}), {0});
  expect_values(slope([](auto& x) { return pow(x, 0) + pow(x, zeros({1})); }, {0.0}), {0});
  expect_values(slope([](auto& x) { return pow(zeros({1}), x); }, {2.0}), {0});
}

TEST(Pointwise, F13_nan_to_num_defaults_to_zero_and_the_finite_extremes) {
  const Tensor x = tensor({nan, inf, -inf, 1});
  constexpr double largest = std::numeric_limits<float>::max();
  expect_values(nan_to_num(x), {0, largest, -largest, 1}, Tolerance());
  expect_values(nan_to_num(to(x, Float16)), {0, 65504, -65504, 1}, Tolerance());
  expect_values(write_out(empty({0}), nan_to_num(x, 1, 2, 3)), {1, 2, 3, 1});

  const Tensor fake = detail::make_fake(detail::dense_type(BFloat16, {2, 3}, {1, 0}));
  EXPECT_TRUE(identical(detail::type_of(nan_to_num(fake)), detail::type_of(fake)));
  const Tensor fake_out = detail::make_fake(detail::contiguous_type(BFloat16, {0}));
  EXPECT_EQ(write_out(fake_out, nan_to_num(fake)).sizes(), fake.sizes());
}

TEST(Pointwise, each_in_place_function_of_one_tensor_is_its_namesake) {
  using Pair = std::pair<Tensor (*)(const Tensor&), const Tensor& (*)(const Tensor&)>;
  const std::vector<Pair> pairs = {{abs, abs_},       {neg, neg_},
                                   {sign, sign_},     {floor, floor_},
                                   {ceil, ceil_},     {trunc, trunc_},
                                   {round, round_},   {frac, frac_},
                                   {square, square_}, {reciprocal, reciprocal_},
                                   {sqrt, sqrt_},     {rsqrt, rsqrt_},
                                   {exp, exp_},       {expm1, expm1_},
                                   {log, log_},       {log1p, log1p_},
                                   {log2, log2_},     {log10, log10_},
                                   {sin, sin_},       {cos, cos_},
                                   {tan, tan_},       {asin, asin_},
                                   {acos, acos_},     {atan, atan_},
                                   {sinh, sinh_},     {cosh, cosh_},
                                   {tanh, tanh_},     {asinh, asinh_},
                                   {acosh, acosh_},   {atanh, atanh_},
                                   {erf, erf_},       {erfc, erfc_},
                                   {relu, relu_},     {sigmoid, sigmoid_},
                                   {silu, silu_},     {logical_not, logical_not_}};
  const Tensor x = tensor({-1.625, 0.375, 0, 2.75});
  for (const auto& [functional, in_place] : pairs) {
    expect_close(in_place(clone(x)), to(functional(x), Float32));
  }
  expect_close(gelu_(clone(x), GeluApproximation::Tanh), gelu(x, GeluApproximation::Tanh));
}

TEST(Pointwise, each_in_place_function_of_two_operands_is_its_namesake) {
  using Pair = std::pair<Tensor (*)(const Operand&, const Operand&),
                         const Tensor& (*)(const Tensor&, const Operand&)>;
  const std::vector<Pair> pairs = {{mul, mul_},
                                   {floor_divide, floor_divide_},
                                   {remainder, remainder_},
                                   {fmod, fmod_},
                                   {pow, pow_},
                                   {eq, eq_},
                                   {ne, ne_},
                                   {lt, lt_},
                                   {le, le_},
                                   {gt, gt_},
                                   {ge, ge_},
                                   {logical_and, logical_and_},
                                   {logical_or, logical_or_},
                                   {logical_xor, logical_xor_},
                                   {bitwise_and, bitwise_and_},
                                   {bitwise_or, bitwise_or_},
                                   {bitwise_xor, bitwise_xor_},
                                   {bitwise_left_shift, bitwise_left_shift_},
                                   {bitwise_right_shift, bitwise_right_shift_}};
  const Tensor a = tensor({-7, 0, 2, 9});
  const Tensor b = tensor({2, 3, 2, 1});
  for (const auto& [functional, in_place] : pairs) {
    expect_close(in_place(clone(a), b), to(functional(a, b), Int64));
  }
}

TEST(Pointwise, compound_assignment_changes_the_elements) {
  const Tensor x = tensor({1.0, 2.0});
  ((((x += 3) *= x) -= 1) /= 2) %= 5;
  expect_values(x, {2.5, 2});
  expect_error<DTypeError>([] { tensor({1}) /= 2; }, "div_: a float32 result");
}

TEST(Pointwise, integer_division_by_zero_throws) {
  const Tensor x = tensor({1, 0});
  expect_error<ValueError>([&] { floor_divide(x, x); }, "floor_divide: integer division by zero");
  expect_error<ValueError>([&] { x % 0; }, "remainder: integer division by zero");
  expect_error<ValueError>([&] { fmod(3, x); }, "fmod: integer division by zero");
  expect_error<ValueError>([&] { div(x, x, Rounding::Trunc); }, "div: integer division by zero");
  expect_values(x / 0, {inf, nan});
}

TEST(Pointwise, errors_name_the_operator_and_the_values) {
  const Tensor x = ones({2, 3});
  const Tensor mask = x > 0;
  expect_error<ShapeError>([&] { x + ones({2}); }, "[2, 3]");
  expect_error<DTypeError>([&] { x & x.clone(); },
                           "bitwise_and: takes integer or bool tensors, not float32");
  expect_error<DTypeError>([&] { 1 - mask; }, "~ to invert a mask");
  expect_error<DTypeError>([&] { add(tensor({1}), 1, 0.5); }, "alpha is the float 0.5");
  expect_error<DTypeError>([&] { where(x, 1, 2); }, "where: the condition is float32");
  expect_error<DTypeError>([&] { gelu(tensor({1})); }, "gelu: takes floating tensors, not int64");
  expect_error<ValueError>([&] { pow(tensor({2}), -1); }, "negative power -1");
  expect_error<ValueError>([&] { clamp(x, {}); }, "at least one of min and max");
  expect_error<ValueError>([&] { masked_fill(to(x, Float16), mask, -1e9); },
                           "float16 without overflow");
}

TEST(Pointwise, activations_have_pytorchs_gradients_at_their_corners) {
  expect_values(slope_of("elu(#0, 2)", {tensor({0., 1000.})}), {2, 1});
  expect_values(slope_of("hardtanh(#0)", {tensor({-1., 1.})}), {0, 0});
  expect_values(slope_of("hardswish(#0)", {tensor({-3., 3.})}), {0, 1});
  expect_values(slope_of("log_sigmoid(#0)", {tensor({-1000., 0., 1000.})}), {1, 0.5, 0});
  expect_values(slope_of("softshrink(#0)", {tensor({-0.5, 0.5, 1.})}), {0, 0, 1});
}

TEST(Pointwise, functions_survive_huge_and_infinite_values) {
  const Tensor a = tensor({3e30, inf, 0., -inf});
  const Tensor b = tensor({4e30, nan, 0., -inf});
  expect_values(called("hypot(#0, #1)", {a, b}), {5e30, inf, 0, inf});
  expect_values(called("logaddexp(#0, #1)", {a, b}), {4e30, nan, 0.693147, -inf});
  expect_values(called("logcumsumexp(#0, 0)", {tensor({-inf, -inf, 0., 1e4})}),
                {-inf, -inf, 0, 1e4});
  expect_values(called("ldexp.Tensor(#0, #1)", {tensor({0x1p-100}), tensor({200})}), {0x1p100});
  expect_values(called("digamma(#0)", {tensor({0., -1., inf, nan})}), {-inf, nan, inf, nan});
  expect_values(called("erfinv(#0)", {tensor({-1., 1., 2.})}), {-inf, inf, nan});
  expect_values(called("polygamma(2, #0)", {tensor({-1e15, -inf})}), {-inf, -inf});
}

}  // namespace
}  // namespace taper::test

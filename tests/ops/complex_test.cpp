// Complex numbers and the other dtypes that loops do not know, from C++.

#include <complex>

#include "taper/compiler/trace/make_graph.h"
#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using Z = std::complex<double>;

Tensor two_numbers() { return tensor(std::vector<Z>{{1, 2}, {-3, 0.5}}); }

TEST(Complex, elements_are_std_complex) {
  const Tensor z = two_numbers();
  EXPECT_EQ(z.dtype(), DType::Complex128);
  EXPECT_EQ((z * Z(0, 1)).to_vector<Z>(), (std::vector<Z>{{-2, 1}, {-0.5, -3}}));
  EXPECT_EQ(z.sum().item<std::complex<float>>(), std::complex<float>(-2, 2.5));
  EXPECT_EQ(item(conj(z)[0]).imag(), -2);
  expect_values(z.conj().resolve_conj().angle() + angle(z), {0, 0});
  EXPECT_EQ(arange(2).to_vector<Z>(), (std::vector<Z>{0, 1}));
  EXPECT_EQ(to_string(conj(tensor({Z(1, 2), 0.5}))), "tensor([1.0000-2.j, 0.5000-0.j])");
  expect_error<DTypeError>([&] { z.to_vector<double>(); }, "cannot read complex128 as float64");
}

TEST(Complex, promotion_keeps_the_precision_of_the_floats) {
  EXPECT_EQ((ones({2}) * Z(0, 1)).dtype(), DType::Complex64);
  EXPECT_EQ((arange(2) * Z(0, 1)).dtype(), DType::Complex64);
  EXPECT_EQ((ones({2}, DType::Float64) * Z(0, 1)).dtype(), DType::Complex128);
  EXPECT_EQ((ones({2}) * ones({}, DType::Complex128)).dtype(), DType::Complex64);
  EXPECT_EQ((ones({2}, DType::Float64) + ones({2}, DType::Complex64)).dtype(), DType::Complex128);
  expect_error<DTypeError>([] { ones({2}).mul_(Z(0, 1)); }, "cannot be written in place");
  expect_error<ValueError>([] { full({2}, Z(0, 1), DType::Float32); }, "cannot be converted");
}

TEST(Complex, views_read_and_write_the_same_memory) {
  const Tensor z = two_numbers();
  const Tensor mirror = conj(z);
  EXPECT_TRUE(is_conj(mirror[1]) && is_neg(imag(mirror)) && !is_conj(conj(mirror)));
  z.mul_(2);
  expect_values(imag(mirror), {-4, -1});
  mirror[0] = Z(5, 6);
  imag(mirror)[1].add_(10);
  real(z).add_(1);
  expect_values(view_as_real(z), {6, -6, -5, -9});
  z.copy_(mirror);
  expect_values(view_as_real(z), {6, 6, -5, 9});
  expect_error<ValueError>([&] { mirror.data_ptr(); }, "conjugate view");
  expect_error<ValueError>([&] { view_as_real(mirror); }, "resolve_conj");
  expect_error<ShapeError>([] { view_as_complex(ones({2, 3}).t()); }, "last stride of 1");
}

/// Of a function of pairs, so that finite differences can check it.
Tensor write_through_views(const Tensor& pairs, const Tensor& x) {
  const Tensor z = view_as_complex(pairs) * Z(1, 2);
  const Tensor mirror = z.conj();
  real(z).mul_(x);
  mirror[0].mul_(Z(0, 3));
  imag(mirror).add_(x);
  const Tensor own = pairs.clone();
  view_as_complex(own).mul_(mirror);
  return own * own;
}

TEST(Complex, gradients_follow_writes_through_views) {
  const Tensors inputs = {randn({3, 2}, DType::Float64).requires_grad_(),
                          randn({3}, DType::Float64).requires_grad_()};
  gradgradcheck([](const Tensors& x) { return Tensors{write_through_views(x[0], x[1])}; }, inputs);
  gradcheck([](const Tensors& x) { return Tensors{write_through_views(x[0], x[1])}; }, inputs);
  expect_close(compile(write_through_views)(inputs[0], inputs[1]),
               write_through_views(inputs[0], inputs[1]));
}

TEST(Complex, a_compiled_function_tells_a_conjugate_view_from_its_source) {
  const auto imaginary = compile([](const Tensor& z) { return imag(z) * 1; });
  expect_values(imaginary(two_numbers()), {2, 0.5});
  expect_values(imaginary(conj(two_numbers())), {-2, -0.5});
  EXPECT_THAT(imaginary.recompile_reasons().front(), ::testing::HasSubstr("conjugate view"));
}

TEST(Complex, operators_in_a_row_join_the_parts_only_once) {
  const auto chain = [](const Tensors& x) { return Tensors{exp(x[0] * conj(x[0]).t() + 1)}; };
  const std::string text = to_string(detail::make_graph(chain, {two_numbers()}).graph);
  EXPECT_EQ(text.find("interleave"), text.rfind("interleave")) << text;
}

TEST(Complex, an_operator_without_a_rule_refuses) {
  const Tensor z = two_numbers();
  for (const auto function : {relu, floor, erf})
    expect_error<DTypeError>([&] { function(z); }, "does not support complex128");
  expect_error<DTypeError>([&] { amax(z); }, "amax: does not support");
  expect_error<DTypeError>([&] { lt(ones({2}), Z(0, 1)); }, "does not support");
  expect_error<DTypeError>([&] { layer_norm(z, {2}); }, "does not support");
  expect_error<AutogradError>([&] { z.clone().requires_grad_().sum().backward(); }, "is complex");
}

TEST(Complex, an_optimizer_takes_the_parts_as_two_parameters) {
  const Tensor z = two_numbers().requires_grad_();
  const Tensor pairs = view_as_real(two_numbers()).clone().requires_grad_();
  optim::AdamW optimizer(Tensors{z, pairs}, {.lr = 0.1});
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    (abs(z - Z(1, 1)).square().sum() + (pairs - 1).square().sum()).backward();
    optimizer.step();
  }
  expect_close(view_as_real(z), pairs);
}

TEST(Complex, random_numbers_have_unit_variance) {
  manual_seed(0);
  EXPECT_NEAR(var(randn({20000}, DType::Complex64)).item<double>(), 1, 0.03);
  EXPECT_NEAR(mean(rand({20000}, DType::Complex128)).item<Z>().imag(), 0.5, 0.02);
}

TEST(Fft, the_functions_invert_each_other) {
  const Tensor x = randn({4, 6, 5}, DType::Float64);
  expect_close(fft::irfftn(fft::rfftn(x), x.sizes()), x);
  expect_close(fft::hfft2(fft::ihfft2(x), Shape{6, 5}), x);
  expect_close(real(fft::ifft(fft::fft(x.transpose(0, 2), {}, 1), {}, 1)), x.transpose(0, 2));
  expect_close(fft::ifftshift(fft::fftshift(x)), x);
  const StftOptions options = {.hop_length = 2, .length = 30};
  expect_close(istft(stft(x.flatten(1), 8, options), 8, options), x.flatten(1));
}

TEST(Fft, bad_arguments_are_named) {
  expect_error<ValueError>([] { fft::fft(ones({3}), 0); }, "at least one point");
  expect_error<ValueError>([] { fft::fft(ones({3}), {}, 0, "both"); }, "norm is \"both\"");
  expect_error<ValueError>([] { fft::fftn(ones({3}), Shape{3, 3}, Dims{0}); }, "equally long");
  expect_error<DTypeError>([] { fft::rfft(two_numbers()); }, "must be real");
  expect_error<DTypeError>([] { fft::fft(ones({2}, DType::Float16)); }, "too narrow");
  expect_error<ShapeError>([] { stft(ones({4}), 8, {.center = false}); }, "has 4 samples");
}

TEST(BitPatterns, they_move_and_convert_but_have_no_arithmetic) {
  const std::vector<uint64_t> numbers = {1, UINT64_MAX};
  const Tensor u = tensor(numbers);
  EXPECT_EQ(flip(flip(u, 0), 0).to_vector<uint64_t>(), numbers);
  EXPECT_EQ(to_string(u[1]), "tensor(18446744073709551615, dtype=uint64)");
  expect_error<ValueError>([&] { u.to_vector<int64_t>(); }, "does not fit in int64");
  const Tensor narrow = tensor({0.3, -1000}, DType::Float8E5M2);
  narrow[1] = 2.2;
  expect_values(narrow, {0.3125, 2});
  expect_error<DTypeError>([&] { add(narrow, narrow); }, "does not support float8_e5m2");
  expect_error<DTypeError>([&] { sum(u); }, "does not support uint64");
}

}  // namespace
}  // namespace taper::test

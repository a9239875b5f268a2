// The samples of docs/tensors.md and docs/complex.md.

#include <complex>
#include <iostream>

#include "tests/manual/support.h"

namespace manual {
namespace {

TEST(TensorsPage, a_low_pass_filter) {
  Tensor signal = cos(arange(64) * 0.3).requires_grad_();
  Tensor spectrum = fft::rfft(signal);  // complex64[33]
  Tensor delayed = spectrum * exp(fft::rfftfreq(64) * std::complex(0.0, -2.0));
  Tensor smooth = fft::irfft(delayed.slice(0, 0, 8), 64);  // Only the first 8 frequencies.
  smooth.square().sum().backward();
  EXPECT_EQ(spectrum.dtype(), DType::Complex64);
  EXPECT_EQ(spectrum.sizes(), Shape{33});
  expect_close(signal.grad(), 2 * fft::irfft(spectrum.slice(0, 0, 8), 64));
}

TEST(TensorsPage, views_printing_and_borrowed_memory) {
  ::testing::internal::CaptureStdout();
  Tensor x = arange(6).to(DType::Float32).view({2, 3});
  x[0].add_(10);                        // A view: this changes x.
  std::cout << softmax(x, -1) << '\n';  // Printed as PyTorch prints it.
  EXPECT_EQ(::testing::internal::GetCapturedStdout(),
            "tensor([[0.0900, 0.2447, 0.6652],\n        [0.0900, 0.2447, 0.6652]])\n");
  expect_values(x, {10, 11, 12, 3, 4, 5});

  std::vector<double> positions(192);
  Tensor wrapped = from_blob(positions.data(), {64, 3});  // No copy.
  int64_t atoms = wrapped.size(0).value();
  EXPECT_EQ(wrapped.data_ptr(), positions.data());
  EXPECT_EQ(atoms, 64);
}

TEST(TensorsPage, masks) {
  const Tensor x = tensor({3, -1, -4, 2}, {2, 2}, DType::Float32);
  Tensor rows = index(x, {x.sum(1) > 0});  // x[x.sum(1) > 0]
  index_put_(x, {x < 0}, zeros({}));       // x[x < 0] = 0
  Tensor positions = nonzero(x);           // int64 [count, 2]
  expect_values(rows, {3, -1});
  expect_values(x, {3, 0, 0, 2});
  expect_close(positions, tensor({0, 0, 1, 1}, {2, 2}));
}

TEST(TensorsPage, the_error_message) {
  expect_error<ShapeError>([] { linear(fx::fake({8, 768}), fx::fake({768, 3072})); },
                           shown_in("tensors.md", "linear:"));
}

}  // namespace
}  // namespace manual

// The samples of docs/cuda.md.

#include "tests/backends/cuda/support.h"

namespace taper::test {
namespace {

TEST(CudaManual, training) {
  const Tensor x = randn({8, 4});
  const Tensor y = zeros({8, 1});

  const Device device = cuda::is_available() ? Device::Cuda : Device::Cpu;
  const nn::Linear model(4, 1);
  model.to(device);  // Before the optimizer is made.
  const optim::AdamW optimizer(model.parameters());
  const auto step = compile([&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    const Tensor loss = mse_loss(model(x), y);
    loss.backward();
    optimizer.step();
    return loss.detach();
  });
  const Tensor loss = step(x.to(device), y.to(device));  // Returns before the GPU is done.
  const double value = loss.item<double>();              // Waits for it.

  EXPECT_EQ(loss.device(), Device::Cuda);
  EXPECT_LT(step(x.to(device), y.to(device)).item<double>(), value);
}

TEST(CudaManual, errors) {
  const DefaultDevice device(Device::Cuda);
  const Tensor table = ones({4});
  const Tensor rows = tensor({7});

  const auto pick = compile([&](const Tensor& rows) { return index_select(table, 0, rows); });
  const Tensor picked = pick(rows);  // Does not throw.
  EXPECT_THROW(synchronize(Device::Cuda), IndexError);
}

}  // namespace
}  // namespace taper::test

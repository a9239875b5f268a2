// Fits a line with a compiled training step, and prints its slope and intercept.

#include <taper/taper.h>

#include <cstdio>

int main() {
  taper::nn::Linear line(1, 1);
  taper::optim::SGD optimizer(line.parameters(), {.lr = 0.5});
  auto step = taper::compile([&](const taper::Tensor& x, const taper::Tensor& y) {
    optimizer.zero_grad();
    (line(x) - y).square().mean().backward();
    optimizer.step();
  });
  const taper::Tensor x = taper::linspace(-1, 1, 8).unsqueeze(1);
  for (int i = 0; i < 50; ++i) step(x, 3 * x + 2);
  std::printf("%.3f %.3f\n", line.weight->item<double>(), line.bias->item<double>());
}

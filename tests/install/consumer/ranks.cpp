// Fits a line to one point on each rank, and prints its slope and intercept.

#include <taper/distributed/distributed.h>
#include <taper/taper.h>

#include <cstdio>

int main() {
  const int64_t rank = taper::distributed::rank();
  const taper::nn::Linear line(1, 1);
  const taper::distributed::DistributedDataParallel parallel(line);
  const taper::optim::SGD optimizer(line.parameters(), {.lr = 0.25});
  const taper::Tensor x = taper::full({1}, rank == 0 ? -1.0 : 1.0);
  const auto step = taper::compile([&] {
    optimizer.zero_grad();
    taper::mse_loss(line(x), 3 * x + 2).backward();
    optimizer.step();
  });
  for (int i = 0; i < 50; ++i) step();
  if (rank == 0) std::printf("%.3f %.3f\n", line.weight->item<double>(), line.bias->item<double>());
}

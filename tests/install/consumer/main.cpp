#include <taper/taper.h>

#include <cstdio>

int main() {
  auto f = taper::compile([](const taper::Tensor& x) { return (x * x).sum(); });
  auto x = taper::ones({3}).requires_grad_();
  f(x).backward();
  std::printf("%g\n", x.grad().sum().item<float>());
}

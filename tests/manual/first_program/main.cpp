#include <taper/taper.h>

#include <cstdio>

using namespace taper;

int main() {
  manual_seed(0);
  const nn::Sequential model(nn::Linear(1, 32), nn::Lambda(silu), nn::Linear(32, 1));
  const optim::AdamW optimizer(model.parameters(), {.lr = 0.01});

  const auto step = compile([&](const Tensor& x, const Tensor& target) {
    optimizer.zero_grad();
    const Tensor loss = mse_loss(model(x), target);
    loss.backward();
    optimizer.step();
    return loss;
  });

  const Tensor x = linspace(-3, 3, 64).unsqueeze(1);
  for (int i = 0; i < 2000; ++i) step(x, sin(x));

  const Tensor at = tensor({2.0}).requires_grad_();
  const Tensor y = model(at);
  std::printf("sin(2) is about %.1f, with the slope %.1f\n", y.item<double>(),
              grad(y, at).item<double>());
  save_safetensors("sine.safetensors", model.state_dict());
}

// Force matching: fits a neural potential to the forces in clusters of atoms.
//
// Forces are the gradient of the energy, so training on them needs second derivatives. The forces,
// their loss, its backward pass and the update are all one compiled step, in float64.

#include <fmt/format.h>
#include <taper/taper.h>

#include <functional>
#include <iostream>
#include <vector>

namespace {

using namespace taper;

constexpr DType dtype = DType::Float64;
constexpr int64_t atoms = 8;
constexpr int64_t batches = 32;
constexpr int64_t batch_size = 16;
constexpr int64_t steps = 1000;
constexpr int64_t steps_per_report = 100;

/// Cubes of side 1 with their corners shaken: [clusters, atoms, 3].
Tensor random_clusters(int64_t count) {
  const Tensor corners = bitwise_right_shift(arange(atoms).unsqueeze(1), arange(3)) & 1;
  return corners + (0.25 * rand({count, atoms, 3}, dtype));
}

/// The distance within each pair of atoms: [clusters, pairs].
Tensor pair_distances(const Tensor& positions) {
  std::vector<int64_t> first;
  std::vector<int64_t> second;
  for (int64_t i = 0; i < atoms; ++i) {
    for (int64_t j = 0; j < i; ++j) {
      first.push_back(i);
      second.push_back(j);
    }
  }
  return vector_norm(
      index_select(positions, 1, tensor(first)) - index_select(positions, 1, tensor(second)), 2,
      -1);
}

/// The energy of a pair at each distance.
using Potential = std::function<Tensor(const Tensor& distances)>;

/// The force on each atom. With `create_graph`, a loss on them reaches the potential's parameters.
Tensor forces(const Potential& potential, const Tensor& positions, bool create_graph = false) {
  const Tensor x = positions.detach().requires_grad_();
  return -grad(potential(pair_distances(x)).sum(), x, {.create_graph = create_graph});
}

/// The truth, of which the model sees only the forces.
Tensor morse(const Tensor& distances) { return square(1 - exp(1.5 * (1.1 - distances))); }

/// A small network on Gaussians of the distance.
struct NeuralPotential : nn::Module {
  static constexpr int64_t gaussians = 12;
  static constexpr int64_t width = 16;

  nn::Attribute centers = register_buffer("centers", linspace(0.5, 2.2, gaussians, dtype));
  nn::Child<nn::Linear> hidden =
      register_module("hidden", nn::Linear(gaussians, width, {.dtype = dtype}));
  // A constant energy exerts no force, so a bias would learn nothing.
  nn::Child<nn::Linear> energy =
      register_module("energy", nn::Linear(width, 1, {.bias = false, .dtype = dtype}));

  Tensor operator()(const Tensor& distances) const {
    return energy(silu(hidden(exp(-8 * square(distances.unsqueeze(-1) - *centers)))));
  }
};

void train() {
  manual_seed(0);
  const Tensor training = random_clusters(batches * batch_size);
  const Tensors positions = training.split(batch_size);
  const Tensors targets = forces(morse, training).split(batch_size);
  const Tensor held_out = random_clusters(128);

  const NeuralPotential model;
  const optim::AdamW optimizer(model.parameters(), {.lr = 0.02, .weight_decay = 0});
  optim::LrScheduler scheduler(optimizer, optim::cosine_decay(steps));

  const auto step = compile([&](const Tensor& x, const Tensor& target) {
    optimizer.zero_grad();
    mse_loss(forces(std::cref(model), x, /*create_graph=*/true), target).backward();
    optimizer.step();
  });
  const auto force_error = compile([&](const Tensor& x) {
    return sqrt(mse_loss(forces(std::cref(model), x), forces(morse, x)));
  });
  const auto report = [&](int64_t done) {
    fmt::println("step {:4}  force error {:.5f}", done, force_error(held_out).item<double>());
  };

  report(0);
  for (int64_t done = 1; done <= steps; ++done) {
    step(positions[done % batches], targets[done % batches]);
    scheduler.step();
    if (done % steps_per_report == 0) report(done);
  }
  fmt::println("programs compiled for the step: {}", step.compile_count());
}

}  // namespace

int main() try {
  train();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}

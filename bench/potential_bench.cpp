// Taper's side of potentials.py: the steps of an exported potential, whose first two inputs are the
// positions and a strain.

#include <fmt/format.h>
#include <taper/taper.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <ranges>
#include <stdexcept>

#include "bench/turns.h"

namespace {

using namespace taper;
using std::filesystem::path;

constexpr int profiled_steps = 20;

Tensors load_system(const ExportedModule& model, const path& folder, int number) {
  Tensors inputs = model.order_inputs(
      load_safetensors(folder / fmt::format("system-{}.safetensors", number)).tensors);
  inputs[0].requires_grad_();
  inputs[1].requires_grad_();
  return inputs;
}

auto compile_forces(const ExportedModule& model, std::vector<Dims> varying_dims = {}) {
  for (const Tensor& parameter : model.parameters()) parameter.requires_grad_(false);
  return compile(
      [&model](const Tensors& inputs) {
        const Tensor energy = model(inputs)[0];
        const Tensors gradients = grad({energy}, {inputs[0], inputs[1]});
        return Tensors{energy.detach(), gradients[0], gradients[1]};
      },
      {.freeze = true, .varying_dims = std::move(varying_dims)});
}

void serve_changing(const ExportedModule& model, const path& folder, int count) {
  std::vector<Tensors> systems;
  for (int number = 1; number <= count; ++number)
    systems.push_back(load_system(model, folder, number));
  const auto forces = compile_forces(model, model.varying_dims());
  size_t next = 0;
  bench::serve([&] {
    forces(systems[next++ % systems.size()]);
    if (!forces.recompile_reasons().empty()) throw std::runtime_error("a new size compiled again");
  });
}

void serve_training(const ExportedModule& model, const Tensors& system) {
  optim::AdamW optimizer(model.parameters());
  const auto step = compile([&](const Tensors& inputs) {
    const Tensor energy = model(inputs)[0];
    const Tensor slope = grad({energy}, {inputs[0]}, {.create_graph = true})[0];
    const Tensor loss = (slope * slope).mean() + (1e-3 * energy * energy);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    return loss.detach();
  });
  bench::serve([&] { step(system); });
}

/// Whether a step only moves or clears data.
bool only_moves(const Profile::Event& event) {
  constexpr std::array moves = {"copy", "convert",   "cat",  "take",
                                "put",  "put_range", "full", "check_index"};
  return std::ranges::all_of(
      std::views::split(event.name, std::string_view(", ")), [&](const auto& name) {
        return std::ranges::count(moves, std::string_view(name.begin(), name.end())) != 0;
      });
}

/// Saves the gradients, and prints the share of the step that goes to arithmetic.
void report(const ExportedModule& model, const Tensors& system, const path& folder) {
  const auto forces = compile_forces(model);
  save_safetensors(folder / "found.safetensors", {{"gradient", forces(system)[1]}});
  const Profile times = profile([&] {
    for (int i = 0; i < profiled_steps; ++i) forces(system);
  });
  double total = 0;
  double arithmetic = 0;
  for (const Profile::Event& event : times.events) {
    total += event.seconds;
    if (!only_moves(event)) arithmetic += event.seconds;
  }
  std::cout << fmt::format(R"({{"arithmetic_share": {}}})", arithmetic / total) << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() < 3) {
    fmt::println(stderr,
                 "usage: potential_bench THREADS forces|training|report|changing FOLDER [SYSTEMS]");
    return 2;
  }
  set_num_threads(std::stoi(args[0]));
  const bench::Clock::time_point start = bench::Clock::now();
  const path folder = args[2];
  const ExportedModule model = load_exported(folder / "model.pt2");
  const Tensors system = load_system(model, folder, 0);
  if (args[1] == "changing") {
    serve_changing(model, folder, std::stoi(args.at(3)));
  } else if (args[1] == "training") {
    system[1].requires_grad_(false);
    serve_training(model, system);
  } else if (args[1] == "report") {
    report(model, system, folder);
  } else {
    const auto forces = compile_forces(model);
    bench::serve([&] { forces(system); }, start);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

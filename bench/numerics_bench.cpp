// Taper's side of numerics.py. Transforms and factorizations run eagerly, and training is compiled.

#include <fmt/format.h>
#include <taper/taper.h>

#include <cstdio>
#include <filesystem>
#include <map>

#include "bench/turns.h"

namespace {

using namespace taper;
using std::filesystem::path;

/// Each gives that of its results which is free of arbitrary signs.
using Operation = Tensor (*)(const Tensor& x, const Tensor& y);

Operation operation_named(const std::string& name) {
  using In = const Tensor&;
  const std::map<std::string, Operation> operations = {
      {"fft", [](In x, In) { return fft::fft(x); }},
      {"rfft", [](In x, In) { return fft::rfft(x); }},
      {"rfft2", [](In x, In) { return fft::rfft2(x); }},
      {"irfft2", [](In x, In) { return fft::irfft2(x); }},
      {"rfftn", [](In x, In) { return fft::rfftn(x); }},
      {"solve", [](In x, In y) { return linalg::solve(x, y); }},
      {"cholesky", [](In x, In) { return linalg::cholesky(x); }},
      {"qr", [](In x, In) { return linalg::qr(x).r; }},
      {"eigh", [](In x, In) { return linalg::eigh(x).values; }},
      {"svd", [](In x, In) { return linalg::svd(x).s; }},
      {"inv", [](In x, In) { return linalg::inv(x); }},
      {"det", [](In x, In) { return linalg::det(x); }},
  };
  return operations.at(name);
}

/// It saves the second result, since a second loss depends on the gradients too.
void save_and_serve(const std::function<Tensor()>& step, const path& folder) {
  step();
  const Tensor result = step();
  save_safetensors(folder / "found",
                   {{"result", is_complex(result.dtype()) ? view_as_real(result) : result}});
  bench::serve([&] { step(); });
}

void serve_training(const Tensor& x, const Tensor& y, const path& folder) {
  const ExportedModule model = load_exported(folder / "model.pt2");
  optim::AdamW optimizer(model.parameters());
  const auto step = compile([&](const Tensors& inputs) {
    const Tensor loss = model(inputs)[0];
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    return loss.detach();
  });
  save_and_serve([&] { return step(Tensors{x, y}); }, folder);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() != 3) {
    fmt::println(stderr, "usage: numerics_bench THREADS OPERATION FOLDER");
    return 2;
  }
  set_num_threads(std::stoi(args[0]));
  const path folder = args[2];
  std::map<std::string, Tensor> inputs;
  for (const auto& [name, tensor] : load_safetensors(folder / "inputs").tensors)
    inputs[name] = clone(tensor);
  const Tensor x = inputs.contains("pairs") ? view_as_complex(inputs["pairs"]) : inputs.at("x");
  const Tensor y = inputs["y"];
  if (args[1] == "fno") {
    serve_training(x, y, folder);
  } else {
    const Operation operation = operation_named(args[1]);
    save_and_serve([&] { return operation(x, y); }, folder);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

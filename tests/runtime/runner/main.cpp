// Runs a saved training step in a process that has never seen its function.
//
//     saved_step_runner PROGRAM IN.safetensors OUT.safetensors
//
// IN has the captured tensors by name, of which those under "model." are parameters, and "x.N" and
// "y.N" for each step. OUT has the same after the steps, and "result.N.I".

#include <fmt/format.h>

#include <fstream>
#include <iterator>

#include "taper/core/tensor/generator.h"
#include "taper/formats/io/safetensors.h"
#include "taper/runtime/saved_program.h"

int main(int count, char** words) {
  using namespace taper;
  if (count != 4) return 2;
  std::ifstream file(words[1], std::ios::binary);
  detail::runtime::LoadedProgram step(std::string(std::istreambuf_iterator<char>(file), {}));
  auto [tensors, metadata] = load_safetensors(words[2]);
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with("model.")) tensor.requires_grad_();
  }
  step.bind(tensors);
  manual_seed(std::stoull(metadata.at("seed")));
  for (int n = 0; tensors.contains(fmt::format("x.{}", n)); ++n) {
    detail::FlatValues arguments;
    for (const char* name : {"x", "y"})
      detail::Flat<Tensor>::add(arguments, tensors.at(fmt::format("{}.{}", name, n)));
    const detail::FlatValues results = step.call(arguments);
    for (size_t i = 0; i < results.tensors.size(); ++i)
      tensors[fmt::format("result.{}.{}", n, i)] = results.tensors[i];
  }
  save_safetensors(words[3], tensors);
}

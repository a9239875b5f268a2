#pragma once

#include <fstream>
#include <functional>
#include <string>

#include "taper/backends/stablehlo/export.h"
#include "taper/formats/io/safetensors.h"

namespace taper::test {

/// Writes STEM.mlir, STEM.inputs and STEM.expected for tests/backends/stablehlo. What is expected
/// is the results of `run`, and then what the donated inputs hold after it.
inline void write_case(const std::string& stem, const StableHlo& exported,
                       const std::function<Tensors()>& run) {
  const auto save = [&](const char* suffix, const std::string& prefix, const Tensors& tensors) {
    StateDict named;
    for (const Tensor& tensor : tensors)
      named.emplace(prefix + std::to_string(named.size()), tensor);
    save_safetensors(stem + suffix, named);
  };
  std::ofstream(stem + ".mlir") << exported.text;
  save(".inputs", "arg", exported.inputs);
  Tensors expected = run();
  for (const Donation& donation : exported.donations)
    expected.push_back(exported.inputs[donation.input]);
  save(".expected", "result", expected);
}

}  // namespace taper::test

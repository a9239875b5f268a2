#pragma once

// Programs as StableHLO, which XLA compiles for CPUs, GPUs and TPUs. See docs/stablehlo.md.

#include <cstddef>
#include <string>
#include <vector>

#include "taper/compiler/fx/trace.h"
#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

/// An output that succeeds an input, and may take over its memory.
struct Donation {
  size_t input = 0;
  size_t output = 0;
};

struct StableHlo {
  /// A module in MLIR's text form, whose function `main` has static shapes.
  std::string text;
  /// What to call it with. If it draws random numbers, the last two are the generator's seed and
  /// its count of draws.
  Tensors inputs;
  /// One for each input that it changes. The text has them as input-output aliases.
  std::vector<Donation> donations;
};

namespace detail {
StableHlo export_tensor_function(const fx::TensorFunction& function, const Tensors& examples);
}

/// Traces a function, a module, a compiled function or a graph as `fx::trace` does, for the sizes
/// of `examples`, and changes nothing. The inputs are the examples, then the tensors that it
/// captures. The outputs are its results, then the new values of the inputs that it changes.
///
/// Throws ValueError, naming the operator, for one that has no StableHLO form.
template <class Callable>
StableHlo export_stablehlo(Callable&& function, const Tensors& examples) {
  return detail::export_tensor_function(
      [&](const Tensors& inputs) { return detail::call_with_tensors(function, inputs); }, examples);
}

}  // namespace taper

TAPER_API_END

#pragma once

// A compiled function, for the calls that its guards admit. The compiler builds it, and then has no
// part in running it. It never changes and refers to no trace. What cannot be data is in an
// Environment beside it.

#include "taper/runtime/boundary.h"
#include "taper/runtime/guards.h"

namespace taper::detail::runtime {

struct Program {
  /// Checks the guards, runs the kernels, restores the boundary, and fills the empty `results`.
  /// Returns false, having changed nothing, if a guard fails. Threads may call it at once.
  bool try_call(const Environment& environment, const FlatValues& arguments,
                FlatValues& results) const;

  Guards guards;
  /// Those of the forward pass.
  std::vector<InputMemory> memories;
  /// The inputs whose elements or layout it changes.
  std::vector<size_t> changed_inputs;
  /// How many symbols are known before a run.
  size_t symbol_count = 0;
  /// The symbol of the generator's seed, followed by that of its counter, if anything draws.
  std::optional<size_t> seed_symbol;
  int64_t draw_count = 0;
  /// Its backward passes may outlive the rest.
  std::shared_ptr<const ForwardPass> forward;
  Boundary boundary;
};

}  // namespace taper::detail::runtime

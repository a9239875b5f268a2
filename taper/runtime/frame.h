#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "taper/core/symbolic/evaluator.h"
#include "taper/runtime/library.h"

namespace taper::detail::runtime {

/// The state of one run of a CompiledGraph.
struct Frame {
  /// The symbols' values, then those of all formulas.
  SmallVector<Word, 64> slots;
  /// Of the inputs, then the outputs, then the blocks of the arena, in the device's memory.
  SmallVector<std::byte*, 16> addresses;
  /// Empty, or for each input: null unless it is frozen or repeated.
  std::vector<std::shared_ptr<PackedForms>> packed_forms;
  /// The collectives that have started, in order. Null for one that is already over.
  std::vector<std::unique_ptr<Work>> collectives;
  /// Whether the graph is one eager call.
  bool is_eager = false;
  /// Under a profile: where a step may put the time that each of its launches took, in any unit.
  std::vector<double>* launch_times = nullptr;
};

}  // namespace taper::detail::runtime

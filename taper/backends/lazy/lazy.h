#pragma once

// The lazy device. See docs/lazy.md.

#include <cstdint>
#include <memory>

#include "taper/backends/lazy/backend.h"
#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper::lazy {

/// Ends a step: runs all that has been recorded as one program. Reading a value does the same.
///
/// If a run-time check fails, as for a bad index, every operation from the step's first check
/// onward is rolled back. Tensors keep the values that they had before it, and those made since
/// throw when they are used.
void mark_step();

/// The step recorded so far, which stays pending. Its inputs are copies of what the step starts
/// from. Its outputs are `results`, then the new values of the inputs that it changes.
StableHlo export_step(const Tensors& results);

/// Totals for the process.
struct Counters {
  /// Each step that has anything to run either compiles or hits the cache.
  int64_t compilations = 0;
  int64_t cache_hits = 0;
  /// Operators that ran on the CPU, because the back end lacks them.
  int64_t fallbacks = 0;
  /// Tensors whose new elements took the place of their old ones.
  int64_t donated_buffers = 0;
  /// Recorded, and not yet run.
  int64_t pending_operators = 0;
};

Counters counters();

/// What happens to a view operator that the back end lacks.
enum class Fallback : bool {
  Strict,   // It throws DeviceError.
  Lenient,  // It warns once, and each read of the view is a copy by way of the CPU.
};

struct Options {
  /// Null for Taper's compiler.
  std::shared_ptr<Backend> backend;
  Fallback fallback = Fallback::Strict;
  /// A step ends by itself once it has between half this many operators and all, which bounds its
  /// memory.
  int64_t max_pending_operators = 50'000;
};

/// Ends the step, and forgets the compiled programs. Tensors move to the new back end as needed.
void configure(const Options& options);

}  // namespace taper::lazy

TAPER_API_END

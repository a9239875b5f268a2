#pragma once

// Translation validation: Z3 proves that a trace's guards imply every answer that the ShapeEnv
// gave.

#include <span>

#include "taper/core/base/export.h"
#include "taper/core/symbolic/shape_env.h"

namespace taper::detail {

struct ValidationOptions {
  /// Starts true where TAPER_VALIDATE_SHAPES is 1.
  bool is_enabled = false;
  /// After a failure, replays the events to name the first that went wrong.
  bool finds_first_bad_guard = true;
  /// Z3's steps for one event. Running out of them only warns.
  unsigned effort = 1'000'000;
  /// A fault for testing validation itself: records `a == b` as `a >= b`.
  bool weakens_equalities = false;
};

/// The calling thread's options. A ShapeEnv copies them when it is made.
ValidationOptions& validation_options();

/// A ShapeEnv's statement that `question`, as it was before any guard simplified it, is `answer`.
struct ShapeEvent {
  Scalar question;
  Scalar answer;
  /// How many guards there were once it had answered.
  size_t guard_count = 0;
  GuardOrigin origin;
  /// All that was assumed at the time.
  SymBool premise = true;
};

/// Throws InternalError if an event may be false where all the guards hold. The first event opens
/// libtaper_z3.so, so a process that never validates never loads Z3.
void validate_events(std::span<const ShapeEvent> events, std::span<const SymBool> guards,
                     const ValidationOptions& options);

/// What that module exports.
extern "C" TAPER_API void taper_validate_with_z3(std::span<const ShapeEvent> events,
                                                 std::span<const SymBool> guards,
                                                 const ValidationOptions& options);

}  // namespace taper::detail

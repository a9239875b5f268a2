#pragma once

// Says in words which guard a call fails.

#include "taper/runtime/guards.h"

namespace taper::detail::runtime {

/// Why a call does not fit a program.
struct Explanation {
  Mismatch::Kind kind = Mismatch::Kind::GradMode;
  std::string cause;
  /// Kept apart, since finding its source line reads the program's file.
  GuardOrigin origin;
};

std::string to_string(const Explanation& explanation);

/// Nothing if the call fits.
std::optional<Explanation> explain_miss(const Guards& guards, const Environment& environment,
                                        const FlatValues& arguments);

/// As in "autocast is off".
std::string describe_thread_state(const Guards& guards);

/// The override's and then the wrapper's. Empty for a plain tensor.
std::string subclass_names(const Subclass* function_override, const Subclass* wrapper);

}  // namespace taper::detail::runtime

#pragma once

#include "taper/compile/guards.h"
#include "taper/compile/shape_policy.h"

namespace taper::detail {

/// Why a call does not fit a program.
struct Explanation {
  Mismatch::Kind kind = Mismatch::Kind::GradMode;
  std::string cause;
  /// Kept apart, since finding its source line reads the program's file.
  GuardOrigin origin;
};

std::string to_string(const Explanation& explanation);

/// `frame` is as the check that found `mismatch` left it. `freedom` is that of `trace`.
Explanation explain(const Mismatch& mismatch, const Trace& trace, const Freedom& freedom,
                    const FlatValues& arguments, const Frame& frame);

}  // namespace taper::detail

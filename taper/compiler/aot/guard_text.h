#pragma once

// Guards in words: all of a program's, or the one that a call fails.

#include "taper/compiler/aot/guards.h"
#include "taper/compiler/aot/shape_policy.h"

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
Explanation explain_mismatch(const Mismatch& mismatch, const Trace& trace, const DynamicSpec& spec,
                             const FlatValues& arguments, const Frame& frame);

struct GuardGroup {
  std::string heading;
  std::vector<std::string> guards;
};

/// Without empty groups.
std::vector<GuardGroup> list_guards(const Trace& trace, const DynamicSpec& spec, bool grad_enabled);
std::string to_string(const std::vector<GuardGroup>& groups);

/// What graphs call an input of a trace: its parameter's name, or its path in a module.
std::string input_name(const Trace& trace, size_t input);

}  // namespace taper::detail

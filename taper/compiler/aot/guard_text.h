#pragma once

// The names of a trace's inputs, and all its guards in words.

#include "taper/compiler/aot/shape_policy.h"
#include "taper/compiler/trace/trace.h"
#include "taper/runtime/guards.h"

namespace taper::detail {

struct GuardGroup {
  std::string heading;
  std::vector<std::string> guards;
};

/// Without empty groups.
std::vector<GuardGroup> list_guards(const Trace& trace, const DynamicSpec& spec,
                                    const runtime::Guards& guards);
std::string to_string(const std::vector<GuardGroup>& groups);

/// Empty if it was not read from a module.
std::string module_path_of(const Trace& trace, const Tensor& captured);

/// What messages call an input of a trace.
std::string name_in_guards(const Trace& trace, const DynamicSpec& spec, const Source& source);

/// What graphs call an input of a trace: its parameter's name, or its path in a module.
std::string input_name(const Trace& trace, size_t input);

}  // namespace taper::detail

#pragma once

#include "taper/schedule/target.h"
#include "taper/tensor/operator.h"

namespace taper::detail::cpu {

/// Runs one call as a program of one node, which is compiled on first use and serves all calls
/// that differ only in sizes, strides and run-time numbers. `results` are allocated, or null to
/// replace the elements of the first argument.
void run_as_program(const Operator& op, Arguments arguments, const Results* results,
                    const schedule::Target& target);

}  // namespace taper::detail::cpu

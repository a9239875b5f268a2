#pragma once

// What the kinds of parallelism do to a module's tensors when they are set up.

#include "taper/distributed/group.h"
#include "taper/nn/module.h"

namespace taper::detail {

/// Overwrites a tensor, or this rank's part of a DTensor, with that of the group's first rank.
void take_first_ranks_values(const Tensor& x, const distributed::Group& group);

/// Gives a parameter other memory and drops its gradient. It keeps its identity, so ties hold.
void replace_values(const Tensor& parameter, const Tensor& values);

/// Throws ValueError, beginning with `subject`, if a lazy layer has not been called yet, or if a
/// parameter is already spread over ranks of the group.
void expect_whole_parameters(const nn::Module& module, const distributed::Group& group,
                             std::string_view subject);

}  // namespace taper::detail

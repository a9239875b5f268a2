#pragma once

// Compares a function, compiled in each way that can differ, with its eager self.

#include <source_location>
#include <vector>

#include "taper/taper.h"

namespace taper::test {

using In = const Tensors&;

/// For each list of inputs: the results, their strides, and the first and second derivatives, both
/// with eager backward passes and traced as one whole step. One program must serve all the lists.
/// `marks` are for the first input.
void expect_as_eager(const TensorFunction& function, const std::vector<Tensors>& calls,
                     const std::vector<Dim>& marks = {},
                     std::source_location where = std::source_location::current());

/// The same for the results alone.
void expect_results_as_eager(const TensorFunction& function, const std::vector<Tensors>& calls,
                             const std::vector<Dim>& marks = {},
                             std::source_location where = std::source_location::current());

}  // namespace taper::test

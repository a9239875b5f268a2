#pragma once

#include <span>

#include "taper/compiler/schedule/plan.h"

namespace taper::detail::schedule {

/// Gives a SparseForm to each launch of a row loop that sums products with a frozen input, and does
/// so for several channels with the same terms, as a tensor product does with its coefficients.
/// Whether the input has enough zeros is decided when the program runs, so it serves any weights.
void add_sparse_forms(Plan& plan, std::span<const size_t> frozen_inputs);

}  // namespace taper::detail::schedule

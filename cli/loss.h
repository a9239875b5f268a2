#pragma once

#include <functional>

#include "cli/job.h"

namespace cli {

/// The number that `taper train` minimizes: the mean of the first output of `call_model`. Throws
/// unless that output is one number, or is seen to come from a loss function.
Tensor loss_of(const std::function<Tensors()>& call_model, const std::vector<std::string>& names,
               int64_t batch_size);

}  // namespace cli

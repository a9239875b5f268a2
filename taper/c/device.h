#pragma once

// A model on a GPU, whose caller's arrays are on the host.

#include "taper/c/step.h"

namespace taper::detail::c {

Device device_from(int32_t code);

/// Leaves all of the model on `from` if it throws.
void move_model(const ExportedModule& model, Device from, Device to);

/// Runs the step on copies of tensors on the CPU, and copies back its results and its writes.
Tensors run_on(Device device, Step& step, const Tensors& inputs, const Step::Seeds& seeds);

}  // namespace taper::detail::c

#pragma once

// The math functions that training and potentials use and that the CPU takes from SLEEF. They are
// generated, in float64, so that such programs need only a driver and not NVIDIA's libdevice.

#include "taper/backends/cuda/codegen/gpu_builder.h"

namespace taper::detail::cuda {

bool has_wide_math(loop::Op op);

/// Takes and gives float64. A unary function has no `b`.
Value* emit_wide_math(GpuBuilder& ir, loop::Op op, Value* a, Value* b);

}  // namespace taper::detail::cuda

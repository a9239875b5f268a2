#pragma once

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/core/loop/kernel.h"

namespace taper::detail::cpu {

/// How many vectors of running sums the registers hold, beside what goes into them.
constexpr int accumulator_registers(const Isa& isa) { return isa.register_count * 3 / 4; }

/// Unrolls and jams parallel axes of a blocked kernel, so that neighbouring points share their
/// loads and arithmetic. That changes no result.
loop::Kernel with_register_tiles(loop::Kernel kernel, const Isa& isa);

}  // namespace taper::detail::cpu

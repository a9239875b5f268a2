#pragma once

#include <cstdint>
#include <string_view>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

/// How many processes mpirun, mpiexec or srun started together with this one, or 0 without such a
/// launcher. It reads the environment, and needs no MPI.
int64_t launched_processes();

/// Throws ValueError if there are several such processes but this one works alone, so that each
/// would repeat the same run onto the same files. `ranks` is how many it works with, itself
/// included. `advice` ends the message.
void refuse_duplicate_runs(int64_t ranks, std::string_view advice = {});

}  // namespace taper

TAPER_API_END

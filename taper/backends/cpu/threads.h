#pragma once

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

/// Sets how many threads each operator or compiled call may use, for the whole process. Results
/// repeat exactly at a given count. Throws ValueError unless the count is from 1 to 4096.
void set_num_threads(int count);

/// Until it is set, OpenMP's default: OMP_NUM_THREADS, or else the cores that the process may use.
int get_num_threads();

}  // namespace taper

TAPER_API_END

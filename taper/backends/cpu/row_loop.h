#pragma once

#include <memory>

#include "taper/runtime/backend.h"

namespace taper::detail::cpu {

/// Each thread takes the next block of a stream and runs all launches on it. At an ordered launch,
/// it waits until the stream's block before has passed that. So a scatter gives the same sums on
/// any number of threads.
std::unique_ptr<LoadedKernel> load_row_loop(const runtime::KernelStep& step,
                                            const runtime::RowLoop& loop);

}  // namespace taper::detail::cpu

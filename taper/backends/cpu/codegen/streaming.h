#pragma once

// An ordinary store first fetches its cache line. That is wasted on a result which the same kernel
// will push out of the cache again, so such a result is *streamed*: written by non-temporal stores.

#include "taper/compiler/schedule/plan.h"

namespace taper::detail::cpu {

/// The size of the last cache that a core can use, if the system tells it.
std::optional<int64_t> last_cache_bytes();

/// The launch's kernel, with `is_streamed` set where that is sure to pay, whatever the symbols are.
loop::Kernel with_streaming(const schedule::Launch& launch, const schedule::Plan& plan,
                            std::optional<int64_t> cache_bytes);

}  // namespace taper::detail::cpu

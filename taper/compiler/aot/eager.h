#pragma once

// Eager mode has no kernels of its own. A call is a graph of one node, which is compiled on first
// use and serves all calls that differ only in sizes, strides and run-time numbers.

#include <string>

#include "taper/runtime/backend.h"

namespace taper::detail {

/// Makes `device` run eager calls and compiled programs on `backend`, which must never be
/// destroyed.
void register_backend(Device device, Backend& backend);

/// The same for a new device, which messages call `name`.
Device register_backend(std::string name, Backend& backend);

}  // namespace taper::detail

#pragma once

// Modules are shared libraries that Taper opens on first use, so that other programs do not pay for
// loading them.

#include <string_view>

namespace taper::detail {

/// The address of `symbol` in the module `file`, which lies beside Taper's library so that the two
/// come from one build. If it cannot be opened, throws an IoError which says that `user` needs it.
void* module_symbol(std::string_view file, const char* symbol, std::string_view user);

}  // namespace taper::detail

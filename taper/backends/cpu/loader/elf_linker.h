#pragma once

// Links one ELF object as LLVM emits it for a kernel: code, constants, and calls of other
// functions.

#include <functional>
#include <string>
#include <string_view>

namespace taper::detail::cpu {

/// Code and constants that run at any address which is a multiple of `code_alignment`.
struct LinkedObject {
  std::string bytes;
  /// The offset of the object's only global function.
  size_t entry = 0;
};

/// Gives the address of a function of this process, or null.
using SymbolResolver = std::function<const void*(std::string_view name)>;

/// Throws ValueError for an object that is malformed or needs more than this linker does.
LinkedObject link_object(std::string_view object, const SymbolResolver& resolve);

}  // namespace taper::detail::cpu

#pragma once

// Reading debug information takes LLVM, so the compiler supplies it. Without the compiler, messages
// have no source lines.

#include <cstdint>
#include <string>
#include <vector>

namespace taper::detail {

struct SourceLine {
  std::string file;
  /// Zero if it is not known.
  uint32_t line = 0;
};

/// The calls that were inlined into one another at an address within an executable or a shared
/// library, innermost first. One thread at a time calls it.
using Symbolizer = std::vector<SourceLine> (*)(const char* binary, uint64_t address);

void install_symbolizer(Symbolizer symbolizer);

}  // namespace taper::detail

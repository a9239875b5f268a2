#pragma once

// LLVM's NVPTX target, behind an interface without its headers. Any thread may call these.

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace llvm {
class Module;
}

namespace taper::detail::cuda {

struct PtxSource {
  /// Two sources with the same text can stand for each other.
  std::string text;
  /// Fills an empty module, perhaps on another thread. See gpu_builder.h.
  std::function<void(llvm::Module&)> emit;
};

/// Compiles several at a time, or reads the PTX from the disk cache. No multiply and add are
/// contracted. Calls of `__nv_` functions are taken from libdevice, and throw if that is not found.
///
/// The PTX is version 8.1 for sm_80, which the driver translates for that and any later GPU.
std::vector<std::string> compile_to_ptx(std::span<const PtxSource> sources);

}  // namespace taper::detail::cuda

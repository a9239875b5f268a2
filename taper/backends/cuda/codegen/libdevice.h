#pragma once

namespace llvm {
class Module;
}

namespace taper::detail::cuda {

/// Adds the `__nv_` functions that the module calls, marked to be inlined, and returns whether
/// there were any. They come from NVIDIA's libdevice.10.bc; throws Error if that is not found.
bool link_libdevice(llvm::Module& module);

}  // namespace taper::detail::cuda

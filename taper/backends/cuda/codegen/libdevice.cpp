#include "taper/backends/cuda/codegen/libdevice.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/MemoryBuffer.h>

#include <array>
#include <optional>

#include "taper/backends/cuda/installations.h"
#include "taper/core/base/fail.h"

namespace taper::detail::cuda {
namespace {

constexpr std::string_view libdevice_prefix = "__nv_";
constexpr std::string_view in_toolkit = "nvvm/libdevice/libdevice.10.bc";

// As patterns. A toolkit that the user names is the only one searched.
std::vector<std::string> libdevice_places() {
  if (const std::optional<std::string> root = named_toolkit())
    return {fmt::format("{}/{}", *root, in_toolkit)};
  const auto [toolkits, packages] = usual_installations();
  std::vector<std::string> places;
  for (const std::string& root : toolkits) places.push_back(fmt::format("{}/{}", root, in_toolkit));
  for (const std::string& folder : packages) {
    places.push_back(fmt::format("{}/nvidia/*/{}", folder, in_toolkit));
    places.push_back(folder + "/triton/backends/nvidia/lib/libdevice.10.bc");
  }
  return places;
}

// Parses each function only when it is linked.
std::unique_ptr<llvm::Module> open_libdevice(const llvm::Function& wanted) {
  const std::optional<std::string> path = find_file(libdevice_places());
  if (!path) {
    fail<Error>(
        "on a GPU, {} needs NVIDIA's libdevice, which was not found. Install the CUDA toolkit or "
        "pip's nvidia-cuda-nvcc-cu12, or set CUDA_HOME to the folder that holds {}.",
        std::string_view(wanted.getName()).substr(libdevice_prefix.size()), in_toolkit);
  }
  auto bytes =
      llvm::MemoryBuffer::getFile(*path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!bytes) fail<IoError>("cannot read {}: {}.", *path, bytes.getError().message());
  auto library = llvm::getOwningLazyBitcodeModule(std::move(*bytes), wanted.getContext());
  if (!library) fail<IoError>("cannot read {}: {}.", *path, llvm::toString(library.takeError()));
  return std::move(*library);
}

}  // namespace

bool link_libdevice(llvm::Module& module) {
  const auto is_missing = [](const llvm::Function& function) {
    return function.isDeclaration() && function.getName().starts_with(libdevice_prefix);
  };
  const auto wanted = std::ranges::find_if(module, is_missing);
  if (wanted == module.end()) return false;

  std::unique_ptr<llvm::Module> library = open_libdevice(*wanted);
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded) ||
      std::ranges::any_of(module, is_missing)) {
    fail<IoError>("the libdevice.10.bc that was found lacks a function. Set CUDA_HOME to another.");
  }
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
  return true;
}

}  // namespace taper::detail::cuda

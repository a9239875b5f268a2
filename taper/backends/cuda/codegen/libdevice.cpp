#include "taper/backends/cuda/codegen/libdevice.h"

#include <dlfcn.h>
#include <glob.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/MemoryBuffer.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "taper/core/base/fail.h"

namespace taper::detail::cuda {
namespace {

constexpr std::string_view libdevice_prefix = "__nv_";
constexpr std::string_view in_toolkit = "nvvm/libdevice/libdevice.10.bc";

// As patterns. A toolkit that the user names is the only one searched.
std::vector<std::string> libdevice_places() {
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return {fmt::format("{}/{}", root, in_toolkit)};
  }
  std::vector<std::string> toolkits = {"/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda",
                                       "/usr/lib/cuda"};
  std::vector<std::string> packages;
  std::vector<std::string> prefixes;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* prefix = std::getenv(variable)) prefixes.emplace_back(prefix);
  }
  std::error_code ignored;
  prefixes.push_back(
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path());
  for (const std::string& prefix : prefixes) {
    toolkits.push_back(prefix);
    packages.push_back(prefix + "/lib/python3*/*-packages");
  }
  // Where pip has installed this library, NVIDIA's packages are its neighbours.
  if (Dl_info self{}; dladdr(&in_toolkit, &self) != 0) {
    const std::string folder = std::filesystem::path(self.dli_fname).parent_path();
    packages.insert(packages.end(), {folder + "/..", folder + "/../.."});
  }

  std::vector<std::string> places;
  for (const std::string& root : toolkits) places.push_back(fmt::format("{}/{}", root, in_toolkit));
  for (const std::string& folder : packages) {
    places.push_back(fmt::format("{}/nvidia/*/{}", folder, in_toolkit));
    places.push_back(folder + "/triton/backends/nvidia/lib/libdevice.10.bc");
  }
  return places;
}

std::optional<std::string> find_libdevice() {
  for (const std::string& pattern : libdevice_places()) {
    glob_t matches{};
    std::optional<std::string> path;
    if (glob(pattern.c_str(), 0, nullptr, &matches) == 0)
      path = matches.gl_pathv[matches.gl_pathc - 1];
    globfree(&matches);
    if (path) return path;
  }
  return std::nullopt;
}

// Parses each function only when it is linked.
std::unique_ptr<llvm::Module> open_libdevice(const llvm::Function& wanted) {
  const std::optional<std::string> path = find_libdevice();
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

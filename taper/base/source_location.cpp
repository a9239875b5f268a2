#include "taper/base/source_location.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <llvm/DebugInfo/Symbolize/Symbolize.h>
#include <llvm/Support/Path.h>

#include <array>

namespace taper::detail {
namespace {

using llvm::symbolize::LLVMSymbolizer;

/// The executable or shared library that holds `address`. Null in generated code.
const link_map* module_at(const void* address) {
  Dl_info symbol;
  void* module = nullptr;
  const bool found = dladdr1(address, &symbol, &module, RTLD_DL_LINKMAP) != 0;
  return found ? static_cast<const link_map*>(module) : nullptr;
}

/// The calls that were inlined into one another at a return address, innermost first.
llvm::DIInliningInfo calls_at(LLVMSymbolizer& symbolizer, const link_map& module,
                              const void* return_address) {
  const char* file = *module.l_name == '\0' ? "/proc/self/exe" : module.l_name;
  // The instruction after a call may belong to the next line.
  const uint64_t call = reinterpret_cast<uintptr_t>(return_address) - module.l_addr - 1;
  return llvm::expectedToOptional(symbolizer.symbolizeInlinedCode(file, {.Address = call}))
      .value_or(llvm::DIInliningInfo());
}

/// Inline functions are compiled into the user's program, so only their file tells them apart.
bool is_library_header(llvm::StringRef file) {
  namespace path = llvm::sys::path;
  const llvm::StringRef above_layer = path::filename(path::parent_path(path::parent_path(file)));
  return (above_layer == "taper" && file.ends_with(".h")) || file.contains("/include/c++/");
}

}  // namespace

SourceLocation SourceLocation::capture() {
  constexpr int most_frames = 256;
  std::array<void*, most_frames> frames = {};
  const int count = backtrace(frames.data(), most_frames);
  SourceLocation location;
  location.return_addresses_.assign(frames.begin(), frames.begin() + count);
  return location;
}

std::string to_string(const SourceLocation& location) {
  LLVMSymbolizer::Options options;
  options.PathStyle = llvm::DILineInfoSpecifier::FileLineInfoKind::RelativeFilePath;
  options.PrintFunctions = llvm::DINameKind::None;
  LLVMSymbolizer symbolizer(options);

  static const char inside_taper = 0;
  const link_map* taper = module_at(&inside_taper);
  // A sanitizer's wrapper of `backtrace` comes before Taper's own frames.
  bool has_reached_taper = false;
  for (const void* address : location.return_addresses()) {
    const link_map* module = module_at(address);
    has_reached_taper |= module == taper;
    if (!has_reached_taper || module == taper || module == nullptr) continue;
    const llvm::DIInliningInfo calls = calls_at(symbolizer, *module, address);
    if (calls.getNumberOfFrames() == 0) return "";
    for (unsigned i = 0; i < calls.getNumberOfFrames(); ++i) {
      const llvm::DILineInfo& call = calls.getFrame(i);
      if (call.Line == 0) return "";
      if (!is_library_header(call.FileName)) return call.FileName + ":" + std::to_string(call.Line);
    }
  }
  return "";
}

}  // namespace taper::detail

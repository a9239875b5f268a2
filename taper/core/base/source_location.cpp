#include "taper/core/base/source_location.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <llvm/DebugInfo/Symbolize/Symbolize.h>
#include <llvm/Support/Path.h>

#include <array>
#include <optional>
#include <unordered_map>

#include "taper/core/base/mutex.h"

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

struct CallSite {
  bool is_in_taper = false;
  /// Nothing if the user's line lies further out, and empty if it cannot be known.
  std::optional<std::string> line;
};

/// Remembers its answers, since a graph has many nodes for each line.
class CallSites {
 public:
  const CallSite& at(const void* return_address) {
    const std::scoped_lock lock(mutex_);
    const auto [site, is_new] = sites_.try_emplace(return_address);
    if (is_new) site->second = look_up(return_address);
    return site->second;
  }

 private:
  static LLVMSymbolizer::Options options() {
    LLVMSymbolizer::Options options;
    options.PathStyle = llvm::DILineInfoSpecifier::FileLineInfoKind::RelativeFilePath;
    options.PrintFunctions = llvm::DINameKind::None;
    return options;
  }

  CallSite look_up(const void* return_address) {
    static const char inside_taper = 0;
    const link_map* module = module_at(return_address);
    if (module == module_at(&inside_taper)) return {.is_in_taper = true};
    if (module == nullptr) return {};
    const llvm::DIInliningInfo calls = calls_at(symbolizer_, *module, return_address);
    if (calls.getNumberOfFrames() == 0) return {.line = ""};
    for (unsigned i = 0; i < calls.getNumberOfFrames(); ++i) {
      const llvm::DILineInfo& call = calls.getFrame(i);
      if (call.Line == 0) return {.line = ""};
      if (!is_library_header(call.FileName))
        return {.line = call.FileName + ":" + std::to_string(call.Line)};
    }
    return {};
  }

  detail::Mutex mutex_;
  LLVMSymbolizer symbolizer_{options()};
  std::unordered_map<const void*, CallSite> sites_;
};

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
  static CallSites sites;
  // A sanitizer's wrapper of `backtrace` comes before Taper's own frames.
  bool has_reached_taper = false;
  for (const void* address : location.return_addresses()) {
    const CallSite& site = sites.at(address);
    has_reached_taper |= site.is_in_taper;
    if (has_reached_taper && site.line) return *site.line;
  }
  return "";
}

}  // namespace taper::detail

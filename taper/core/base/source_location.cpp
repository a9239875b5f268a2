#include "taper/core/base/source_location.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <optional>
#include <unordered_map>

#include "taper/core/base/mutex.h"
#include "taper/core/base/symbolizer.h"

namespace taper::detail {
namespace {

constinit std::atomic<Symbolizer> installed_symbolizer = nullptr;

/// The executable or shared library that holds `address`. Null in generated code.
const link_map* module_at(const void* address) {
  Dl_info symbol;
  void* module = nullptr;
  const bool found = dladdr1(address, &symbol, &module, RTLD_DL_LINKMAP) != 0;
  return found ? static_cast<const link_map*>(module) : nullptr;
}

std::vector<SourceLine> calls_at(const link_map& module, const void* return_address) {
  const Symbolizer symbolizer = installed_symbolizer;
  if (symbolizer == nullptr) return {};
  const char* file = *module.l_name == '\0' ? "/proc/self/exe" : module.l_name;
  // The instruction after a call may belong to the next line.
  return symbolizer(file, reinterpret_cast<uintptr_t>(return_address) - module.l_addr - 1);
}

/// Inline functions are compiled into the user's program, so only their file tells them apart.
bool is_library_header(const std::string& file) {
  constexpr std::array groups = {"taper/core/", "taper/ops/", "taper/compiler/", "taper/backends/",
                                 "taper/formats/"};
  const auto is_in = [&](const char* folder) { return file.find(folder) != std::string::npos; };
  const bool is_ours =
      std::filesystem::path(file).parent_path().parent_path().filename() == "taper" ||
      std::ranges::any_of(groups, is_in);
  return (is_ours && file.ends_with(".h")) || is_in("/include/c++/");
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
  static CallSite look_up(const void* return_address) {
    static const char inside_taper = 0;
    const link_map* module = module_at(return_address);
    if (module == module_at(&inside_taper)) return {.is_in_taper = true};
    if (module == nullptr) return {};
    const std::vector<SourceLine> calls = calls_at(*module, return_address);
    if (calls.empty()) return {.line = ""};
    for (const auto& [file, line] : calls) {
      if (line == 0) return {.line = ""};
      if (!is_library_header(file)) return {.line = file + ":" + std::to_string(line)};
    }
    return {};
  }

  detail::Mutex mutex_;
  std::unordered_map<const void*, CallSite> sites_;
};

}  // namespace

void install_symbolizer(Symbolizer symbolizer) { installed_symbolizer = symbolizer; }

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

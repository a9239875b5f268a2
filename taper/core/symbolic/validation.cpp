#include "taper/core/symbolic/validation.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "taper/core/base/fail.h"
#include "taper/core/base/process_end.h"

namespace taper::detail {
namespace {

bool is_validation_requested() {
  const char* value = std::getenv("TAPER_VALIDATE_SHAPES");
  return value != nullptr && std::string_view(value) == "1";
}

/// Beside the file that holds this code, so that the two come from the same build.
std::filesystem::path validator_path() {
  static const char inside_taper = 0;
  Dl_info library = {};
  ensure(dladdr(&inside_taper, &library) != 0, "the loader knows the library's file");
  std::error_code error;
  const std::filesystem::path file = std::filesystem::canonical(library.dli_fname, error);
  return (error ? library.dli_fname : file).parent_path() / "libtaper_z3.so";
}

auto open_validator() {
  void* const module = dlopen(validator_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = module != nullptr ? dlsym(module, "taper_validate_with_z3") : nullptr;
  if (entry == nullptr) {
    fail<IoError>("TAPER_VALIDATE_SHAPES=1 needs libtaper_z3.so beside Taper's library, and Z3: {}",
                  dlerror());
  }
  return reinterpret_cast<decltype(&taper_validate_with_z3)>(entry);
}

}  // namespace

ValidationOptions& validation_options() {
  static const bool is_enabled = is_validation_requested();
  thread_local ValidationOptions options{.is_enabled = is_enabled};
  return options;
}

void validate_events(std::span<const ShapeEvent> events, std::span<const SymBool> guards,
                     const ValidationOptions& options) {
  if (events.empty()) return;
  static const auto validate = open_validator();
  watch_for_process_end();
  if (is_process_ending()) {
    fmt::print(stderr, "taper: the process is ending, so a trace's guards stay unproved.\n");
    return;
  }
  validate(events, guards, options);
}

}  // namespace taper::detail

#include "cli/ranks.h"

#include <dlfcn.h>
#include <fmt/format.h>

namespace cli {

std::unique_ptr<Ranks> make_ranks(const taper::ExportedModule& model, const std::string& mode) {
  if (mode.empty() || mode == "none") return std::make_unique<Ranks>(model);
  // Open MPI's own plugins look for its symbols globally.
  void* const library = dlopen("libtaper_ranks.so", RTLD_NOW | RTLD_GLOBAL);
  void* const factory = library != nullptr ? dlsym(library, "taper_new_parallel_ranks") : nullptr;
  if (factory == nullptr) {
    throw taper::IoError(fmt::format(
        "--parallel needs Open MPI, and a Taper that was built with it: {}", dlerror()));
  }
  return std::unique_ptr<Ranks>(
      reinterpret_cast<decltype(&taper_new_parallel_ranks)>(factory)(model, mode == "fsdp"));
}

}  // namespace cli

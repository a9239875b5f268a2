#include "taper/core/base/module.h"

#include <dlfcn.h>

#include <filesystem>

#include "taper/core/base/fail.h"

namespace taper::detail {
namespace {

std::filesystem::path library_folder() {
  static const char inside_taper = 0;
  Dl_info library = {};
  ensure(dladdr(&inside_taper, &library) != 0, "the loader knows the library's file");
  std::error_code error;
  const std::filesystem::path file = std::filesystem::canonical(library.dli_fname, error);
  return (error ? library.dli_fname : file).parent_path();
}

}  // namespace

void* module_symbol(std::string_view file, const char* symbol, std::string_view user) {
  void* const module = dlopen((library_folder() / file).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const address = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (address == nullptr) {
    fail<IoError>("{} needs {} beside Taper's library: {}", user, file, dlerror());
  }
  return address;
}

}  // namespace taper::detail

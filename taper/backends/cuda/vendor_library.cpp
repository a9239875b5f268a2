#include "taper/backends/cuda/vendor_library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "taper/backends/cuda/driver.h"
#include "taper/backends/cuda/installations.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/log.h"
#include "taper/core/base/mutex.h"

namespace taper::detail::cuda {
namespace {

bool switch_is_on(const char* variable, bool by_default) {
  const char* text = std::getenv(variable);
  const std::string_view value = text != nullptr ? text : "";
  if (!value.empty() && value != "0" && value != "1")
    fail<ValueError>("{} is \"{}\", but must be 0 or 1.", variable, value);
  return value.empty() ? by_default : value == "1";
}

/// The libraries get all else that they need of the driver from this function.
bool driver_serves_libraries() {
  driver();
  void* handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return handle != nullptr && dlsym(handle, "cuGetProcAddress_v2") != nullptr;
}

std::vector<std::string> library_places(const std::string& file) {
  auto [toolkits, packages] = usual_installations();
  if (const std::optional<std::string> named = named_toolkit())
    toolkits.insert(toolkits.begin(), *named);
  std::vector<std::string> places;
  // A PyTorch in this process would use pip's, and only one of each name can be loaded.
  for (const std::string& folder : packages)
    places.push_back(fmt::format("{}/nvidia/*/lib/{}", folder, file));
  for (const std::string& root : toolkits) places.push_back(fmt::format("{}/lib*/{}", root, file));
  return places;
}

}  // namespace

bool allows_tf32() {
  static const bool allowed = switch_is_on("TAPER_CUDA_TF32", false);
  return allowed;
}

UnitScales unit_scales(DType dtype) {
  static constexpr std::array<float, 2> floats = {1, 0};
  static constexpr std::array<double, 2> doubles = {1, 0};
  if (dtype == DType::Float64) return {&doubles.front(), &doubles.back()};
  return {&floats.front(), &floats.back()};
}

std::optional<VendorLibrary> VendorLibrary::open(const std::string& file) {
  if (!switch_is_on("TAPER_CUDA_VENDOR_LIBRARIES", true) || !driver_serves_libraries())
    return std::nullopt;
  const ForkBlocker no_fork;
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    if (const std::optional<std::string> path = find_file(library_places(file)))
      handle = dlopen(path->c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  if (handle != nullptr) return VendorLibrary(handle);
  if (is_logged(LogTopic::Fallbacks))
    write_log(LogTopic::Fallbacks, fmt::format("{} was not found, or could not be opened", file));
  return std::nullopt;
}

void* VendorLibrary::find(const char* name) {
  void* address = dlsym(handle_, name);
  is_complete_ &= address != nullptr;
  return address;
}

}  // namespace taper::detail::cuda

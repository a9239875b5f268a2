#include "taper/backends/cuda/installations.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <filesystem>

namespace taper::detail::cuda {

std::optional<std::string> named_toolkit() {
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return root;
  }
  return std::nullopt;
}

Installations usual_installations() {
  Installations found{
      .toolkits = {"/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/usr/lib/cuda"}};
  std::vector<std::string> prefixes;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* prefix = std::getenv(variable)) prefixes.emplace_back(prefix);
  }
  std::error_code ignored;
  prefixes.push_back(
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path());
  for (const std::string& prefix : prefixes) {
    found.toolkits.push_back(prefix);
    found.packages.push_back(prefix + "/lib/python3*/*-packages");
  }
  // Where pip has installed this library, NVIDIA's packages are its neighbours.
  static constexpr char in_this_library = 0;
  if (Dl_info self{}; dladdr(&in_this_library, &self) != 0) {
    const std::string folder = std::filesystem::path(self.dli_fname).parent_path();
    found.packages.insert(found.packages.end(), {folder + "/..", folder + "/../.."});
  }
  return found;
}

std::optional<std::string> find_file(const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    glob_t matches{};
    std::optional<std::string> path;
    if (glob(pattern.c_str(), 0, nullptr, &matches) == 0)
      path = matches.gl_pathv[matches.gl_pathc - 1];
    globfree(&matches);
    if (path) return path;
  }
  return std::nullopt;
}

}  // namespace taper::detail::cuda

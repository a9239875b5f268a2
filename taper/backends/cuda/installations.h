#pragma once

// Where NVIDIA's optional files may lie.

#include <optional>
#include <string>
#include <vector>

namespace taper::detail::cuda {

/// The toolkit that CUDA_HOME or CUDA_PATH names.
std::optional<std::string> named_toolkit();

/// Folders, as patterns.
struct Installations {
  /// The usual toolkits, and the prefixes of Python's and conda's environments.
  std::vector<std::string> toolkits;
  /// Those that hold pip's packages.
  std::vector<std::string> packages;
};

Installations usual_installations();

/// The last match, which is usually the newest version, of the first pattern that has any.
std::optional<std::string> find_file(const std::vector<std::string>& patterns);

}  // namespace taper::detail::cuda

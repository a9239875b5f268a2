#include "taper/backends/cuda/library.h"

#include <array>

namespace taper::detail::cuda {

const Library* find_library(const Operator& op) {
  static constexpr std::array<const Library*, 0> libraries = {};
  for (const Library* library : libraries) {
    if (&library->op() == &op) return library;
  }
  return nullptr;
}

}  // namespace taper::detail::cuda

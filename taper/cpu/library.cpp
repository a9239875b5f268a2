#include "taper/cpu/library.h"

#include <array>

namespace taper::detail::cpu {

const Library* find_library(const Operator& op) {
  static constexpr std::array libraries = {&matmul_library};
  for (const Library* library : libraries) {
    if (&library->op() == &op) return library;
  }
  return nullptr;
}

}  // namespace taper::detail::cpu

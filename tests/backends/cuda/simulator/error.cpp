#include "tests/backends/cuda/simulator/error.h"

#include <array>
#include <charconv>

namespace simulator {

std::string hex(uint64_t value) {
  std::array<char, 16> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), value, 16).ptr;
  return "0x" + std::string(digits.begin(), end);
}

}  // namespace simulator

#include "taper/core/symbolic/shape.h"

#include <fmt/ranges.h>

#include <ostream>

#include "taper/core/base/fail.h"

namespace taper {

SymInt numel(const Shape& sizes) {
  SymInt product = 1;
  for (const SymInt& size : sizes) product *= size;
  return product;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }
std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace taper

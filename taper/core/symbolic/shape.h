#pragma once

#include <iosfwd>
#include <string>

#include "taper/core/base/export.h"
#include "taper/core/base/small_vector.h"
#include "taper/core/symbolic/sym_int.h"

TAPER_API_BEGIN

namespace taper {

/// Sizes or strides, one per dimension.
class Shape : public detail::SmallVector<SymInt, 5> {
 public:
  using SmallVector::SmallVector;
};

/// A list of dimension numbers. Negative ones count from the end.
class Dims : public detail::SmallVector<int64_t, 5> {
 public:
  using SmallVector::SmallVector;
  Dims() = default;
  /// Lets `sum(x, -1)` stand for `sum(x, {-1})`.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Dims(T dim) : SmallVector({static_cast<int64_t>(dim)}) {}
};

/// The product of the sizes.
SymInt numel(const Shape& sizes);

/// As in "[8, 128]".
std::string to_string(const Shape& shape);
std::string to_string(const Dims& dims);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace taper

TAPER_API_END

#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

/// A size that may change between the calls of a compiled function: a name with an inclusive range,
/// or an expression of one such as `2 * n + 1`. Dims of one name have one value in each call.
class Dim {
 public:
  /// Leaves a dimension unmarked.
  Dim() = default;
  explicit Dim(std::string name, int64_t min = 0,
               int64_t max = std::numeric_limits<int64_t>::max());

  bool is_marked() const { return !name_.empty(); }

  // The size is `scale() * name + shift()`. The range is that of the name.
  const std::string& name() const { return name_; }
  int64_t min() const { return min_; }
  int64_t max() const { return max_; }
  int64_t scale() const { return scale_; }
  int64_t shift() const { return shift_; }

  // These throw ValueError unless the size grows with the name and is never negative.
  friend Dim operator*(int64_t factor, const Dim& dim) { return dim.transformed(factor, 0); }
  friend Dim operator*(const Dim& dim, int64_t factor) { return dim.transformed(factor, 0); }
  friend Dim operator+(const Dim& dim, int64_t term) { return dim.transformed(1, term); }
  friend Dim operator-(const Dim& dim, int64_t term);

 private:
  Dim transformed(int64_t factor, int64_t term) const;

  std::string name_;
  int64_t min_ = 0;
  int64_t max_ = 0;
  int64_t scale_ = 1;
  int64_t shift_ = 0;
};

/// As in "2 * n + 1".
std::string to_string(const Dim& dim);

}  // namespace taper

TAPER_API_END

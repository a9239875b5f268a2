#include "taper/compiler/trace/dim.h"

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"

namespace taper {

using detail::fail;

Dim::Dim(std::string name, int64_t min, int64_t max)
    : name_(std::move(name)), min_(min), max_(max) {
  if (name_.empty()) fail<ValueError>("a Dim needs a name");
  if (min < 0 || min > max) {
    fail<ValueError>("the range [{}, {}] of {} is empty or has negative sizes", min, max, name_);
  }
}

Dim Dim::transformed(int64_t factor, int64_t term) const {
  if (!is_marked()) fail<ValueError>("a Dim without a name cannot be part of an expression");
  if (factor < 1) fail<ValueError>("the factor {} of {} is not positive", factor, *this);
  // SymInt notices overflow.
  Dim result = *this;
  result.scale_ = (SymInt(scale_) * factor).value();
  result.shift_ = ((SymInt(shift_) * factor) + term).value();
  if ((SymInt(min_) * result.scale_) + result.shift_ < 0) {
    fail<ValueError>("the size {} is negative where {} is {}. Raise its minimum.", result, name_,
                     min_);
  }
  return result;
}

Dim operator-(const Dim& dim, int64_t term) { return dim + (-SymInt(term)).value(); }

std::string to_string(const Dim& dim) {
  return to_string((detail::make_int_symbol(dim.name()) * dim.scale()) + dim.shift());
}

}  // namespace taper

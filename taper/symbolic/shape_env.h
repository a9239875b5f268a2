#pragma once

#include <memory>
#include <vector>

#include "taper/base/scoped_value.h"
#include "taper/symbolic/algebra.h"

namespace taper::detail {

/// The assumptions that one trace makes about its symbols.
///
/// Reading a symbolic value asks the thread's current environment, which answers from the symbols'
/// hints and records the answer as a guard, unless earlier guards already imply it.
class ShapeEnv {
 public:
  ShapeEnv();
  ShapeEnv(const ShapeEnv&) = delete;
  ShapeEnv& operator=(const ShapeEnv&) = delete;
  ~ShapeEnv();

  /// The calling thread's environment, or null. Set it with a ScopedValue.
  static ShapeEnv*& current();

  bool guard(const SymBool& condition);
  int64_t guard(const SymInt& value);
  double guard(const SymFloat& value);

  /// Conditions that all hold at the hints. The trace is valid wherever they do.
  /// One may divide by zero or overflow where an earlier one is false; that too is a failure.
  const std::vector<SymBool>& guards() const;

  /// Rewrites `value` with what the guards imply: after `s == 8`, `2 * s` is 16.
  Scalar simplify(const Scalar& value) const;
  SymInt simplify(const SymInt& value) const;

 private:
  struct Facts;
  std::unique_ptr<Facts> facts_;
};

}  // namespace taper::detail

#include "taper/core/symbolic/expect.h"

#include <algorithm>

#include "taper/core/base/error.h"
#include "taper/core/symbolic/node.h"
#include "taper/core/symbolic/shape_env.h"

namespace taper::detail {

void throw_fault(Fault fault, std::string message) {
  if (fault == Fault::Shape) throw ShapeError(std::move(message));
  if (fault == Fault::Index) throw IndexError(std::move(message));
  if (fault == Fault::Autograd) throw AutogradError(std::move(message));
  throw ValueError(std::move(message));
}

bool depends_on_data(const Scalar& value) {
  const auto lacks_hint = [](const Scalar& part) { return !sym::hint_of(part.repr()); };
  // An expression that overflows has no hint either.
  return lacks_hint(value) && std::ranges::any_of(symbols_of(value), lacks_hint);
}

bool expect(const SymBool& condition, Fault fault) {
  ShapeEnv* shapes = condition.is_constant() ? nullptr : ShapeEnv::current();
  return shapes != nullptr ? shapes->expect(condition, fault) : condition.value();
}

bool expect_equal(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const SymInt& x, const SymInt& y) { return expect(x == y); });
}

bool surely(const SymBool& condition) {
  ShapeEnv* shapes = condition.is_constant() ? nullptr : ShapeEnv::current();
  return shapes != nullptr ? shapes->decide(condition).value_or(false) : condition.value();
}

}  // namespace taper::detail

#pragma once

// How a shape rule asks about sizes that may depend on data (PyTorch's unbacked SymInts). Such a
// size has no value while tracing, so reading a condition on it throws. For any other size, these
// functions read the condition and record a guard, as `value()` does.

#include <cstdint>

#include "taper/core/base/export.h"
#include "taper/core/symbolic/scalar.h"
#include "taper/core/symbolic/shape.h"

namespace taper::detail {

/// Which error a failed run-time check throws.
enum class Fault : uint8_t { Shape, Index, Value, Autograd };

[[noreturn]] void throw_fault(Fault fault, std::string message);

/// Whether `value` has a symbol that only the running program knows.
bool depends_on_data(const Scalar& value);

/// For a condition without which the caller throws, as `torch._check`. If it depends on data, the
/// answer is true: the program checks it when it runs, and the rest of the trace relies on it.
TAPER_API bool expect(const SymBool& condition, Fault fault = Fault::Shape);
/// The same for equal ranks and sizes.
TAPER_API bool expect_equal(const Shape& a, const Shape& b);

/// For a condition that only allows a shortcut, as PyTorch's `guard_or_false`. If it depends on
/// data, the answer is false.
TAPER_API bool surely(const SymBool& condition);

}  // namespace taper::detail

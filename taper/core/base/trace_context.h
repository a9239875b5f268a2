#pragma once

// The state that tells a thread's operators whether, and into what, they are being traced. It is
// one value, so `Trace::Session` enters a trace and `RealMode` leaves it by replacing all of it,
// and a new field cannot be left over from an outer trace.
//
// Every layer reads its own field, so the record lies in the lowest one, and only points to types
// of the layers above. Those hand out their field, as `ShapeEnv::current()` does, for code that
// overrides just that one with a ScopedValue.

#include <functional>
#include <optional>

#include "taper/core/base/export.h"

// GCC takes a class's visibility from its first declaration.
TAPER_API_BEGIN
namespace taper {
class Scalar;
class Tensor;
namespace detail {
class DrawSource;
}
}  // namespace taper
TAPER_API_END

namespace taper {

namespace detail {

class Capture;
class CapturedVariables;
class PossibleAliases;
class ShapeEnv;

/// In eager mode, every field has its default.
struct TraceContext {
  /// Replaces real tensors with their proxies.
  Capture* capture = nullptr;
  /// Answers questions about symbolic sizes, and records the guards.
  ShapeEnv* shapes = nullptr;
  /// Replaces the random generator.
  DrawSource* draws = nullptr;
  PossibleAliases* possible_aliases = nullptr;
  /// The SavedValueKeeper, which is Taper's saved-tensor hook.
  const std::function<std::function<Tensor()>(const Tensor&)>* saved_value_keeper = nullptr;
  /// The value of `shapes` when the innermost UncheckedCall began.
  const ShapeEnv* shapes_of_unchecked_call = nullptr;
  /// Where the running `item` takes its number. Dispatch itself returns only tensors.
  std::optional<Scalar>* item_result = nullptr;

  /// This part spans all the traces of one compilation, so both scopes carry it over.
  struct Watching {
    CapturedVariables* variables = nullptr;
    bool records_reads = false;
  } watching;
};

/// The calling thread's context. It is a plain variable, since every use of a tensor reads it.
extern constinit thread_local TraceContext trace_context;

}  // namespace detail
}  // namespace taper

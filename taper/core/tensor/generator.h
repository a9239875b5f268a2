#pragma once

#include <cstdint>

#include "taper/core/base/export.h"
#include "taper/core/symbolic/sym_int.h"

TAPER_API_BEGIN

namespace taper {

/// The process's random generator is counter-based: a random operator's values depend only on the
/// seed and on how many random operators ran before it. Compiled code draws what eager code would.
struct RngState {
  uint64_t seed = 0;
  uint64_t draws = 0;
};

// These throw TraceError inside `compile`.
void manual_seed(uint64_t seed);
RngState rng_state();
void set_rng_state(const RngState& state);

namespace detail {

/// The key of one random operator, from which all its values follow. Taking a key from the
/// generator is called a draw.
struct Draw {
  SymInt seed;
  SymInt counter;
};

/// Replaces the generator on one thread, to trace draws or to replay them.
class DrawSource {
 public:
  DrawSource() = default;
  DrawSource(const DrawSource&) = delete;
  DrawSource& operator=(const DrawSource&) = delete;
  virtual ~DrawSource() = default;

  /// The calling thread's source, or null for the generator. Set it with a ScopedValue.
  static DrawSource*& current();

  /// Takes `count` consecutive draws, and returns the first.
  virtual Draw next(int64_t count) = 0;
};

/// Takes `count` consecutive draws from the thread's source, and returns the first.
Draw next_draw(int64_t count = 1);

/// The same from the generator itself.
Draw reserve_draws(int64_t count);

}  // namespace detail
}  // namespace taper

TAPER_API_END

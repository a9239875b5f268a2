#include "taper/core/tensor/generator.h"

#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"
#include "taper/core/base/trace_context.h"
#include "taper/core/tensor/capture.h"

namespace taper {
namespace {

detail::Mutex state_mutex;
RngState state;

void refuse_inside_trace() {
  if (detail::Capture::current() != nullptr) {
    detail::fail<TraceError>(
        "the random generator cannot be seeded or read inside a compiled function; do it before "
        "the call");
  }
}

}  // namespace

void manual_seed(uint64_t seed) { set_rng_state({.seed = seed}); }

RngState rng_state() {
  refuse_inside_trace();
  const std::scoped_lock lock(state_mutex);
  return state;
}

void set_rng_state(const RngState& new_state) {
  refuse_inside_trace();
  const std::scoped_lock lock(state_mutex);
  state = new_state;
}

namespace detail {

DrawSource*& DrawSource::current() { return trace_context.draws; }

Draw next_draw(int64_t count) {
  DrawSource* source = DrawSource::current();
  return source != nullptr ? source->next(count) : reserve_draws(count);
}

Draw reserve_draws(int64_t count) {
  const std::scoped_lock lock(state_mutex);
  const Draw first{state.seed, state.draws};
  state.draws += static_cast<uint64_t>(count);
  return first;
}

}  // namespace detail
}  // namespace taper

#pragma once

#include <utility>

#include "taper/core/base/scoped_value.h"
#include "taper/core/tensor/generator.h"

namespace taper::detail {

/// The seed of a nested random stream, derived from the one draw `key`.
SymInt stream_seed(const Draw& key);

/// Until the end of the scope, this thread's random operators draw from a stream of their own.
///
/// A branch or a loop takes one draw from its surroundings however many it makes, so the draws
/// after it are known while tracing, and compiled code draws what eager code would.
class DrawStream final : DrawSource {
 public:
  explicit DrawStream(const Draw& key) : seed_(stream_seed(key)) {}

 private:
  Draw next(int64_t count) override { return {seed_, std::exchange(taken_, taken_ + count)}; }

  SymInt seed_;
  int64_t taken_ = 0;
  ScopedValue<DrawSource*> installed_{DrawSource::current(), this};
};

}  // namespace taper::detail

#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <vector>

#include "taper/core/base/error.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail {

inline constexpr int64_t lowest = std::numeric_limits<int64_t>::min();
inline constexpr int64_t highest = std::numeric_limits<int64_t>::max();

inline SymInt make_size(const char* name, int64_t lower = 2, std::optional<int64_t> hint = {}) {
  return make_int_symbol(name, {.lower = lower}, hint);
}

inline testing::AssertionResult same(const Scalar& actual, const Scalar& expected) {
  if (identical(actual, expected) && hash(actual) == hash(expected)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << to_string(actual) << " is not " << to_string(expected);
}

inline Word evaluate(const Scalar& expression, const std::vector<Scalar>& symbols,
                     std::vector<Word> values) {
  Evaluator evaluator(symbols);
  const size_t slot = evaluator.add(expression);
  values.resize(evaluator.slot_count());
  evaluator.run(values);
  return values[slot];
}

template <class E>
auto throws(const char* text) {
  return testing::ThrowsMessage<E>(testing::HasSubstr(text));
}

}  // namespace taper::detail

#pragma once

#include <algorithm>
#include <vector>

#include "taper/core/base/error.h"
#include "taper/core/base/small_vector.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail {

/// Guards on symbols alone, as a flat program.
class Conditions {
 public:
  Conditions(std::span<const Scalar> symbols, std::span<const SymBool> guards)
      : evaluator_(symbols) {
    for (const SymBool& guard : guards) slots_.push_back(evaluator_.add(guard));
  }

  bool hold_for(std::span<const Word> symbols) const {
    if (slots_.empty()) return true;
    SmallVector<Word, 64> values(symbols.begin(), symbols.end());
    values.resize(evaluator_.slot_count());
    try {
      evaluator_.run(values);
    } catch (const ValueError&) {
      return false;  // See ShapeEnv::guards.
    }
    return std::ranges::all_of(slots_, [&](size_t slot) { return values[slot] != 0; });
  }

 private:
  Evaluator evaluator_;
  std::vector<size_t> slots_;
};

}  // namespace taper::detail

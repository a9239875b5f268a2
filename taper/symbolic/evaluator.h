#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "taper/symbolic/scalar.h"

namespace taper::detail {

/// A scalar at run time: an integer, 0 or 1, or the bits of a double.
using Word = int64_t;

/// Computes many expressions over the same symbols as one flat program, with shared parts once.
class Evaluator {
 public:
  /// The symbols take the first slots, in order.
  explicit Evaluator(std::span<const Scalar> symbols);
  Evaluator(Evaluator&& other) noexcept;
  Evaluator& operator=(Evaluator&& other) noexcept;
  ~Evaluator();

  /// Returns the slot in which `run` leaves the expression's value.
  size_t add(const Scalar& expression);
  size_t slot_count() const;

  /// Fills `slots`, whose first entries hold the symbols' values. Allocates nothing, and may run
  /// on several threads. Overflow and division by zero throw ValueError.
  void run(std::span<Word> slots) const;

 private:
  struct Program;
  std::unique_ptr<Program> program_;
};

}  // namespace taper::detail

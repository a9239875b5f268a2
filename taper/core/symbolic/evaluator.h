#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "taper/core/symbolic/scalar.h"

namespace taper::detail {

/// A scalar at run time: an integer, 0 or 1, or the bits of a double.
using Word = int64_t;

namespace sym {
enum class Op : uint8_t;
}

/// Expressions as a flat program over numbered slots, of which the first hold the symbols.
struct Formulas {
  struct Constant {
    size_t slot;
    Word value;
  };
  struct Instruction {
    sym::Op op;
    size_t result;
    size_t left;
    size_t right;
  };

  /// Fills `slots`, whose first entries hold the symbols' values. Allocates nothing, and may run
  /// on several threads. Overflow and division by zero throw ValueError.
  void run(std::span<Word> slots) const;

  std::vector<Constant> constants;
  std::vector<Instruction> instructions;
  size_t slot_count = 0;
};

/// Compiles many expressions over the same symbols into Formulas, which compute each shared part
/// once.
class Evaluator {
 public:
  /// The symbols take the first slots, in order.
  explicit Evaluator(std::span<const Scalar> symbols);
  Evaluator(Evaluator&& other) noexcept;
  Evaluator& operator=(Evaluator&& other) noexcept;
  ~Evaluator();

  /// Returns the slot in which `run` leaves the expression's value.
  size_t add(const Scalar& expression);
  const Formulas& formulas() const;

  size_t slot_count() const { return formulas().slot_count; }
  void run(std::span<Word> slots) const { formulas().run(slots); }

 private:
  struct Builder;
  std::unique_ptr<Builder> builder_;
};

}  // namespace taper::detail

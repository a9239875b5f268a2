#pragma once

// The tensors that a program is called with.

#include <array>

#include "tests/compiler/programs/draft.h"

namespace taper::test {

/// The sizes that one call's inputs share.
using Palette = std::array<int64_t, 3>;

Palette draw_palette(Dice& dice);
/// The first size is the longest, and no input has one of these twice.
Palette draw_long_palette(Dice& dice);
int64_t draw_other_size(Dice& dice, int64_t size);

/// What stays the same about an input from call to call. Its sizes, its place in memory and what it
/// aliases may all change.
struct InputKind {
  enum class Grad : uint8_t { None, Leaf, Computed };

  struct Dimension {
    size_t size;  // In the palette.
    /// The stride is this multiple of the elements inside: 1 is dense, 0 a broadcast.
    int64_t spacing;
  };

  DType dtype;
  Grad grad;
  std::vector<Dimension> dimensions;
  /// From the innermost.
  std::vector<int64_t> order;
};

InputKind draw_input_kind(Draft& draft);

/// Adds the steps that make an input, often in the memory of a tensor in scope.
Var add_input(Draft& draft, const InputKind& kind, const Palette& palette);

}  // namespace taper::test

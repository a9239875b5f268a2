#pragma once

// Operators that a device runs as calls of library routines, and not as generated loops.

#include <algorithm>
#include <cstddef>
#include <span>

#include "taper/core/base/shared_cache.h"
#include "taper/core/tensor/allocator.h"
#include "taper/core/tensor/operator.h"

namespace taper::detail {

/// The packed copies that library routines have made of a frozen input since it last changed.
using PackedForms = SharedCache<Allocation>;

/// A real tensor as a pointer and a type, without storage or autograd state.
struct RawTensor {
  std::byte* data = nullptr;  // The first element, in the device's memory.
  TensorType type;
  PackedForms* packed_forms = nullptr;  // Only if it is frozen.
};

using RawTensors = SmallVector<RawTensor, 3>;

struct Library {
  /// A primitive whose loops or host code this replaces, or a composite with a shape rule.
  const Operator& (*op)() = nullptr;
  /// Whether to take this call. The tensors may be fake, and no symbolic value may be read.
  bool (*takes)(Arguments arguments) = nullptr;
  /// Whether an operand may be laid out like this. Row-major must do. If not, it gets such a copy.
  bool (*can_read)(const TensorType& layout) = nullptr;
  /// Fills the results, which are laid out as the shape rule says. `operands` stand for the
  /// tensors among the arguments, in order; the other arguments are constants. Any may be empty.
  void (*run)(const RawTensors& operands, const RawTensors& results, Arguments arguments) = nullptr;
};

/// Null if none of them is for `op`.
inline const Library* library_among(std::span<const Library* const> libraries, const Operator& op) {
  const auto found =
      std::ranges::find(libraries, &op, [](const Library* library) { return &library->op(); });
  return found != libraries.end() ? *found : nullptr;
}

}  // namespace taper::detail

#pragma once

// Operators that run as calls into a library. To add one, define a Library in a file of its own,
// declare it below, and list it in library.cpp.

#include <cstddef>
#include <functional>
#include <span>

#include "taper/cpu/shared_cache.h"
#include "taper/tensor/allocator.h"
#include "taper/tensor/operator.h"

namespace taper::detail::cpu {

/// The forms in which libraries have packed a frozen input since it last changed.
using PackedForms = SharedCache<Allocation>;

/// A real tensor without its bookkeeping.
struct RawTensor {
  std::byte* data = nullptr;  // The first element.
  TensorType type;
  PackedForms* packed_forms = nullptr;  // Only if it is frozen.
};

enum class PackedFor : uint8_t {
  Product,
  CorrelationOutput,
  CorrelationInput,
  WinogradOutput,
  WinogradInput
};

/// What `pack` makes of the tensor, or has made of it before. `variant` is whatever else the
/// form depends on.
std::shared_ptr<const Allocation> packed_form(const RawTensor& tensor, PackedFor purpose,
                                              const std::function<Allocation()>& pack,
                                              int64_t variant = 0);

using RawTensors = SmallVector<RawTensor, 3>;

struct Library {
  /// A primitive whose loops this replaces, or a composite with a shape rule.
  const Operator& (*op)() = nullptr;
  /// Whether to take this call. The tensors may be fake, and no symbolic value may be read.
  bool (*takes)(Arguments arguments) = nullptr;
  /// Whether an operand may be laid out like this. Row-major must do.
  bool (*can_read)(const TensorType& layout) = nullptr;
  /// Fills the results, which are laid out as the shape rule says. `operands` stand for the
  /// tensors among the arguments, in order; the other arguments are constants. Any may be empty.
  void (*run)(const RawTensors& operands, const RawTensors& results, Arguments arguments) = nullptr;
};

/// Null if there is none for the operator.
const Library* find_library(const Operator& op);

extern const Library attention_backward_library;
extern const Library attention_library;
extern const Library correlation_input_library;
extern const Library correlation_output_library;
extern const Library correlation_weight_library;
extern const Library matmul_library;

}  // namespace taper::detail::cpu

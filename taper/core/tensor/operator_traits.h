#pragma once

// What the rest of Taper must know of an operator beyond its schema and its rules. Each operator
// declares its own, so that no code depends on an operator's name.

#include <string_view>

#include "taper/core/tensor/argument.h"

namespace taper::detail {

/// Marks the operators for which a subclass, a back end or the importer has a rule of its own.
/// Those that share a kind have the same parameters, as far as these rules read them.
enum class OpKind : uint8_t {
  Other,

  // Mutation.
  Write,
  SetLayout,
  GrowStorage,
  CopyInto,  // Its source may be on another device, or plain beside a DTensor.

  // Views.
  Alias,        // The same elements in the same places.
  Reshape,      // Other sizes for the elements in row-major order.
  UnitDim,      // Adds or drops a dimension of size 1.
  Reinterpret,  // Another dtype for the same bytes.
  Permute,
  Expand,
  TakeRange,
  Select,
  Unbind,

  // Reductions over the list `dim`.
  Sum,
  Mean,
  Amax,
  Amin,
  Peak,
  AnyOrAll,

  // Other primitives.
  Cat,
  FirstAttained,
  SortOrder,

  // Other composites.
  Attention,
  Convolution,
  Dropout,
  Einsum,
  Embedding,
  FullLike,
  Linear,
  Matmul,
  RandomLike,
  RowNorm,  // Normalizes over `normalized_shape`.
  Softmax,  // Or its logarithm.
};

/// What autocast does with the floating arguments, as in PyTorch on the CPU.
enum class CastPolicy : uint8_t {
  Keep,
  Narrow,
  Widen,
  Promote,  // To float32 if any tensor is.
  Enter,    // PyTorch defines the operator by others, which have policies.
};

/// How PyTorch's default dtype bears on a call. Usually it is the dtype of a floating result that
/// comes from no floating tensor.
enum class DefaultDType : uint8_t {
  Usual,
  Always,    // It is the result's dtype even beside floating tensors.
  Never,     // Integers give a fixed floating dtype.
  Operands,  // A comparison promotes its operands to it, though the result does not show that.
};

/// Of a primitive in its floating tensors, when no number stands for one of its operands.
enum class Linearity : uint8_t {
  Unknown,
  Linear,    // In all of them together.
  Bilinear,  // In each of the two while the other stays.
};

struct OperatorTraits {
  OpKind kind = OpKind::Other;
  Linearity linearity = Linearity::Unknown;
  CastPolicy autocast = CastPolicy::Keep;
  /// Replaces `autocast` where the policy depends on the arguments.
  CastPolicy (*choose_autocast)(Arguments) = nullptr;
  DefaultDType default_dtype = DefaultDType::Usual;

  /// A primitive whose SymInts are the seed and the counter of a random draw.
  bool is_random = false;
  /// Gives the values of its first argument, at most in another dtype or layout.
  bool keeps_values = false;
  /// A view that throws for some strides, and never copies instead.
  bool needs_strides = false;

  // The roles of arguments, by the names of their parameters. A name that the schema lacks is
  // refused when the operator is made.

  /// Repeats the sizes of a primitive's result, so a call for a part of it takes the part's sizes.
  std::string_view result_sizes;
  /// A tensor that only chooses elements, and takes no part in type promotion.
  std::string_view selector;

  /// Those that the in-place and `out=` forms share.
  constexpr OperatorTraits of_derived_form() const {
    return {.default_dtype = default_dtype, .selector = selector};
  }
};

}  // namespace taper::detail

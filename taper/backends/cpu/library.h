#pragma once

// Operators that run as calls into a library. To add one, define a Library in a file of its own,
// declare it below, and list it in library.cpp.

#include <cstddef>
#include <functional>
#include <span>

#include "taper/runtime/library.h"

namespace taper::detail::cpu {

enum class PackedFor : uint8_t {
  Matmul,
  ConvolutionOutput,
  ConvolutionInput,
  WinogradOutput,
  WinogradInput,
  SparseTerms
};

/// The packed copy that `pack` makes of the tensor, which is cached if the tensor is frozen.
/// `variant` is whatever else the copy depends on.
std::shared_ptr<const Allocation> packed_form(const RawTensor& tensor, PackedFor purpose,
                                              const std::function<Allocation()>& pack,
                                              int64_t variant = 0);

/// Null if there is none for the operator.
const Library* find_library(const Operator& op);

extern const Library attention_backward_library;
extern const Library attention_library;
extern const Library convolution_input_library;
extern const Library convolution_output_library;
extern const Library convolution_weight_library;
extern const Library matmul_library;

}  // namespace taper::detail::cpu

#pragma once

// Python's functions of numbers, with Python's semantics.

#include <string_view>
#include <vector>

#include "taper/core/tensor/tensor.h"

namespace taper::detail::aten {

using Numbers = std::vector<Scalar>;

struct PythonFunction {
  size_t arity = 0;
  Scalar (*on_numbers)(const Numbers&) = nullptr;
  /// For the operators that also take tensors.
  Tensor (*on_tensors)(const Operand&, const Operand&) = nullptr;
};

/// By the last part of its name, so that "sqrt" stands for `math.sqrt` and `torch.sym_sqrt`, and
/// "add" for `operator.add`. Null if there is none.
const PythonFunction* find_python_function(std::string_view name);

/// That last part, for a name such as "torch.sym_max". Empty for a function of any other module.
std::string_view python_function_name(std::string_view target);

}  // namespace taper::detail::aten

#pragma once

// Operators by name, and arguments between the toolkit's form and that of dispatch.

#include <functional>
#include <span>

#include "taper/compiler/fx/argument.h"
#include "taper/core/tensor/operator.h"

namespace taper::detail {

/// See `fx::overloads`.
std::vector<const Operator*> operators_named(std::string_view name);
/// The same, but throws ValueError if there is none.
std::vector<const Operator*> known_operators_named(std::string_view name);

/// Throws ValueError for an argument that is neither a tensor nor None.
Tensors as_tensors(const fx::Arguments& arguments);
fx::Arguments as_arguments(std::span<const Tensor> tensors);

struct ResolvedCall {
  const Operator* op = nullptr;
  /// One per parameter. `prims::call` has any further ones too.
  fx::Arguments arguments;
};

ResolvedCall resolve_call(const std::vector<const Operator*>& candidates,
                          const fx::Arguments& arguments, const fx::Keywords& keywords);

/// `argument` as `parameter` takes it. Throws ValueError if it does not.
fx::Argument fit_argument(const Schema::Parameter& parameter, const fx::Argument& argument);

/// For the argument at `position` of a call. `tensor_for` gives what stands for a value, tensor,
/// function, graph or object.
Argument to_dispatch(const Schema& schema, size_t position, const fx::Argument& argument,
                     const std::function<Tensor(const fx::Argument&)>& tensor_for);
/// For a call on tensors.
ArgumentList to_dispatch(const Schema& schema, const fx::Arguments& arguments);

using ForTensor = std::function<fx::Argument(const Tensor&)>;
using ForNumber = std::function<Scalar(const Scalar&)>;

/// For the argument at `position` of a call, and for all of them.
fx::Argument to_toolkit(const Schema& schema, size_t position, const Argument& argument,
                        const ForTensor& for_tensor, const ForNumber& for_number = std::identity());
fx::Arguments to_toolkit(const Schema& schema, Arguments arguments, const ForTensor& for_tensor,
                         const ForNumber& for_number = std::identity());

}  // namespace taper::detail

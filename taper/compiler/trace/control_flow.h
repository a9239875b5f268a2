#pragma once

// Branches and loops that depend on the values of tensors, in a form that `compile` can trace. See
// docs/control-flow.md.
//
// The functions may capture tensors. Inside `compile` each is called once, to trace it, and may not
// change a tensor from outside itself. Results are always new, contiguous tensors.

#include <functional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// The results of `if_true` if the predicate holds, and otherwise those of `if_false`. Only that
/// branch runs, in the backward pass too. Both must give the same dtypes and sizes.
Tensors cond(const SymBool& predicate, const std::function<Tensors()>& if_true,
             const std::function<Tensors()>& if_false);
Tensor cond(const SymBool& predicate, const std::function<Tensor()>& if_true,
            const std::function<Tensor()>& if_false);

/// The same for a tensor of one element, which holds if it is not zero.
Tensors cond(const Tensor& predicate, const std::function<Tensors()>& if_true,
             const std::function<Tensors()>& if_false);
Tensor cond(const Tensor& predicate, const std::function<Tensor()>& if_true,
            const std::function<Tensor()>& if_false);

/// Runs `state = body(state)` while `condition(state)`, a tensor of one element, is not zero, and
/// returns the last state. The body must keep the dtypes and sizes. A backward pass through a loop
/// that was compiled throws TraceError.
Tensors while_loop(const std::function<Tensor(const Tensors&)>& condition,
                   const std::function<Tensors(const Tensors&)>& body, const Tensors& state);

}  // namespace taper

TAPER_API_END

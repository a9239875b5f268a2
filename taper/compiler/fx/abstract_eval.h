#pragma once

// Abstract evaluation: finds the result types and the effects of a function of tensors, by running
// it on proxies in a separate trace.

#include "taper/compiler/fx/argument.h"
#include "taper/compiler/graph/graph.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/dispatch.h"

namespace taper::detail {

/// An operand or a result.
struct ValueSpec {
  TensorType type;
  bool requires_grad = false;
  /// Of a result: an operand, or else an earlier result counted after those, in the same storage.
  std::optional<size_t> alias_of;
  /// Of a result: it is undefined, as a gradient that a mask leaves out is.
  bool is_absent = false;
};

struct AbstractResult {
  std::vector<ValueSpec> results;
  /// The symbols in the results' sizes that depend on data.
  std::vector<Scalar> symbols;
  Effects effects;
  /// The real tensors that it met, and whether it wrote to each.
  std::vector<std::pair<Tensor, bool>> captured;
  /// The guards that the evaluation added.
  std::vector<SymBool> guards;
};

class Trace;

/// Nothing is known of an operand's storage, so it is taken to hold whatever is asked of it.
Tensor proxy_for_operand(const Trace& trace, const ValueSpec& operand);

/// `op` as a function of the tensors among `arguments`, which it refers to.
fx::TensorFunction call_on_tensors(const Operator& op, Arguments arguments);

/// Throws TraceError if the function reads values.
AbstractResult evaluate_abstractly(const fx::TensorFunction& function,
                                   const std::vector<ValueSpec>& operands, const ShapeEnv& shapes);

}  // namespace taper::detail

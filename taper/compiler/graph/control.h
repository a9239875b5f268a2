#pragma once

// The control-flow nodes. Apart from `prims::item`, which is defined with the operators, they exist
// only in graphs.

#include "taper/compiler/graph/graph.h"
#include "taper/core/symbolic/expect.h"

namespace taper::detail {

/// `prims::check(SymBool condition, int fault, str subject)`: throws unless the condition holds.
/// Later nodes may rely on it, so none may run before it. If the condition is a plain false, the
/// subject is the whole message.
const Operator& check_operator();

/// `prims::cond(SymBool predicate, Any[] operands)`: runs its first region on the operands if
/// the predicate holds, and otherwise its second. Its results are that region's outputs.
const Operator& cond_operator();

/// `prims::while_loop(Tensor[] carried, Any[] captured)`: both regions take the carried values,
/// then the captured ones. While the first gives true, as a bool without dimensions, the outputs of
/// the second replace the carried values. Its results are their last state.
const Operator& while_loop_operator();

/// Whether the node is an `item`, a `check`, a `cond` or a `while_loop`. A back end is given only
/// graphs that have none.
bool is_control(const Node& node);

/// Whether the node must run although nothing uses its results: it may throw, draw from the
/// generator or write to a tensor.
bool has_effect(const Node& node);

/// `subject` is what needs the condition: an operator's name, or the user's own words.
Node make_check(const SymBool& condition, Fault fault, std::string_view subject);
/// The results take the types `types`, which equal those of either region's outputs.
Node make_cond(const SymBool& predicate, const Tensors& operands, Graph if_true, Graph if_false,
               const std::vector<TensorType>& types);
Node make_while_loop(const Tensors& carried, const Tensors& captured, Graph condition, Graph body);

/// The symbols, other than its own, that a node reads in its arguments, its types and its regions,
/// maybe repeatedly.
std::vector<Scalar> symbols_read_by(const Node& node);

/// The symbols that a graph reads but does not define, in order of first use.
std::vector<Scalar> free_symbols(const Graph& graph);

}  // namespace taper::detail

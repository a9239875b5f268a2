#pragma once

// How the target of a call finds the code that runs it.

#include <functional>
#include <optional>
#include <string_view>

#include "taper/core/tensor/schema.h"
#include "taper/formats/aten/imported_graph.h"

namespace taper::detail {
struct Operator;
}

namespace taper::detail::aten {

/// The imported subgraphs among a call's arguments, in order.
using Regions = std::vector<ImportedGraph>;

struct Binding {
  /// What `run` takes. They still hold names.
  Values arguments;
  std::function<Value(const Values& arguments, const Regions& regions)> run;
  /// The registry's operator, if `arguments` starts with one value for each of its parameters.
  const Operator* op = nullptr;
  /// Whether it writes to its arguments, if it has no `op` to tell that.
  bool writes = false;
};

// Each gives nothing for a target that it does not know, and throws ValueError with the reason for
// arguments that it cannot take.

/// The registry's operators, and those of inner_operators.h.
std::optional<Binding> bind_operator(const Call& call);
/// The operators on lists of tensors, such as `_foreach_add_`.
std::optional<Binding> bind_foreach(const Call& call);
/// ATen's operators that read sizes, give numbers, assert, or change only history.
std::optional<Binding> bind_query(const Call& call);
/// Python's functions of numbers and lists.
std::optional<Binding> bind_python(const Call& call);
/// What runs a subgraph or changes the grad mode.
std::optional<Binding> bind_higher_order(const Call& call);
/// What opens, enters, leaves and closes `vmap` or `jvp`.
std::optional<Binding> bind_transform(const Call& call);
/// `taper.with_order`.
std::optional<Binding> bind_layout(const Call& call);

/// Whether the call turns autocast on or off for its subgraph.
bool sets_autocast(const Call& call);
/// Whether it runs its subgraph once, as if those calls stood in its place.
bool runs_inline(const Call& call);

/// As in "aten::add.Tensor" for "aten.add.Tensor". Empty if no graph may call it.
std::string schema_name(std::string_view target);

/// One argument per parameter, with the defaults filled in. It drops the arguments that the schema
/// lacks if they change nothing on the CPU, and throws ValueError for any other misfit.
Values match_arguments(const Schema& schema, const Call& call);

/// The number itself, or the element of a tensor that stands in for one.
Scalar read_number(const Value& value);
MemoryFormat memory_format_of(const Value& value);

}  // namespace taper::detail::aten

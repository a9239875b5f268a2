#pragma once

// Graphs to build, edit and run. See docs/graphs.md.

#include <cstdint>
#include <iosfwd>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "taper/compiler/fx/node.h"
#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper::fx {

struct NodeOptions {
  /// What to call the result, instead of after the operator.
  std::string name;
  /// The results' types, which are checked against the operator's shape rule where that can tell.
  /// Any stands for the type that the rule gives.
  std::optional<std::vector<Type>> types;
  /// New symbols for the node to define: the number of `item`, or sizes in `types`.
  std::vector<Scalar> symbols;
  /// For `cond` and `while_loop`. The node keeps copies.
  std::vector<Graph> regions;
  /// If left out, that of the node at the insertion point.
  std::optional<Origin> origin;
};

/// A list of operator calls on inputs and attributes, in the compiler's own representation.
///
/// Copies of a handle are the same graph, as with tensors. Any number of threads may read and run a
/// graph while none edits it.
class Graph {
 public:
  struct Write {
    Value target;
    Value value;
  };

  /// Until the end of the scope, new nodes go to one place instead of the end.
  class [[nodiscard]] InsertionPoint {
   public:
    InsertionPoint(const InsertionPoint&) = delete;
    InsertionPoint& operator=(const InsertionPoint&) = delete;
    ~InsertionPoint();

   private:
    friend class Graph;
    InsertionPoint(const Graph& graph, const Node& node, bool is_after);

    std::shared_ptr<detail::GraphState> state_;
    size_t position_;
  };

  Graph();
  // Without a move constructor, no handle is ever empty.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = default;
  ~Graph() = default;

  /// A graph to edit by itself. It shares the attributes' tensors.
  Graph clone() const;

  // Building.

  Value add_input(const std::string& name, const Type& type = {});
  /// An input that gives a symbol its value: a number, or a tensor of one element.
  Value add_symbol_input(const std::string& name, const Scalar& symbol);
  /// A tensor, function, graph or object that the graph holds. A tensor is shared, not copied.
  Value add_attribute(const std::string& name, const Argument& content);

  /// Adds a call of the operator that `normalize` chooses. Tensors and objects among the arguments
  /// become attributes, each once. Throws, naming the node, if the operator refuses the arguments.
  Node call(std::string_view op, const Arguments& arguments, const Keywords& keywords = {},
            const NodeOptions& options = {});

  void set_outputs(const Values& outputs);
  /// Copies `value` to an input or attribute when the graph ends. All nodes see the old elements.
  void add_write(const Value& target, const Value& value);

  // Editing.

  InsertionPoint inserting_before(const Node& node) { return {*this, node, false}; }
  InsertionPoint inserting_after(const Node& node) { return {*this, node, true}; }
  /// Throws if a result is still used.
  void erase(const Node& node);
  void set_attribute(std::string_view name, const Argument& content);

  // Reading. The lists are snapshots, so a loop over one may edit the graph.

  Values inputs() const;
  Values attributes() const;
  Nodes nodes() const;
  Values outputs() const;
  std::vector<Write> writes() const;
  /// None if the graph was parsed and the attribute has not been set.
  Argument attribute(std::string_view name) const;

  /// Throws, naming the node, if something is used before it is defined or a type is wrong.
  void verify() const;

  /// Runs each node as eager code would, so this may be differentiated, traced and compiled.
  Tensors operator()(const Tensors& inputs) const;

 private:
  friend struct detail::FxAccess;
  explicit Graph(std::shared_ptr<detail::GraphState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::GraphState> state_;
};

/// A new size for types and arguments. A graph learns its value from the sizes of its inputs, or
/// from the node that defines it.
SymInt symbol(const std::string& name, int64_t min = 0,
              int64_t max = std::numeric_limits<int64_t>::max());

struct PrintOptions {
  /// Adds each node's module path, location and tags.
  bool origins = false;
};

std::string to_string(const Graph& graph, const PrintOptions& options = {});
std::ostream& operator<<(std::ostream& out, const Graph& graph);

/// Reads what `to_string` prints, which lacks the attributes' tensors, functions and objects. The
/// results' types and default arguments may be left out. Throws ValueError, naming the line.
Graph parse(std::string_view text);

}  // namespace taper::fx

TAPER_API_END

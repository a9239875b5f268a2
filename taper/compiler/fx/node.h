#pragma once

// Handles to the parts of a graph. They keep the graph alive, stay valid while it is edited, and
// throw ValueError once their node has been erased.

#include <compare>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "taper/compiler/fx/argument.h"
#include "taper/compiler/graph/origin.h"
#include "taper/compiler/graph/type.h"
#include "taper/core/base/export.h"
#include "taper/core/tensor/schema.h"

namespace taper::detail {
class GraphState;
}

TAPER_API_BEGIN

namespace taper::detail {

/// A part of a graph by its number. It has no move constructor, so it is never empty.
struct GraphPart {
  GraphPart(std::shared_ptr<GraphState> state, size_t id) : state(std::move(state)), id(id) {}
  GraphPart(const GraphPart&) = default;
  GraphPart& operator=(const GraphPart&) = default;
  ~GraphPart() = default;
  auto operator<=>(const GraphPart&) const = default;

  std::shared_ptr<GraphState> state;
  size_t id;
};

}  // namespace taper::detail

namespace taper::fx {

using Values = std::vector<Value>;
using Nodes = std::vector<Node>;

/// An input, an attribute, or a result of a node.
class Value {
 public:
  /// No other value of the graph has it.
  std::string name() const;
  /// Adds a suffix if the name is taken.
  void set_name(const std::string& name) const;

  Type type() const;
  /// Leaves the types of later nodes as they are: see `infer_types`.
  void set_type(const Type& type) const;

  /// Nothing for an input or an attribute.
  std::optional<Node> producer() const;
  /// The nodes that take it, in the order in which they were made.
  Nodes users() const;

  /// Puts `other` in its place in nodes, outputs and writes, except in the producer of `other`.
  void replace_all_uses_with(const Value& other) const;

  auto operator<=>(const Value&) const = default;

 private:
  friend struct detail::FxAccess;
  explicit Value(const detail::GraphPart& part) : part_(part) {}

  detail::GraphPart part_;
};

/// One call of an operator.
class Node {
 public:
  const Schema& schema() const;
  /// Whether it calls the operator "aten::add.Tensor", or any overload of "aten::add" or "add".
  bool is(std::string_view op) const;

  /// One for each parameter of the schema, with defaults filled in.
  Arguments arguments() const;
  Argument argument(std::string_view name) const;
  /// Leaves the results' types as they are: see `infer_types`.
  void set_argument(std::string_view name, const Argument& argument) const;

  Values results() const;
  /// The only result. Throws if there are more or none.
  Value result() const;
  operator Value() const { return result(); }
  /// The numbers that become known when it runs, such as that of `item` or the size of `nonzero`.
  std::vector<Scalar> symbols() const;

  /// The branches of `cond`, or the condition and body of `while_loop`. To edit one, clone it.
  std::vector<Graph> regions() const;
  void set_region(size_t position, const Graph& region) const;

  /// Whether it may draw random numbers, write to a tensor, fail a check or call a function. No
  /// pass drops, merges or reorders such nodes.
  bool has_effect() const;

  Origin origin() const;
  void set_origin(const Origin& origin) const;

  auto operator<=>(const Node&) const = default;

 private:
  friend struct detail::FxAccess;
  explicit Node(const detail::GraphPart& part) : part_(part) {}

  detail::GraphPart part_;
};

}  // namespace taper::fx

TAPER_API_END

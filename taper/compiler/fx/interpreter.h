#pragma once

#include "taper/compiler/fx/graph.h"
#include "taper/core/base/export.h"

namespace taper::detail {
class SymbolValues;
}

TAPER_API_BEGIN

namespace taper::fx {

/// Runs a graph node by node, for one thread. A subclass may watch or replace each step.
class Interpreter {
 public:
  explicit Interpreter(const Graph& graph) : graph_(graph) {}
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  virtual ~Interpreter() = default;

  /// Checks the inputs against their types, and returns the outputs. Errors name the node.
  Arguments run(const Arguments& inputs);

 protected:
  /// Takes one argument per parameter, and returns one per result; `item` and `draw` return their
  /// numbers. It is called for the nodes of regions and submodules too.
  virtual Arguments run_node(const Node& node, const Arguments& arguments);

  /// The content of one of the graph's own attributes.
  virtual Argument read_attribute(const Value& attribute);

 private:
  class Run;

  Graph graph_;
  /// Those of the innermost graph that is running.
  const detail::SymbolValues* symbols_ = nullptr;
};

}  // namespace taper::fx

TAPER_API_END

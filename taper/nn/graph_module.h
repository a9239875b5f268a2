#pragma once

#include "taper/compiler/fx/graph.h"
#include "taper/core/base/export.h"
#include "taper/nn/module.h"

TAPER_API_BEGIN

namespace taper::nn {

/// A graph as a module. Each tensor among its attributes becomes a parameter, if it requires a
/// gradient, or else a buffer, at the path that is its name. Calls read them from the module.
class GraphModule : public Module {
 public:
  /// Keeps a copy of the graph, which shares the tensors.
  explicit GraphModule(const fx::Graph& graph);

  Tensors operator()(const Tensors& inputs) const;

 private:
  fx::Graph graph_;
  std::map<fx::Value, Attribute> tensors_;
};

}  // namespace taper::nn

TAPER_API_END

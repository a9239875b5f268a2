#pragma once

#include <vector>

#include "taper/compiler/graph/graph.h"

namespace taper::detail::schedule {

/// Who makes and who reads each value of a graph, among the nodes that must run.
class Dataflow {
 public:
  explicit Dataflow(const Graph& graph);

  /// The nodes that must run, in order.
  const std::vector<const Node*>& nodes() const { return nodes_; }
  /// Null for an input.
  const Node* producer(const Tensor& value) const;
  /// Once for each time that they read it.
  std::span<const Node* const> readers(const Tensor& value) const;
  /// Its reads, and the times that the graph returns or writes it.
  size_t use_count(const Tensor& value) const;
  /// The value at the start of its chain of views.
  Tensor root_of(Tensor value) const;

 private:
  struct Facts {
    const Node* producer = nullptr;
    SmallVector<const Node*, 2> readers;
    size_t other_uses = 0;
  };

  std::vector<const Node*> nodes_;
  ValueMap<Facts> facts_;
};

/// Whether the node adds two tensors that are like its result, and scales neither.
bool is_plain_addition(const Node& node);

}  // namespace taper::detail::schedule

#pragma once

#include <deque>
#include <span>
#include <unordered_map>

#include "taper/graph/graph.h"

namespace taper::detail {

/// Nodes in the order in which they were traced. It only grows, and graphs are cut out of it.
class Recording {
 public:
  /// Appends a node and returns its results, or those of an equal earlier node.
  const Results& add(const Operator& op, Arguments arguments, int backward_depth);

  /// Keeps later nodes from being merged with the present ones.
  void start_section() { positions_by_hash_.clear(); }

  size_t size() const { return nodes_.size(); }
  const Node& operator[](size_t position) const { return nodes_[position]; }

  /// The position of the node that made `value`, or nothing for an input.
  std::optional<size_t> producer(const Tensor& value) const;

  /// The positions, ascending, of the nodes needed to compute `values` when `given` are known.
  std::vector<size_t> ancestors(std::span<const Tensor> values, const ValueSet& given) const;

  /// The nodes that compute `values` from `given`, in their traced order, except that those before
  /// position `lazy_before` come just ahead of their first use.
  std::vector<Node> cut(std::span<const Tensor> values, const ValueSet& given,
                        size_t lazy_before = 0) const;

 private:
  std::deque<Node> nodes_;
  ValueMap<size_t> producers_;
  std::unordered_multimap<size_t, size_t> positions_by_hash_;
};

/// All that a graph must compute: its outputs, the values it writes, and `checks`.
Tensors roots_of(const Graph& graph, Tensors checks);

}  // namespace taper::detail

#pragma once

#include <deque>
#include <span>
#include <unordered_map>

#include "taper/compiler/graph/graph.h"

namespace taper::detail {

/// Nodes in the order in which they were traced. It only grows, and the forward and backward graphs
/// are extracted from it.
class Recording {
 public:
  /// Common subexpression elimination: an earlier node that a call may be merged with, or null.
  const Node* find(const Operator& op, Arguments arguments, int backward_depth) const;
  const Node& append(Node node);

  /// Keeps later nodes from being merged with the present ones.
  void start_section() { positions_by_hash_.clear(); }

  /// Marks the nodes from `begin` on as the inside of a region. They run only as part of a node
  /// that has been given them, and no later node is merged with them.
  void nest(size_t begin);
  bool is_nested(size_t position) const { return is_nested_[position]; }

  size_t size() const { return nodes_.size(); }
  const Node& operator[](size_t position) const { return nodes_[position]; }

  /// The position of the node that made a value or a symbol, or nothing for an input.
  std::optional<size_t> producer(const Tensor& value) const;
  std::optional<size_t> definer(const Scalar& symbol) const;

  /// The positions from `begin` on of the nodes that a graph runs whether or not it uses their
  /// results: those that have an effect, and those that define a symbol. None is nested.
  std::vector<size_t> effects(size_t begin = 0) const;

  /// The nodes that `effects` and the outputs and writes of `graph` need, given its inputs and
  /// symbols. They are in their traced order, except that those before position `lazy_before` come
  /// just ahead of their first use.
  std::vector<Node> cut(const Graph& graph, const std::vector<size_t>& effects,
                        size_t lazy_before = 0) const;

  /// The nested nodes that `effects` and `outputs` need, in their traced order. The views that they
  /// read come with them, so that no input of a region is a view.
  std::vector<Node> cut_nested(const Tensors& outputs, const std::vector<size_t>& effects) const;

 private:
  using Positions = SmallVector<size_t, 4>;

  /// The nodes that make what a node reads, other than the values and symbols that are given.
  Positions sources_of(const Node& node, const ValueSet& values, const SymbolSet& symbols) const;
  /// The positions, ascending, of `roots` and of all that `sources` leads to from them.
  std::vector<size_t> closure(const std::vector<size_t>& roots,
                              const std::function<Positions(const Node&)>& sources) const;

  std::deque<Node> nodes_;
  std::vector<bool> is_nested_;
  ValueMap<size_t> producers_;
  SymbolMap<size_t> definers_;
  std::unordered_multimap<size_t, size_t> positions_by_hash_;
};

/// The values that a graph returns or writes.
Tensors roots_of(const Graph& graph);

}  // namespace taper::detail

#pragma once

#include "taper/compiler/graph/graph.h"

namespace taper::detail {

/// Groups the values of a graph that may share memory. That matters to a pass where an in-place
/// operator changes a group, or where the caller may.
class AliasGroups {
 public:
  explicit AliasGroups(const Graph& graph);

  /// The same number for all values of a group, and below `size()`.
  size_t group_of(const Tensor& value) const { return groups_[positions_.at(key_of(value))]; }
  size_t size() const { return groups_.size(); }

  /// Whether the node reads or returns memory that some node mutates. It must then not be moved.
  bool touches_changing(const Node& node) const;
  bool is_returned(const Tensor& value) const { return is_returned_[group_of(value)]; }

 private:
  void add(const Tensor& value);
  size_t root_of(size_t position);

  ValueMap<size_t> positions_;
  std::vector<size_t> groups_;
  std::vector<bool> is_changing_;
  std::vector<bool> is_returned_;
};

}  // namespace taper::detail

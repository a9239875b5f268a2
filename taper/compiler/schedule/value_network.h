#pragma once

#include "taper/compiler/graph/graph.h"
#include "taper/compiler/schedule/min_cut.h"

namespace taper::detail {

/// A network in which each value is an edge, so that a cut is a set of values.
class ValueNetwork : public FlowNetwork {
 public:
  /// The vertex at which a value's edge starts. It ends at the next one.
  size_t entry_of(const Tensor& value) {
    const auto [found, is_new] = entries_.emplace(key_of(value), 0);
    if (is_new) {
      found->second = add_vertex();
      add_vertex();
      values_.push_back(value);
    }
    return found->second;
  }

  /// In the order in which `entry_of` first met them.
  const Tensors& values() const { return values_; }

 private:
  ValueMap<size_t> entries_;
  Tensors values_;
};

}  // namespace taper::detail

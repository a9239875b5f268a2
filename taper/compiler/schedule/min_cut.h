#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace taper::detail {

/// A directed graph with capacities, for finding a minimum cut by Dinic's algorithm.
class FlowNetwork {
 public:
  static constexpr size_t source = 0;
  static constexpr size_t sink = 1;
  static constexpr int64_t uncuttable = int64_t{1} << 61;

  size_t add_vertex();
  void add_edge(size_t from, size_t to, int64_t capacity);

  /// For each vertex, whether it is on the sink's side of the minimum cut nearest the sink. Every
  /// path from the source must have an edge that can be cut.
  std::vector<bool> sink_side();

 private:
  struct Arc {
    size_t to;
    int64_t spare;
  };

  /// Distances to the sink along arcs with spare capacity; -1 where there is no path.
  std::vector<int64_t> distances_to_sink() const;
  void saturate_shortest_paths(const std::vector<int64_t>& distances);

  std::vector<Arc> arcs_;  // Arc `a ^ 1` is the reverse of arc `a`.
  std::vector<std::vector<size_t>> outgoing_{2};
};

}  // namespace taper::detail

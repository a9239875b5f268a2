#include "taper/compiler/schedule/min_cut.h"

#include <algorithm>

namespace taper::detail {

size_t FlowNetwork::add_vertex() {
  outgoing_.emplace_back();
  return outgoing_.size() - 1;
}

void FlowNetwork::add_edge(size_t from, size_t to, int64_t capacity) {
  outgoing_[from].push_back(arcs_.size());
  arcs_.push_back({to, capacity});
  outgoing_[to].push_back(arcs_.size());
  arcs_.push_back({from, 0});
}

std::vector<bool> FlowNetwork::sink_side() {
  std::vector<int64_t> distances = distances_to_sink();
  for (; distances[source] >= 0; distances = distances_to_sink())
    saturate_shortest_paths(distances);
  std::vector<bool> side(distances.size());
  for (size_t vertex = 0; vertex < side.size(); ++vertex) side[vertex] = distances[vertex] >= 0;
  return side;
}

std::vector<int64_t> FlowNetwork::distances_to_sink() const {
  std::vector<int64_t> distances(outgoing_.size(), -1);
  distances[sink] = 0;
  std::vector<size_t> queue = {sink};
  for (size_t next = 0; next < queue.size(); ++next) {
    const size_t vertex = queue[next];
    for (const size_t arc : outgoing_[vertex]) {
      const size_t neighbour = arcs_[arc].to;
      if (arcs_[arc ^ 1].spare == 0 || distances[neighbour] >= 0) continue;
      distances[neighbour] = distances[vertex] + 1;
      queue.push_back(neighbour);
    }
  }
  return distances;
}

void FlowNetwork::saturate_shortest_paths(const std::vector<int64_t>& distances) {
  std::vector<size_t> tried(outgoing_.size(), 0);  // Arcs before this one lead nowhere any more.
  std::vector<size_t> path;
  while (tried[source] < outgoing_[source].size()) {
    const size_t vertex = path.empty() ? source : arcs_[path.back()].to;
    if (vertex == sink) {
      const auto narrowest = std::min_element(path.begin(), path.end(), [&](size_t a, size_t b) {
        return arcs_[a].spare < arcs_[b].spare;
      });
      const int64_t flow = arcs_[*narrowest].spare;
      for (const size_t arc : path) {
        arcs_[arc].spare -= flow;
        arcs_[arc ^ 1].spare += flow;
      }
      path.erase(narrowest, path.end());
    } else if (tried[vertex] == outgoing_[vertex].size()) {
      ++tried[arcs_[path.back() ^ 1].to];
      path.pop_back();
    } else if (const size_t arc = outgoing_[vertex][tried[vertex]];
               arcs_[arc].spare > 0 && distances[arcs_[arc].to] == distances[vertex] - 1) {
      path.push_back(arc);
    } else {
      ++tried[vertex];
    }
  }
}

}  // namespace taper::detail

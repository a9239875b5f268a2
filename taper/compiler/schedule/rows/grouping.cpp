#include "taper/compiler/schedule/rows/grouping.h"

#include <algorithm>
#include <map>

namespace taper::detail::schedule {
namespace {

class LoopGrouper {
 public:
  LoopGrouper(const Dataflow& flow, const RowStructure& rows) : flow_(flow), rows_(rows) {}

  std::vector<NodeGroup> run(const std::unordered_set<const Node*>& barriers) {
    for (const Node* node : flow_.nodes()) {
      const RowNode* row = rows_.find(node);
      if (barriers.contains(node)) close_all();
      if (row != nullptr && row->kind != RowNode::Kind::Free) {
        join(*node, *row);
      } else {
        leave_outside(*node);
      }
    }
    close_all();
    return std::move(groups_);
  }

 private:
  /// Numbers of loops, in the order in which they were opened.
  using LoopNumbers = SmallVector<int, 2>;

  struct OpenLoop {
    SymInt rows;
    std::vector<const Node*> nodes;
  };

  void leave_outside(const Node& node) {
    LoopNumbers awaited;
    for_each_tensor(node.arguments, [&](const Tensor& value) {
      for (const int loop : awaits_[key_of(value)]) {
        if (open_.contains(loop) && std::ranges::count(awaited, loop) == 0) awaited.push_back(loop);
      }
    });
    for (const Tensor& value : node.results) awaits_[key_of(value)] = awaited;
    if (awaited.empty()) {
      groups_.push_back({{&node}});
    } else {
      waiting_.emplace_back(&node, awaited);
    }
  }

  void join(const Node& node, const RowNode& row) {
    close_for(row);
    auto loop = std::ranges::find_if(
        open_, [&](const auto& open) { return identical(open.second.rows, row.axis.rows); });
    if (loop == open_.end()) loop = open_.emplace(opened_++, OpenLoop{row.axis.rows}).first;
    loop->second.nodes.push_back(&node);
    awaits_[key_of(node.results.front())] = {loop->first};
  }

  /// Ends the loops of whose results the node needs more than its own row.
  void close_for(const RowNode& row) {
    for (const Tensor& table : row.tables) close(awaits_[key_of(table)]);
    for (const Tensor& operand : row.operands) {
      const RowNode* source = rows_.find(flow_.producer(operand));
      if (source == nullptr || source->kind == RowNode::Kind::Scatter) {
        close(awaits_[key_of(operand)]);
      } else if (source->kind == RowNode::Kind::Free) {
        close_for(*source);
      }
    }
  }

  void close(const LoopNumbers& loops) {
    const size_t open_before = open_.size();
    for (const int number : loops) {
      if (auto loop = open_.extract(number))
        groups_.push_back({std::move(loop.mapped().nodes), true});
    }
    if (open_.size() == open_before) return;
    for (auto& [node, awaited] : std::exchange(waiting_, {})) {
      if (std::ranges::any_of(awaited, [&](int loop) { return open_.contains(loop); })) {
        waiting_.emplace_back(node, std::move(awaited));
      } else {
        groups_.push_back({{node}});
      }
    }
  }

  void close_all() {
    while (!open_.empty()) close({open_.begin()->first});
  }

  const Dataflow& flow_;
  const RowStructure& rows_;
  std::vector<NodeGroup> groups_;
  /// None of these needs another, so they may end in any order.
  std::map<int, OpenLoop> open_;
  int opened_ = 0;
  /// The loops that must end before all of a value is there.
  ValueMap<LoopNumbers> awaits_;
  std::vector<std::pair<const Node*, LoopNumbers>> waiting_;
};

}  // namespace

std::vector<NodeGroup> group_by_loop(const Dataflow& flow, const RowStructure& rows,
                                     const std::unordered_set<const Node*>& barriers) {
  return LoopGrouper(flow, rows).run(barriers);
}

}  // namespace taper::detail::schedule

#include "taper/compiler/schedule/overlap.h"

#include <algorithm>
#include <numeric>

namespace taper::detail::schedule {
namespace {

bool is_collective(const Node& node) { return node.op->start != nullptr; }

/// Where a node goes. Collectives are numbered from 1.
struct Timing {
  /// It runs before the collective of this number.
  size_t deadline = 0;
  bool is_collective = false;
  /// The latest collective that it depends on. Those finish in order, so this decides who waits.
  size_t gate = 0;

  auto operator<=>(const Timing&) const = default;
};

/// Reorders nodes among which only collectives have an effect.
void reorder_for_overlap(std::span<Node> nodes) {
  ValueMap<size_t> producers;
  const auto for_each_producer = [&](size_t position, const auto& visit) {
    for_each_tensor(nodes[position].arguments, [&](const Tensor& value) {
      if (const auto found = producers.find(key_of(value)); found != producers.end())
        visit(found->second);
    });
  };
  std::vector<Timing> timings(nodes.size());
  size_t started = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    Timing& timing = timings[i];
    if (is_collective(nodes[i])) {
      ++started;
      timing = {started, true, started};
    } else {
      timing.deadline = started + 2;
      for_each_producer(i, [&](size_t p) { timing.gate = std::max(timing.gate, timings[p].gate); });
    }
    for (const Tensor& value : nodes[i].results) producers.emplace(key_of(value), i);
  }
  for (size_t i = nodes.size(); i-- > 0;) {
    size_t& deadline = timings[i].deadline;
    deadline = std::min(deadline, started + 1);
    for_each_producer(
        i, [&](size_t p) { timings[p].deadline = std::min(timings[p].deadline, deadline); });
  }

  std::vector<size_t> order(nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return timings[i]; });
  std::vector<Node> sorted;
  sorted.reserve(nodes.size());
  for (const size_t i : order) sorted.push_back(std::move(nodes[i]));
  std::ranges::move(sorted, nodes.begin());
}

Wait wait_for(const Call& call, size_t number) {
  Wait wait{.collective = number, .label = call.label};
  wait.label.operators = {"wait_tensor"};
  for (const Location& operand : call.operands) wait.buffers.push_back(operand.buffer);
  for (const Location& result : call.results) wait.buffers.push_back(result.buffer);
  return wait;
}

/// Whether a step reads the collective's result, or updates an input whose memory it may use.
bool must_follow(const Wait& wait, const Accesses& step, const Plan& plan) {
  if (std::ranges::count(step.reads, wait.buffers.back()) != 0) return true;
  return std::ranges::any_of(step.writes, [&](BufferId written) {
    const BufferId input = plan.buffers[written].version_of;
    return input != no_buffer && std::ranges::any_of(wait.buffers, [&](BufferId used) {
             return plan.buffers[used].version_of == input;
           });
  });
}

}  // namespace

std::optional<Graph> start_collectives_early(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes, is_collective)) return std::nullopt;
  Graph reordered = graph;
  // Nothing passes a check, so that a failed call has done what it would have eagerly.
  const auto is_check = [](const Node& node) { return node.op->is_check && !is_collective(node); };
  for (auto first = reordered.nodes.begin(); first != reordered.nodes.end();) {
    const auto last = std::find_if(first, reordered.nodes.end(), is_check);
    reorder_for_overlap({first, last});
    first = std::find_if_not(last, reordered.nodes.end(), is_check);
  }
  return reordered;
}

void wait_for_collectives_late(Plan& plan) {
  std::vector<Step> steps;
  std::vector<Wait> running;
  size_t started = 0;
  // Earlier collectives are over too by then, and waiting for them frees their operands.
  const auto wait_until = [&](std::vector<Wait>::iterator end) {
    std::move(running.begin(), end, std::back_inserter(steps));
    running.erase(running.begin(), end);
  };
  for (Step& step : plan.steps) {
    if (!running.empty()) {
      const Accesses accesses = accesses_of(step);
      wait_until(std::find_if(running.rbegin(), running.rend(), [&](const Wait& wait) {
                   return must_follow(wait, accesses, plan);
                 }).base());
    }
    const auto* call = std::get_if<Call>(&step);
    if (call != nullptr && call->op->start != nullptr)
      running.push_back(wait_for(*call, started++));
    steps.push_back(std::move(step));
  }
  wait_until(running.end());
  plan.steps = std::move(steps);
}

}  // namespace taper::detail::schedule

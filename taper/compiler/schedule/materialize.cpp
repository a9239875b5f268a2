#include "taper/compiler/schedule/materialize.h"

#include <algorithm>
#include <limits>

#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/probe.h"

namespace taper::detail::schedule {
namespace {

// Lowering recurses once for each inlined node.
constexpr int max_inlined_depth = 32;

constexpr size_t never = std::numeric_limits<size_t>::max();

double count_of(const Tensor& value) { return estimate_count(type_of(value).sizes); }

/// How a value is used. Times are positions among the graph's nodes.
struct Uses {
  bool needs_buffer = false;
  double elements_read = 0;
  double most_read_at_once = 0;
  size_t last_time = 0;
  /// From this time on, the value's memory is wanted for a new state of it.
  size_t overwritten = never;
};

/// What it takes to get one element of a value. The defaults describe a load.
struct Expression {
  int cost = 1;
  int depth = 0;
  int full_size_loads = 1;
  /// From this time on, computing it would keep a write from happening in place.
  size_t expires = never;
};

struct LiveNode {
  size_t time = 0;
  int arithmetic_cost = 0;
  SmallVector<Tensor, 3> loaded;
  /// How often an element runs that arithmetic. Zero if it needs a loop for that.
  int terms = 1;
};

class Analysis {
 public:
  Analysis(const Graph& graph, const InliningRules& rules) : graph_(graph), rules_(rules) {}

  Materialization run() {
    find_roots();
    for (const Tensor& output : graph_.outputs) use_as_result(output);
    for (const Graph::Write& write : graph_.writes) use_as_write(write);
    std::vector<LiveNode> live;
    for (size_t time = graph_.nodes.size(); time-- > 0;) {
      if (is_live(graph_.nodes[time])) live.push_back(record_uses(time));
    }

    for (const Tensor& input : graph_.inputs) keep_in_buffer(input);
    std::for_each(live.rbegin(), live.rend(), [&](const LiveNode& node) { decide(node); });
    return std::move(result_);
  }

 private:
  const Tensor& root_of(const Tensor& value) const { return result_.root_of(value); }

  void find_roots() {
    for (size_t time = 0; time < graph_.nodes.size(); ++time) {
      const Node& node = graph_.nodes[time];
      for (const Tensor& value : node.results) times_[key_of(value)] = time;
      if (node.op->form != Form::View) continue;
      result_.roots[key_of(node.results.front())] = root_of(node.arguments.front().tensor());
    }
  }

  // A view of all of a value shares the value's buffer.
  void use_as_result(const Tensor& value) {
    uses_[key_of(value)].elements_read += count_of(value);
    const Tensor& root = root_of(value);
    if (same_count(type_of(value), type_of(root))) uses_[key_of(root)].needs_buffer = true;
  }

  void use_as_write(const Graph::Write& write) {
    use_as_result(write.value);
    const auto time = times_.find(key_of(root_of(write.value)));
    if (time != times_.end()) overwrite(graph_.inputs[write.input], time->second + 1);
  }

  void overwrite(const Tensor& value, size_t time) {
    Uses& uses = uses_[key_of(root_of(value))];
    uses.overwritten = std::min(uses.overwritten, time);
  }

  bool is_live(const Node& node) const {
    return node.op->is_check || std::ranges::any_of(node.results, [&](const Tensor& value) {
             return uses_.contains(key_of(value));
           });
  }

  void read(const Tensor& value, double elements, double at_once, size_t time) {
    Uses& uses = uses_[key_of(value)];
    uses.elements_read += elements;
    uses.most_read_at_once = std::max(uses.most_read_at_once, at_once);
    uses.last_time = std::max(uses.last_time, time);
  }

  void read_loads(const Probe& probe, LiveNode& live) {
    const double points = estimate_count(extents_of(probe.loops()));
    for (const Probe::Load& load : probe.loads()) {
      read(load.tensor, points, points, live.time);
      live.loaded.push_back(load.tensor);
    }
  }

  LiveNode record_uses(size_t time) {
    const Node& node = graph_.nodes[time];
    LiveNode live{.time = time};
    if (rules_.is_call(node)) {
      for_each_tensor(node.arguments, [&](const Tensor& operand) {
        read(operand, 0, 0, time);
        uses_[key_of(root_of(operand))].needs_buffer = true;
      });
      return live;
    }

    const Tensor& value = node.results.front();
    if (is_empty(type_of(value))) return live;
    if (node.op->form == Form::View) {
      const Uses& uses = uses_[key_of(value)];
      live.loaded = {node.arguments.front().tensor()};
      read(live.loaded.front(), uses.elements_read, uses.most_read_at_once, time);
      // The views in between are not used late themselves, so only the last one is copied.
      read(root_of(value), 0, 0, uses.last_time);
    } else if (node.op->form == Form::Write) {
      record_writes(node, live);
    } else {
      Probe probe;
      probe.compute(node, probe.open_loops(type_of(value).sizes));
      read_loads(probe, live);
      live.arithmetic_cost = probe.arithmetic_cost();
      if (node.op->form == Form::Reduce) live.terms = unrolled_terms(probe);
    }
    return live;
  }

  int unrolled_terms(Probe& probe) const {
    const SymInt terms = numel(extents_of(loops_where(probe.loops(), true)));
    const auto reductions =
        std::ranges::count(probe.builder().code(), loop::Op::Reduce, &loop::Instruction::op);
    const bool is_short = terms.is_constant() && terms.value() <= rules_.max_unrolled_terms;
    return is_short && reductions <= 1 && !probe.has_no_points() ? static_cast<int>(terms.value())
                                                                 : 0;
  }

  void record_writes(const Node& node, LiveNode& live) {
    const Writes writes = writes_of(node);
    for (const WriteNest& write : writes.nests) {
      Probe probe;
      probe.compute(node, write);
      read_loads(probe, live);
    }
    if (!writes.base.defined()) return;
    read(writes.base, count_of(writes.base), count_of(writes.base), 0);
    overwrite(writes.base, live.time);

    const ValueKey target = key_of(root_of(writes.base));
    const ValueKey value = key_of(node.results.front());
    const auto wanted = scattered_into_.find(value);
    if (wanted != scattered_into_.end() && wanted->second == target) {
      result_.written_back.insert(value);
    }
    for (const Tensor& source : live.loaded) scattered_into_[key_of(root_of(source))] = target;
  }

  void keep_in_buffer(const Tensor& value) {
    expressions_[key_of(value)] = {.expires = uses_[key_of(value)].overwritten};
  }

  Expression inline_operands(const LiveNode& live, const Tensor& value) const {
    Expression sum{.cost = live.arithmetic_cost, .full_size_loads = 0};
    for (const Tensor& operand : live.loaded) {
      const Expression& part = expressions_.at(key_of(operand));
      sum.cost += part.cost;
      sum.depth = std::max(sum.depth, part.depth + 1);
      sum.expires = std::min(sum.expires, part.expires);
      if (count_of(root_of(operand)) >= count_of(value))
        sum.full_size_loads += part.full_size_loads;
    }
    sum.cost *= live.terms;
    return sum;
  }

  bool is_worth_a_buffer(const LiveNode& live, const Expression& expression) {
    const Node& node = graph_.nodes[live.time];
    const Tensor& value = node.results.front();
    const Uses& uses = uses_[key_of(value)];
    const double count = count_of(value);
    const bool is_used_late =
        live.time < expression.expires && expression.expires <= uses.last_time;
    const bool is_deep = expression.depth >= max_inlined_depth;
    if (node.op->form == Form::View) {
      return (is_deep && count <= count_of(root_of(value))) ||
             (is_used_late && count < count_of(root_of(value)));
    }
    if (uses.needs_buffer || is_used_late || is_deep) return true;
    if (uses.most_read_at_once > count * rules_.max_inlined_repeats) return true;
    if (uses.most_read_at_once > count) return expression.cost > rules_.target.max_broadcast_cost;
    if (uses.elements_read <= count) return expression.cost > rules_.target.max_inlined_cost;
    return expression.cost > rules_.target.max_repeated_cost || expression.full_size_loads > 1;
  }

  void decide(const LiveNode& live) {
    const Node& node = graph_.nodes[live.time];
    result_.nodes.push_back(&node);
    const bool may_inline = node.op->form != Form::Write && live.terms > 0 && !node.op->is_check &&
                            !rules_.is_call(node);
    if (may_inline && node.op->form == Form::Reduce) result_.unrolled.insert(&node);
    if (may_inline) {
      const Expression expression = inline_operands(live, node.results.front());
      if (!is_worth_a_buffer(live, expression)) {
        expressions_[key_of(node.results.front())] = expression;
        return;
      }
    }
    for (const Tensor& value : node.results) {
      result_.values.insert(key_of(value));
      keep_in_buffer(value);
    }
  }

  const Graph& graph_;
  const InliningRules& rules_;
  ValueMap<size_t> times_;
  ValueMap<Uses> uses_;  // Of the live values.
  ValueMap<ValueKey> scattered_into_;
  ValueMap<Expression> expressions_;
  Materialization result_;
};

}  // namespace

const Tensor& Materialization::root_of(const Tensor& value) const {
  const auto found = roots.find(key_of(value));
  return found == roots.end() ? value : found->second;
}

bool is_call(const Node& node, const Backend& backend) {
  const Form form = node.op->form;
  return form == Form::Host || form == Form::Composite ||
         backend.library_for(*node.op, node.arguments) != nullptr;
}

Materialization materialize(const Graph& graph, const InliningRules& rules) {
  return Analysis(graph, rules).run();
}

Materialization materialize(const Graph& graph, const Backend& backend) {
  return materialize(graph,
                     {backend.target(), [&](const Node& node) { return is_call(node, backend); }});
}

ValueSet materialized_values(const Graph& graph, const Backend& backend) {
  return materialize(graph, backend).values;
}

}  // namespace taper::detail::schedule

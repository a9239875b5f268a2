#include "taper/autograd/engine.h"

#include <algorithm>
#include <limits>
#include <list>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "taper/autograd/conditional_gradient.h"
#include "taper/autograd/history.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/autocast.h"
#include "taper/ops/pointwise/binary.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/views.h"

namespace taper::detail {
namespace {

thread_local int running_passes = 0;
thread_local uint64_t sequence_being_run = 0;
thread_local bool is_accumulating_pass = false;

/// In the order of their first use, which addresses would not keep from one process to the next.
using PassStates = std::list<std::pair<const void*, std::unique_ptr<PassState>>>;
thread_local PassStates* states_of_pass = nullptr;

Tensor run_hooks(const Hooks& hooks, Tensor grad) {
  for (const auto& [id, hook] : Hooks(hooks)) {  // A copy, since a hook may remove itself.
    Tensor replaced = hook(grad);
    if (!replaced.defined()) continue;
    if (replaced.dtype() != grad.dtype() || !expect_equal(replaced.sizes(), grad.sizes())) {
      fail<AutogradError>("a hook replaced a gradient {}{} by one {}{}", grad.dtype(), grad.sizes(),
                          replaced.dtype(), replaced.sizes());
    }
    grad = std::move(replaced);
  }
  return grad;
}

class Engine {
 public:
  explicit Engine(const BackwardPass& pass) : pass_(pass) {
    const std::vector<GradNode*> nodes = reachable_nodes(pass.roots, pass.stops);
    for (GradNode* node : nodes) tasks_[node].grads.values.resize(node->results.size());
    if (pass.targets) mark_targets(*pass.targets);
    for (GradNode* node : nodes) plan(*node);
    for (GradNode* node : nodes) {
      if (tasks_[node].waiting_for == 0) enqueue(*node);
    }
  }

  Tensors run(Conditions& conditions) {
    const ScopedValue innermost(states_of_pass, &states_);
    const ScopedValue accumulating(is_accumulating_pass, !pass_.targets);
    for (size_t i = 0; i < pass_.roots.size(); ++i) {
      if (pass_.seeds[i].defined())
        deliver(pass_.roots[i], pass_.seeds[i], pass_.seed_conditions[i]);
    }
    while (!ready_.empty()) {
      GradNode& node = *ready_.top().second;
      ready_.pop();
      execute(node);
    }
    for (const auto& [owner, state] : states_) state->finish();
    conditions = std::move(collected_conditions_);
    return std::move(collected_);
  }

 private:
  struct Task {
    Gradients grads;
    /// Pairs of a result and the position in `collected_` that asks for its gradient.
    std::vector<std::pair<size_t, size_t>> targets;
    Flags needed;
    bool runs = false;
    int waiting_for = 0;
  };

  void mark_targets(const Edges& targets) {
    collected_.resize(targets.size());
    for (size_t i = 0; i < targets.size(); ++i) {
      GradNode* node = targets[i].node.get();
      if (const auto task = tasks_.find(node); task != tasks_.end()) {
        task->second.targets.emplace_back(targets[i].result, i);
      } else if (node != nullptr && !pass_.stops.contains(node)) {
        // The answer that no gradient arrives depends on the node too.
        node->note_visit(true);
      }
    }
  }

  bool is_wanted(const Edge& edge) const {
    if (!edge) return false;
    const Task& task = tasks_.at(edge.node.get());
    return task.runs ||
           std::any_of(task.targets.begin(), task.targets.end(),
                       [&](const auto& target) { return target.first == edge.result; });
  }

  void plan(GradNode& node) {
    if (pass_.stops.contains(&node)) return;
    Task& task = tasks_[&node];
    node.note_visit(!pass_.targets || !task.targets.empty());
    task.runs = !pass_.targets;
    for (const Edge& input : node.inputs) {
      task.needed.push_back(is_wanted(input));
      if (!task.needed.back()) continue;
      task.runs = true;
      ++tasks_[input.node.get()].waiting_for;
    }
  }

  // Later operators first, which frees saved tensors in the reverse order of their making, and a
  // leaf as soon as its gradient is whole.
  void enqueue(GradNode& node) {
    ready_.emplace(node.inputs.empty() ? std::numeric_limits<uint64_t>::max() - node.sequence()
                                       : node.sequence(),
                   &node);
  }

  void deliver(const Edge& edge, Tensor grad, const Tensor& given) {
    const Tensor condition = given.defined() ? condition_on(grad.device(), given) : given;
    auto& [totals, conditions] = tasks_[edge.node.get()].grads;
    Tensor& total = totals[edge.result];
    if (!total.defined()) {
      total = std::move(grad);
      conditions.set(edge.result, condition);
    } else if (const Tensor earlier = conditions[edge.result];
               is_same_condition(earlier, condition)) {
      total = add(total, grad);
    } else {
      total = or_zeros(total, earlier, -0.0);
      total = add(total, or_zeros(grad, condition, -0.0));
      conditions.set(edge.result, either_condition(earlier, condition));
    }
  }

  void execute(GradNode& node) {
    const ScopedValue running(sequence_being_run, node.sequence());
    Task& task = tasks_[&node];
    if (pass_.stops.contains(&node)) return collect(task, task.grads);
    Gradients gradients{Results(node.inputs.size())};
    if (task.runs || !task.targets.empty()) {
      Gradients grads = std::move(task.grads);
      if (attempt([&] { observe(node, task, grads); }) && task.runs && has_any(grads.values)) {
        gradients = differentiate(node, grads, task.needed);
        if (!pass_.retain_graph) node.release();
      }
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!task.needed[i]) continue;
      const auto& [next, result] = node.inputs[i];
      if (Tensor& gradient = gradients.values[i]; gradient.defined()) {
        const TensorType& type = next->results[result].type;
        attempt([&] {
          deliver(node.inputs[i], fit_gradient(std::move(gradient), type, node.name()),
                  gradients.conditions[i]);
        });
      }
      if (--tasks_[next.get()].waiting_for == 0) enqueue(*next);
    }
  }

  /// Shows the finished gradients of a node's results to hooks, targets and `grad()`.
  void observe(const GradNode& node, const Task& task, Gradients& grads) {
    for (size_t i = 0; i < grads.values.size(); ++i) {
      const GradNode::Result& result = node.results[i];
      Tensor& grad = grads.values[i];
      if (!grad.defined()) continue;
      const Tensor condition = grads.conditions[i];
      if (!result.hooks.empty()) grad = run_hooks(result.hooks, or_zeros(grad, condition));
      const std::shared_ptr<AutogradState> receiver =
          pass_.targets ? nullptr : result.receiver.lock();
      if (receiver == nullptr || !receiver->edge) continue;
      if (GradReceivers* receivers = current_grad_receivers()) receivers->push_back(receiver);
      receiver->accumulate(receiver->leaf.get() == &node ? std::move(grad) : grad, result.type,
                           condition);
      for (const auto& [owner, state] : states_) state->after_accumulation();
    }
    collect(task, grads);
  }

  void collect(const Task& task, const Gradients& grads) {
    for (const auto& [result, position] : task.targets) {
      collected_[position] = grads.values[result];
      collected_conditions_.set(position, grads.conditions[result]);
    }
  }

  Gradients differentiate(GradNode& node, const Gradients& grads, const Flags& needed) const {
    const Tensor& incoming = *std::ranges::find_if(grads.values, &Tensor::defined);
    const DefaultDevice device(incoming.device());
    Gradients gradients{Results(needed.size())};
    if (attempt([&] { gradients = node.conditional_backward(grads, needed); })) return gradients;
    for (size_t i = 0; i < needed.size(); ++i) {
      const auto differentiate_one = [&] {
        Flags one(needed.size(), false);
        one[i] = true;
        const Gradients found = node.conditional_backward(grads, one);
        gradients.values[i] = found.values[i];
        gradients.conditions.set(i, found.conditions[i]);
      };
      if (!needed[i] || attempt(differentiate_one)) continue;
      // A higher derivative may reach the rules behind this one by another way.
      const auto& [next, result] = node.inputs[i];
      attempt(
          [&] { gradients.values[i] = expand(sum(incoming), next->results[result].type.sizes); });
    }
    return gradients;
  }

  /// Returns whether `action` succeeded, or lets it throw if the pass does not skip failures.
  template <class Action>
  bool attempt(const Action& action) const {
    try {
      action();
      return true;
    } catch (const std::exception&) {
      if (!pass_.skips_failures) throw;
      return false;
    }
  }

  static bool has_any(const Results& grads) {
    return std::any_of(grads.begin(), grads.end(), [](const Tensor& t) { return t.defined(); });
  }

  const BackwardPass& pass_;
  std::unordered_map<const GradNode*, Task> tasks_;
  std::priority_queue<std::pair<uint64_t, GradNode*>> ready_;
  Tensors collected_;
  Conditions collected_conditions_;
  PassStates states_;
};

}  // namespace

std::vector<GradNode*> reachable_nodes(const Edges& starts,
                                       const std::unordered_set<const GradNode*>& stops) {
  std::vector<GradNode*> nodes;
  std::unordered_set<const GradNode*> seen;
  const auto visit = [&](const Edges& edges) {
    for (const Edge& edge : edges) {
      if (edge && seen.insert(edge.node.get()).second) nodes.push_back(edge.node.get());
    }
  };
  visit(starts);
  for (size_t next = 0; next != nodes.size();) {
    const GradNode* node = nodes[next++];
    if (!stops.contains(node)) visit(node->inputs);
  }
  std::sort(nodes.begin(), nodes.end(),
            [](const GradNode* a, const GradNode* b) { return a->sequence() < b->sequence(); });
  return nodes;
}

Tensor fit_gradient(Tensor grad, const TensorType& type, std::string_view source) {
  const int64_t lead = grad.dim() - type.dim();
  bool fits = lead >= 0;
  Dims broadcast;
  for (int64_t d = 0; fits && d < grad.dim(); ++d) {
    // Summing one element does no harm, so a symbolic size is not asked whether it is 1.
    if (d < lead || (always(type.sizes[d - lead] == 1) && !always(grad.size(d) == 1))) {
      broadcast.push_back(d);
      continue;
    }
    const SymInt& size = type.sizes[d - lead];
    if (surely(grad.size(d) == size)) continue;
    if (surely(size == 1)) {
      broadcast.push_back(d);
    } else {
      fits = expect(grad.size(d) == size);
    }
  }
  if (!fits) {
    fail<AutogradError>("{} gave a gradient with sizes {} for a tensor with sizes {}", source,
                        grad.sizes(), type.sizes);
  }
  if (!broadcast.empty()) grad = reshape(sum(grad, broadcast), type.sizes);
  return grad.dtype() == type.dtype ? grad : to(grad, type.dtype);
}

Tensors run_backward(const BackwardPass& pass) {
  Conditions conditions;
  return run_backward(pass, conditions);
}

Tensors run_backward(const BackwardPass& pass, Conditions& conditions) {
  const GradMode mode(pass.create_graph);
  // Each rule runs in the dtypes that its operator ran in.
  const Autocast without_autocast(std::nullopt);
  const ScopedValue depth(running_passes, running_passes + 1);
  return Engine(pass).run(conditions);
}

GradReceivers*& current_grad_receivers() {
  thread_local GradReceivers* receivers = nullptr;
  return receivers;
}

PassState& pass_state(const void* owner, const std::function<std::unique_ptr<PassState>()>& make) {
  ensure(states_of_pass != nullptr, "a backward pass is running");
  const auto found = std::ranges::find(*states_of_pass, owner, &PassStates::value_type::first);
  return *(found != states_of_pass->end() ? *found : states_of_pass->emplace_back(owner, make()))
              .second;
}

bool pass_accumulates() { return is_accumulating_pass; }

int backward_depth() { return running_passes; }

uint64_t present_sequence() { return LeafNode().sequence(); }
uint64_t running_sequence() { return sequence_being_run; }

bool leads_to(const Edge& start, const Edges& targets) {
  const std::vector<GradNode*> nodes = reachable_nodes({start});
  return std::any_of(nodes.begin(), nodes.end(), [&](const GradNode* node) {
    return std::find_first_of(node->inputs.begin(), node->inputs.end(), targets.begin(),
                              targets.end()) != node->inputs.end();
  });
}

}  // namespace taper::detail

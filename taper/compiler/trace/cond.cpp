#include <algorithm>
#include <map>

#include "taper/autograd/conditional_gradient.h"
#include "taper/autograd/engine.h"
#include "taper/autograd/transforms/level.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/trace/control_flow.h"
#include "taper/compiler/trace/draw_stream.h"
#include "taper/compiler/trace/region.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper {
namespace detail {
namespace {

/// The true one first.
using Branches = std::array<Region, 2>;

/// Records a cond whose results have `types`, and gives those a history if they need one.
Tensors record_cond(Trace& trace, const SymBool& predicate, Branches branches,
                    const std::vector<TensorType>& types);

Tensor nested_zeros(Trace& trace, const TensorType& type) {
  const DefaultDevice device(type.device);
  return trace_region(trace, {}, [&] { return Tensors{zeros(type.sizes, type.dtype)}; }).values[0];
}

/// The results of the cond that computes the gradients of another.
class GradientBranches {
 public:
  /// Each of `traced` gives a gradient for each of `count` inputs, and then their conditions.
  GradientBranches(Trace& trace, const Branches& traced, size_t count)
      : trace_(trace),
        traced_(traced),
        count_(count),
        kept_{traced[0].without_results(), traced[1].without_results()} {}

  /// Nothing for a gradient that neither branch gives.
  void add(size_t input, const TensorType& type) {
    if (!traced_[0].values[input].defined() && !traced_[1].values[input].defined()) return;
    const size_t value = types_.size();
    types_.push_back(type_like(type, type.dtype, MemoryFormat::Contiguous));
    for (size_t side = 0; side < kept_.size(); ++side) {
      const Tensor& gradient = traced_[side].values[input];
      kept_[side].values.push_back(gradient.defined() ? gradient : nested_zeros(trace_, type));
      kept_[side].histories.push_back(traced_[side].histories[input]);
    }
    places_.push_back({input, value, add_condition(input)});
  }

  Gradients record(const SymBool& predicate) {
    const Tensors given = record_cond(trace_, predicate, std::move(kept_), types_);
    Gradients gradients{Results(count_)};
    for (const auto& [input, value, condition] : places_) {
      gradients.values[input] = given[value];
      if (condition) gradients.conditions.set(input, given[*condition]);
    }
    return gradients;
  }

 private:
  /// Of an input's gradient among the results.
  struct Place {
    size_t input;
    size_t value;
    std::optional<size_t> condition;
  };

  bool surely_gives(size_t side, size_t input) const {
    return traced_[side].values[input].defined() && !traced_[side].values[count_ + input].defined();
  }

  /// The bool by which a branch tells whether it gives the gradient.
  Tensor condition_in(size_t side, size_t input) {
    if (const Tensor& own = traced_[side].values[count_ + input]; own.defined()) return own;
    const bool gives = traced_[side].values[input].defined();
    Tensor& constant = constants_[side][gives ? 1 : 0];
    const auto make = [&] { return Tensors{full({}, gives, DType::Bool)}; };
    if (!constant.defined()) constant = trace_region(trace_, {}, make).values[0];
    return constant;
  }

  /// Gradients that exist together share a condition.
  std::optional<size_t> add_condition(size_t input) {
    if (surely_gives(0, input) && surely_gives(1, input)) return std::nullopt;
    const std::array sides = {condition_in(0, input), condition_in(1, input)};
    const auto [known, is_new] =
        conditions_.try_emplace({key_of(sides[0]), key_of(sides[1])}, types_.size());
    if (!is_new) return known->second;
    types_.push_back(type_of(sides[0]));
    for (size_t side = 0; side < kept_.size(); ++side) {
      kept_[side].values.push_back(sides[side]);
      kept_[side].histories.push_back({});
    }
    return known->second;
  }

  Trace& trace_;
  const Branches& traced_;
  size_t count_;
  Branches kept_;
  std::vector<TensorType> types_;
  std::vector<Place> places_;
  std::array<std::array<Tensor, 2>, 2> constants_;  // False and true, in each branch.
  std::map<std::pair<ValueKey, ValueKey>, size_t> conditions_;
};

/// The gradient of a cond is a cond on the same predicate. Each of its branches runs the history
/// that the forward branch left, and computes again the inner values that this reads.
class CondNode final : public ConditionalNode {
 public:
  CondNode(SymBool predicate, Branches branches)
      : predicate_(std::move(predicate)), branches_(std::move(branches)) {}

  std::string_view name() const override { return "cond"; }

  Gradients conditional_backward(const Gradients& grads, std::span<const bool> needed) override {
    for (const Tensor& grad : grads.values) {
      if (const LevelWrapper* wrapper = LevelWrapper::of(grad))
        fail<TraceError>("the gradient of a compiled cond cannot be {}.", wrapper->name());
    }
    Trace& trace = trace_for_regions("the gradient of cond");
    std::array<std::exception_ptr, 2> errors;
    const auto trace_backward = [&](size_t side) {
      const Region& forward = branches_[side];
      return trace_region(trace, forward.facts, [&] {
        Tensors results(2 * inputs.size());
        errors[side] = defer_errors(trace, [&] { results = pull_back(forward, grads, needed); });
        return results;
      });
    };
    const Branches traced = {trace_backward(0), trace_backward(1)};
    if (errors[0] && errors[1]) std::rethrow_exception(errors[0]);
    GradientBranches results(trace, traced, inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      results.add(i, inputs[i].node->results[inputs[i].result].type);
    return results.record(predicate_);
  }

 private:
  /// The gradients, and then their conditions.
  Tensors pull_back(const Region& forward, const Gradients& grads,
                    std::span<const bool> needed) const {
    BackwardPass pass{.targets = Edges(), .retain_graph = true, .create_graph = is_grad_enabled()};
    for (size_t i = 0; i < grads.values.size(); ++i) {
      if (!forward.histories[i] || !grads.values[i].defined()) continue;
      pass.seed_conditions.set(pass.roots.size(), grads.conditions[i]);
      pass.roots.push_back(forward.histories[i]);
      pass.seeds.push_back(grads.values[i]);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      pass.targets->push_back(needed[i] ? inputs[i] : Edge());
      pass.stops.insert(inputs[i].node.get());
    }
    Conditions conditions;
    Tensors results = run_backward(pass, conditions);
    for (size_t i = 0; i < inputs.size(); ++i)
      results.push_back(condition_on(default_device(), conditions[i]));
    return results;
  }

  SymBool predicate_;
  Branches branches_;
};

Tensors record_cond(Trace& trace, const SymBool& predicate, Branches branches,
                    const std::vector<TensorType>& types) {
  ClosedRegions closed(trace.recording, branches);
  Tensors results =
      record_with_regions(trace, make_cond(predicate, closed.captured, std::move(closed.graphs[0]),
                                           std::move(closed.graphs[1]), types));
  Edges exits = edges_out_of(trace, branches);
  if (exits.empty()) return results;
  const auto node = make_grad_node<CondNode>(predicate, branches);
  node->inputs = std::move(exits);
  for (size_t i = 0; i < results.size(); ++i) {
    const Edge edge = add_result(node, types[i]);
    if (branches[0].histories[i] || branches[1].histories[i]) set_history(results[i], edge);
  }
  return results;
}

/// The type of result `position`, which is `a` in the true branch and `b` in the false one.
TensorType common_type(const TensorType& a, const TensorType& b, size_t position) {
  const auto mismatch = [&] {
    return fmt::format("cond: result {} is {} in the true branch, but {} in the false one.",
                       position, to_string(a), to_string(b));
  };
  if (a.dtype != b.dtype) fail<DTypeError>("{} Convert one with to().", mismatch());
  const auto is_equal = [](const SymInt& x, const SymInt& y) { return surely(x == y); };
  if (std::ranges::equal(a.sizes, b.sizes, is_equal)) return a;
  const bool is_open = depends_on_data(numel(a.sizes)) || depends_on_data(numel(b.sizes));
  fail<ShapeError>("{} The sizes must be equal.{}", mismatch(),
                   is_open ? " If they are, state it with check()." : "");
}

Tensors trace_cond(const SymBool& predicate, const Draw& key,
                   const std::function<Tensors()>& if_true,
                   const std::function<Tensors()>& if_false) {
  Trace& trace = trace_for_regions("cond");
  std::array<std::exception_ptr, 2> errors;
  const auto trace_branch = [&](size_t side, const std::function<Tensors()>& branch) {
    const DrawStream draws(key);
    Region region = trace_region(trace, {side == 0 ? predicate : ~predicate}, [&] {
      Tensors results;
      errors[side] = defer_errors(trace, [&] { results = branch(); });
      return results;
    });
    check_defined(region.values, "cond: the result of a branch");
    return region;
  };
  Branches branches = {trace_branch(0, if_true), trace_branch(1, if_false)};
  if (errors[0] && errors[1]) std::rethrow_exception(errors[0]);
  for (size_t side = 0; side < branches.size(); ++side) {
    if (!errors[side]) continue;
    // It never returns, but needs results of the right types.
    for (const Tensor& other : branches[1 - side].values)
      branches[side].values.push_back(nested_zeros(trace, type_of(other)));
    branches[side].histories.resize(branches[side].values.size());
  }
  const Tensors& first = branches[0].values;
  const Tensors& second = branches[1].values;
  if (first.size() != second.size()) {
    fail<ValueError>("cond: the true branch gives {} results, but the false one {}", first.size(),
                     second.size());
  }
  std::vector<TensorType> types;
  for (size_t i = 0; i < first.size(); ++i)
    types.push_back(
        on_device(common_type(type_of(first[i]), type_of(second[i]), i), first[i].device()));
  return record_cond(trace, predicate, std::move(branches), types);
}

SymBool holds(const Tensor& predicate) {
  return item(truth_of(predicate, "cond: the predicate")).to_bool();
}

}  // namespace
}  // namespace detail

Tensors cond(const SymBool& predicate, const std::function<Tensors()>& if_true,
             const std::function<Tensors()>& if_false) {
  const std::optional<bool> known = detail::Trace::current() != nullptr
                                        ? detail::ShapeEnv::current()->decide(predicate)
                                        : predicate.value();
  if (detail::Level* level = known ? nullptr : detail::Level::innermost()) {
    using Branch = detail::Level::Branch;
    const auto choose = [&](const Branch& a, const Branch& b) { return cond(predicate, a, b); };
    return level->run_branches(choose, if_true, if_false);
  }
  const detail::Draw key = detail::next_draw();
  if (!known) return detail::trace_cond(predicate, key, if_true, if_false);
  const detail::DrawStream draws(key);
  const Tensors results = *known ? if_true() : if_false();
  detail::check_defined(results, "cond: the result of a branch");
  return detail::contiguous_copies(results);
}

Tensor cond(const SymBool& predicate, const std::function<Tensor()>& if_true,
            const std::function<Tensor()>& if_false) {
  return cond(
             predicate, [&] { return Tensors{if_true()}; }, [&] { return Tensors{if_false()}; })
      .front();
}

Tensors cond(const Tensor& predicate, const std::function<Tensors()>& if_true,
             const std::function<Tensors()>& if_false) {
  return cond(detail::holds(predicate), if_true, if_false);
}

Tensor cond(const Tensor& predicate, const std::function<Tensor()>& if_true,
            const std::function<Tensor()>& if_false) {
  return cond(detail::holds(predicate), if_true, if_false);
}

}  // namespace taper

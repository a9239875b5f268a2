#include <algorithm>

#include "taper/autograd/engine.h"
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
  return trace_region(trace, {}, [&] { return Tensors{zeros(type.sizes, type.dtype)}; }).values[0];
}

/// The gradient of a cond is a cond on the same predicate. Each of its branches runs the history
/// that the forward branch left, and computes again the inner values that this reads.
class CondNode final : public GradNode {
 public:
  CondNode(SymBool predicate, Branches branches)
      : predicate_(std::move(predicate)), branches_(std::move(branches)) {}

  std::string_view name() const override { return "cond"; }

  Results backward(const Results& grads, std::span<const bool> needed) override {
    Trace& trace = trace_for_regions("the gradient of cond");
    std::array<std::exception_ptr, 2> errors;
    const auto trace_backward = [&](size_t side) {
      const Region& forward = branches_[side];
      return trace_region(trace, forward.facts, [&] {
        Tensors gradients(inputs.size());
        errors[side] = defer_errors(trace, [&] { gradients = pull_back(forward, grads, needed); });
        return gradients;
      });
    };
    const Branches all = {trace_backward(0), trace_backward(1)};
    if (errors[0] && errors[1]) std::rethrow_exception(errors[0]);

    // A gradient that only one branch gives is zero in the other.
    Branches kept = {all[0].without_results(), all[1].without_results()};
    std::vector<size_t> positions;
    std::vector<TensorType> types;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!all[0].values[i].defined() && !all[1].values[i].defined()) continue;
      const TensorType& input = inputs[i].node->results[inputs[i].result].type;
      positions.push_back(i);
      types.push_back(type_like(input, input.dtype, MemoryFormat::Contiguous));
      for (size_t side = 0; side < kept.size(); ++side) {
        const Tensor& value = all[side].values[i];
        kept[side].values.push_back(value.defined() ? value : nested_zeros(trace, input));
        kept[side].histories.push_back(all[side].histories[i]);
      }
    }
    const Tensors given = record_cond(trace, predicate_, std::move(kept), types);
    Results gradients(inputs.size());
    for (size_t i = 0; i < given.size(); ++i) gradients[positions[i]] = given[i];
    return gradients;
  }

 private:
  Tensors pull_back(const Region& forward, const Results& grads,
                    std::span<const bool> needed) const {
    BackwardPass pass{.targets = Edges(), .retain_graph = true, .create_graph = is_grad_enabled()};
    for (size_t i = 0; i < grads.size(); ++i) {
      if (!forward.histories[i] || !grads[i].defined()) continue;
      pass.roots.push_back(forward.histories[i]);
      pass.seeds.push_back(grads[i]);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      pass.targets->push_back(needed[i] ? inputs[i] : Edge());
      pass.stops.insert(inputs[i].node.get());
    }
    return run_backward(pass);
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
  const detail::Draw key = detail::next_draw();
  const std::optional<bool> known = detail::Trace::current() != nullptr
                                        ? detail::ShapeEnv::current()->decide(predicate)
                                        : predicate.value();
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

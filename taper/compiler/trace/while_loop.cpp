#include <algorithm>

#include "taper/compiler/graph/control.h"
#include "taper/compiler/trace/control_flow.h"
#include "taper/compiler/trace/draw_stream.h"
#include "taper/compiler/trace/region.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/data_dependent.h"
#include "taper/ops/pointwise/binary.h"

namespace taper {
namespace detail {
namespace {

/// The user's two functions, with the checks and the draws that eager and traced loops share.
struct Loop {
  const std::function<Tensor(const Tensors&)>& condition;
  const std::function<Tensors(const Tensors&)>& body;
  SymInt seed;

  Tensor goes_on(const Tensors& state, const SymInt& iteration) const {
    const DrawStream draws({seed, 2 * iteration});
    return truth_of(condition(state), "while_loop: the condition");
  }

  Tensors step(const Tensors& state, const SymInt& iteration) const {
    const DrawStream draws({seed, (2 * iteration) + 1});
    Tensors next = body(state);
    if (next.size() != state.size()) {
      fail<ValueError>("while_loop: the body takes {} tensors, but returns {}", state.size(),
                       next.size());
    }
    check_defined(next, "while_loop: the result of the body");
    for (size_t i = 0; i < next.size(); ++i) {
      const auto change = [&] {
        return fmt::format("while_loop: the body turns tensor {} from {}{} into {}{}.", i,
                           state[i].dtype(), state[i].sizes(), next[i].dtype(), next[i].sizes());
      };
      if (next[i].dtype() != state[i].dtype())
        fail<DTypeError>("{} It must keep the dtype.", change());
      if (!expect_equal(next[i].sizes(), state[i].sizes()))
        fail<ShapeError>("{} It must keep the sizes.", change());
    }
    return next;
  }
};

/// Lets a loop's results be used freely until a gradient has to pass through them.
class LoopNode final : public GradNode {
 public:
  std::string_view name() const override { return "while_loop"; }

  Results backward(const Results& /*grads*/, std::span<const bool> /*needed*/) override {
    fail<TraceError>(
        "a compiled while_loop cannot be differentiated, since it keeps no earlier states. "
        "detach() its results, run the loop outside the compiled function, or use a C++ loop with "
        "a fixed count.");
  }
};

void attach_loop_history(const Tensors& results, Edges sources, const Tensors& initial) {
  for (const Tensor& tensor : initial) {
    if (Edge edge = history(tensor)) sources.push_back(std::move(edge));
  }
  if (sources.empty()) return;
  const auto node = make_grad_node<LoopNode>();
  node->inputs = std::move(sources);
  for (const Tensor& result : results) {
    if (detail::is_differentiable(result.dtype()))
      set_history(result, add_result(node, type_of(result)));
  }
}

/// Traces both functions on proxies for `parameters`: the state, then the number of the iteration.
/// The body also gives the next number.
std::array<Region, 2> trace_iteration(Trace& trace, const Loop& loop, const Tensors& initial,
                                      const Tensors& parameters) {
  // In a region of their own, the proxies can be neither changed nor kept.
  const Functionalizer::RegionScope storages(trace.functionalizer);
  const auto trace_call = [&](const std::function<Tensors(const Tensors&, const Tensor&)>& call) {
    Tensors state;
    for (const Tensor& value : parameters)
      state.push_back(trace.functionalizer.wrap_result(value, type_of(value)));
    const Tensor counter = state.back();
    state.pop_back();
    return trace_region(trace, {}, [&] {
      for (size_t i = 0; i < state.size(); ++i) {
        if (initial[i].requires_grad()) state[i].requires_grad_();
      }
      return call(state, counter);
    });
  };
  return {trace_call([&](const Tensors& state, const Tensor& counter) {
            return Tensors{loop.goes_on(state, item(counter).to_int())};
          }),
          trace_call([&](const Tensors& state, const Tensor& counter) {
            Tensors next = state;
            defer_errors(trace, [&] { next = loop.step(state, item(counter).to_int()); });
            next.push_back(add(counter, 1));
            return next;
          })};
}

Tensors trace_loop(const Loop& loop, const Tensors& initial) {
  Trace& trace = trace_for_regions("while_loop");
  Tensors carried;
  Tensors parameters;
  const auto carry = [&](const Tensor& tensor) {
    const TensorType type = type_like(type_of(tensor), tensor.dtype(), MemoryFormat::Contiguous);
    carried.push_back(trace.output_value(tensor, type));
    parameters.push_back(make_fake(type));
  };
  std::ranges::for_each(initial, carry);
  carry(zeros({}, DType::Int64));
  const std::array<Region, 2> counting = trace_iteration(trace, loop, initial, parameters);

  // Only random draws read the counter. Without them, it is left out.
  std::array<Region, 2> plain = counting;
  plain[1].values.pop_back();
  ClosedRegions closed(trace.recording, plain, Tensors(parameters.begin(), parameters.end() - 1));
  if (std::ranges::count(closed.captured, key_of(parameters.back()), key_of) != 0) {
    closed = ClosedRegions(trace.recording, counting, parameters);
  } else {
    carried.pop_back();
  }
  Tensors results = record_with_regions(
      trace, make_while_loop(carried, closed.captured, std::move(closed.graphs[0]),
                             std::move(closed.graphs[1])));
  results.resize(initial.size());
  if (is_grad_enabled()) attach_loop_history(results, edges_out_of(trace, counting), initial);
  return results;
}

}  // namespace
}  // namespace detail

Tensors while_loop(const std::function<Tensor(const Tensors&)>& condition,
                   const std::function<Tensors(const Tensors&)>& body, const Tensors& state) {
  detail::check_defined(state, "while_loop: the state");
  const detail::Loop loop{condition, body, detail::stream_seed(detail::next_draw())};
  if (detail::Trace::current() != nullptr) return detail::trace_loop(loop, state);
  Tensors present = state;
  for (int64_t iteration = 0; item(loop.goes_on(present, iteration)).to_bool(); ++iteration)
    present = loop.step(present, iteration);
  return detail::contiguous_copies(present);
}

}  // namespace taper

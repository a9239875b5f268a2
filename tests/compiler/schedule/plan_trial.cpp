#include "tests/compiler/schedule/plan_trial.h"

#include <algorithm>

#include "taper/compiler/aot/emit.h"
#include "taper/compiler/schedule/arena.h"
#include "taper/compiler/schedule/batch.h"
#include "taper/compiler/trace/make_graph.h"
#include "tests/support/expect.h"

namespace taper::detail::schedule {
namespace {

// Sums of thousands of terms differ by this much with their order.
constexpr test::Tolerance tolerance = {.relative = 1e-4, .absolute = 1e-4};

// Each with the same layout, in a copy of its whole storage.
Tensors duplicate(const Tensors& tensors) {
  Tensors copies;
  for (const Tensor& tensor : tensors) {
    const Storage& storage = *tensor.impl().storage;
    const Tensor bytes = allocate_tensor({DType::UInt8, {storage.bytes}, {1}});
    std::copy_n(storage.data, storage.bytes.value(), bytes.impl().storage->data);
    copies.push_back(make_tensor(type_of(tensor), bytes.impl().storage));
    copies.back().requires_grad_(tensor.requires_grad());
  }
  return copies;
}

template <class Compile>
Plan compare(const Function& function, const Tensors& arguments, const Compile& compile) {
  const Tensors eager_arguments = duplicate(arguments);
  const Tensors expected = function(eager_arguments);

  const Tensors compiled_arguments = duplicate(arguments);
  const TracedGraph traced = make_graph(function, compiled_arguments);
  Plan plan = plan_for(traced.graph);
  SCOPED_TRACE(to_string(traced.graph) + to_string(plan));
  const Results actual = compile(traced.graph)->run(traced.inputs, traced.symbols);

  EXPECT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) test::expect_close(actual[i], expected[i], tolerance);
  for (size_t i = 0; i < arguments.size(); ++i) {
    test::expect_close(compiled_arguments[i], eager_arguments[i], tolerance);
  }
  return plan;
}

}  // namespace

Plan checked_plan(const Function& function, const Tensors& arguments) {
  return compare(function, arguments, [](const Graph& graph) { return compile_graph(graph); });
}

void check_interpreted(const Function& function, const Tensors& arguments) {
  compare(function, arguments, compile_interpreted);
}

Plan checked_batched_plan(const Function& function, const Tensors& arguments) {
  Plan plan;
  compare(function, arguments, [&](const Graph& graph) {
    plan = plan_for(graph);
    plan.target.max_batched_points = 1 << 10;
    batch_launches(plan);
    plan_arena(plan);
    verify(plan);
    runtime::CompiledGraph compiled = emit(plan, Engine::Interpreter);
    for (runtime::Step& step : compiled.steps) {
      if (auto* kernel = std::get_if<runtime::KernelStep>(&step)) {
        std::ranges::reverse(kernel->launches);
        std::ranges::reverse(kernel->interpreted);
      }
    }
    return std::make_unique<runtime::Executor>(std::move(compiled));
  });
  return plan;
}

std::vector<const Launch*> launches_of(const Plan& plan) {
  std::vector<const Launch*> launches;
  for (const Step& step : plan.steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) launches.push_back(launch);
  }
  return launches;
}

size_t count_kernels(const Plan& plan) { return launches_of(plan).size(); }

size_t count_row_loops(const Plan& plan) {
  return std::ranges::count_if(
      launches_of(plan), [](const Launch* one) { return one->blocking && !one->joins_previous; });
}

size_t count_calls(const Plan& plan) {
  return std::ranges::count_if(plan.steps,
                               [](const Step& step) { return std::holds_alternative<Call>(step); });
}

int64_t largest_launch(const Plan& plan) {
  int64_t largest = 0;
  for (const Launch* launch : launches_of(plan))
    largest = std::max(largest, launch->points.value());
  return largest;
}

}  // namespace taper::detail::schedule

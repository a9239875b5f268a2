#include "taper/backends/stablehlo/export.h"

#include <algorithm>

#include "taper/backends/stablehlo/module.h"
#include "taper/compiler/trace/assume.h"
#include "taper/compiler/trace/make_graph.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/generator.h"
#include "taper/ops/creation/creation.h"

namespace taper::detail {
namespace {

/// A tensor on the CPU that is none of the earlier ones, so that it becomes an input of its own.
Tensor input_for(const Tensor& example, const Tensors& earlier) {
  const bool is_repeated =
      std::ranges::any_of(earlier, [&](const Tensor& other) { return other.is_same(example); });
  if (!is_fake(example) && example.device() == Device::Cpu && !is_repeated) return example;
  const Tensor input = is_fake(example) ? zeros(example.sizes(), example.dtype())
                                        : example.detach().to(Device::Cpu).clone();
  return input.requires_grad_(example.requires_grad());
}

}  // namespace

StableHlo export_tensor_function(const fx::TensorFunction& function, const Tensors& examples) {
  refuse_while_tracing("exporting StableHLO");
  const DefaultDevice device(Device::Cpu);
  Tensors inputs;
  for (const Tensor& example : examples) inputs.push_back(input_for(example, inputs));
  const RngState before = rng_state();
  const TracedGraph traced = make_graph(function, inputs);
  if (!traced.symbols.empty()) set_rng_state(before);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i < traced.inputs.size() && traced.inputs[i].is_same(inputs[i])) continue;
    fail<ValueError>(
        "export_stablehlo: the function writes to memory that example {} shares with another "
        "tensor, or reaches past its elements. Pass a clone().",
        i);
  }
  return stablehlo::export_graph(traced.graph, traced.inputs, traced.symbols);
}

}  // namespace taper::detail

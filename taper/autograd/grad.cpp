#include "taper/autograd/grad.h"

#include "taper/autograd/conditional_gradient.h"
#include "taper/autograd/engine.h"
#include "taper/autograd/history.h"
#include "taper/autograd/transforms/level.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/possible_aliases.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/data_dependent.h"
#include "taper/ops/view/copy.h"

namespace taper {
namespace {

using detail::fail;

Tensor seed_for(const Tensor& output, const Tensor& given, size_t position) {
  if (!given.defined()) {
    if (!detail::expect(output.numel() == 1)) {
      fail<AutogradError>(
          "output {} has sizes {}, so it needs an explicit gradient. Pass one, or reduce it with "
          "sum().",
          position, output.sizes());
    }
    if (is_complex(output.dtype())) {
      fail<AutogradError>(
          "output {} is complex, so it needs an explicit gradient. Pass one, or take real() or "
          "abs().",
          position);
    }
    const DefaultDevice device(output.device());
    // A wrapper may want a seed of its own kind.
    return detail::inner_of(output) != nullptr ? ones_like(output)
                                               : ones(output.sizes(), output.dtype());
  }
  if (!detail::expect_equal(given.sizes(), output.sizes())) {
    fail<ShapeError>("output {} has sizes {}, but its gradient has {}", position, output.sizes(),
                     given.sizes());
  }
  if (given.device() != output.device()) {
    fail<DeviceError>("output {} is on {}, but its gradient is on {}", position, output.device(),
                      given.device());
  }
  return to(given, output.dtype());
}

detail::BackwardPass pass_from(const Tensors& outputs, const Tensors& grads,
                               const BackwardOptions& options) {
  if (!grads.empty() && grads.size() != outputs.size()) {
    fail<ValueError>("there are {} outputs, but {} gradients for them", outputs.size(),
                     grads.size());
  }
  detail::BackwardPass pass{.retain_graph = options.retain_graph.value_or(options.create_graph),
                            .create_graph = options.create_graph};
  for (size_t i = 0; i < outputs.size(); ++i) {
    pass.roots.push_back(detail::history(outputs[i]));
    if (!pass.roots.back()) {
      fail<AutogradError>(
          "output {} does not require a gradient: it was computed under NoGrad, or from no tensor "
          "that requires one",
          i);
    }
    pass.seeds.push_back(seed_for(outputs[i], grads.empty() ? Tensor() : grads[i], i));
  }
  return pass;
}

bool expect_gradient(const Tensor& gradient, const Tensor& condition, size_t position) {
  if (!gradient.defined() || !condition.defined()) return gradient.defined();
  const std::string subject =
      fmt::format("grad (of input {}, on which an output must depend)", position);
  const detail::ScopedValue<std::string_view> running(
      detail::ShapeEnv::current()->running_operator(), subject);
  return detail::expect(item(condition).to_bool(), detail::Fault::Autograd);
}

}  // namespace

Tensors grad(const Tensors& outputs, const Tensors& inputs, const GradOptions& options) {
  detail::BackwardPass pass =
      pass_from(outputs, options.grad_outputs, {options.retain_graph, options.create_graph});
  detail::Edges& targets = pass.targets.emplace();
  for (const Tensor& input : inputs) {
    detail::PossibleAliases::note_gradient_use(input);
    if (!targets.emplace_back(detail::history(input))) {
      fail<AutogradError>(
          "grad: input {} does not require a gradient. Call requires_grad_() on it before using "
          "it.",
          targets.size() - 1);
    }
  }
  detail::Conditions conditions;
  Tensors gradients = run_backward(pass, conditions);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (options.allow_unused) {
      gradients[i] = detail::or_zeros(gradients[i], conditions[i]);
    } else if (!expect_gradient(gradients[i], conditions[i], i)) {
      fail<AutogradError>(
          "grad: no output depends on input {}. Set allow_unused if that is expected.", i);
    }
  }
  return gradients;
}

Tensor grad(const Tensor& output, const Tensor& input, const GradOptions& options) {
  return grad(Tensors{output}, Tensors{input}, options).front();
}

void backward(const Tensors& outputs, const Tensors& grad_outputs, const BackwardOptions& options) {
  if (detail::Level::is_any_batching()) {
    fail<AutogradError>(
        "backward: grad() cannot hold a gradient for each sample of vmap. Use func::grad inside "
        "vmap, or call backward on its result.");
  }
  run_backward(pass_from(outputs, grad_outputs, options));
}

}  // namespace taper

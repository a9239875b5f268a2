#include "taper/c/step.h"

#include <algorithm>
#include <iterator>

#include "taper/autograd/grad.h"
#include "taper/core/base/fail.h"
#include "taper/ops/creation/creation.h"

namespace taper::detail::c {
namespace {

void check_seed(const Tensor& seed, const Tensor& output, const std::string& name) {
  if (!output.defined() || !is_differentiable(output.dtype())) {
    fail<AutogradError>("the output {:?} is not floating, so it has no gradient. Seed another one.",
                        name);
  }
  if (seed.dtype() != output.dtype()) {
    fail<DTypeError>("the output {:?} is {}, but its seed is {}.", name, output.dtype(),
                     seed.dtype());
  }
}

Tensors differentiate(const ExportedModule& model, const Tensors& outputs, const Tensors& sources,
                      const Step::Seeds& seeds) {
  Tensors objectives;
  GradOptions options{.allow_unused = true};
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (seeds ? !(*seeds)[i].defined() : i > 0) continue;
    const Tensor& output = outputs[i];
    const Tensor seed = seeds ? (*seeds)[i] : output.defined() ? ones_like(output) : Tensor();
    check_seed(seed, output, model.output_names()[i]);
    if (!output.requires_grad()) continue;
    objectives.push_back(output);
    options.grad_outputs.push_back(seed);
  }
  if (objectives.empty()) {
    fail<AutogradError>(
        "no output that is differentiated depends on the inputs whose gradients are wanted. "
        "Without seeds, that is the first output alone.");
  }
  Tensors gradients = grad(objectives, sources, options);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(sources[i]);
  }
  return gradients;
}

Tensors compute(const ExportedModule& model, const Tensors& inputs, const Step::Seeds& seeds) {
  Tensors sources;
  std::ranges::copy_if(inputs, std::back_inserter(sources), &Tensor::requires_grad);
  const GradMode mode(!sources.empty());
  Tensors results = model(inputs);
  const Tensors gradients =
      sources.empty() ? Tensors() : differentiate(model, results, sources, seeds);
  auto gradient = gradients.begin();
  for (const Tensor& input : inputs) {
    results.push_back(input.requires_grad() ? *gradient++ : Tensor());
  }
  for (Tensor& result : results) {
    if (result.defined()) result = result.detach().contiguous();
  }
  return results;
}

}  // namespace

Step::Step(const ExportedModule& model, const std::string& label)
    : model_(model),
      buffers_(non_parameters_of(model)),
      compiled_(compile([&model](const Tensors& inputs,
                                 const Seeds& seeds) { return compute(model, inputs, seeds); },
                        {.names = {"inputs", "seeds"},
                         .label = label,
                         .freeze = true,
                         .varying_dims = model.varying_dims()})) {}

Tensors Step::operator()(const Tensors& inputs, const Seeds& seeds) {
  // A buffer that is updated from an input would otherwise keep the history of every call.
  for (const Tensor& buffer : buffers_) {
    if (buffer.requires_grad()) buffer.detach_();
  }
  if (!runs_eagerly_) {
    try {
      return compiled_(inputs, seeds);
    } catch (const TraceError&) {
      runs_eagerly_ = true;  // A trace that fails has changed nothing.
    }
  }
  return compute(model_, inputs, seeds);
}

}  // namespace taper::detail::c

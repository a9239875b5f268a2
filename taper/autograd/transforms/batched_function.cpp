// Custom Functions under `vmap`.

#include <algorithm>

#include "taper/autograd/engine.h"
#include "taper/autograd/transforms/batch_level.h"
#include "taper/core/base/fail.h"
#include "taper/ops/view/copy.h"

namespace taper::detail {
namespace {

using Mask = std::vector<bool>;

bool is_among(const Tensor& x, const Tensors& list) {
  return std::ranges::any_of(list, [&](const Tensor& item) { return item.is_same(x); });
}

/// What the Function of samples was given and gave, while the call lasts.
struct SampleCall {
  Tensors inputs;
  Tensors outputs;
  ForwardContext context;
  Mask has_batch;
};

/// A Function of batches, which runs both methods of a Function of samples in the level.
class BatchedFunction final : public Function {
 public:
  BatchedFunction(std::shared_ptr<BatchLevel> level, std::shared_ptr<Function> function,
                  const Tensors& inputs, SampleCall& call)
      : level_(std::move(level)), function_(std::move(function)), call_(&call) {
    for (const Tensor& x : inputs) {
      input_has_batch_.push_back(level_->owns(x));
      input_types_.push_back(x.defined() ? type_of(x) : TensorType());
    }
  }

  std::string_view name() const override { return function_->name(); }

  Tensors forward(ForwardContext& context, const Tensors& inputs) override {
    SampleCall& call = *call_;
    call.inputs = samples_of(inputs, input_has_batch_);
    {
      const ModeScope inside(Slot::Subclass, *level_);
      call.outputs = function_->forward(call.context, call.inputs);
    }
    const auto is_owned = [&](const Tensor& x) { return level_->owns(x); };
    is_batched_ = std::ranges::any_of(call.inputs, is_owned) ||
                  std::ranges::any_of(call.outputs, is_owned) ||
                  std::ranges::any_of(call.context.saved, is_owned);
    Tensors outputs;
    for (const Tensor& y : call.outputs) {
      // Each sample's gradient must come back by itself, even for a result that all share.
      const bool spreads = is_batched_ && y.defined() && !is_owned(y) &&
                           is_differentiable(y.dtype()) &&
                           !is_among(y, call.context.non_differentiable);
      if (spreads && is_among(y, call.context.dirty))
        fail<ValueError>("inside vmap, {} cannot change a tensor that all samples share", name());
      outputs.push_back(spreads ? clone(level_->batch_of(y)) : level_->unwrap(y));
      output_has_batch_.push_back(spreads || is_owned(y));
    }
    call.has_batch = output_has_batch_;
    const auto lowered = [&](const Tensors& tensors, Mask& has_batch) {
      Tensors batches;
      for (const Tensor& x : tensors) {
        const bool is_result =
            x.defined() && is_among(x, call.outputs) && !is_among(x, call.inputs);
        batches.push_back(is_result ? replaced({x}, call.outputs, outputs)[0] : level_->unwrap(x));
        has_batch.push_back(x.defined() && batches.back().dim() > x.dim());
      }
      return batches;
    };
    context = {
        .saved = lowered(call.context.saved, saved_has_batch_),
        .dirty = replaced(call.context.dirty, call.inputs, inputs),
        .non_differentiable = replaced(call.context.non_differentiable, call.outputs, outputs)};
    return outputs;
  }

  Tensors backward(const BackwardContext& context, const Tensors& grads) const override {
    Tensors gradients;
    {
      const ModeScope inside(Slot::Subclass, *level_);
      gradients = function_->backward(
          {samples_of(context.saved, saved_has_batch_), context.needs_input_grad},
          samples_of(grads, output_has_batch_));
      for (size_t i = 0; i < std::min(gradients.size(), input_types_.size()); ++i) {
        if (!context.needs_input_grad[i]) gradients[i] = Tensor();
        if (gradients[i].defined())
          gradients[i] = fit_gradient(std::move(gradients[i]), input_types_[i], name());
      }
    }
    // The engine sums the gradient of an input that all samples share.
    for (Tensor& gradient : gradients) {
      if (is_batched_) {
        gradient = level_->batch_of(gradient);
      } else if (level_->owns(gradient)) {
        fail<AutogradError>(
            "the backward of {} uses a tensor that vmap has batched. Make that an input.", name());
      }
    }
    return gradients;
  }

 private:
  Tensors samples_of(Tensors tensors, const Mask& has_batch) const {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (has_batch[i]) tensors[i] = level_->wrap(tensors[i]);
    }
    return tensors;
  }

  std::shared_ptr<BatchLevel> level_;
  std::shared_ptr<Function> function_;
  SampleCall* call_;
  std::vector<TensorType> input_types_;
  Mask input_has_batch_;
  Mask output_has_batch_;
  Mask saved_has_batch_;
  bool is_batched_ = false;
};

}  // namespace

Tensors BatchLevel::run_forward(const std::shared_ptr<Function>& function, ForwardContext& context,
                                const Tensors& inputs) {
  Tensors batches;
  for (const Tensor& x : inputs) batches.push_back(unwrap(x));
  SampleCall call;
  const Outside outside(*this);
  Tensors outputs =
      Function::apply(BatchedFunction(std::static_pointer_cast<BatchLevel>(shared_from_this()),
                                      function, inputs, call),
                      batches);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_among(call.outputs[i], call.context.dirty)) {
      outputs[i] = replaced({call.outputs[i]}, call.inputs, inputs)[0];
    } else if (call.has_batch[i]) {
      outputs[i] = wrap(outputs[i]);
    }
  }
  context = {
      .saved = replaced(replaced(call.context.saved, call.inputs, inputs), call.outputs, outputs),
      .dirty = replaced(call.context.dirty, call.inputs, inputs),
      .non_differentiable = replaced(call.context.non_differentiable, call.outputs, outputs)};
  return outputs;
}

}  // namespace taper::detail

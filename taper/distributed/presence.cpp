#include "taper/distributed/presence.h"

#include <unordered_map>

#include "taper/autograd/engine.h"
#include "taper/autograd/history.h"
#include "taper/compiler/trace/assume.h"
#include "taper/distributed/dtensor_parts.h"
#include "taper/ops/ops.h"

namespace taper::detail {
namespace {

/// The conditions of a pass that its gradients do not have yet, since accumulating would drop them.
class ExpectedGradients final : public PassState {
 public:
  static ExpectedGradients& of_pass() {
    static const char owner = 0;
    return static_cast<ExpectedGradients&>(
        pass_state(&owner, [] { return std::make_unique<ExpectedGradients>(); }));
  }

  void add(const Tensor& parameter, const Tensor& condition) {
    const auto [known, is_first] = conditions_.try_emplace(parameter.handle().get(), condition);
    if (is_first) parameters_.push_back(parameter);
    if (is_first && (!condition.defined() || !parameter.grad().defined())) return;
    const Tensor earlier = is_first ? grad_condition(parameter) : known->second;
    known->second = earlier.defined() && condition.defined() ? earlier | condition : Tensor();
  }

  void settle(const Tensor& parameter) {
    const auto known = conditions_.extract(parameter.handle().get());
    if (known.empty() || !known.mapped().defined() || !parameter.grad().defined()) return;
    Tensor condition = known.mapped();
    // The loss may also use the parameter outside the model's call, as a penalty does.
    const Tensor shard = local_of(parameter.grad());
    if (shard.numel() != 0) condition = condition | is_present(flatten(shard)[0]);
    make_state(parameter)->set_grad_if(parameter.grad(), condition);
  }

  void finish() override {
    for (const Tensor& parameter : parameters_) settle(parameter);
  }

 private:
  Tensors parameters_;  // In an order that is the same in every process.
  std::unordered_map<const void*, Tensor> conditions_;
};

}  // namespace

Tensor absent_gradient(const SymInt& length, DType dtype) { return full({length}, -0.0, dtype); }

// Adding zero changes no other number than a negative zero.
Tensor present_gradient(const Tensor& grad) { return is_tracing() ? grad + 0.0 : grad; }

void mark_present(const Tensor& joined, const std::vector<int64_t>& starts) {
  if (is_tracing() || starts.empty()) return;
  const Tensor places = tensor(starts).to(joined.device());
  index_copy_(joined, -1, places, index_select(joined, -1, places) + 0.0);
}

Tensor is_present(const Tensor& first) {
  const Tensor value = first.detach().reshape({});
  return (value != 0) | (reciprocal(value) > 0);
}

void expect_gradient_if(const Tensor& parameter, const Tensor& condition) {
  ExpectedGradients::of_pass().add(parameter, condition);
}

void settle_presence(const Tensor& parameter) {
  if (is_tracing()) ExpectedGradients::of_pass().settle(parameter);
}

}  // namespace taper::detail

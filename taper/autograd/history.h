#pragma once

// What autograd attaches to a tensor (PyTorch's AutogradMeta), and how views and writes change it.

#include "taper/autograd/grad_node.h"
#include "taper/core/base/export.h"
#include "taper/core/base/mutex.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {

/// The node of a leaf tensor, at which a history ends, as PyTorch's AccumulateGrad.
class LeafNode : public GradNode {
 public:
  std::string_view name() const override { return "leaf"; }
  Results backward(const Results& /*grads*/, std::span<const bool> /*needed*/) override {
    return {};
  }
};

class AutogradState final : public Interceptor {
 public:
  // In record.cpp.
  bool keeps(const Operator& op, Arguments arguments) const override;
  Results intercept(const Operator& op, Arguments arguments) override;

  Tensor grad();
  void set_grad(Tensor grad);
  /// Adds to the gradient of a tensor of `type`, taking over `grad` if nothing else can see it.
  /// See conditional_gradient.h for the condition.
  void accumulate(Tensor grad, const TensorType& type, const Tensor& condition);

  /// Sets a gradient that exists only if the bool `condition` holds. A trace cannot tell, so there
  /// it stays, as zeros if it does not exist, until the compiled call returns.
  TAPER_API void set_grad_if(Tensor grad, const Tensor& condition);

  /// Makes the first read of the gradient call `load`, so that a trace depends on the real
  /// tensor's gradient only if it looks.
  void defer_grad(std::function<Tensor()> load) { load_grad_ = std::move(load); }
  bool grad_is_deferred() const { return load_grad_ != nullptr; }

  bool is_leaf() const { return edge.node == nullptr || edge.node == leaf; }

  /// For a view this may be stale; `history` brings it up to date.
  Edge edge;
  /// Outlives `requires_grad_(false)`, with its hooks.
  std::shared_ptr<LeafNode> leaf;
  /// Counts changes of `edge`. A view remembers its base's count, to notice that its own edge is
  /// stale.
  uint64_t epoch = 0;
  uint64_t base_epoch = 0;
  /// Whether `edge` was derived from the base's and the two layouts.
  bool follows_base = false;
  /// Counts the calls of `set_grad` and `accumulate`.
  uint64_t grad_changes = 0;
  /// In a trace, the bool without which the gradient does not exist. Otherwise undefined.
  Tensor grad_condition;

 private:
  Tensor& loaded_grad();

  Mutex grad_mutex_;
  Tensor grad_;
  std::function<Tensor()> load_grad_;
};

/// Null if autograd has never touched the tensor.
AutogradState* find_state(const Tensor& tensor);
TAPER_API std::shared_ptr<AutogradState> make_state(const Tensor& tensor);

/// The `grad_condition` of the tensor's state, if it has one.
TAPER_API Tensor grad_condition(const Tensor& tensor);

/// The tensor's gradient edge. That of a view is first brought up to date with its base.
TAPER_API Edge history(const Tensor& tensor);

/// Replaces the history of this tensor alone.
TAPER_API void set_history(const Tensor& tensor, Edge edge);

/// Makes the tensor a leaf that requires a gradient, through `node` if it has no leaf node yet.
void make_leaf(const Tensor& tensor, std::shared_ptr<LeafNode> node = nullptr);
/// Gives a leaf a new node. Histories made so far lead to the old one, and no longer to `grad()`.
void renew_leaf(const Tensor& tensor);
/// Call after a tensor's dtype or layout has changed without autograd recording it.
void retype(const Tensor& tensor);

/// Throws AutogradError if a write to this tensor cannot become part of a history.
void check_writable(const Tensor& tensor);

/// Records that the tensor's elements now have the history `edge`. If it is a view, its base and
/// the base's other views follow.
void record_write(const Tensor& tensor, Edge edge);

}  // namespace taper::detail

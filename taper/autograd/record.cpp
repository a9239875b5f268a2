// Autograd's slot in dispatch: runs a call and extends the history by it.

#include <algorithm>

#include "taper/autograd/history.h"
#include "taper/autograd/saved_tensor.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/operator.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/view/mutation.h"
#include "taper/ops/view/views.h"

namespace taper::detail {
namespace {

/// One gradient rule of an operator, for a run of the node's inputs.
struct Pullback {
  Tape::Rule rule;
  size_t input_count = 0;
  /// The rule's saved arguments, with each tensor's place held by an entry of `tensors`.
  ArgumentList arguments;
  SmallVector<SavedTensor, 2> tensors;
};

class OperatorNode final : public GradNode {
 public:
  explicit OperatorNode(const Operator& op) : op_(op) {}

  std::string_view name() const override { return op_.schema.name; }

  Results backward(const Results& grads, std::span<const bool> needed) override {
    Results gradients;
    for (const Pullback& pullback : pullbacks) {
      const std::span<const bool> own = needed.subspan(gradients.size(), pullback.input_count);
      Results part(pullback.input_count);
      if (std::find(own.begin(), own.end(), true) != own.end()) {
        const SavedTensor* next = pullback.tensors.begin();
        part = pullback.rule(grads, own, map_tensors(pullback.arguments, [&](const Tensor&) {
                               return (next++)->unpack(name());
                             }));
      }
      ensure(part.size() == pullback.input_count, "a rule gives one gradient per input");
      for (Tensor& gradient : part) gradients.push_back(std::move(gradient));
    }
    return gradients;
  }

  void release() override {
    for (Pullback& pullback : pullbacks) {
      for (SavedTensor& tensor : pullback.tensors) tensor.release();
    }
  }

  std::vector<Pullback> pullbacks;

 private:
  const Operator& op_;
};

/// Stands where a saved tensor belongs in an argument list.
const Tensor& placeholder() {
  static const Tensor tensor = make_fake({});
  return tensor;
}

class Recorder final : public Tape {
 public:
  Recorder(const Operator& op, const Results& results) : op_(op), results_(results) {}

  const Results& results() const override { return results_; }

  bool needs(const Operand& input) const override {
    return input.is_tensor() && input.tensor().defined() && history(input.tensor());
  }

  void gradients(const Results& inputs, Rule rule, ArgumentList saved) override {
    if (std::none_of(inputs.begin(), inputs.end(), [&](const Tensor& t) { return needs(t); }))
      return;
    for (const Tensor& input : inputs) edges_.push_back(input.defined() ? history(input) : Edge());
    pullbacks_.push_back({std::move(rule), inputs.size(), std::move(saved)});
  }

  /// Gives the results their history. The node is made last, after any that its inputs needed.
  void finish() {
    if (pullbacks_.empty()) return;
    const auto node = make_grad_node<OperatorNode>(op_);
    node->inputs = std::move(edges_);
    Edges own;
    for (const Tensor& result : results_) {
      own.push_back(add_result(node, type_of(result)));
      if (is_differentiable(result.dtype())) set_history(result, own.back());
    }
    for (Pullback& pullback : pullbacks_) {
      pullback.arguments = map_tensors(pullback.arguments, [&](const Tensor& tensor) {
        const Tensor* result = std::find_if(results_.begin(), results_.end(),
                                            [&](const Tensor& t) { return t.is_same(tensor); });
        const bool is_own = result != results_.end() && is_differentiable(tensor.dtype());
        pullback.tensors.emplace_back(tensor, is_own ? &own[result - results_.begin()] : nullptr);
        return placeholder();
      });
    }
    node->pullbacks = std::move(pullbacks_);
  }

 private:
  const Operator& op_;
  const Results& results_;
  Edges edges_;
  std::vector<Pullback> pullbacks_;
};

/// The history of written elements. Its inputs are the value and, if discarded, the old contents.
class WriteNode final : public GradNode {
 public:
  std::string_view name() const override { return "copy_"; }

  Results backward(const Results& grads, std::span<const bool> needed) override {
    return {grads[0], needed[1] ? zeros_like(grads[0]) : Tensor()};
  }
};

/// Whether the tensor, or the base that a write to it would change, requires a gradient.
bool involves_grad(const Tensor& tensor) {
  const Tensor& base = tensor.impl().base;
  return (base.defined() && history(base)) || history(tensor);
}

bool any_involves_grad(Arguments arguments) {
  bool found = false;
  for_each_tensor(arguments, [&](const Tensor& tensor) { found = found || involves_grad(tensor); });
  return found;
}

/// A composite's body ran unseen, so a view that it made of a temporary is simply its result.
void settle_aliasing(Tensor& result, Arguments arguments) {
  bool aliases_argument = false;
  for_each_tensor(arguments, [&](const Tensor& argument) {
    ensure(!result.is_same(argument), "an operator with a gradient rule returns a new tensor");
    aliases_argument = aliases_argument || result.is_alias_of(argument);
  });
  if (!aliases_argument) result.impl().forget_base();
}

Results record_call(const Operator& op, Arguments arguments) {
  Results results = redispatch(Slot::Autograd, op, arguments);
  if (std::none_of(results.begin(), results.end(),
                   [](const Tensor& t) { return is_differentiable(t.dtype()); })) {
    return results;
  }
  if (op.form == Form::Composite) {
    for (Tensor& result : results) settle_aliasing(result, arguments);
  }
  Recorder recorder(op, results);
  op.vjp(recorder, arguments);
  recorder.finish();
  return results;
}

Results record_overwrite(const Operator& op, Arguments arguments) {
  const Tensor& target = arguments[0].tensor();
  const auto* value = arguments[1].get_if<Tensor>();
  const Edge source = value != nullptr ? history(*value) : Edge();
  if (!is_differentiable(target.dtype()) || (!source && !involves_grad(target))) {
    return redispatch(Slot::Autograd, op, arguments);
  }
  check_writable(target);
  // For a view, the base's history already accounts for the old contents.
  const bool discards =
      unbox<OldContents>(arguments[2]) == OldContents::Discarded && !target.impl().base.defined();
  Results results = redispatch(Slot::Autograd, op, arguments);
  const auto node = make_grad_node<WriteNode>();
  node->inputs = {source, discards ? history(target) : Edge()};
  record_write(target, add_result(node, type_of(target)));
  return results;
}

Results record_new_layout(const Operator& op, Arguments arguments) {
  const Tensor& target = arguments[0].tensor();
  const Edge edge = is_grad_enabled() ? history(arguments[1].tensor()) : Edge();
  if (edge) check_writable(target);
  Results results = redispatch(Slot::Autograd, op, arguments);
  if (edge) {
    set_history(target, edge);
  } else {
    retype(target);
  }
  return results;
}

}  // namespace

bool AutogradState::keeps(const Operator& op, Arguments arguments) const {
  // A body that changes a leaf's layout has to be seen even under NoGrad.
  if (op.writes_arguments() && op.in_place_form_of == nullptr) return false;
  return op.vjp != nullptr || !is_grad_enabled() || !any_involves_grad(arguments);
}

Results AutogradState::intercept(const Operator& op, Arguments arguments) {
  if (&op == &set_layout_operator()) return record_new_layout(op, arguments);
  if (is_grad_enabled()) {
    if (&op == &write_operator()) return record_overwrite(op, arguments);
    if (op.vjp != nullptr && any_involves_grad(arguments)) return record_call(op, arguments);
  }
  return redispatch(Slot::Autograd, op, arguments);
}

}  // namespace taper::detail

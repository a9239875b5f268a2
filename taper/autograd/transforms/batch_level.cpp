#include "taper/autograd/transforms/batch_level.h"

#include "taper/autograd/history.h"
#include "taper/core/tensor/generator.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/overlap.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/data_dependent.h"
#include "taper/ops/pointwise/logic.h"
#include "taper/ops/pointwise/ternary.h"
#include "taper/ops/support.h"
#include "taper/ops/view/mutation.h"

namespace taper::detail {
namespace {

/// The history of a sample of an input, as if it had been selected.
class SampleNode final : public GradNode {
 public:
  explicit SampleNode(std::shared_ptr<const Level> level) : level_(std::move(level)) {}

  std::string_view name() const override { return "vmap"; }

  Results backward(const Results& grads, std::span<const bool> /*needed*/) override {
    const auto& level = static_cast<const BatchLevel&>(*level_);
    const Tensor positions = arange(level.size);
    const Tensor is_own = eq(positions, level.wrap(positions));
    return {where(view(is_own, joined({level.size}, Shape(grads[0].dim(), 1))), grads[0], 0)};
  }

 private:
  std::shared_ptr<const Level> level_;
};

class DrawWatch final : public DrawSource {
 public:
  Draw next(int64_t count) override {
    has_drawn = true;
    return outer_ != nullptr ? outer_->next(count) : reserve_draws(count);
  }

  bool has_drawn = false;

 private:
  DrawSource* outer_ = current();
  ScopedValue<DrawSource*> scope_{current(), this};
};

/// Composites count on the strides that shape rules give, so each sample must have those.
Tensor with_sample_strides(const Tensor& batch, const TensorType& type) {
  const TensorType given = sample_type(type_of(batch));
  for (int64_t d = 0; d < type.dim(); ++d) {
    if (always(given.strides[d] == type.strides[d]) || always(type.sizes[d] == 1)) continue;
    return convert(batch, type.dtype, joined({numel(type.sizes)}, type.strides));
  }
  return batch;
}

[[noreturn]] void fail_for_randomness() {
  fail<ValueError>(
      "draws random numbers inside vmap. Set its randomness to Same or Different, or draw them "
      "outside.");
}

}  // namespace

TensorType sample_type(TensorType batch) {
  batch.sizes = Shape(batch.sizes.begin() + 1, batch.sizes.end());
  batch.strides = Shape(batch.strides.begin() + 1, batch.strides.end());
  return batch;
}

Tensor aligned_batch(const BatchLevel& level, const Tensor& x, int64_t rank) {
  if (!level.owns(x)) return x;
  Tensor batch = level.unwrap(x);
  for (int64_t d = x.dim(); d < rank; ++d) batch = unsqueeze(batch, 1);
  return batch;
}

Tensor BatchLevel::enter(const Tensor& x, int64_t dim) const {
  // Even under NoGrad, since the function may turn gradients on.
  const GradMode enabled(true);
  const Tensor batch = movedim(x, dim, 0);
  Tensor sample = wrap(batch);
  if (const Edge edge = history(batch)) {
    const auto node = make_grad_node<SampleNode>(shared_from_this());
    node->inputs = {edge};
    set_history(sample, add_result(node, type_of(sample)));
  }
  return sample;
}

Tensor BatchLevel::leave(const Tensor& x, int64_t dim) const {
  const Tensor batch = batch_of(x);
  return wrap_dim(dim, batch.dim()) == 0 ? batch : movedim(batch, 0, dim);
}

Tensor BatchLevel::wrap(const Tensor& batch) const {
  return make_wrapper(batch, sample_type(type_of(batch)));
}

Tensor BatchLevel::batch_of(const Tensor& x) const {
  if (!x.defined() || owns(x)) return unwrap(x);
  return expand(unsqueeze(x, 0), joined({size}, x.sizes()));
}

Tensors BatchLevel::flatten(const Tensors& tensors) const {
  Tensors flat;
  for (const Tensor& x : tensors) flat.push_back(batch_of(x));
  return flat;
}

Tensors BatchLevel::unflatten(const Tensors& flat) const {
  Tensors tensors;
  for (const Tensor& batch : flat) tensors.push_back(wrap(batch));
  return tensors;
}

// A composite with a gradient rule stays whole, or the inner history would go through its body.
bool BatchLevel::keeps(const Operator& op, Arguments arguments) const {
  return (op.vjp != nullptr && !op.schema.may_return_alias()) || device_keeps(op, arguments);
}

std::optional<Results> BatchLevel::run_once(const Operator& op, Arguments arguments) const {
  if (randomness == Randomness::Same) return dispatch(op, arguments);
  if (!op.traits.is_random) {
    const DrawWatch watch;
    Results results = dispatch(op, arguments);
    if (!watch.has_drawn) return results;
  }
  if (randomness == Randomness::Error) fail_for_randomness();
  return std::nullopt;
}

void BatchLevel::write(Arguments arguments) const {
  const Tensor& target = arguments[0].tensor();
  if (!owns(target)) {
    fail<ValueError>(
        "inside vmap, each sample's values cannot be written to a tensor that all samples share. "
        "Use the operator without its underscore, or start from zeros_like of a batched tensor.");
  }
  auto value = unbox<Operand>(arguments[1]);
  if (value.is_tensor()) value = aligned_batch(*this, value.tensor(), target.dim());
  const Tensor batch = unwrap(target);
  check_no_broadcast(batch);
  overwrite(batch, value, unbox<OldContents>(arguments[2]));
  ++target.impl().storage->version;
}

Results BatchLevel::intercept(const Operator& op, Arguments arguments) {
  if (!owns_any(arguments)) {
    if (std::optional<Results> results = run_once(op, arguments)) return std::move(*results);
  }
  if (&op == &item_operator()) {
    fail<ValueError>(
        "cannot read a number from a tensor that vmap has batched, since each sample has its own. "
        "Sizes, branches and loops must be the same for all samples; use where to choose.");
  }
  const InnerCalls inner(*this, arguments);
  if (op.form == Form::Mutation) {
    op.traits.kind == OpKind::Write ? write(arguments) : change_layout(op, arguments);
    return {arguments[0].tensor()};
  }
  const TensorTypes types = op.infer != nullptr ? op.infer(arguments) : TensorTypes();
  Results results = run_batched(*this, op, arguments, types);
  if (op.form == Form::View)
    return {make_wrapper(results[0], types[0], arguments[0].tensor().impl().storage)};
  for (size_t i = 0; i < results.size(); ++i) {
    if (i < types.size()) {
      results[i] = make_wrapper(with_sample_strides(results[i], types[i]), types[i]);
    } else if (results[i].defined()) {
      results[i] = wrap(results[i]);
    }
  }
  return results;
}

}  // namespace taper::detail

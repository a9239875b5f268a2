#pragma once

#include "taper/autograd/transforms/level.h"
#include "taper/autograd/transforms/vmap.h"

namespace taper::detail {

/// The level of one `vmap`. Its wrappers have the type of the first sample, and their inner tensors
/// have the batch as their first dimension. Any other tensor is the same for all samples.
class BatchLevel final : public Level {
 public:
  BatchLevel(SymInt size, Randomness randomness) : size(std::move(size)), randomness(randomness) {}

  /// A wrapper for `x` with the samples along `dim`. A gradient that is taken inside reaches `x`.
  Tensor enter(const Tensor& x, int64_t dim) const;
  /// The samples of `x` along `dim`.
  Tensor leave(const Tensor& x, int64_t dim) const;

  /// A wrapper without a history for `batch`, which has the samples first.
  Tensor wrap(const Tensor& batch) const;
  /// The reverse, which repeats any other tensor for each sample without copying.
  Tensor batch_of(const Tensor& x) const;

  std::string_view name() const override { return "vmap"; }
  bool is_batching() const override { return true; }
  bool keeps(const Operator& op, Arguments arguments) const override;
  Results intercept(const Operator& op, Arguments arguments) override;
  Tensors run_forward(const std::shared_ptr<Function>& function, ForwardContext& context,
                      const Tensors& inputs) override;

  SymInt size;
  Randomness randomness;

 private:
  Tensors flatten(const Tensors& tensors) const override;
  Tensors unflatten(const Tensors& flat) const override;

  void write(Arguments arguments) const;
  /// Runs a call that has no batched tensor, unless each sample needs random numbers of its own.
  std::optional<Results> run_once(const Operator& op, Arguments arguments) const;
};

/// The type of the first sample.
TensorType sample_type(TensorType batch);

/// The batch of `x` in a shape that broadcasts as `x` does against `rank` dimensions. A tensor
/// without a batch stays as it is.
Tensor aligned_batch(const BatchLevel& level, const Tensor& x, int64_t rank);

/// The batches of the results of a call, whose samples have `types` unless it is a composite.
Results run_batched(const BatchLevel& level, const Operator& op, Arguments arguments,
                    const TensorTypes& types);

/// The same by an operator that is derived from `op`: a primitive's lowering under one more index,
/// or a composite's body under `vmap`, and either's gradient rule under `vmap`.
Results run_derived(const BatchLevel& level, const Operator& op, Arguments arguments);

}  // namespace taper::detail

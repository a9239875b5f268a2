#include "taper/distributed/tensor_parallel.h"

#include "taper/distributed/dtensor.h"
#include "taper/distributed/parameters.h"
#include "taper/ops/linalg/matmul.h"
#include "taper/ops/pointwise/infix.h"

namespace taper::distributed {

using detail::replace_values;

ColumnParallelLinear::ColumnParallelLinear(const nn::Linear& layer, const Group& group,
                                           Features output)
    : Linear(layer.weight, layer.bias), group_(group), output_(output) {
  replace_values(weight, distribute_tensor(weight, group, {Shard{0}}));
  if (bias->defined()) replace_values(bias, distribute_tensor(bias, group, {Shard{0}}));
}

Tensor ColumnParallelLinear::operator()(const Tensor& x) const {
  const Tensor y = linear(from_local(x, group_, {Replicate()}), weight, bias);
  return output_ == Features::Whole ? full_tensor(y) : to_local(redistribute(y, {Shard{-1}}));
}

RowParallelLinear::RowParallelLinear(const nn::Linear& layer, const Group& group, Features input)
    : Linear(layer.weight, layer.bias), group_(group), input_(input) {
  replace_values(weight, distribute_tensor(weight, group, {Shard{1}}));
  if (bias->defined()) detail::take_first_ranks_values(bias, group);
}

Tensor RowParallelLinear::operator()(const Tensor& x) const {
  Shape sizes = x.sizes();
  if (!sizes.empty()) sizes.back() = weight->size(1);
  const Placement placement = input_ == Features::Whole ? Placement(Replicate()) : Shard{-1};
  const Tensor y = full_tensor(linear(from_local(x, group_, {placement}, sizes), weight));
  // Under autocast the matmul's result is narrower than the bias.
  return bias->defined() ? y + bias->to(y.dtype()) : y;
}

}  // namespace taper::distributed

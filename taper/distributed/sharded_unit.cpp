// A parameter without dimensions is not sharded, but travels like one of a single element.

#include "taper/distributed/sharded_unit.h"

#include "taper/distributed/collective.h"
#include "taper/distributed/layout.h"
#include "taper/ops/copy.h"
#include "taper/ops/creation.h"
#include "taper/ops/rearrange.h"
#include "taper/ops/views.h"

namespace taper::detail {
namespace {

/// The sizes of the longest shard.
Shape padded_shard(Shape sizes, int64_t ranks) {
  if (sizes.empty()) return {1};
  sizes[0] = longest_piece(sizes[0], ranks);
  return sizes;
}

}  // namespace

Tensor ShardedUnit::start_gather(const Tensors& shards) const {
  Tensors rows;
  for (size_t i = 0; i < shards.size(); ++i) {
    const SymInt length = numel(padded_shard(whole_sizes[i], group.size()));
    rows.push_back(padded_to(flatten(to(shards[i], whole_dtype)), 0, length));
  }
  return launch({.kind = Collective::Kind::AllGather, .group = group, .subject = path},
                unsqueeze(cat(rows), 0));
}

Tensors ShardedUnit::finish_gather(const Tensor& gathered) const {
  Tensors wholes;
  SymInt start = 0;
  for (const Shape& sizes : whole_sizes) {
    const SymInt length = numel(padded_shard(sizes, group.size()));
    const Tensor padded = clone(narrow(gathered, 1, start, length), MemoryFormat::Contiguous);
    wholes.push_back(view(narrow(flatten(padded), 0, 0, numel(sizes)), sizes));
    start += length;
  }
  return wholes;
}

Tensors ShardedUnit::scatter_gradients(const Tensors& gradients,
                                       const std::vector<bool>& needed) const {
  const int64_t ranks = group.size();
  Tensors sent;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!needed[i] || numel(whole_sizes[i]) == 0) continue;
    const Tensor grad = to(gradients[i], shard_dtype);
    sent.push_back(whole_sizes[i].empty() ? expand(grad, {ranks}) : grad);
  }
  const Collective scatter{Collective::Kind::ReduceScatter, group, distributed::ReduceOp::Mean, 0,
                           path};
  const Tensor means =
      sent.empty() ? zeros({1, 0}, shard_dtype) : launch(scatter, chunk_cat(sent, 0, ranks));

  Tensors shards(gradients.size());
  SymInt start = 0;
  for (size_t i = 0; i < shards.size(); ++i) {
    if (!needed[i]) continue;
    const Shape& whole = whole_sizes[i];
    const Shape sizes =
        whole.empty() ? whole : local_block(whole, group, {distributed::Shard{0}}).sizes;
    shards[i] = view(narrow(means, 1, start, numel(sizes)), sizes);
    start += numel(padded_shard(whole, ranks));
  }
  return shards;
}

}  // namespace taper::detail

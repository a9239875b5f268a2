// A parameter without dimensions is not sharded, but travels like one of a single element.

#include "taper/distributed/sharded_unit.h"

#include "taper/distributed/collective.h"
#include "taper/distributed/layout.h"
#include "taper/distributed/presence.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/rearrange.h"
#include "taper/ops/view/views.h"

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

std::vector<ShardedUnit::Scattered> ShardedUnit::scatter_gradients(
    const Gradients& grads, std::span<const bool> needed) const {
  const auto& [gradients, conditions] = grads;
  const int64_t ranks = group.size();
  Tensors sent;
  std::vector<int64_t> starts;
  std::vector<int64_t> present;
  int64_t end = 0;
  for (size_t i = 0; i < gradients.size(); ++i) {
    starts.push_back(end);
    if (!needed[i] || numel(whole_sizes[i]) == 0) continue;
    const int64_t length = numel(padded_shard(whole_sizes[i], ranks)).value();
    if (gradients[i].defined()) {
      const Tensor grad = present_gradient(to(gradients[i], shard_dtype));
      sent.push_back(whole_sizes[i].empty() ? expand(grad, {ranks}) : grad);
      // A rank whose shard is all padding must learn of an absence too.
      if (conditions[i].defined())
        sent.back() = where(conditions[i], chunk_cat({sent.back()}, 0, ranks), -0.0);
      present.push_back(end);
    } else {
      sent.push_back(absent_gradient(ranks * length, shard_dtype));
    }
    end += length;
  }
  Tensor means;
  if (sent.empty()) {
    means = zeros({1, 0}, shard_dtype);
  } else {
    const Tensor rows = chunk_cat(sent, 0, ranks);
    mark_present(rows, present);
    means = launch({Collective::Kind::ReduceScatter, group, distributed::ReduceOp::Mean, 0, path},
                   rows);
  }

  std::vector<Scattered> scattered(gradients.size());
  for (size_t i = 0; i < scattered.size(); ++i) {
    if (!needed[i]) continue;
    const Shape& whole = whole_sizes[i];
    const Shape sizes =
        whole.empty() ? whole : local_block(whole, group, {distributed::Shard{0}}).sizes;
    scattered[i].shard = view(narrow(means, 1, starts[i], numel(sizes)), sizes);
    if ((!gradients[i].defined() || conditions[i].defined()) && numel(whole) != 0)
      scattered[i].is_present = is_present(narrow(means, 1, starts[i], 1));
  }
  return scattered;
}

}  // namespace taper::detail

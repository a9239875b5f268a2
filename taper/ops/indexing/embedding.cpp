// Bags of embeddings, the gradient of a lookup, and one-hot rows.

#include "taper/ops/catalog.h"
#include "taper/ops/indexing/scatter_reduce.h"
#include "taper/ops/indexing/selection.h"
#include "taper/ops/reduction/search.h"

namespace taper {
using namespace detail;
namespace {

Tensor one_hot(const Tensor& x, SymInt classes) {
  if (always(classes == -1)) classes = item(amax(x)).to_int() + 1;
  return to(unsqueeze(checked_index(x, classes, IndexKind::Class), -1) == arange(classes),
            DType::Int64);
}

enum class BagMode : uint8_t { Sum, Mean, Max };

/// For each bag and feature, the first of the `rows` that is largest, or their number if none is.
Tensor largest_rows(const Tensor& rows, const Tensor& bags, const Shape& sizes) {
  const Tensor at = expand(unsqueeze(bags, 1), rows.sizes());
  const Tensor peaks = scatter_reduce(zeros(sizes, rows.dtype()), 0, at, rows, "amax", false);
  const Tensor candidates =
      where((rows == gather(peaks, 0, at)) | isnan(rows), positions_along(rows, 0), rows.size(0));
  return scatter_reduce(full(sizes, rows.size(0), DType::Int64), 0, at, candidates, "amin", true);
}

/// Gives the bags' values, each index's bag, the bags' sizes, and the rows of their maxima.
Tensors embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                      bool scale_grad_by_freq, BagMode mode, bool /*sparse*/, const Tensor& factors,
                      bool include_last_offset, const std::optional<SymInt>& padding_row) {
  if (scale_grad_by_freq) fail<ValueError>("scale_grad_by_freq is unsupported.");
  if (mode > BagMode::Max) fail<ValueError>("the mode must be 0 (sum), 1 (mean) or 2 (max).");
  if (factors.defined() && mode != BagMode::Sum) fail<ValueError>("only sums take weights.");
  check_rank(indices, "the tensor of indices", 1, 1);
  check_rank(offsets, "the tensor of offsets", 1, 1);
  const SymInt count = offsets.size(0) - int{include_last_offset};
  const Tensor owners = insertion_points(offsets, arange(indices.size(0)), true) - 1;
  // One more bag takes what belongs to none.
  const Tensor bags = padding_row ? where(indices == *padding_row, count, owners) : owners;
  const auto kept = [&](const Tensor& all) { return narrow(all, 0, 0, count); };
  Tensor rows = widen(embedding(weight, indices));
  if (factors.defined()) rows = rows * view(factors, {indices.size(0), 1});
  const Shape sizes = {count + 1, weight.size(1)};
  const Tensor lengths =
      kept(index_add(zeros({count + 1}, DType::Int64), 0, bags, ones_like(bags)));
  if (mode == BagMode::Max) {
    const Tensor chosen = kept(largest_rows(detach(rows), bags, sizes));
    return {to(gather(pad(rows, {0, 0, 0, 1}), 0, chosen), weight.dtype()), owners, lengths,
            index(pad(indices, {0, 1}), {chosen})};
  }
  Tensor totals = kept(index_add(zeros(sizes, rows.dtype()), 0, bags, rows));
  if (mode == BagMode::Mean) totals = totals / unsqueeze(clamp(lengths, 1), 1);
  return {converted(totals, weight.dtype(), true, {}), owners, lengths, zeros_like(lengths)};
}

Tensor embedding_dense_backward(const Tensor& grad, const Tensor& indices, const SymInt& rows,
                                const SymInt& padding_row, bool scale_grad_by_freq) {
  const Tensor at = flatten(indices);
  Tensor terms = reshape(widen(grad), {at.size(0), grad.size(-1)});
  if (scale_grad_by_freq) {
    const Tensor counts = index_add(zeros({rows}, at.dtype()), 0, at, ones_like(at));
    terms = terms / unsqueeze(index_select(counts, 0, at), 1);
  }
  terms = where(unsqueeze(at == padding_row, 1), 0, terms);
  return to(index_add(zeros({rows, grad.size(-1)}, terms.dtype()), 0, at, terms), grad.dtype());
}

}  // namespace

void detail::register_embedding(Registry& registry) {
  Catalog catalog(registry);
  catalog.add(
      "aten::embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, "
      "bool scale_grad_by_freq=False, int mode=0, bool sparse=False, "
      "Tensor? per_sample_weights=None, bool include_last_offset=False, int? padding_idx=None) "
      "-> (Tensor, Tensor, Tensor, Tensor)",
      [](const Tensor& weight, const Tensor& indices, const Tensor& offsets, bool scale,
         BagMode mode, bool sparse, const Tensor& factors, bool include_last,
         std::optional<SymInt> padding) {
        if (padding && *padding < 0) *padding += weight.size(0);
        return embedding_bag(weight, indices, offsets, scale, mode, sparse, factors, include_last,
                             padding);
      });
  catalog.add(
      "aten::_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, "
      "bool scale_grad_by_freq=False, int mode=0, bool sparse=False, "
      "Tensor? per_sample_weights=None, bool include_last_offset=False, int padding_idx=-1) "
      "-> (Tensor, Tensor, Tensor, Tensor)",
      embedding_bag);
  catalog.add(
      "aten::embedding_dense_backward(Tensor grad_output, Tensor indices, SymInt num_weights, "
      "SymInt padding_idx, bool scale_grad_by_freq) -> Tensor",
      embedding_dense_backward);
  catalog.add("aten::one_hot(Tensor self, int num_classes=-1) -> Tensor", one_hot);
}

}  // namespace taper

#include "taper/ops/functions/layers.h"

#include "taper/ops/ops.h"
#include "taper/ops/support.h"

namespace taper {
namespace {

using detail::fail;

Tensor drop_channels(const Tensor& x, int64_t rank, double p, bool training) {
  if (x.dim() != rank + 1 && x.dim() != rank + 2) {
    fail<ShapeError>("dropout{}d: the input {} must have {} or {} dimensions.", rank, x.sizes(),
                     rank + 1, rank + 2);
  }
  if (x.dim() == rank + 2) return dropout2d(x, p, training);
  return squeeze(dropout2d(unsqueeze(x, 0), p, training), 0);
}

}  // namespace

Tensor dropout1d(const Tensor& x, double p, bool training) {
  return drop_channels(x, 1, p, training);
}
Tensor dropout3d(const Tensor& x, double p, bool training) {
  return drop_channels(x, 3, p, training);
}

Tensor normalize(const Tensor& x, double p, const Dims& dims, double eps) {
  return x / clamp(vector_norm(x, p, dims, KeepDim::Yes), eps);
}

Tensor local_response_norm(const Tensor& x, int64_t size, double alpha, double beta, double k) {
  if (x.dim() < 3) {
    fail<ShapeError>("local_response_norm: the input {} must have at least 3 dimensions.",
                     x.sizes());
  }
  if (size < 1) fail<ValueError>("local_response_norm: size is {}, but must be positive.", size);
  const Tensor squares = pad(square(movedim(x, 1, -1)), {size / 2, (size - 1) / 2});
  const Tensor means = movedim(mean(unfold(squares, -1, size, 1), -1), -1, 1);
  return x / pow((means * alpha) + k, beta);
}

Tensor embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                     const EmbeddingBagOptions& options) {
  const Tensor& factors = options.per_sample_weights;
  if (indices.dim() != (offsets.defined() ? 1 : 2)) {
    fail<ShapeError>(
        "embedding_bag: the indices {} must be a vector with offsets, or a matrix without.",
        indices.sizes());
  }
  if (factors.defined() && !detail::expect_equal(factors.sizes(), indices.sizes())) {
    fail<ShapeError>("embedding_bag: per_sample_weights {} must have the sizes of the indices {}.",
                     factors.sizes(), indices.sizes());
  }
  if (const auto row = options.padding_idx;
      row && !detail::expect((*row >= -weight.size(0)) & (*row < weight.size(0)))) {
    fail<IndexError>("embedding_bag: padding_idx {} is not one of the {} rows.", *row,
                     weight.size(0));
  }
  const DefaultDevice device(indices.device());
  const Tensor starts =
      offsets.defined() ? offsets : arange(indices.size(0), indices.dtype()) * indices.size(1);
  return detail::call_named(
      "embedding_bag.padding_idx",
      {weight, flatten(indices), starts, false, options.mode, false,
       factors.defined() ? flatten(factors) : factors,
       options.include_last_offset && offsets.defined(), options.padding_idx});
}

}  // namespace taper

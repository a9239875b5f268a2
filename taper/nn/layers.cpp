#include "taper/nn/layers.h"

#include "taper/core/base/fail.h"
#include "taper/nn/initialization.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/functions/activation.h"
#include "taper/ops/indexing/indexing.h"
#include "taper/ops/linalg/matmul.h"
#include "taper/ops/nn/normalization.h"
#include "taper/ops/random/random.h"

namespace taper::nn {

using detail::fail;
using detail::filled_if;
using detail::uniform_by_fan_in;

namespace {

Tensor initial_table(int64_t rows, int64_t features, const EmbeddingOptions& options) {
  Tensor table = randn({rows, features}, options.dtype);
  if (const auto row = options.padding_idx) {
    if (*row < -rows || *row >= rows) {
      fail<IndexError>("Embedding: padding_idx {} is not one of the {} rows", *row, rows);
    }
    table.select(0, *row).zero_();
  }
  return table;
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : weight(register_parameter(
          "weight", uniform_by_fan_in({out_features, in_features}, in_features, options.dtype))),
      bias(register_parameter(
          "bias", options.bias ? uniform_by_fan_in({out_features}, in_features, options.dtype)
                               : Tensor())) {}

Linear::Linear(const Tensor& weight, const Tensor& bias)
    : weight(register_parameter("weight", weight, RequiresGrad{weight.requires_grad()})),
      bias(register_parameter("bias", bias, RequiresGrad{bias.defined() && bias.requires_grad()})) {
}

Tensor Linear::operator()(const Tensor& x) const { return linear(x, weight, bias); }

Bilinear::Bilinear(int64_t in1_features, int64_t in2_features, int64_t out_features,
                   const LinearOptions& options)
    : weight(
          register_parameter("weight", uniform_by_fan_in({out_features, in1_features, in2_features},
                                                         in1_features, options.dtype))),
      bias(register_parameter(
          "bias", options.bias ? uniform_by_fan_in({out_features}, in1_features, options.dtype)
                               : Tensor())) {}

Tensor Bilinear::operator()(const Tensor& a, const Tensor& b) const {
  return bilinear(a, b, weight, bias);
}

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : weight(register_parameter("weight", initial_table(num_embeddings, embedding_dim, options))),
      padding_idx_(options.padding_idx) {
  if (padding_idx_ && *padding_idx_ < 0) *padding_idx_ += num_embeddings;
}

Tensor Embedding::operator()(const Tensor& indices) const {
  return embedding(weight, indices, padding_idx_);
}

EmbeddingBag::EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim,
                           const EmbeddingBagOptions& options)
    : weight(register_parameter("weight", initial_table(num_embeddings, embedding_dim,
                                                        {options.padding_idx, options.dtype}))),
      options_(options) {}

Tensor EmbeddingBag::operator()(const Tensor& indices, const Tensor& offsets,
                                const Tensor& per_sample_weights) const {
  return embedding_bag(
      weight, indices, offsets,
      {options_.mode, per_sample_weights, options_.include_last_offset, options_.padding_idx});
}

PReLU::PReLU(int64_t num_parameters, double init, DType dtype)
    : weight(register_parameter("weight", full({num_parameters}, init, dtype))) {}

Tensor PReLU::operator()(const Tensor& x) const { return prelu(x, weight); }

LayerNorm::LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options)
    : weight(register_parameter(
          "weight", filled_if(options.elementwise_affine, normalized_shape, 1, options.dtype))),
      bias(register_parameter("bias", filled_if(options.elementwise_affine && options.bias,
                                                normalized_shape, 0, options.dtype))),
      normalized_shape_(normalized_shape),
      eps_(options.eps) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  return layer_norm(x, normalized_shape_, weight, bias, eps_);
}

RMSNorm::RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options)
    : weight(register_parameter(
          "weight", filled_if(options.elementwise_affine, normalized_shape, 1, options.dtype))),
      normalized_shape_(normalized_shape),
      eps_(options.eps) {}

Tensor RMSNorm::operator()(const Tensor& x) const {
  return rms_norm(x, normalized_shape_, weight, eps_);
}

Dropout::Dropout(double p) : p_(p) {
  if (!(p >= 0 && p <= 1)) fail<ValueError>("Dropout: the probability {} is not in [0, 1]", p);
}

Tensor Dropout::operator()(const Tensor& x) const { return dropout(x, p_, is_training()); }

}  // namespace taper::nn

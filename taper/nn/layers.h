#pragma once

// The basic layers, with PyTorch's parameter names and initialization.

#include <cstdint>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"

TAPER_API_BEGIN

namespace taper::nn {

struct LinearOptions {
  bool bias = true;
  DType dtype = DType::Float32;
};

/// `linear`. Weight and bias start uniform within ±1 / sqrt(in_features).
class Linear : public Layer {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  /// Takes these parameters as they are. `bias` may be undefined.
  Linear(const Tensor& weight, const Tensor& bias);

  Tensor operator()(const Tensor& x) const override;

  Attribute weight;  // [out_features, in_features]
  Attribute bias;
};

struct EmbeddingOptions {
  /// A row that starts as zeros and gets no gradient.
  std::optional<int64_t> padding_idx;
  DType dtype = DType::Float32;
};

/// `embedding`. The rows start standard normal.
class Embedding : public Layer {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});

  Tensor operator()(const Tensor& indices) const override;

  Attribute weight;  // [num_embeddings, embedding_dim]

 private:
  std::optional<int64_t> padding_idx_;
};

struct LayerNormOptions {
  double eps = 1e-5;
  /// Without it there is neither a weight nor a bias.
  bool elementwise_affine = true;
  bool bias = true;
  DType dtype = DType::Float32;
};

/// `layer_norm` over the last dimensions, as in `LayerNorm(width)` or `LayerNorm({rows, columns})`.
class LayerNorm : public Layer {
 public:
  explicit LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options = {});
  explicit LayerNorm(int64_t features, const LayerNormOptions& options = {})
      : LayerNorm(Shape{features}, options) {}

  Tensor operator()(const Tensor& x) const override;

  Attribute weight;
  Attribute bias;

 private:
  Shape normalized_shape_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps;
  bool elementwise_affine = true;
  DType dtype = DType::Float32;
};

/// `rms_norm` over the last dimensions.
class RMSNorm : public Layer {
 public:
  explicit RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options = {});
  explicit RMSNorm(int64_t features, const RMSNormOptions& options = {})
      : RMSNorm(Shape{features}, options) {}

  Tensor operator()(const Tensor& x) const override;

  Attribute weight;

 private:
  Shape normalized_shape_;
  std::optional<double> eps_;
};

/// `dropout` while training, and nothing after `eval()`.
class Dropout : public Layer {
 public:
  explicit Dropout(double p = 0.5);

  Tensor operator()(const Tensor& x) const override;

 private:
  double p_;
};

}  // namespace taper::nn

TAPER_API_END

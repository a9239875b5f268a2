#pragma once

// The basic layers, with PyTorch's parameter names and initialization.

#include <cstdint>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"
#include "taper/ops/functions/layers.h"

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

/// `bilinear`. Weight and bias start uniform within ±1 / sqrt(in1_features).
class Bilinear : public Module {
 public:
  Bilinear(int64_t in1_features, int64_t in2_features, int64_t out_features,
           const LinearOptions& options = {});

  Tensor operator()(const Tensor& a, const Tensor& b) const;

  Attribute weight;  // [out_features, in1_features, in2_features]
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

/// Those of `embedding_bag`, and the layer's own.
struct EmbeddingBagOptions {
  EmbeddingBagMode mode = EmbeddingBagMode::Mean;
  bool include_last_offset = false;
  std::optional<int64_t> padding_idx;
  DType dtype = DType::Float32;
};

/// `embedding_bag`. The rows start as those of an Embedding.
class EmbeddingBag : public Module {
 public:
  EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim,
               const EmbeddingBagOptions& options = {});

  Tensor operator()(const Tensor& indices, const Tensor& offsets = {},
                    const Tensor& per_sample_weights = {}) const;

  Attribute weight;  // [num_embeddings, embedding_dim]

 private:
  EmbeddingBagOptions options_;
};

/// `prelu`, with one learned slope or one for each channel.
class PReLU : public Layer {
 public:
  explicit PReLU(int64_t num_parameters = 1, double init = 0.25, DType dtype = DType::Float32);

  Tensor operator()(const Tensor& x) const override;

  Attribute weight;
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

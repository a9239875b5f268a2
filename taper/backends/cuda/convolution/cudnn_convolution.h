#pragma once

#include <memory>

#include "taper/backends/cuda/convolution/cudnn_api.h"
#include "taper/backends/cuda/vendor_library.h"
#include "taper/ops/nn/convolution_primitives.h"
#include "taper/runtime/library.h"

namespace taper::detail::cuda::cudnn {

/// Opens cuDNN on first use.
bool is_present();

struct Problem {
  ConvolutionPart part;
  /// Of one to three dimensions, with the same padding on both sides.
  ConvolutionSpec spec;
  DType dtype;
  // None is empty, and each has fewer than 2^31 elements.
  Dims input;
  Dims weight;
  Dims output;
};

/// cuDNN's kernel for a problem whose three tensors are dense in one format.
class Plan {
 public:
  /// Null if there is none. Throws DeviceError without cuDNN.
  static std::shared_ptr<const Plan> find(const Problem& problem, Format format);

  Plan(const Problem& problem, Format format);

  /// The operands are in the operator's order. All are aligned to 16 bytes.
  void run(const std::byte* a, const std::byte* b, std::byte* result) const;

 private:
  void choose_algorithm();

  ConvolutionPart part_;
  DType dtype_;
  Descriptor input_;
  Descriptor weight_;
  Descriptor output_;
  Descriptor convolution_;
  // The functions of the part, and the descriptors in their order.
  PartApi functions_{};
  std::array<void*, 3> layouts_{};
  std::optional<Algorithm> algorithm_;
  size_t workspace_bytes_ = 0;
};

}  // namespace taper::detail::cuda::cudnn

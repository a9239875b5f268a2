#pragma once

// Winograd's 3 x 3 convolution. Patches of 2 x 2 outputs take 16 multiplications instead of 36, and
// round up to twice as much as a plain sum. Patches of 4 x 4 take 36 instead of 144 but round far
// more, so only frozen weights use them.

#include "taper/backends/cpu/convolution/patches.h"
#include "taper/backends/cpu/convolution/winograd_review.h"
#include "taper/ops/nn/convolution_primitives.h"

namespace taper::detail::cpu {

/// Computes the output or one gradient from the other two tensors: it transforms both, multiplies
/// them point by point, and transforms the result back.
class Winograd {
 public:
  /// Compiles the transforms for the selected instruction set. `patch_side` is 2 or 4.
  Winograd(const Tiles& tiles, ConvolutionPart result, int64_t patch_side);

  /// `before` is the padding. For the input it may be at most 2, on either side. Returns false if
  /// it meets an infinity or a NaN, which it would spread, or outliers that swamp more results than
  /// it repairs. The result is then incomplete.
  bool run(const Dims& before, const RawTensor& input, const RawTensor& weight,
           const RawTensor& output, int threads) const;

 private:
  class Spreading;
  class Weighing;

  static constexpr int64_t taps = 9;
  static constexpr int64_t item = sizeof(float);

  /// How the strips are shared out. All patches of a *round* are transformed before any is
  /// multiplied, and the threads of a *team* work on one round together.
  struct Rounds {
    Rounds(const Patching& patching, const Shape& weight, int threads);

    StripRange operator[](int64_t round) const { return all.part(round, count); }

    StripRange all;
    int teams = 1;
    int team_size = 1;
    int64_t count = 1;
    int64_t most_strips = 0;  // In one round.
  };

  bool weight_grad(const Dims& before, const RawTensor& input, const RawTensor& weight,
                   const RawTensor& output, int threads, WinogradReview& review) const;
  bool forward_or_input_grad(const Dims& before, const RawTensor& source, const RawTensor& weight,
                             const RawTensor& target, int threads, WinogradReview& review) const;

  const SquareTransform& to_left() const { return transforms_[0]; }
  const SquareTransform& to_right() const { return transforms_[1]; }
  const SquareTransform& to_result() const { return transforms_[2]; }

  const Tiles& tiles_;
  ConvolutionPart result_;
  int64_t patch_side_;
  std::vector<SquareTransform> transforms_;
};

/// Does what `convolve_on_tiles` does, or returns false: if this way would not be faster, or if it
/// would not be accurate for these numbers.
bool try_winograd(ConvolutionPart result, const ConvolutionSpec& convolution,
                  const RawTensor& input, const RawTensor& weight, const RawTensor& output,
                  int threads);

}  // namespace taper::detail::cpu

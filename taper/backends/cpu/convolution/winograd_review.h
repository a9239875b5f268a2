#pragma once

// Detects catastrophic cancellation in Winograd's method. The method forms terms that are not part
// of a result, and cancels them afterwards. Where those are large, their rounding errors swamp the
// result: beside a no-data value, or where a large number meets a zero. Such a result is far
// smaller than the points that it came from. So is one whose own terms happen to cancel, and only
// the direct sum tells the two apart.
//
// Large terms may also cancel within a point, in the sum over channels. So the largest magnitudes
// of the squares and of the filters are multiplied and summed too, as if they were one more point.

#include <array>
#include <atomic>

#include "taper/backends/cpu/library.h"
#include "taper/ops/nn/convolution_primitives.h"

namespace taper::detail::cpu {

/// Checks the doubtful results of one call, and repairs them. Any number of threads may use it at
/// once.
class WinogradReview {
 public:
  using Position = std::array<int64_t, 4>;
  /// Which swamped results are replaced by their direct sums: those whose terms are all zero, or
  /// all. Any other makes the call start again by another method.
  enum class Repairs : bool { Zeros, All };

  WinogradReview(ConvolutionPart result, const Dims& before, const RawTensor& input,
                 const RawTensor& weight, const RawTensor& output, Repairs repairs);

  /// `value` is the result at `position`, from points whose magnitudes add up to `points`. Returns
  /// false if the call should start again by another method. Whether any result of a call does so
  /// does not depend on their order.
  bool settle(const Position& position, float points, float& value);

 private:
  ConvolutionPart result_;
  const Dims& before_;
  const RawTensor& input_;
  const RawTensor& weight_;
  const RawTensor& output_;
  Repairs repairs_;
  std::atomic<int64_t> terms_left_;
};

}  // namespace taper::detail::cpu

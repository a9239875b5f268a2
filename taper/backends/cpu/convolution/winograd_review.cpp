#include "taper/backends/cpu/convolution/winograd_review.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace taper::detail::cpu {
namespace {

// A result is sound if its terms' magnitudes add up to this share of its points'.
constexpr double least_share_of_terms = 1.0 / 256;
// Adding a term here takes as long as so many on tiles.
constexpr int64_t cost_of_reviewed_term = 32;
constexpr int64_t fewest_reviewed_terms = 1 << 16;

/// What is left of a tensor at one position of its first or second dimension.
struct Volume {
  Volume(const RawTensor& tensor, int dim, int64_t position)
      : data(reinterpret_cast<const float*>(tensor.data) +
             (position * tensor.type.strides[dim].value())) {
    for (int d = 0; d < 3; ++d) {
      sizes[d] = tensor.type.sizes[d < dim ? d : d + 1].value();
      strides[d] = tensor.type.strides[d < dim ? d : d + 1].value();
    }
  }

  Volume turned_around() const {
    Volume turned = *this;
    turned.data = at(0, sizes[1] - 1, sizes[2] - 1);
    turned.strides = {strides[0], -strides[1], -strides[2]};
    return turned;
  }

  const float* at(int64_t plane, int64_t row, int64_t column) const {
    return data + (plane * strides[0]) + (row * strides[1]) + (column * strides[2]);
  }

  const float* data;
  std::array<int64_t, 3> sizes = {};
  std::array<int64_t, 3> strides = {};
};

struct PlainSum {
  /// Lays the corner of `moved` on a row and a column of `still`, and adds the products until their
  /// magnitudes are `enough`.
  PlainSum(const Volume& moved, const Volume& still, int64_t top, int64_t left, double enough) {
    const int64_t end_row = std::min(moved.sizes[1], still.sizes[1] - top);
    const int64_t column = std::max<int64_t>(-left, 0);
    const int64_t count = std::min(moved.sizes[2], still.sizes[2] - left) - column;
    for (int64_t plane = 0; plane < moved.sizes[0] && count > 0; ++plane) {
      for (int64_t row = std::max<int64_t>(-top, 0); row < end_row; ++row) {
        const float* a = moved.at(plane, row, column);
        const float* b = still.at(plane, top + row, left + column);
        if (constexpr std::integral_constant<int64_t, 1> one;
            moved.strides[2] == 1 && still.strides[2] == 1) {
          add(a, one, b, one, count);
        } else {
          add(a, moved.strides[2], b, still.strides[2], count);
        }
        if (magnitude > enough) return;
      }
    }
  }

  void add(const float* a, auto a_stride, const float* b, auto b_stride, int64_t count) {
    float sum = 0;
    float magnitudes = 0;
#pragma omp simd reduction(+ : sum, magnitudes)
    for (int64_t i = 0; i < count; ++i) {
      const float term = a[i * a_stride] * b[i * b_stride];
      sum += term;
      magnitudes += std::abs(term);
    }
    value += sum;
    magnitude += magnitudes;
    terms += count;
  }

  double value = 0;
  double magnitude = 0;
  int64_t terms = 0;
};

}  // namespace

WinogradReview::WinogradReview(ConvolutionPart result, const Dims& before, const RawTensor& input,
                               const RawTensor& weight, const RawTensor& output, Repairs repairs)
    : result_(result),
      before_(before),
      input_(input),
      weight_(weight),
      output_(output),
      repairs_(repairs),
      terms_left_(fewest_reviewed_terms +
                  (numel(output.type.sizes).value() / cost_of_reviewed_term *
                   (numel(weight.type.sizes).value() / weight.type.sizes[0].value()))) {}

bool WinogradReview::settle(const Position& position, float points, float& value) {
  const auto [outer, channel, row, column] = position;
  const double enough = points * least_share_of_terms;
  const PlainSum sum =
      result_ == ConvolutionPart::Output ? PlainSum({weight_, 0, channel}, {input_, 0, outer},
                                                    row - before_[0], column - before_[1], enough)
      : result_ == ConvolutionPart::Input
          ? PlainSum(Volume(weight_, 1, channel).turned_around(), {output_, 0, outer},
                     row + before_[0] - 2, column + before_[1] - 2, enough)
          : PlainSum({output_, 1, outer}, {input_, 1, channel}, row - before_[0],
                     column - before_[1], enough);
  if (terms_left_.fetch_sub(sum.terms, std::memory_order_relaxed) < sum.terms) return false;
  if (sum.magnitude > enough) return true;
  value = static_cast<float>(sum.value);
  return repairs_ == Repairs::All || sum.magnitude == 0;
}

}  // namespace taper::detail::cpu

#include "taper/backends/cpu/convolution/winograd.h"

#include <array>

#include "taper/core/base/fail.h"

namespace taper::detail::cpu {
namespace winograd {
namespace {

using Coefficients = SquareTransform::Coefficients;
using Part = ConvolutionPart;

// A thread works alone if its second-level cache can hold most of the filters and of a round.
constexpr int64_t most_private_filter_bytes = 1 << 20;
constexpr int64_t private_round_patches = 48;
constexpr int64_t shared_round_patches = 128;
// Transformed filters are larger, and with fewer patches making or reading them takes longer than
// the arithmetic that they save.
constexpr int64_t fewest_small_patches = 16;
constexpr int64_t fewest_large_patches = 32;
// What the multiplications must shrink by to pay for the transforms. A plain sum has to pack the
// filters too, unless they are frozen.
constexpr double least_saving_of_small_patches = 1.4;
constexpr double least_saving_of_small_frozen_patches = 1.5;
constexpr double least_saving_of_large_patches = 1.8;
// A result that has cancelled more than this is reviewed. With ordinary numbers, about one in a
// thousand has.
constexpr float most_cancellation_in_small_patches = 1 << 11;
constexpr float most_cancellation_in_large_patches = 1 << 15;
// An outlier that cancels in the sum over channels is missing from the points, but not from the
// product of the bounds. These keep that product below the points of ordinary numbers.
constexpr float weight_of_bound_in_small_patches = 1.0F / 8;
constexpr float weight_of_bound_in_large_patches = 1;

struct Scheme {
  Coefficients input, filter, output;
};

/// From interpolation at 0, 1, -1 and infinity, and for the larger patch also at 2 and -2.
Scheme scheme_for(int64_t patch_side) {
  if (patch_side == 2) {
    return {{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}},
            {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
            {{1, 1, 1, 0}, {0, 1, -1, -1}}};
  }
  ensure(patch_side == 4, "a patch has a side of 2 or 4");
  return {{{4, 0, -5, 0, 1, 0},
           {0, -4, -4, 1, 1, 0},
           {0, 4, -4, -1, 1, 0},
           {0, -2, -1, 2, 1, 0},
           {0, 2, -1, -2, 1, 0},
           {0, 4, 0, -5, 0, 1}},
          {{1. / 4, 0, 0},
           {-1. / 6, -1. / 6, -1. / 6},
           {-1. / 6, 1. / 6, -1. / 6},
           {1. / 24, 1. / 12, 1. / 6},
           {1. / 24, -1. / 12, 1. / 6},
           {0, 0, 1}},
          {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}};
}

Coefficients transposed(const Coefficients& m) {
  Coefficients turned(m[0].size());
  for (const std::vector<double>& row : m) {
    for (size_t i = 0; i < row.size(); ++i) turned[i].push_back(row[i]);
  }
  return turned;
}

template <Part result, int64_t patch_side>
const Winograd& made_once() {
  static const Winograd method(Tiles::of(DType::Float32), result, patch_side);
  return method;
}

bool applies(Part result, const ConvolutionSpec& convolution, const TensorType& weight) {
  const auto& [stride, before, after, dilation] = convolution.sliding;
  const auto suits = [&](int64_t pad) { return pad >= 0 && (pad <= 2 || result != Part::Input); };
  return weight.dtype == DType::Float32 && convolution.groups == 1 && stride == Dims{1, 1} &&
         dilation == Dims{1, 1} && weight.sizes[2] == 3 && weight.sizes[3] == 3 &&
         std::ranges::all_of(before, suits) && std::ranges::all_of(after, suits);
}

/// Whether patches of this side save at least `factor` in multiplications. A plain sum skips the
/// padding, and patches at the edge are partly wasted.
bool saves(double factor, const Shape& cut, const Shape& other, int64_t patch_side) {
  const Patching patching(cut, patch_side);
  int64_t plain = cut[0].value();
  for (const int d : {2, 3}) {
    const int64_t padding = std::max<int64_t>(cut[d].value() + 2 - other[d].value(), 0);
    plain *= std::max<int64_t>((3 * cut[d].value()) - padding, 0);
  }
  return patching.patches() >= (patch_side == 2 ? fewest_small_patches : fewest_large_patches) &&
         factor * static_cast<double>(patching.points() * patching.patches()) <=
             static_cast<double>(plain);
}

}  // namespace
}  // namespace winograd

Winograd::Winograd(const Tiles& tiles, ConvolutionPart result, int64_t patch_side)
    : tiles_(tiles), result_(result), patch_side_(patch_side) {
  const auto [input, filter, output] = winograd::scheme_for(patch_side);
  const bool is_weight = result == ConvolutionPart::Weight;
  const std::array<SquareTransform::Recipe, 3> recipes = {
      {{.m = input, .makes_bounds = true},
       {.m = is_weight ? winograd::transposed(output) : filter, .makes_bounds = true},
       {is_weight ? winograd::transposed(filter) : output,
        patch_side == 2 ? winograd::most_cancellation_in_small_patches
                        : winograd::most_cancellation_in_large_patches,
        false,
        patch_side == 2 ? winograd::weight_of_bound_in_small_patches
                        : winograd::weight_of_bound_in_large_patches}}};
  std::vector<loop::Kernel> kernels;
  for (const auto& recipe : recipes) kernels.push_back(SquareTransform::kernel_for(recipe));
  for (auto& code : compile_kernels(kernels))
    transforms_.emplace_back(recipes[transforms_.size()], std::move(code));
}

Winograd::Rounds::Rounds(const Patching& patching, const Shape& weight, int threads)
    : all{0, patching.strips} {
  const int64_t filter_bytes =
      patching.points() * weight[0].value() * weight[1].value() * int64_t{sizeof(float)};
  const auto rounds_of = [&](int64_t patches) {
    return ceil_div(patching.strips, ceil_div(patches, patching.strip_length));
  };
  count = rounds_of(winograd::private_round_patches);
  if (filter_bytes <= winograd::most_private_filter_bytes && count >= threads) {
    teams = threads;
    count = std::min(round_up(count, threads), patching.strips);
  } else {
    team_size = threads;
    count = rounds_of(winograd::shared_round_patches);
  }
  most_strips = ceil_div(patching.strips, count);
}

bool Winograd::run(const Dims& before, const RawTensor& input, const RawTensor& weight,
                   const RawTensor& output, int threads) const {
  // In a large patch an outlier harms many results, and more than are found doubtful.
  using enum WinogradReview::Repairs;
  WinogradReview review(result_, before, input, weight, output, patch_side_ == 2 ? All : Zeros);
  if (result_ == ConvolutionPart::Weight)
    return weight_grad(before, input, weight, output, threads, review);
  if (result_ == ConvolutionPart::Output)
    return forward_or_input_grad(before, input, weight, output, threads, review);
  return forward_or_input_grad({2 - before[0], 2 - before[1]}, output, weight, input, threads,
                               review);
}

bool try_winograd(ConvolutionPart result, const ConvolutionSpec& convolution,
                  const RawTensor& input, const RawTensor& weight, const RawTensor& output,
                  int threads) {
  using winograd::made_once;
  using enum ConvolutionPart;
  if (!winograd::applies(result, convolution, weight.type)) return false;
  const auto saves = [&](double factor, int64_t patch_side) {
    return result == Input
               ? winograd::saves(factor, input.type.sizes, output.type.sizes, patch_side)
               : winograd::saves(factor, output.type.sizes, input.type.sizes, patch_side);
  };
  const auto run = [&](const Winograd& method) {
    return method.run(convolution.sliding.before, input, weight, output, threads);
  };
  const bool is_frozen = weight.packed_forms != nullptr;
  if (result == Output && is_frozen && saves(winograd::least_saving_of_large_patches, 4) &&
      run(made_once<Output, 4>())) {
    return true;
  }
  const double least_saving = is_frozen ? winograd::least_saving_of_small_frozen_patches
                                        : winograd::least_saving_of_small_patches;
  if (!saves(least_saving, 2)) return false;
  return run(result == Input    ? made_once<Input, 2>()
             : result == Output ? made_once<Output, 2>()
                                : made_once<Weight, 2>());
}

}  // namespace taper::detail::cpu

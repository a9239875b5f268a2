#include "taper/backends/cpu/convolution/onednn_convolution.h"

#include <limits>

#include "taper/ops/ops.h"
#include "tests/backends/cpu/convolution_trial.h"
#include "tests/support/expect.h"

namespace taper::detail::cpu {
namespace {

TEST(OneDnnConvolution, matches_integer_convolutions_however_it_is_cut_and_filled_up) {
  const std::vector<Geometry> geometries = {
      {{35, 2, 5, 4}, {3, 2, 3, 3}, {{{1, 1}, {1, 1}, {1, 1}, {1, 1}}}},  // Only the batch is cut.
      {{1, 3, 37, 35}, {5, 3, 7, 3}, {{{2, 1}, {3, 0}, {3, 2}, {1, 2}}}},
      {{2, 96, 6, 7}, {96, 1, 3, 3}, {{{1, 2}, {1, 1}, {1, 1}, {1, 1}}, 96}},  // So are the groups.
      {{1, 2, 35, 8}, {19, 2, 3, 3}, {{{1, 1}, {1, 1}, {1, 1}, {1, 1}}}},
      {{1, 96, 4, 35}, {96, 1, 2, 3}, {{{1, 1}, {0, 1}, {0, 1}, {1, 1}}, 96}},
      {{2, 48, 33}, {12, 8, 2}, {{{1}, {0}, {1}, {1}}, 6}},
      {{2, 2, 211}, {3, 2, 2}, {{{5}, {7}, {0}, {1}}}},  // Some inputs are not read.
      {{1, 1, 67}, {1, 1, 3}, {{{1}, {40}, {40}, {40}}}},
      {{1, 2, 3, 41, 2}, {4, 1, 2, 3, 2}, {{{1, 3, 1}, {1, 1, 0}, {0, 1, 1}, {1, 2, 2}}, 2}},
  };
  for (const Geometry& geometry : geometries) {
    for (const ConvolutionPart result : all_parts) {
      expect_exact(geometry, DType::Float32, result, [&](const auto& parts, int threads) {
        convolve_with_onednn(result, geometry.convolution, parts[0], parts[1], parts[2], threads);
      });
    }
  }
}

TEST(OneDnnConvolution, the_zeros_that_fill_a_piece_turn_no_infinity_into_nan) {
  const ConvolutionSpec convolution{{{1}, {0}, {0}, {1}}};
  const Tensor input = ones({1, 1, 67});
  fill_(select(input, 2, -1), test::inf);
  const Tensor output = ones({1, 1, 65});
  test::expect_values(convolution.weight(input, output, {1, 1, 3}), {65, 65, test::inf});
  const Tensor weight = tensor({1.0, 1.0, test::inf}, Shape{1, 1, 3});
  test::expect_values(slice(convolution.input(output, weight, input.sizes()), 2, 0, 3),
                      {1, 2, test::inf});
}

}  // namespace
}  // namespace taper::detail::cpu

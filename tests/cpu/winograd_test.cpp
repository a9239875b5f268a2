#include "taper/cpu/winograd.h"

#include <limits>

#include "taper/ops/ops.h"
#include "tests/cpu/correlation_trial.h"
#include "tests/cpu/kernel_trial.h"

namespace taper::detail::cpu {
namespace {

TAPER_TEST_EACH_ISA(WinogradMethod);

Geometry three_by_three(const Shape& input, int64_t filters, const Dims& before,
                        const Dims& after) {
  return {input, {filters, input[1], 3, 3}, {{{1, 1}, before, after, {1, 1}}}};
}

// The coefficients of the small patches are halves, so whole numbers come out exactly.
TEST_P(WinogradMethod, matches_integer_convolutions_at_each_edge_of_a_patch_and_a_round) {
  const std::vector<Geometry> geometries = {
      three_by_three({5, 17, 13, 12}, 19, {1, 1}, {1, 1}),  // Each thread has rounds of its own.
      three_by_three({2, 16, 7, 9}, 70, {0, 2}, {2, 1}),
      three_by_three({1, 16, 3, 131}, 16, {0, 0}, {0, 0}),
      three_by_three({3, 16, 1, 1}, 17, {2, 1}, {2, 1}),
      three_by_three({2, 139, 3, 4}, 197, {1, 1}, {1, 1}),  // The threads share one round.
      three_by_three({1, 131, 1, 3}, 16, {1, 0}, {1, 0}),
      three_by_three({65, 130, 1, 7}, 131, {1, 1}, {1, 1}),  // They share several.
  };
  const Tiles tiles(DType::Float32);
  for (const CorrelationPart result : all_parts) {
    const Winograd method(tiles, result, 2);
    for (const Geometry& geometry : geometries) {
      expect_exact(geometry, DType::Float32, result, [&](const auto& parts, int threads) {
        EXPECT_TRUE(
            method.run(geometry.correlation.sliding.before, parts[0], parts[1], parts[2], threads));
      });
    }
  }
}

/// The gradient of the input, that of the weight, and the output.
std::array<Tensor, 3> each_part(const Geometry& geometry, const Tensor& input, const Tensor& weight,
                                const Tensor& output) {
  const Correlation& correlation = geometry.correlation;
  return {correlation.input(output, weight, input.sizes()),
          correlation.weight(input, output, weight.sizes()),
          correlation.output(input, weight, output.sizes())};
}

TEST(Winograd, rounds_little_more_than_a_plain_sum) {
  const Geometry geometry = three_by_three({4, 64, 16, 16}, 64, {1, 1}, {1, 1});
  const Tensor input = relu(randn(geometry.input));
  const Tensor weight = randn(geometry.weight);
  const Tensor output = randn(geometry.input);
  const auto wide = [](const Tensor& x) { return to(x, DType::Float64); };
  const auto exact = each_part(geometry, wide(input), wide(weight), wide(output));
  const auto rounded = each_part(geometry, input, weight, output);
  for (size_t i = 0; i < exact.size(); ++i) {
    const Tensor error = mean(abs(rounded[i] - exact[i])) / mean(abs(exact[i]));
    EXPECT_LT(error.item<double>(), 4e-7) << "part " << i;
  }
}

TEST(Winograd, an_infinity_reaches_only_the_sums_that_hold_it) {
  const Geometry geometry = three_by_three({2, 32, 18, 18}, 32, {0, 0}, {0, 0});
  for (const size_t spoiled : {0, 1, 2}) {
    const std::array parts = {ones(geometry.input), ones(geometry.weight), ones({2, 32, 16, 16})};
    fill_(select(view(parts[spoiled], {-1}), 0, 100), std::numeric_limits<double>::infinity());
    const auto wide = [&](size_t i) { return to(parts[i], DType::Float64); };
    const auto expected = each_part(geometry, wide(0), wide(1), wide(2));
    const auto actual = each_part(geometry, parts[0], parts[1], parts[2]);
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_EQ(actual[i].to_vector<double>(), expected[i].to_vector<double>()) << "part " << i;
    }
  }
}

}  // namespace
}  // namespace taper::detail::cpu

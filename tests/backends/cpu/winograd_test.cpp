#include "taper/backends/cpu/convolution/winograd.h"

#include <limits>

#include "taper/compiler/aot/compile.h"
#include "taper/ops/ops.h"
#include "tests/backends/cpu/convolution_trial.h"
#include "tests/backends/cpu/kernel_trial.h"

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
  for (const ConvolutionPart result : all_parts) {
    const Winograd method(tiles, result, 2);
    for (const Geometry& geometry : geometries) {
      expect_exact(geometry, DType::Float32, result, [&](const auto& parts, int threads) {
        EXPECT_TRUE(
            method.run(geometry.convolution.sliding.before, parts[0], parts[1], parts[2], threads));
      });
    }
  }
}

/// The gradient of the input, that of the weight, and the output.
std::array<Tensor, 3> each_part(const Geometry& geometry, const Tensor& input, const Tensor& weight,
                                const Tensor& output) {
  const ConvolutionSpec& convolution = geometry.convolution;
  return {convolution.input(output, weight, input.sizes()),
          convolution.weight(input, output, weight.sizes()),
          convolution.output(input, weight, output.sizes())};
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

using Operands = std::array<Tensor, 3>;  // The input, the weight and the output.

Operands ordinary_operands(const Geometry& geometry) {
  manual_seed(0);
  return {relu(randn(geometry.input)), randn(geometry.weight), randn(geometry.input)};
}

Tensor pixel_of(const Tensor& images, int64_t row, int64_t column) {
  return select(select(images, -1, column), -1, row);
}

Tensor first_of(const Tensor& x, int64_t dim) { return select(x, dim, 0); }

/// The first two channels get a no-data value at one pixel, and opposite factors.
void cancel_across_channels(const Tensor& images, const Tensor& factors, double loud) {
  fill_(pixel_of(slice(images, 1, 0, 2), 5, 6), loud);
  copy_(select(factors, 1, 1), neg(first_of(factors, 1)));
}

TEST(Winograd, an_outlier_harms_no_result_beyond_the_size_of_its_own_terms) {
  const Geometry geometry = three_by_three({2, 32, 22, 22}, 32, {1, 1}, {1, 1});
  using Spoil = void (*)(const Tensor& x, const Tensor& w, const Tensor& y, double loud);
  const std::vector<std::pair<const char*, Spoil>> outliers = {
      {"a pixel", [](auto& x, auto&, auto&, double loud) { fill_(pixel_of(x, 5, 6), loud); }},
      {"a corner", [](auto& x, auto&, auto&, double loud) { fill_(pixel_of(x, 0, 0), loud); }},
      {"most of an image", [](auto& x, auto&, auto&, double loud) { fill_(slice(x, 3, 3), loud); }},
      {"one number",
       [](auto& x, auto&, auto&, double loud) { fill_(pixel_of(x[0][3], 9, 9), loud); }},
      {"a gradient", [](auto&, auto&, auto& y, double loud) { fill_(pixel_of(y[1], 0, 7), loud); }},
      {"a tap", [](auto&, auto& w, auto&, double loud) { fill_(pixel_of(w[2][5], 0, 0), loud); }},
      {"a channel", [](auto& x, auto&, auto&, double loud) { mul_(first_of(x, 1), loud); }},
      {"a pixel under masked filters",
       [](auto& x, auto& w, auto& y, double loud) {
         zero_(select(w, 2, 2));
         for (const Tensor& images : {x, y}) fill_(pixel_of(images, 5, 6), loud);
       }},
      {"a pixel beside a louder image and a louder channel that has small weights",
       [](auto& x, auto& w, auto&, double loud) {
         fill_(pixel_of(x[1][4], 5, 6), loud);
         for (const int64_t dim : {0, 1}) mul_(first_of(x, dim), 1e8);
         mul_(first_of(w, 1), 1e-8);
       }},
      {"a pixel that cancels across channels",
       [](auto& x, auto& w, auto&, double loud) { cancel_across_channels(x, w, loud); }},
      {"a pixel that cancels across channels, under masked filters",
       [](auto& x, auto& w, auto&, double loud) {
         zero_(select(w, 2, 2));
         cancel_across_channels(x, w, loud);
       }},
      {"a gradient that cancels across filters, which are masked",
       [](auto&, auto& w, auto& y, double loud) {
         zero_(select(w, 2, 0));
         cancel_across_channels(y, transpose(w, 0, 1), loud);
       }},
      {"a pixel that cancels across images, under masked gradients",
       [](auto& x, auto&, auto& y, double loud) {
         zero_(select(y, 2, 4));
         cancel_across_channels(transpose(x, 0, 1), transpose(y, 0, 1), loud);
       }},
  };
  const Tensor filters = empty(geometry.weight);
  const auto frozen = compile(
      [&](const Tensor& x) { return conv2d(x, filters, {}, {.padding = 1}); }, {.freeze = true});
  for (const auto& [name, spoil] : outliers) {
    for (const double loud : {-9999.0, 1e12}) {
      const auto [x, w, y] = ordinary_operands(geometry);
      spoil(x, w, y, loud);
      const auto wide = [](const Tensor& part) { return to(part, DType::Float64); };
      const auto exact = each_part(geometry, wide(x), wide(w), wide(y));
      const auto terms = each_part(geometry, abs(wide(x)), abs(wide(w)), abs(wide(y)));
      const auto rounded = each_part(geometry, x, w, y);
      copy_(filters, w);
      for (size_t i = 0; i < 4; ++i) {
        const size_t part = std::min<size_t>(i, 2);
        const Tensor error = abs((i == part ? rounded[i] : frozen(x)) - exact[part]);
        EXPECT_LT(amax(error / (terms[part] + 1e-30), {}).item<double>(), 2e-4)
            << name << " of " << loud << ", in result " << i;
      }
    }
  }
}

TEST(Winograd, serves_activations_and_sparse_gradients_at_any_scale) {
  const Geometry geometry = three_by_three({4, 32, 22, 22}, 32, {1, 1}, {1, 1});
  Operands parts = ordinary_operands(geometry);
  mul_(parts[2], lt(rand(geometry.input), 0.05) * exp(2 * randn({4, 1, 22, 22})));
  mul_(first_of(parts[0], 0), 1e6);
  for (const auto& [result, side] : {std::pair(ConvolutionPart::Input, 2),
                                     {ConvolutionPart::Weight, 2},
                                     {ConvolutionPart::Output, 2},
                                     {ConvolutionPart::Output, 4}}) {
    std::array<RawTensor, 3> raw;
    const Tensor computed = empty_like(parts[static_cast<size_t>(result)]);
    for (size_t i = 0; i < raw.size(); ++i) {
      const Tensor& part = i == static_cast<size_t>(result) ? computed : parts[i];
      raw[i] = {static_cast<std::byte*>(part.data_ptr()), type_of(part)};
    }
    const Winograd method(Tiles::of(DType::Float32), result, side);
    EXPECT_TRUE(method.run({1, 1}, raw[0], raw[1], raw[2], 2)) << static_cast<int>(result) << side;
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

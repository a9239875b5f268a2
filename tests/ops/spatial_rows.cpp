#include "tests/ops/table.h"

namespace taper::test {
namespace {

Tensors normalize_and_update(const Tensor& x, const Tensor& mean, const Tensor& variance) {
  const BatchNormOptions options = {.training = true, .momentum = 0.25};
  return {batch_norm(x, mean, variance, {}, {}, options), mean, variance};
}

}  // namespace

// clang-format off
Rows convolution_rows() {
  return {
      {"conv1d", [](In x) { return conv1d(x[0], x[1], x[2], {.stride = 2, .padding = 1}); },
       {real({2, 2, 4}), real({2, 2, 3}), real({2})},
       {{{2, 2, 2}, {2.77637, 2.10156, 2.63232, 1.62793, 2.73193, 1.47266, 2.76855, 1.65527}}},
         TakesIntegers},
      {"conv1d_same", [](In x) { return conv1d(x[0], x[1], {}, {.same_padding = true}); },
       {real({2, 4}), real({1, 2, 2})}, {{{1, 4}, {3.87988, -3.47559, 5.16895, -2.68994}}},
       ReadsSizes},
      {"conv2d_grouped",
       [](In x) { return conv2d(x[0], x[1], x[2], {.dilation = {2, 1}, .groups = 2}); },
       {real({1, 2, 3, 3}), real({4, 1, 2, 2}), real({4})},
       {{{1, 4, 1, 2}, {2.3252, -5.03027, -3.26855, 5.1416, -4.72168, 0.200195, 1.55957,
         -1.25293}}}},
      {"conv2d_same", [](In x) { return conv2d(x[0], x[1], {}, {.same_padding = true}); },
       {real({1, 1, 2, 3}), real({1, 1, 3, 2})},
       {{{1, 1, 2, 3}, {-4.9873, 5.41504, -2.42285, -0.881836, 1.6377, 1.15527}}}, ReadsSizes},
      {"conv3d", [](In x) { return conv3d(x[0], x[1], {}, {.padding = {1, 0, 0}}); },
       {real({1, 1, 2, 2, 3}), real({1, 1, 2, 2, 2})},
       {{{1, 1, 3, 1, 2}, {-0.592773, 1.69238, 1.0918, 2.14648, 2.09863, 0.868164}}}},
      {"conv3d_same", [](In x) { return conv3d(x[0], x[1], {}, {.same_padding = true}); },
       {real({1, 2, 2, 2}), real({1, 1, 2, 1, 2})},
       {{{1, 2, 2, 2}, {3.87988, -2.89502, 5.16895, -2.68994, -2.60107, 1.35864, -0.960449,
         2.89673}}}, ReadsSizes},
      {"conv_transpose1d",
       [](In x) { return conv_transpose1d(x[0], x[1], x[2], {.stride = 2, .padding = 1,
         .output_padding = 1}); },
       {real({1, 2, 2}), real({2, 2, 3}), real({2})},
       {{{1, 2, 4}, {-2.68311, -1.63721, -1.19971, 0.129883, -1.30176, 2.32031, 1.95215,
         -0.902344}}}, TakesIntegers},
      {"conv_transpose2d_grouped",
       [](In x) { return conv_transpose2d(x[0], x[1], {}, {.groups = 2}); },
       {real({1, 2, 1, 2}), real({2, 1, 2, 2})},
       {{{1, 2, 2, 3}, {0.794678, -1.66455, -0.114502, -0.688721, 1.99561, -1.09595, -0.688721,
         2.87451, -0.217041, 0.644287, -1.58252, 0.11792}}}},
      {"conv_transpose3d",
       [](In x) { return conv_transpose3d(x[0], x[1], {}, {.output_padding = {0, 0, 1},
         .dilation = 2}); },
       {real({2, 1, 2, 2}), real({2, 1, 1, 1, 2})},
       {{{1, 1, 2, 5}, {3.12744, -2.89502, -1.66455, 0.752441, 0, 3.33252, -2.68994, -0.580566,
         1.83643, 0}}}},
  };
}

Rows pooling_rows() {
  return {
      {"max_pool1d", [](In x) { return max_pool1d(x[0], 2, {.stride = 1, .dilation = 2}); },
       {real({2, 5})},
       {{{2, 3}, {1.42188, -0.109375, 1.42188, 1.76562, 0.234375, 1.76562}}}, TakesIntegers},
      {"max_pool2d",
       [](In x) { return max_pool2d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true}); },
       {real({1, 1, 4, 3})},
       {{{1, 1, 3, 2}, {0.484375, 1.42188, 1.76562, 1.76562, 1.20312, 1.20312}}}, TakesIntegers},
      {"max_pool3d", [](In x) { return max_pool3d(x[0], {1, 2, 2}); },
       {real({1, 2, 2, 4})}, {{{1, 2, 1, 2}, {0.828125, 1.76562, 0.609375, 1.54688}}}},
      {"avg_pool1d", [](In x) { return avg_pool1d(x[0], 3, {.padding = 1, .ceil_mode = true}); },
       {real({2, 6})}, {{{2, 3}, {-0.1875, -0.109375, 0.414062, 0.354167, 0.0572917, -0.164062}}}},
      {"avg_pool2d",
       [](In x) { return avg_pool2d(x[0], 2, {.padding = 1, .count_include_pad = false}); },
       {real({1, 1, 3, 4})},
       {{{1, 1, 2, 3}, {0.484375, 0.1875, -0.109375, -0.703125, 0.015625, 0.71875}}}},
      {"avg_pool3d", [](In x) { return avg_pool3d(x[0], 2, {.divisor_override = 3}); },
       {real({1, 2, 2, 4})}, {{{1, 1, 1, 2}, {-1.21875, 1.29167}}}},
      {"adaptive_avg_pool1d", [](In x) { return adaptive_avg_pool1d(x[0], {3}); },
       {real({2, 5})}, {{{2, 3}, {-0.28125, 0.0885417, -0.875, 0.0625, 0.432292, -0.515625}}}},
      {"adaptive_avg_pool2d", [](In x) { return adaptive_avg_pool2d(x[0], {2, 3}); },
       {real({1, 1, 4, 2})},
       {{{1, 1, 2, 3}, {0.953125, 0.1875, -0.578125, -1.17188, 0.0625, 1.29688}}}},
      {"adaptive_avg_pool3d", [](In x) { return adaptive_avg_pool3d(x[0], {1}); },
       {real({2, 2, 2, 2})}, {{{2, 1, 1, 1}, {0.125, -0.0976562}}}},
      {"adaptive_max_pool1d", [](In x) { return adaptive_max_pool1d(x[0], {3}); },
       {real({2, 5})}, {{{2, 3}, {0.484375, 1.42188, -0.109375, 0.828125, 1.76562, 0.234375}}}},
      {"adaptive_max_pool2d", [](In x) { return adaptive_max_pool2d(x[0], {2, 3}); },
       {real({1, 1, 4, 2})},
       {{{1, 1, 2, 3}, {1.42188, 1.42188, -0.109375, -0.703125, 1.76562, 1.76562}}}},
      {"adaptive_max_pool3d", [](In x) { return adaptive_max_pool3d(x[0], {1}); },
       {real({2, 2, 2, 2})}, {{{2, 1, 1, 1}, {1.76562, 1.54688}}}},
  };
}

Rows channel_norm_rows() {
  return {
      {"batch_norm", [](In x) { return batch_norm(x[0], {}, {}, x[1], x[2], {.training = true}); },
       {real({2, 2, 2}), real({2}), real({2})},
       {{{2, 2, 2}, {0.117223, -2.32418, 1.35365, 1.19089, -3.27084, 0.665292, 1.12778, 1.39019}}}},
      {"batch_norm_updating",
       [](In x) { return normalize_and_update(x[0], clone(detach(x[1])), clone(detach(x[2]))); },
       {real({3, 2}), real({2}), positive({2})},
       {{{3, 2}, {0.308952, -1.22473, 1.04068, 0, -1.34963, 1.22473}}, {{2}, {1.2526, 0.0546875}},
         {{2}, {1.21322, 1.52051}}}, CutsGradient},
      {"batch_norm_evaluating",
       [](In x) { return batch_norm(x[0], full_like(x[1], 0.5), full_like(x[1], 3), x[1], x[2]); },
       {real({1, 2, 2, 2}), real({2}), real({2})},
       {{{1, 2, 2, 2}, {-1.21793, -2.66835, -0.329912, -1.78033, 1.13045, 1.28635, 1.18965,
         1.34555}}}},
      {"group_norm", [](In x) { return group_norm(x[0], 2, x[1], x[2]); },
       {real({1, 4, 2}), real({4}), real({4})},
       {{{1, 4, 2}, {-0.660578, -3.45898, 1.41602, 1.22946, 1.56841, -1.0901, -2.4039,
         -0.446543}}}},
      {"group_norm_plain", [](In x) { return group_norm(x[0], 1, {}, {}, 0.1); },
       {real({2, 3})}, {{{2, 3}, {0.185743, -1.25132, 1.06558, 0.185743, -1.25132, 1.06558}}}},
  };
}
// clang-format on

}  // namespace taper::test

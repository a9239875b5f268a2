#include "tests/ops/table.h"

namespace taper::test {

// clang-format off
Rows sequence_loss_rows() {
  return {
      by_name("ctc_loss.Tensor(log_softmax.int(#0, -1), #1, #2, #3)",
              {real({5, 2, 4}), given({2, 3}, {1, 1, 2, 3, 2, 1}), given({2}, {5, 4}), given({2},
               {3, 2})}, {{{}, {2.14274}}}, CutsGradient),
      by_name("ctc_loss.IntList(log_softmax.int(#0, -1), #1, [4, 1], [1, 2], 0, 0, True)",
              {real({5, 2, 4}), given({3}, {1, 2, 3})}, {{{2}, {5.86806, 0}}}, CutsGradient),
      by_name("multilabel_margin_loss(#0, #1, 0)",
              {real({2, 4}), given({2, 4}, {3, 0, -1, 1, 1, -1, 0, 0})},
              {{{2}, {1.13281, 0.484375}}}),
      by_name("multilabel_margin_loss_forward(#0, #1, 1)", {real({4}), given({4}, {3, 0, -1, 1})},
              {{{}, {1.13281}}, {{4}, {1, 0, 0, 1}}}),
  };
}

Rows unpooling_rows() {
  return {
      by_name("max_unpool2d(#0, #1, [2, 3])", {real({2, 1, 2}), given({2, 1, 2}, {0, 5, 3, 1})},
              {{{2, 2, 3}, {0.484375, 0, 0, 0, 0, -1.04688, 0, -0.109375, 0, 1.42188, 0, 0}}}),
      by_name("max_unpool3d(#0, #1, [1, 2, 2], [1, 1, 1], [0, 0, 0])",
              {real({1, 1, 1, 2}), given({1, 1, 1, 2}, {3, 0})},
              {{{1, 1, 2, 2}, {-1.04688, 0, 0, 0.484375}}}),
      by_name("fractional_max_pool2d(#0, [2, 2], [2, 3], #1)",
              {real({1, 1, 4, 6}), real({1, 1, 2}, 0, 1)},
              {{{1, 1, 2, 3}, {1.76562, 1.42188, 1.20312, 0.984375, 1.92188, 1.32812}}, {{1, 1, 2,
               3}, {7, 2, 10, 18, 20, 23}}}),
      by_name("fractional_max_pool3d(#0, [1, 2, 2], [1, 1, 3], #1)",
              {real({1, 2, 4, 6}), real({1, 1, 3}, 0, 1)},
              {{{1, 1, 1, 3}, {1.48438, 1.23438, 1.82812}}, {{1, 1, 1, 3}, {36, 44, 41}}}),
  };
}
// clang-format on

}  // namespace taper::test

#include "tests/ops/table.h"

namespace taper::test {

// clang-format off
Rows counting_rows() {
  return {
      by_name("histc(#0, 3, -1, 2)", {real({2, 4})}, {{{3}, {2, 2, 2}}}, CutsGradient),
      by_name("histc(#0, 2)", {real({5})}, {{{2}, {2, 3}}}, CutsGradient),
      by_name("histogram.bin_ct(#0, 2, [-2., 2.], #1, True)", {real({5}), positive({5})},
              {{{2}, {0.305226, 0.194774}}, {{3}, {-2, 0, 2}}}, CutsGradient),
      by_name("histogram.bins_tensor(#0, type_as(#1, #0))", {real({5}), given({3}, {-1, 0, 2})},
              {{{2}, {1, 2}}, {{3}, {-1, 0, 2}}}, CutsGradient),
      by_name("_histogramdd_bin_edges(#0, [1, 2])", {real({5, 2})},
              {{{2}, {-1.64062, 1.42188}}, {{3}, {-1.26562, 0.25, 1.76562}}}, CutsGradient),
      by_name("_histogramdd_from_bin_cts(#0, [3, 2], [-2., 1., -2., 2.])", {real({5, 2})},
              {{{3, 2}, {0, 1, 0, 1, 2, 0}}}, CutsGradient),
      by_name("_histogramdd_from_bin_tensors(#0, [type_as(#1, #0), type_as(#1, #0)])",
              {real({5, 2}), given({3}, {-2, 0, 2})}, {{{2, 2}, {0, 2, 3, 0}}}, CutsGradient),
      by_name("mode(#0)", {given({2, 5}, {3, 1, 3, 1, 2, 4, 4, 0, 9, 4})},
              {{{2}, {1, 4}}, {{2}, {3, 4}}}),
      by_name("mode(#0, 0, True)", {real({3, 2})},
              {{{1, 2}, {-1.64062, -1.04688}}, {{1, 2}, {2, 0}}}),
      by_name("unique_dim(#0, 1)", {given({2, 4}, {1, 0, 1, 0, 2, 5, 2, 3})},
              {{{2, 3}, {0, 0, 1, 3, 5, 2}}, {{4}, {2, 1, 2, 0}}, {{3}, {1, 1, 2}}}, ReadsValues),
      by_name("unique_dim_consecutive(#0, 0)", {given({3, 2}, {1, 2, 1, 2, 0, 5})},
              {{{2, 2}, {1, 2, 0, 5}}, {{3}, {0, 0, 1}}, {{2}, {2, 1}}}, ReadsValues),
      by_name("cov(#0, 1, #1, #2)", {real({2, 4}), given({4}, {1, 2, 3, 1}), positive({4})},
              {{{2, 2}, {1.52847, -1.03724, -1.03724, 1.15335}}}, ReadsSizes),
      by_name("corrcoef(#0)", {real({3, 4})},
              {{{3, 3}, {1, -0.611928, 0.99989, -0.611928, 1, -0.60237, 0.99989, -0.60237, 1}}},
               ReadsSizes | Float64Only),
  };
}

Rows segment_rows() {
  return {
      by_name("segment_reduce(#0, 'mean', #1, None, None, 0, False, 1)",
              {real({4, 2}), given({3}, {1, 0, 3})},
              {{{3, 2}, {1.48438, -0.046875, 1, 1, 0.0260417, 1.16146}}}),
      by_name("segment_reduce(#0, 'max', None, None, #1, 1)",
              {real({2, 4}), given({2, 3}, {0, 1, 4, 1, 3, 4})},
              {{{2, 2}, {0.484375, 1.42188, 0.828125, 1.76562}}}),
      by_name("segment_reduce(#0, 'prod', #1)", {real({4}), given({2}, {1, 3})},
              {{{2}, {0.484375, 0.162807}}}),
      by_name("_grouped_mm(#0, #1, #2)", {real({4, 2}), real({3, 2, 2}), given({3}, {1, 1, 4})},
              {{{4, 2}, {2.2832, -1.04297, 2.20117, -0.246094, -3.69141, 0.865234, -3.89648,
               1.53906}}}),
      by_name("_grouped_mm(#0, #1, #2)", {real({2, 4}), real({4, 2}), given({3}, {1, 1, 4})},
              {{{3, 2, 2}, {0.794678, 0.0529785, -2.69165, -0.179443, 0, 0, 0, 0, 0.750244, 1.84351,
               -0.0368652, -2.43188}}}),
      by_name("embedding(#0, #1, -1, True)", {real({3, 2}), given({4}, {0, 2, 2, 1})},
              {{{4, 2}, {0.484375, -1.04688, -1.64062, 0.828125, -1.64062, 0.828125, 1.42188,
               -0.109375}}}, CutsGradient),
  };
}
// clang-format on

}  // namespace taper::test

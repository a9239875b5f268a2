#include "tests/ops/table.h"

namespace taper::test {

// clang-format off
Rows matmul_rows() {
  return {
      {"matmul_dot", [](In x) { return matmul(x[0], x[1]); }, {real({3}), real({3})},
       {{{}, {-1.34155}}}, TakesIntegers},
      {"matmul_matrix_vector", [](In x) { return matmul(x[0], x[1]); }, {real({2, 3}), real({3})},
       {{{2}, {-1.34155, -1.53638}}}, TakesIntegers},
      {"matmul_vector_batch", [](In x) { return matmul(x[0], x[1]); },
       {real({3}), real({2, 3, 2})}, {{{2, 2}, {1.59448, 1.77856, -3.60181, 0.769775}}},
       TakesIntegers},
      {"matmul_folded", [](In x) { return matmul(x[0], x[1]); }, {real({2, 2, 3}), real({3, 2})},
       {{{2, 2, 2}, {1.59448, 1.77856, 1.7522, -0.0861816, -3.77759, 2.23657, -3.62817,
         0.469971}}}, TakesIntegers},
      {"matmul_broadcast", [](In x) { return matmul(x[0], x[1]); },
       {real({2, 1, 1, 3}), real({2, 3, 2})},
       {{{2, 2, 1, 2}, {1.59448, 1.77856, -3.60181, 0.769775, 1.7522, -0.0861816, -3.74097,
         0.983154}}}, TakesIntegers},
      {"mm", [](In x) { return mm(t(x[0]), x[1]); }, {real({3, 2}), real({3, 4})},
       {{{2, 4}, {-2.22681, 3.05396, 2.64722, -2.38452, -0.487061, -0.422119, 0.0803223,
         -0.292236}}}, TakesIntegers},
      {"bmm", [](In x) { return bmm(x[0], x[1]); }, {real({2, 1, 3}), real({2, 3, 2})},
       {{{2, 1, 2}, {1.59448, 1.77856, -3.74097, 0.983154}}}, TakesIntegers},
      {"addmm", [](In x) { return addmm(x[0], x[1], x[2], 2, -1); },
       {real({2}), real({2, 3}), real({3, 2})}, {{{2, 2}, {3.927, -5.19556, 0.766357, -2.58374}}},
       TakesIntegers},
      {"linear", [](In x) { return linear(x[0], x[1], x[2]); },
       {real({2, 3}), real({4, 3}), real({4})},
       {{{2, 4}, {-2.54468, 5.10132, 3.10425, 1.04517, -2.7395, 3.58911, 2.6311, 1.59253}}},
       TakesIntegers},
      {"linear_batched", [](In x) { return linear(x[0], x[1], x[2]); },
       {real({2, 2, 3}), real({2, 3}), real({2})},
       {{{2, 2, 2}, {-2.54468, 5.10132, -2.7395, 3.58911, -2.49683, 0.139404, -2.6814, -1.29321}}},
       TakesIntegers},
  };
}

Rows blas_rows() {
  return {
      by_name("addmv(#0, #1, #2, 2, 3)", {real({2}), real({2, 3}), real({3})}, {{{2}, {-3.40454,
              -9.29272}}}),
      by_name("addr(#0, #1, #2)", {real({1}), real({2}), real({2})}, {{{2, 2}, {-1.4895, 2.56079,
              0.352783, 0.622803}}}),
      by_name("baddbmm(#0, #1, #2, 0.5, 2)", {real({2}), real({2, 1, 3}), real({2, 3, 2})}, {{{2, 1,
              2}, {-5.67432, 5.68018, 3.06689, 6.56689}}}),
      by_name("addbmm(#0, #1, #2, 0)", {real({2}), real({2, 1, 3}), real({2, 3, 2})}, {{{1, 2},
              {-1.5459, 6.64697}}}),
      by_name("dot(#0, #1)", {real({3}), real({3})}, {{{}, {-1.34155}}}),
      by_name("vdot(#0, #1)", {real({3}), real({3})}, {{{}, {-1.34155}}}),
      by_name("mv(#0, #1)", {real({2, 3}), real({3})}, {{{2}, {-1.34155, -1.53638}}}),
      by_name("outer(#0, #1)", {real({2}), real({2})}, {{{2, 2}, {0.794678, 0.0529785, -1.71753,
              -0.114502}}}),
      by_name("inner(#0, #1)", {real({2, 3}), real({1, 3})}, {{{2, 1}, {-1.34155, -1.53638}}}),
      by_name("inner(#0, #1)", {real({3}), real({3})}, {{{}, {-1.34155}}}),
      by_name("linalg_vecdot(#0, #1)", {real({2, 3}), real({3})}, {{{2}, {-1.34155, -1.53638}}}),
  };
}

Rows tensor_products_rows() {
  return {
      by_name("tensordot(#0, #1, [0, 2], [1, 0])", {real({2, 2, 3}), real({3, 2, 1})}, {{{2, 1},
              {3.83105, 2.22217}}}),
      by_name("tensordot(#0, #1, [1], [0])", {real({1, 3}), real({3})}, {{{1}, {-1.34155}}}),
      by_name("kron(#0, #1)", {real({2, 1}), real({2, 2})}, {{{4, 2}, {0.794678, 0.0529785,
              -0.688721, 0.50708, -1.71753, -0.114502, 1.48853, -1.09595}}}),
      by_name("bilinear(#0, #1, #2, #3)", {real({2, 2}), real({2, 3}), real({1, 2, 3}), real({1})},
              {{{2, 1}, {0.977074, -3.03103}}}),
      by_name("prims::narrow_bilinear(#0, #1, #2)", {real({2, 2}), real({2, 3}), real({1, 2, 3})},
              {{{2, 1}, {1.02395, -2.98416}}}),
      by_name("cross(#0, #1)", {real({3, 1}), real({3, 1})}, {{{3, 1}, {1.33301, 3.02148,
              1.77051}}}, ReadsSizes),
      by_name("linalg_cross(#0, #1)", {real({2, 3}), real({1, 3})}, {{{2, 3}, {1.33301, 3.02148,
              1.77051, 2.24219, 1.20312, 2.67969}}}, ReadsSizes),
      by_name("linalg_multi_dot([#0, #1, #2])", {real({2, 3}), real({3, 2}), real({2})}, {{{2},
              {0.332634, -2.21719}}}),
      by_name("einsum('bij, bkj -> kbi', [#0, #1])", {real({2, 1, 3}), real({2, 2, 3})}, {{{2, 2,
              1}, {-1.34155, 2.89673, 3.83569, 3.3894}}}),
      by_name("einsum('...ii,...j', [#0, #1])", {real({2, 2, 2}), real({1, 2})}, {{{2, 2},
              {0.615234, 0.0410156, 0.205078, 0.0136719}}}),
      by_name("einsum('ij,jk,k->', [#0, #1, #2], [1, 2, 0, 1])", {real({2, 3}), real({3, 2}),
              real({2})}, {{{}, {-1.88455}}}),
  };
}

Rows norm_rows() {
  return {
      by_name("dist(#0, #1, 3)", {real({3}), real({3})}, {{{}, {2.96586}}}),
      by_name("cdist(#0, #1)", {real({2, 3}), real({2, 3})}, {{{2, 2}, {3.28036, 0.974279, 3.34477,
              2.00268}}}),
      by_name("pdist(#0, 1.)", {real({4, 2})}, {{{6}, {1.875, 4, 4, 4, 4, 1.875}}}),
      by_name("pairwise_distance(#0, #1)", {real({2, 3}), real({3})}, {{{2}, {3.28036, 3.34477}}}),
      by_name("cosine_similarity(#0, #1)", {real({2, 3}), real({1, 3})}, {{{2}, {-0.33707,
              -0.383901}}}),
      by_name("norm.Scalar(#0, 1)", {real({3})}, {{{}, {2.95312}}}),
      by_name("norm.ScalarOpt_dtype(#0, 1, float64)", {real({3})}, {{{}, {2.95312}}}, OwnDType),
      by_name("norm.ScalarOpt_dim(#0, None, [0])", {real({2, 2})}, {{{2}, {1.50211, 1.05257}}}),
      by_name("norm.ScalarOpt_dim_dtype(#0, 3, [1], True, float64)", {real({2, 2})}, {{{2, 1},
              {1.08036, 1.42209}}}, OwnDType),
      by_name("linalg_matrix_norm(#0, inf)", {real({2, 3})}, {{{}, {2.95312}}}),
      by_name("linalg_matrix_norm.str_ord(#0)", {real({2, 2})}, {{{}, {1.83419}}}),
      by_name("linalg_norm(#0, -1)", {real({2, 3})}, {{{}, {0.59375}}}),
      by_name("linalg_norm.ord_str(#0, 'fro')", {real({2, 2})}, {{{}, {1.83419}}}),
      by_name("renorm(#0, 2, 0, 1.3)", {real({2, 2})}, {{{2, 2}, {0.484375, -1.04688, 1.29617,
              -0.0997054}}}),
  };
}
// clang-format on

}  // namespace taper::test

#include <cmath>

#include "tests/ops/call_text.h"
#include "tests/ops/table.h"

namespace taper::test {

// clang-format off
Rows product_rows() {
  return {
      by_name("addmv(#0, #1, #2, 2, 3)", {real({2}), real({2, 3}), real({3})}, {{{2}, {-3.40454,
              -9.29272}}}, Thin),
      by_name("addr(#0, #1, #2)", {real({1}), real({2}), real({2})}, {{{2, 2}, {-1.4895, 2.56079,
              0.352783, 0.622803}}}, Thin),
      by_name("baddbmm(#0, #1, #2, 0.5, 2)", {real({2}), real({2, 1, 3}), real({2, 3, 2})}, {{{2, 1,
              2}, {-5.67432, 5.68018, 3.06689, 6.56689}}}),
      by_name("addbmm(#0, #1, #2, 0)", {real({2}), real({2, 1, 3}), real({2, 3, 2})}, {{{1, 2},
              {-1.5459, 6.64697}}}, Thin),
      by_name("dot(#0, #1)", {real({3}), real({3})}, {{{}, {-1.34155}}}, Thin),
      by_name("vdot(#0, #1)", {real({3}), real({3})}, {{{}, {-1.34155}}}, Thin),
      by_name("mv(#0, #1)", {real({2, 3}), real({3})}, {{{2}, {-1.34155, -1.53638}}}, Thin),
      by_name("outer(#0, #1)", {real({2}), real({2})}, {{{2, 2}, {0.794678, 0.0529785, -1.71753,
              -0.114502}}}, Thin),
      by_name("inner(#0, #1)", {real({2, 3}), real({1, 3})}, {{{2, 1}, {-1.34155, -1.53638}}},
              Thin),
      by_name("linalg_vecdot(#0, #1)", {real({2, 3}), real({3})}, {{{2}, {-1.34155, -1.53638}}},
              Thin),
      by_name("tensordot(#0, #1, [0, 2], [1, 0])", {real({2, 2, 3}), real({3, 2, 1})}, {{{2, 1},
              {3.83105, 2.22217}}}, Thin),
      by_name("kron(#0, #1)", {real({2, 1}), real({2, 2})}, {{{4, 2}, {0.794678, 0.0529785,
              -0.688721, 0.50708, -1.71753, -0.114502, 1.48853, -1.09595}}}, Thin),
      by_name("bilinear(#0, #1, #2, #3)", {real({2, 2}), real({2, 3}), real({1, 2, 3}), real({1})},
              {{{2, 1}, {0.977074, -3.03103}}}, Thin),
      {"bilinear_of_bfloat16", [](In x) {
         const auto narrow = [](const Tensor& t) { return to(t, DType::BFloat16); };
         const Tensors inputs = {narrow(x[0]), narrow(x[1]), narrow(x[2])};
         return to(run_call_text("bilinear(#0, #1, #2)", inputs)[0], x[0].dtype());
       }, {real({2, 2}), real({2, 3}), real({1, 2, 3})}, {{{2, 1}, {1.02344, -2.98438}}}, Thin},
      by_name("cross(#0, #1)", {real({3, 1}), real({3, 1})}, {{{3, 1}, {1.33301, 3.02148,
              1.77051}}}, Thin),
      by_name("linalg_cross(#0, #1)", {real({2, 3}), real({1, 3})}, {{{2, 3}, {1.33301, 3.02148,
              1.77051, 2.24219, 1.20312, 2.67969}}}, ReadsSizes),
      by_name("linalg_multi_dot([#0, #1, #2])", {real({2, 3}), real({3, 2}), real({2})}, {{{2},
              {0.332634, -2.21719}}}, Thin),
      by_name("linalg_vander(#0, 3)", {real({2})}, {{{2, 3}, {1, 0.484375, 0.234619, 1, -1.04688,
              1.09595}}}, Thin),
      by_name("einsum('bij, bkj -> kbi', [#0, #1])", {real({2, 1, 3}), real({2, 2, 3})}, {{{2, 2,
              1}, {-1.34155, 2.89673, 3.83569, 3.3894}}}),
      by_name("einsum('...ii,...j', [#0, #1])", {real({2, 2, 2}), real({1, 2})}, {{{2, 2},
              {0.615234, 0.0410156, 0.205078, 0.0136719}}}, Thin),
      by_name("einsum('ij,jk,k->', [#0, #1, #2], [1, 2, 0, 1])", {real({2, 3}), real({3, 2}),
              real({2})}, {{{}, {-1.88455}}}, Thin),
      by_name("dist(#0, #1, 3)", {real({3}), real({3})}, {{{}, {2.96586}}}, Thin),
      by_name("cdist(#0, #1)", {real({2, 3}), real({2, 3})}, {{{2, 2}, {3.28036, 0.974279, 3.34477,
              2.00268}}}),
      by_name("pdist(#0, 1.)", {real({4, 2})}, {{{6}, {1.875, 4, 4, 4, 4, 1.875}}}),
      by_name("pairwise_distance(#0, #1)", {real({2, 3}), real({3})}, {{{2}, {3.28036, 3.34477}}},
              Thin),
      by_name("cosine_similarity(#0, #1)", {real({2, 3}), real({1, 3})}, {{{2}, {-0.33707,
              -0.383901}}}),
  };
}

Rows linear_system_rows() {
  return {
      by_name("linalg_solve(#0, #1)", {real({2, 2}), real({2, 2, 1})}, {{{2, 2, 1}, {-0.0452381,
              -1.5881, 0.871769, 1.76156}}}),
      by_name("linalg_solve(#0, #1)", {real({2, 2}), real({2})}, {{{2}, {-0.0452381, -1.5881}}},
              Thin),
      by_name("linalg_solve_triangular(#0, #1, False, False, True)", {real({2, 2}), real({1, 2})},
              {{{1, 2}, {1.48511, 0.109375}}}, Thin),
      by_name("linalg_inv(add.Tensor(#0, #1))", {real({3, 3}), given({3, 3}, {0, 4, 0, 0, 0, 4, 4,
              0, 0})}, {{{3, 3}, {-0.177532, 0.0362341, 0.330602, 0.317701, -0.0911497, -0.0497003,
              0.103935, 0.176967, -0.00939908}}}, Thin),
      by_name("inverse(#0)", {real({2, 2})}, {{{2, 2}, {-0.0761905, 0.729252, -0.990476,
              0.337415}}}, Thin),
      by_name("linalg_det(#0)", {real({3, 3})}, {{{}, {-2.22656}}}),
      by_name("det(#0)", {real({2, 2, 2})}, {{{2}, {1.43555, -2.31445}}}, Thin),
      by_name("linalg_slogdet(#0)", {real({2, 2})}, {{{}, {1}}, {{}, {0.361546}}}),
      by_name("logdet(#0)", {real({2, 2, 2})}, {{{2}, {0.361546, NAN}}}, Thin),
      by_name("linalg_cholesky(add.Tensor(mm(#0, t(#0)), #1), True)", {real({3, 3}), given({3, 3},
              {1, 0, 0, 0, 1, 0, 0, 0, 1})}, {{{3, 3}, {2.08622, 1.3623, -0.889512, 0, 1.59171,
              -0.888322, 0, 0, 1.75682}}}, Float64Only),
      by_name("linalg_matrix_power(#0, -3)", {real({2, 2})}, {{{2, 2}, {-0.134094, -0.458233,
              0.622376, -0.393987}}}, Thin),
  };
}

Rows recurrent_rows() {
  return {
      by_name("lstm.input(#0, [#1, #2], [#3, neg(#3), #4], False, 1, 0., False, False, True)",
              {real({1, 2, 1}), real({1, 1, 1}), real({1, 1, 2}), real({8, 1}), real({1, 2})}, {{{1,
              2, 1}, {-0.636844, -0.43001}}, {{1, 1, 1}, {-0.43001}}, {{1, 1, 2}, {-0.654556,
              0.220385}}}, Float64Only | ReadsSizes),
      by_name("gru.input(#0, #1, [#2, #3, #4, #5, #3, #2, #5, #4], True, 1, 0., False, "
"True, False)",
              {real({2, 1, 1}), real({2, 1, 1}), real({3, 1}), real({3, 1}), real({3}), real({3})},
              {{{2, 1, 2}, {-0.545226, -0.481379, -0.782951, -0.00949351}}, {{2, 1, 1}, {-0.782951,
              -0.481379}}}, Thin),
      by_name("rnn_tanh.input(#0, #1, [#2, #3, #3, #2], False, 2, 0.5, False, False, False)",
              {real({2, 1, 1}), real({2, 1, 1}), real({1, 1}), real({1, 1})}, {{{2, 1, 1},
              {-0.104113, 0.0848263}}, {{2, 1, 1}, {0.858239, 0.0848263}}}, Thin),
      by_name("rnn_relu.input(#0, #1, [#2, #3], False, 1, 0., False, False, False)", {real({2, 1,
              1}), real({1, 1, 1}), real({1, 1}), real({1, 1})}, {{{2, 1, 1}, {0, 1.25952}}, {{1, 1,
              1}, {1.25952}}}, Thin),
      by_name("lstm_cell(#0, [#1, #2], #3, #4)", {real({1, 1}), real({1, 1}), real({1, 1}), real({4,
              1}), real({4, 1})}, {{{1, 1}, {-0.500008}}, {{1, 1}, {-1.07854}}}, Thin),
      by_name("gru_cell(#0, #1, #2, #3, #4, #5)", {real({1, 1}), real({1, 1}), real({3, 1}),
              real({3, 1}), real({3}), real({3})}, {{{1, 1}, {-0.545226}}}, Thin),
      by_name("rnn_tanh_cell(#0, #1, #2, #3)", {real({1, 2}), real({1, 1}), real({1, 2}), real({1,
              1})}, {{{1, 1}, {-0.962925}}}, Thin),
      by_name("rnn_relu_cell(#0, #1, #2, #3)", {real({2, 2}), real({2, 1}), real({1, 2}), real({1,
              1})}, {{{2, 1}, {0, 0}}}, Thin),
  };
}
// clang-format on

}  // namespace taper::test

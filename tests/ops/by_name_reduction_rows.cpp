#include <cmath>

#include "tests/ops/table.h"

namespace taper::test {

// clang-format off
Rows summary_rows() {
  return {
      by_name("sum(#0)", {real({2, 2})}, {{{}, {0.75}}}, Thin),
      by_name("mean(#0)", {real({2, 2})}, {{{}, {0.1875}}}, Thin),
      by_name("nansum(log(#0), [1])", {real({2, 3})}, {{{2}, {-0.372919, -0.188591}}}, Thin),
      by_name("nanmean(log(#0), [1])", {real({2, 3})}, {{{2}, {-0.18646, -0.188591}}}, Thin),
      by_name("sum_to_size(#0, [2, 1])", {real({2, 2, 2})}, {{{2, 1}, {-1.375, 2.375}}}, Thin),
      by_name("trace(#0)", {real({2, 3})}, {{{}, {-1.15625}}}, Thin),
      by_name("count_nonzero(relu(#0))", {real({2, 3})}, {{{}, {3}}}, Thin),
      by_name("count_nonzero.dim_IntList(relu(#0), [0])", {real({2, 3})}, {{{3}, {1, 0, 2}}}, Thin),
      by_name("aminmax(#0, 1)", {real({2, 3})}, {{{2}, {-1.04688, -1.64062}}, {{2}, {1.42188,
              0.828125}}}, Thin),
      by_name("any(relu(#0))", {real({3})}, {{{}, {1}}}, Thin),
      by_name("all(relu(#0))", {real({3})}, {{{}, {0}}}, Thin),
      by_name("any.dim(relu(#0), 0)", {real({2, 3})}, {{{3}, {1, 0, 1}}}, Thin),
      by_name("all.dim(relu(#0), 0)", {real({2, 3})}, {{{3}, {0, 0, 1}}}, Thin),
      by_name("var(#0, False)", {real({3})}, {{{}, {1.03537}}}, Thin),
      by_name("var.dim(#0, [0])", {real({3, 2})}, {{{2}, {2.46224, 0.878906}}}, Thin),
      by_name("var_mean(#0)", {real({3})}, {{{}, {1.55306}}, {{}, {0.286458}}}, Thin),
      by_name("var_mean.dim(#0, [0], False, True)", {real({3, 2})}, {{{1, 2}, {1.64149, 0.585938}},
              {{1, 2}, {0.0885417, -0.109375}}}, Thin),
      by_name("var_mean.correction(#0, None, 2)", {real({3})}, {{{}, {3.10612}}, {{}, {0.286458}}},
              Thin),
      by_name("std(#0, False)", {real({3})}, {{{}, {1.01753}}}, Thin),
      by_name("std.dim(#0, [0])", {real({3, 2})}, {{{2}, {1.56915, 0.9375}}}, Thin),
      by_name("std_mean(#0)", {real({3})}, {{{}, {1.24622}}, {{}, {0.286458}}}, Thin),
      by_name("std_mean.dim(#0, [0], False, True)", {real({3, 2})}, {{{1, 2}, {1.28121, 0.765466}},
              {{1, 2}, {0.0885417, -0.109375}}}, Thin),
      by_name("std_mean.correction(#0, None, 2)", {real({3})}, {{{}, {1.76242}}, {{}, {0.286458}}},
              Thin),
      by_name("norm.Scalar(#0, 1)", {real({3})}, {{{}, {2.95312}}}, Thin),
      by_name("norm.ScalarOpt_dim(#0, None, [0])", {real({2, 2})}, {{{2}, {1.50211, 1.05257}}},
              Thin),
      by_name("norm.ScalarOpt_dim_dtype(#0, 3, [1], True, float64)", {real({2, 2})}, {{{2, 1},
              {1.08036, 1.42209}}}, Thin),
      by_name("linalg_matrix_norm(#0, inf)", {real({2, 3})}, {{{}, {2.95312}}}),
      by_name("linalg_matrix_norm.str_ord(#0)", {real({2, 2})}, {{{}, {1.83419}}}, Thin),
      by_name("linalg_norm(#0, -1)", {real({2, 3})}, {{{}, {0.59375}}}, Thin),
      by_name("linalg_norm.ord_str(#0, 'fro')", {real({2, 2})}, {{{}, {1.83419}}}, Thin),
      by_name("renorm(#0, 2, 0, 1.3)", {real({2, 2})}, {{{2, 2}, {0.484375, -1.04688, 1.29617,
              -0.0997054}}}),
  };
}
// clang-format on

}  // namespace taper::test

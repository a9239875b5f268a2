#include "tests/ops/table.h"

namespace taper::test {

// clang-format off
Rows distributions_rows() {
  return {
      by_name("normal.Tensor_Tensor(#0, #1)", {real({2, 3}), positive({3})},
              {{{2, 3}, {}}}, Random | CutsGradient),
      by_name("normal.Tensor_float(#0, 2.)", {real({3})}, {{{3}, {}}}, Random | CutsGradient),
      by_name("normal.float_Tensor(1., #0)", {positive({3})}, {{{3}, {}}}, Random | CutsGradient),
      by_name("normal.float_float(1., 2., [3])", {}, {{{3}, {}}}, Random | CutsGradient),
      by_name("poisson(#0)", {positive({3})}, {{{3}, {}}}, Random | CutsGradient),
      by_name("binomial(mul.Scalar(ones_like(#0), 9), #0)", {real({3}, 0.1, 0.9)},
              {{{3}, {}}}, Random | CutsGradient),
      by_name("_standard_gamma(#0)", {positive({3})}, {{{3}, {}}}, Random | CutsGradient),
      by_name("_sample_dirichlet(#0)", {positive({2, 3})}, {{{2, 3}, {}}}, Random | CutsGradient),
      by_name("rrelu(#0)", {real({3})}, {{{3}, {0.484375, -0.239909, 1.42188}}}),
      by_name("rrelu(#0, 0.1, 0.3, True)", {real({3})}, {{{3}, {}}}, Random),
      by_name("exponential_(clone(#0), 2.)", {real({3})}, {{{3}, {}}}, Random | CutsGradient),
      by_name("cauchy_(clone(#0))", {real({3})}, {{{3}, {}}}, Random | CutsGradient),
      by_name("log_normal_(clone(#0))", {real({3})}, {{{3}, {}}}, Random | CutsGradient),
      by_name("geometric_(clone(#0), 0.25)", {real({3})}, {{{3}, {}}}, Random | CutsGradient),
      by_name("random_(clone(#0))", {real({3})}, {{{3}, {}}}, Random | CutsGradient),
      by_name("random_.to(clone(#0), 9)", {real({3})}, {{{3}, {}}}, Random | CutsGradient),
      by_name("random_.from(clone(#0), -3, 9)", {real({3})}, {{{3}, {}}}, Random | CutsGradient),
  };
}
// clang-format on

}  // namespace taper::test

#include "tests/ops/table.h"

namespace taper::test {

// clang-format off
Rows special_functions_rows() {
  return {
      by_name("igamma(type_as(#0, #1), #1)", {given({3}, {1, 2, 7}), real({3}, 0.5, 6)},
              {{{3}, {0.995849, 0.85209, 0.000397901}}}),
      by_name("igammac(type_as(#0, #1), #1)", {given({3}, {1, 2, 7}), real({3}, 0.5, 6)},
              {{{3}, {0.00415113, 0.14791, 0.999602}}}),
      by_name("special_zeta.self_scalar(2.5, #0)", {positive({3})},
              {{{3}, {0.655516, 1.85192, 0.431406}}}),
      by_name("special_airy_ai(#0)", {real({3}, -5, 3)},
              {{{3}, {0.367154, -0.406153, 0.0451422}}}, CutsGradient),
      by_name("special_bessel_j0(#0)", {real({3}, -5, 3)},
              {{{3}, {0.999451, -0.294868, 0.323626}}}, CutsGradient),
      by_name("special_bessel_j1(#0)", {real({3}, -5, 3)},
              {{{3}, {-0.0234311, -0.297267, 0.58183}}}, CutsGradient),
      by_name("special_spherical_bessel_j0(#0)", {real({3}, -5, 3)},
              {{{3}, {0.999634, 0.0103597, 0.528997}}}, CutsGradient),
      by_name("special_bessel_y0(#0)", {real({3}, 0.25, 4)},
              {{{3}, {0.485353, 0.189873, 0.208164}}}, CutsGradient),
      by_name("special_bessel_y1(#0)", {real({3}, 0.25, 4)},
              {{{3}, {0.179344, -0.666224, 0.406385}}}, CutsGradient),
      by_name("special_modified_bessel_k0(#0)", {real({3}, 0.25, 4)},
              {{{3}, {0.0568458, 0.345559, 0.0206704}}}, CutsGradient),
      by_name("special_modified_bessel_k1(#0)", {real({3}, 0.25, 4)},
              {{{3}, {0.0670708, 0.477423, 0.0234912}}}, CutsGradient),
      by_name("special_scaled_modified_bessel_k0(#0)", {real({3}, 0.25, 4)},
              {{{3}, {0.748797, 1.08116, 0.653165}}}, CutsGradient),
      by_name("special_scaled_modified_bessel_k1(#0)", {real({3}, 0.25, 4)},
              {{{3}, {0.883484, 1.49372, 0.742299}}}, CutsGradient),
      by_name("special_chebyshev_polynomial_t(#0, #1)", {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {0.245909, -0.421875, 2.51405}}}, CutsGradient),
      by_name("special_chebyshev_polynomial_u(#0, #1)", {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {-0.387241, -0.84375, 7.30936}}}, CutsGradient),
      by_name("special_chebyshev_polynomial_v(#0, #1)", {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {0.770519, -1.84375, 3.10526}}}, CutsGradient),
      by_name("special_chebyshev_polynomial_w(#0, #1)", {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {-1.545, 0.15625, 11.5135}}}, CutsGradient),
      by_name("special_shifted_chebyshev_polynomial_t(#0, #1)",
              {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {0.452386, -1.84375, 4.56946}}}, CutsGradient),
      by_name("special_shifted_chebyshev_polynomial_u(#0, #1)",
              {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {0.536365, -3.6875, 11.7014}}}, CutsGradient),
      by_name("special_shifted_chebyshev_polynomial_v(#0, #1)",
              {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {-0.359403, -4.6875, 6.13501}}}, CutsGradient),
      by_name("special_shifted_chebyshev_polynomial_w(#0, #1)",
              {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {1.43213, -2.6875, 17.2678}}}, CutsGradient),
      by_name("special_hermite_polynomial_h(#0, #1)", {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {41.0215, -0.84375, -1.81564}}}, CutsGradient),
      by_name("special_hermite_polynomial_he(#0, #1)", {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {6.61649, -0.421875, -1.93789}}}, CutsGradient),
      by_name("special_laguerre_polynomial_l(#0, #1)", {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {-0.493379, 1.42188, -0.717667}}}, CutsGradient),
      by_name("special_legendre_polynomial_p(#0, #1)", {real({3}, -1, 1.5), given({3}, {5, 1, 3})},
              {{{3}, {-0.0205128, -0.421875, 1.99902}}}, CutsGradient),
  };
}

Rows discrete_rows() {
  return {
      by_name("gcd(#0, #1)", {given({2, 3}, {12, -18, 0, 7, 0, 64}), given({3}, {8, 12, 0})},
              {{{2, 3}, {4, 6, 0, 1, 12, 64}}}),
      by_name("lcm(#0, #1)", {given({2, 3}, {12, -18, 0, 7, 0, 64}), given({3}, {8, 12, 0})},
              {{{2, 3}, {24, 36, 0, 56, 0, 0}}}),
      by_name("nextafter(#0, #1)", {real({3}), real({3})}, {{{3}, {0.484375, -1.04687, 1.42187}}}),
      by_name("nonzero_static(gt.Scalar(#0, 0), 5, -7)", {real({2, 3})},
              {{{5, 2}, {0, 0, 0, 2, 1, 2, -7, -7, -7, -7}}}),
      by_name("combinations(#0, 3)", {real({4})},
              {{{4, 3}, {0.484375, -1.04688, 1.42188, 0.484375, -1.04688, -0.109375, 0.484375,
               1.42188, -0.109375, -1.04688, 1.42188, -0.109375}}}),
      by_name("combinations(#0, 2, True)", {real({3})},
              {{{6, 2}, {0.484375, 0.484375, 0.484375, -1.04688, 0.484375, 1.42188, -1.04688,
               -1.04688, -1.04688, 1.42188, 1.42188, 1.42188}}}),
  };
}
// clang-format on

}  // namespace taper::test

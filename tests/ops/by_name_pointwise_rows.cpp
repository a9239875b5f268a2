#include <cmath>

#include "tests/ops/table.h"

namespace taper::test {

// clang-format off
Rows more_activation_rows() {
  return {
      by_name("elu(#0, 0.5, 2, 1.5)", {real({4})}, {{{4}, {0.96875, -0.79202, 2.84375,
              -0.151311}}}),
      by_name("celu(#0, 2)", {real({3})}, {{{3}, {0.484375, -0.815039, 1.42188}}}),
      by_name("selu(#0)", {real({3})}, {{{3}, {0.508933, -1.14095, 1.49397}}}),
      by_name("hardtanh(#0, -1, 0.5)", {real({4})}, {{{4}, {0.484375, -1, 0.5, -0.109375}}}),
      by_name("relu6(#0)", {given({3}, {-1, 3, 7})}, {{{3}, {0, 3, 6}}}),
      by_name("hardsigmoid(#0)", {real({5}, -5, 5)}, {{{5}, {0.695312, 0.0598958, 1, 0.455729,
              0}}}),
      by_name("hardswish(#0)", {real({5}, -5, 5)}, {{{5}, {0.814819, -0.158162, 3.54688, -0.121053,
              0}}}),
      by_name("hardshrink(#0)", {real({4})}, {{{4}, {0, -1.04688, 1.42188, 0}}}),
      by_name("softshrink(#0)", {real({4})}, {{{4}, {0, -0.546875, 0.921875, 0}}}),
      by_name("threshold(#0, 0.25, 3)", {real({4})}, {{{4}, {0.484375, 3, 1.42188, 3}}}),
      by_name("mish(#0)", {real({3})}, {{{3}, {0.361452, -0.305801, 1.31835}}}),
      by_name("log_sigmoid(#0)", {real({3})}, {{{3}, {-0.480005, -1.34774, -0.216128}}}),
      by_name("glu(#0, 0)", {real({4})}, {{{2}, {0.390228, -0.494841}}}),
      by_name("prelu(#0, #1)", {real({2, 2, 1}), real({2})}, {{{2, 2, 1}, {0.484375, -0.114502,
              1.42188, -0.0119629}}}),
      by_name("_softmax(#0, 0, False)", {real({2})}, {{{2}, {0.822189, 0.177811}}}),
      by_name("_log_softmax(#0, 0, False)", {real({2})}, {{{2}, {-0.195785, -1.72703}}}),
      by_name("_safe_softmax(masked_fill.Scalar(log(abs(#0)), lt.Scalar(#0, 0), -inf), 0)",
              {real({2, 3})}, {{{2, 3}, {1, 0, 0.631944, 0, 0, 0.368056}}}),
  };
}

Rows elementwise_rows() {
  return {
      by_name("copysign.Tensor(#0, #1)", {real({4}), real({4})}, {{{4}, {0.484375, 1.04688,
              -1.42188, 0.109375}}}),
      by_name("hypot(#0, #1)", {real({3}), real({3})}, {{{3}, {1.71063, 1.05257, 2.01083}}}),
      by_name("logaddexp(#0, #1)", {real({3}), real({3})}, {{{3}, {1.91421, 0.382956, 1.47845}}}),
      by_name("logaddexp2(#0, #1)", {real({2}), real({2})}, {{{2}, {2.17536, 0.644111}}}),
      by_name("xlogy.Tensor(#0, #1)", {real({3}), positive({3})}, {{{3}, {0.300429, -0.272143,
              -0.500814}}}),
      by_name("xlogy.Scalar_Self(0, #0)", {real({2})}, {{{2}, {0, 0}}}),
      by_name("special_xlog1py(#0, #1)", {real({3}), positive({3})}, {{{3}, {0.508886, -0.870528,
              0.757098}}}),
      by_name("special_entr(#0)", {positive({3})}, {{{3}, {-0.500466, 0.130238, -1.00377}}}),
      by_name("logit(#0, 0.3)", {real({4}, 0.1, 0.9)}, {{{4}, {0.444686, -0.847298, 0.847298,
              -0.0625204}}}),
      by_name("fmax(log(#0), #1)", {real({3}), real({3})}, {{{3}, {1.64062, 0.109375, 0.351976}}},
              CutsGradient),
      by_name("fmin(#1, log(#0))", {real({3}), real({3})}, {{{3}, {-0.724896, 0.109375, -1.42188}}},
              CutsGradient),
      by_name("ldexp.Tensor(#0, #1)", {real({2}), given({2}, {3, -2})}, {{{2}, {3.875,
              -0.261719}}}),
      by_name("frexp.Tensor(#0)", {real({4}, -5, 5)}, {{{4}, {0.585938, -0.660156, 0.886719,
              -0.53125}}, {{4}, {1, 2, 2, -1}}}),
      by_name("rsub.Scalar(#0, 1, 2)", {real({2})}, {{{2}, {0.03125, 3.09375}}}),
      by_name("clamp_max(clamp_min(#0, -1), 1)", {real({3})}, {{{3}, {0.484375, -1, 1}}}),
      by_name("float_power.Tensor_Scalar(#0, 0.5)", {given({2}, {2, 9})}, {{{2}, {1.41421, 3}}},
              OwnDType),
      by_name("heaviside(relu(#0), #1)", {real({3}), real({3})}, {{{3}, {1, 0.109375, 1}}}),
      by_name("isclose(#0, #1, 0.5, 1.)", {real({4}), real({4})}, {{{4}, {1, 0, 0, 1}}}),
      by_name("exp2(#0)", {real({2})}, {{{2}, {1.39898, 0.484015}}}),
      by_name("rad2deg(#0)", {real({2})}, {{{2}, {27.7526, -59.9815}}}),
      by_name("deg2rad(#0)", {real({2})}, {{{2}, {0.00845394, -0.0182714}}}),
      by_name("sinc(relu(#0))", {real({3})}, {{{3}, {0.656364, 1, -0.217157}}}),
      by_name("round.decimals(#0, 1)", {real({3})}, {{{3}, {0.5, -1, 1.4}}}),
      by_name("round.decimals(#0, -1)", {given({2}, {14.5, 26.5})}, {{{2}, {10, 30}}}, OwnDType),
      by_name("angle(#0)", {real({2})}, {{{2}, {0, 3.14159}}}),
      by_name("signbit(neg(relu(#0)))", {real({2})}, {{{2}, {1, 1}}}),
      by_name("isposinf(reciprocal(relu(#0)))", {real({2})}, {{{2}, {0, 1}}}),
      by_name("isneginf(log(relu(#0)))", {real({2})}, {{{2}, {0, 1}}}),
      by_name("isreal(#0)", {real({1})}, {{{1}, {1}}}),
  };
}

Rows special_rows() {
  return {
      by_name("lgamma(#0)", {real({4}, -5, 5)}, {{{4}, {-0.076738, -0.113655, 1.25305, 1.54623}}}),
      by_name("digamma(#0)", {real({4}, -5, 5)}, {{{4}, {-0.325282, -0.337288, 1.11852, 2.63847}}},
              Float64Only),
      by_name("polygamma(2, #0)", {real({4}, -5, 5)}, {{{4}, {-1.5735, -35.9896, -0.104982,
              101.09}}}, Float64Only),
      by_name("polygamma(1, mul.Scalar(#0, 9))", {real({4}, -5, 5)}, {{{4}, {0.0994515, 21.843,
              0.0318223, 10.7905}}}, Float64Only),
      by_name("polygamma_(clone(#0), 2)", {real({4}, -5, 5)}, {{{4}, {-1.5735, -35.9896, -0.104982,
              101.09}}}, Float64Only),
      by_name("mvlgamma(#0, 2)", {positive({2})}, {{{2}, {0.50197, 1.57816}}}),
      by_name("erfinv(#0)", {real({3}, 0.1, 0.9)}, {{{3}, {0.60704, 0.269482, 0.899934}}},
              Float64Only),
      by_name("erfinv(neg(#0))", {real({2}, 0.1, 0.9)}, {{{2}, {-0.60704, -0.269482}}}),
      by_name("special_erfcx(#0)", {real({3})}, {{{3}, {0.62379, 5.56892, 0.334849}}}, Float64Only),
      by_name("special_erfcx(mul.Scalar(#0, 15))", {positive({3})}, {{{3}, {0.0264239, 0.0436369,
              0.0212876}}}),
      by_name("special_log_ndtr(#0)", {real({3}, -5, 5)}, {{{3}, {-0.128542, -5.48762,
              -0.000194934}}}, Float64Only),
      by_name("special_ndtr(#0)", {real({2})}, {{{2}, {0.68594, 0.147579}}}),
      by_name("special_ndtri(#0)", {real({5}, 0.1, 0.9)}, {{{5}, {0.27769, -0.53341, 0.830511,
              -0.0391761, -0.946782}}}, Float64Only),
      by_name("special_ndtri(pow.Tensor_Scalar(#0, 200))", {real({3}, 0.1, 0.9)}, {{{3}, {-13.8213,
              -21.8579, -9.19375}}}, Float64Only),
      by_name("i0(#0)", {real({3})}, {{{3}, {1.05952, 1.29334, 1.573}}}, Float64Only),
      by_name("special_i1(#0)", {real({2})}, {{{2}, {0.24936, -0.598495}}}),
      by_name("special_modified_bessel_i0(#0)", {real({2})}, {{{2}, {1.05952, 1.29334}}},
              CutsGradient),
      by_name("special_modified_bessel_i1(#0)", {real({2})}, {{{2}, {0.24936, -0.598495}}},
              CutsGradient),
      by_name("special_i0e(#0)", {real({3})}, {{{3}, {0.652752, 0.454003, 0.379504}}}, Float64Only),
      by_name("special_i0e(mul.Scalar(#0, 30))", {real({3})}, {{{3}, {0.105593, 0.0714758,
              0.0612642}}}),
      by_name("special_i1e(mul.Scalar(#0, 30))", {real({3})}, {{{3}, {0.101892, -0.0703285,
              0.0605418}}}),
  };
}
// clang-format on

}  // namespace taper::test

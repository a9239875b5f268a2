#include <cmath>

#include "tests/ops/table.h"

namespace taper::test {
namespace {

Tensors both(const ValuesAndIndices& pair) { return {pair.values, pair.indices}; }

}  // namespace

// clang-format off
Rows reduction_rows() {
  return {
      {"sum", [](In x) { return sum(x[0]); }, {real({2, 3})}, {{{}, {-0.0625}}}, TakesIntegers},
      {"sum_dims", [](In x) { return sum(x[0], {-1, 0}); }, {real({2, 3, 2})},
       {{{3}, {0.5, 0.28125, 0.0625}}}, TakesIntegers},
      {"sum_keepdim", [](In x) { return sum(x[0], 1, KeepDim::Yes); }, {real({2, 3, 2})},
       {{{2, 1, 2}, {0.265625, -0.328125, 0.734375, 0.171875}}}, TakesIntegers},
      {"sum_no_dims", [](In x) { return sum(x[0], 0); }, {real({})}, {{{}, {0.484375}}},
       TakesIntegers},
      {"prod", [](In x) { return prod(x[0]); }, {real({4})}, {{{}, {0.0788599}}}, TakesIntegers},
      {"prod_with_zeros", [](In x) { return prod(x[0] - to(x[1], x[0].dtype()) / 64, 1); },
       {real({2, 3}), given({2, 3}, {0, -67, 0, -7, 0, 53})}, {{{2}, {0, 0}}}},
      {"any", [](In x) { return any(x[0] > 1, 0); }, {real({2, 3})}, {{{3}, {0, 0, 1}}}},
      {"all", [](In x) { return all(x[0] > -1.5, 1, KeepDim::Yes); }, {real({2, 3})},
       {{{2, 1}, {1, 0}}}},
      {"amax", [](In x) { return amax(x[0], {0, 2}); }, {real({2, 3, 2})},
       {{{3}, {1.76562, 1.42188, 1.20312}}}, TakesIntegers},
      {"amin", [](In x) { return amin(x[0], 1, KeepDim::Yes); }, {real({2, 3, 2})},
       {{{2, 1, 2}, {-1.64062, -1.04688, -0.703125, -1.26562}}}, TakesIntegers},
      {"max", [](In x) { return max(x[0]); }, {real({2, 3})}, {{{}, {1.42188}}}, TakesIntegers},
      {"min", [](In x) { return min(x[0]); }, {real({2, 3})}, {{{}, {-1.64062}}}, TakesIntegers},
      {"max_dim", [](In x) { return both(max(x[0], 1)); }, {real({2, 3, 2})},
       {{{2, 2}, {1.42188, 0.828125, 1.20312, 1.76562}}, {{2, 2}, {1, 2, 2, 0}}}, TakesIntegers},
      {"min_dim", [](In x) { return both(min(x[0], -1, KeepDim::Yes)); }, {real({2, 3})},
       {{{2, 1}, {-1.04688, -1.64062}}, {{2, 1}, {1, 1}}}, TakesIntegers},
      {"argmax", [](In x) { return argmax(x[0]); }, {real({2, 3})}, {{{}, {2}}}, TakesIntegers},
      {"argmin", [](In x) { return argmin(x[0], 0); }, {real({2, 3})}, {{{3}, {1, 1, 1}}},
       TakesIntegers},
      {"cumsum", [](In x) { return cumsum(x[0], 1); }, {real({2, 3})},
       {{{2, 3}, {0.484375, -0.5625, 0.859375, -0.109375, -1.75, -0.921875}}}, TakesIntegers},
      {"cumprod", [](In x) { return cumprod(x[0], 0); }, {real({3, 2})},
       {{{3, 2}, {0.484375, -1.04688, 0.688721, 0.114502, -1.12993, 0.0948219}}}, TakesIntegers},
      {"cumprod_with_zeros", [](In x) { return cumprod(x[0] - to(x[1], x[0].dtype()) / 64, 1); },
       {real({2, 3}), given({2, 3}, {0, -67, 0, -7, 0, 53})},
       {{{2, 3}, {0.484375, 0, 0, 0, 0, 0}}}},
  };
}

Rows statistics_rows() {
  return {
      {"mean", [](In x) { return mean(x[0], {0, 2}); }, {real({2, 3, 2})},
       {{{3}, {0.125, 0.0703125, 0.015625}}}},
      {"var", [](In x) { return var(x[0], 1); }, {real({2, 3})}, {{{2}, {1.55306, 1.55306}}}},
      {"stddev", [](In x) { return stddev(x[0], {}, 0, KeepDim::Yes); }, {real({2, 3})},
       {{{1, 1}, {1.05996}}}},
      {"vector_norm_2", [](In x) { return vector_norm(x[0], 2, 1); }, {real({2, 3})},
       {{{2}, {1.83093, 1.84103}}}},
      {"vector_norm_1", [](In x) { return vector_norm(x[0], 1, 1); }, {real({2, 3})},
       {{{2}, {2.95312, 2.57812}}}},
      {"vector_norm_0", [](In x) { return vector_norm(x[0], 0, 1); }, {real({2, 3})},
       {{{2}, {3, 3}}}},
      {"vector_norm_3", [](In x) { return vector_norm(x[0], 3, 1); }, {real({2, 3})},
       {{{2}, {1.60514, 1.70829}}}},
      {"vector_norm_negative", [](In x) { return vector_norm(x[0], -1.5, 1); }, {real({2, 3})},
       {{{2}, {0.367437, 0.104864}}}},
      {"vector_norm_infinity", [](In x) { return vector_norm(x[0], INFINITY, 1); }, {real({2, 3})},
       {{{2}, {1.42188, 1.64062}}}},
      {"logsumexp", [](In x) { return logsumexp(x[0], 0); }, {real({2, 3})},
       {{{3}, {0.924082, -0.607168, 1.86158}}}},
      {"softmax", [](In x) { return softmax(x[0], -1); }, {real({2, 3})},
       {{{2, 3}, {0.265262, 0.057367, 0.677371, 0.265262, 0.057367, 0.677371}}}},
      {"log_softmax", [](In x) { return log_softmax(x[0], 0); }, {real({2, 3})},
       {{{2, 3}, {-0.439707, -0.439707, -0.439707, -1.03346, -1.03346, -1.03346}}}},
      {"layer_norm", [](In x) { return layer_norm(x[0], {3}, x[1], x[2]); },
       {real({2, 3}), real({3}), real({3})},
       {{{2, 3}, {-0.884014, 1.12231, -1.85222, -0.884014, 1.12231, -1.85222}}}},
      {"layer_norm_plain", [](In x) { return layer_norm(x[0], {3, 2}); }, {real({2, 3, 2})},
       {{{2, 3, 2}, {0.466802, -0.977827, 1.35127, -0.0933603, -1.53799, 0.791106, -0.809106,
         1.52941, 0.0789372, -1.34193, 0.996582, -0.453889}}}},
      {"rms_norm", [](In x) { return rms_norm(x[0], {3}, x[1], 0.01); }, {real({2, 3}), real({3})},
       {{{2, 3}, {0.748421, -0.107837, -1.90405, -0.168079, -0.168079, -1.10292}}}},
  };
}
// clang-format on

}  // namespace taper::test

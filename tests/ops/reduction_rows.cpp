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
      by_name("sum(#0)", {real({2, 2})}, {{{}, {0.75}}}),
      by_name("nansum(log(#0), [1])", {real({2, 3})}, {{{2}, {-0.372919, -0.188591}}}),
      by_name("sum_to_size(#0, [2, 1])", {real({2, 2, 2})}, {{{2, 1}, {-1.375, 2.375}}}),
      by_name("trace(#0)", {real({2, 3})}, {{{}, {-1.15625}}}),
      by_name("count_nonzero(relu(#0))", {real({2, 3})}, {{{}, {3}}}),
      by_name("count_nonzero.dim_IntList(relu(#0), [0])", {real({2, 3})}, {{{3}, {1, 0, 2}}}),
      by_name("aminmax(#0, 1)", {real({2, 3})}, {{{2}, {-1.04688, -1.64062}}, {{2}, {1.42188,
              0.828125}}}),
      by_name("any(relu(#0))", {real({3})}, {{{}, {1}}}),
      by_name("all(relu(#0))", {real({3})}, {{{}, {0}}}),
      by_name("any.dim(relu(#0), 0)", {real({2, 3})}, {{{3}, {1, 0, 1}}}),
      by_name("all.dim(relu(#0), 0)", {real({2, 3})}, {{{3}, {0, 0, 1}}}),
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
      by_name("mean(#0)", {real({2, 2})}, {{{}, {0.1875}}}),
      by_name("nanmean(log(#0), [1])", {real({2, 3})}, {{{2}, {-0.18646, -0.188591}}}),
      by_name("var(#0, False)", {real({3})}, {{{}, {1.03537}}}),
      by_name("var.dim(#0, [0])", {real({3, 2})}, {{{2}, {2.46224, 0.878906}}}),
      by_name("var_mean(#0)", {real({3})}, {{{}, {1.55306}}, {{}, {0.286458}}}),
      by_name("var_mean.dim(#0, [0], False, True)", {real({3, 2})}, {{{1, 2}, {1.64149, 0.585938}},
              {{1, 2}, {0.0885417, -0.109375}}}),
      by_name("var_mean.correction(#0, None, 2)", {real({3})}, {{{}, {3.10612}}, {{}, {0.286458}}}),
      by_name("std(#0, False)", {real({3})}, {{{}, {1.01753}}}),
      by_name("std.dim(#0, [0])", {real({3, 2})}, {{{2}, {1.56915, 0.9375}}}),
      by_name("std_mean(#0)", {real({3})}, {{{}, {1.24622}}, {{}, {0.286458}}}),
      by_name("std_mean.dim(#0, [0], False, True)", {real({3, 2})}, {{{1, 2}, {1.28121, 0.765466}},
              {{1, 2}, {0.0885417, -0.109375}}}),
      by_name("std_mean.correction(#0, None, 2)", {real({3})}, {{{}, {1.76242}}, {{}, {0.286458}}}),
  };
}

Rows scan_rows() {
  return {
      {"cumsum", [](In x) { return cumsum(x[0], 1); }, {real({2, 3})},
       {{{2, 3}, {0.484375, -0.5625, 0.859375, -0.109375, -1.75, -0.921875}}}, TakesIntegers},
      {"cumprod", [](In x) { return cumprod(x[0], 0); }, {real({3, 2})},
       {{{3, 2}, {0.484375, -1.04688, 0.688721, 0.114502, -1.12993, 0.0948219}}}, TakesIntegers},
      {"cumprod_with_zeros", [](In x) { return cumprod(x[0] - to(x[1], x[0].dtype()) / 64, 1); },
       {real({2, 3}), given({2, 3}, {0, -67, 0, -7, 0, 53})},
       {{{2, 3}, {0.484375, 0, 0, 0, 0, 0}}}},
      by_name("diff(#0, 2, 0, #1)", {real({3}), real({1})}, {{{2}, {-0.375, 4}}}),
      by_name("trapezoid.x(#0, #1)", {real({2, 3}), real({3})}, {{{2}, {0.143555, 1.96191}}}),
      by_name("trapezoid.dx(#0, 2)", {real({3})}, {{{}, {-0.1875}}}),
      by_name("cumulative_trapezoid.x(#0, #1, 0)", {real({3, 1}), real({3, 1})}, {{{2, 1},
              {0.430664, 0.143555}}}),
      by_name("cumulative_trapezoid.dx(#0, 0.5)", {real({3})}, {{{2}, {-0.140625, -0.046875}}}),
      by_name("cummax(#0, 1)", {real({2, 4})}, {{{2, 4}, {0.484375, 0.484375, 1.42188, 1.42188,
              -1.64062, 0.828125, 0.828125, 1.76562}}, {{2, 4}, {0, 0, 2, 2, 0, 1, 1, 3}}},
              TakesIntegers),
      by_name("cummin(sign(#0), 0)", {real({5})}, {{{5}, {1, -1, -1, -1, -1}}, {{5}, {0, 1, 1, 3,
              4}}}),
      by_name("logcumsumexp(#0, 0)", {real({3, 2})}, {{{3, 2}, {0.484375, -1.04688, 1.75233,
              0.221083, 1.78539, 1.26312}}}),
  };
}

Rows sorting_rows() {
  return {
      by_name("sort(#0, 0, True)", {real({3, 2})}, {{{3, 2}, {1.42188, 0.828125, 0.484375,
              -0.109375, -1.64062, -1.04688}}, {{3, 2}, {1, 2, 0, 1, 2, 0}}}, TakesIntegers),
      by_name("sort.stable(log(floor(#0)), True)", {real({7}, -5, 5)}, {{{7}, {0, 0.693147, 1.09861,
              NAN, NAN, NAN, NAN}}, {{7}, {0, 5, 2, 1, 3, 4, 6}}}),
      by_name("argsort(#0)", {real({3})}, {{{3}, {1, 0, 2}}}),
      by_name("argsort.stable(sign(#0), True, 0, True)", {real({5})}, {{{5}, {0, 2, 1, 3, 4}}}),
      by_name("msort(#0)", {real({3, 1})}, {{{3, 1}, {-1.04688, 0.484375, 1.42188}}}),
      by_name("topk(#0, 2)", {real({2, 4})}, {{{2, 2}, {1.42188, 0.484375, 1.76562, 0.828125}}, {{2,
              2}, {2, 0, 3, 1}}}, TakesIntegers),
      by_name("topk(#0, 1, 0, False)", {real({})}, {{{}, {0.484375}}, {{}, {0}}}),
      by_name("sort(randperm(4))", {}, {{{4}}, {{4}}}, Random),
      by_name("searchsorted.Tensor(msort(#0), #1)", {real({4}), real({2, 2})}, {{{2, 2}, {4, 2, 0,
              3}}}, TakesIntegers),
      by_name("searchsorted.Tensor(#0, #1, False, False, 'right')", {given({2, 2}, {1, 3, 0, 2}),
              given({2, 2}, {3, 0, 0, 1})}, {{{2, 2}, {2, 0, 1, 1}}}),
      by_name("bucketize.Scalar(2, #0, True)", {given({3}, {1, 2, 3})}, {{{}, {1}}}),
      by_name("isin.Tensor_Tensor(#0, #1)", {given({3}, {1, 2, 3}), given({2}, {3, 1})}, {{{3}, {1,
              0, 1}}}),
      by_name("isin.Tensor_Scalar(#0, 2, False, True)", {given({2}, {1, 2})}, {{{2}, {1, 0}}}),
      by_name("isin.Scalar_Tensor(2, #0)", {given({2}, {1, 2})}, {{{}, {1}}}),
      by_name("_unique2(#0, True, True, True)", {given({2, 2}, {3, 1, 3, 2})}, {{{3}, {1, 2, 3}},
              {{2, 2}, {2, 0, 2, 1}}, {{3}, {1, 1, 2}}}, ReadsValues),
      by_name("unique_consecutive(#0, True, True)", {given({4}, {3, 3, 1, 3})}, {{{3}, {3, 1, 3}},
              {{4}, {0, 0, 1, 2}}, {{3}, {2, 1, 1}}}, ReadsValues),
      by_name("_unique2(#0)", {real({3})}, {{{3}, {-1.04688, 0.484375, 1.42188}}, {{0}, {}}, {{0},
              {}}}, ReadsValues),
  };
}

Rows quantile_rows() {
  return {
      by_name("kthvalue(#0, 2, 0, True)", {real({3, 2})}, {{{1, 2}, {0.484375, -0.109375}}, {{1, 2},
              {0, 1}}}),
      by_name("median(#0)", {real({2, 2})}, {{{}, {-0.109375}}}),
      by_name("nanmedian(log(#0))", {real({6})}, {{{}, {-0.188591}}}),
      by_name("median.dim(#0, 1)", {real({2, 4})}, {{{2}, {-0.109375, -0.703125}}, {{2}, {3, 2}}},
              TakesIntegers),
      by_name("median.dim(log(#0), 0)", {real({3, 2})}, {{{2}, {NAN, NAN}}, {{2}, {2, 0}}}),
      by_name("nanmedian.dim(log(#0), 0, True)", {real({3, 2})}, {{{1, 2}, {-0.724896, -0.188591}},
              {{1, 2}, {0, 2}}}),
      by_name("quantile(#0, #1, 0, True)", {real({4, 2}), real({2}, 0.1, 0.9)}, {{{2, 1, 2},
              {0.938477, 1.28223, -0.0537109, 0.40332}}}, Float64Only),
      by_name("quantile.scalar(#0, 0.5)", {real({3})}, {{{}, {0.484375}}}),
      by_name("nanquantile.scalar(log(#0), 0.4, None, False, 'higher')", {real({6})}, {{{},
              {-0.188591}}}),
      by_name("nanquantile(#0, #1)", {real({3}), given({}, {0.25})}, {{{}, {-0.28125}}}),
  };
}
// clang-format on

}  // namespace taper::test

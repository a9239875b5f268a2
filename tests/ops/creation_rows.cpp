#include "tests/ops/table.h"

namespace taper::test {

// clang-format off
Rows creation_rows() {
  return {
      {"full", [](In x) { return full({2, 2}, 3, x[0].dtype()); }, {real({4})},
       {{{2, 2}, {3, 3, 3, 3}}}, TakesIntegers},
      {"scalar_tensor", [](In x) { return scalar_tensor(2.5, x[0].dtype()); }, {real({4})},
       {{{}, {2.5}}}},
      {"zeros", [](In x) { return zeros({3}, x[0].dtype()); }, {real({4})}, {{{3}, {0, 0, 0}}},
       TakesIntegers},
      {"zeros_like", [](In x) { return zeros_like(t(x[0])); }, {real({2, 3})},
       {{{3, 2}, {0, 0, 0, 0, 0, 0}}}, TakesIntegers},
      {"ones", [](In x) { return ones({3}, x[0].dtype()); }, {real({4})}, {{{3}, {1, 1, 1}}},
       TakesIntegers},
      {"ones_like", [](In x) { return ones_like(t(x[0])); }, {real({2, 3})},
       {{{3, 2}, {1, 1, 1, 1, 1, 1}}}, TakesIntegers},
      {"empty", [](In x) { return empty({3}, x[0].dtype()); }, {real({4})}, {{{3}, {0, 0, 0}}},
       TakesIntegers},
      {"empty_like", [](In x) { return empty_like(t(x[0])); }, {real({2, 3})},
       {{{3, 2}, {0, 0, 0, 0, 0, 0}}}, TakesIntegers},
      {"full_like", [](In x) { return full_like(x[0], -4); }, {real({4})},
       {{{4}, {-4, -4, -4, -4}}}, TakesIntegers},
      {"arange", [](In x) { return arange(7, -2, -3, x[0].dtype()); }, {real({4})},
       {{{3}, {7, 4, 1}}}, TakesIntegers},
      {"arange_floats", [](In x) { return arange(0.5, 2, 0.4, x[0].dtype()); }, {real({4})},
       {{{4}, {0.5, 0.9, 1.3, 1.7}}}},
      {"linspace", [](In x) { return linspace(-1, 2, 5, x[0].dtype()); }, {real({4})},
       {{{5}, {-1, -0.25, 0.5, 1.25, 2}}}},
      {"eye", [](In x) { return eye(2, 3, x[0].dtype()); }, {real({4})},
       {{{2, 3}, {1, 0, 0, 0, 1, 0}}}, TakesIntegers},
  };
}

Rows random_rows() {
  return {
      {"rand", [](In x) { return rand({2, 3}, x[0].dtype()); }, {real({4})}, {{{2, 3}}}, Random},
      {"rand_like", [](In x) { return rand_like(t(x[0])); }, {real({2, 3})}, {{{3, 2}}}, Random},
      {"randn", [](In x) { return randn({2, 3}, x[0].dtype()); }, {real({4})}, {{{2, 3}}}, Random},
      {"randn_like", [](In x) { return randn_like(t(x[0])); }, {real({2, 3})}, {{{3, 2}}}, Random},
      {"randint_like", [](In x) { return randint_like(x[0], -3, 9); }, {real({2, 3})}, {{{2, 3}}},
       Random},
      {"uniform_", [](In x) { return uniform_(clone(x[0]), -1, 3); }, {real({2, 3})}, {{{2, 3}}},
       Random},
      {"normal_", [](In x) { return normal_(clone(x[0]), 1, 2); }, {real({2, 3})}, {{{2, 3}}},
       Random},
      {"bernoulli", [](In x) { return bernoulli(x[0]); }, {real({2, 3}, 0, 1)}, {{{2, 3}}}, Random},
      {"bernoulli_", [](In x) { return bernoulli_(clone(x[0]), x[1]); },
       {real({2, 3}), real({3}, 0, 1)}, {{{2, 3}}}, Random},
      {"multinomial", [](In x) { return multinomial(x[0], 2); }, {positive({2, 3})}, {{{2, 2}}},
       Random},
      {"multinomial_replacing", [](In x) { return multinomial(x[0], 5, true); }, {positive({4})},
       {{{5}}}, Random},
      {"dropout", [](In x) { return dropout(x[0], 0.4); }, {real({2, 3})}, {{{2, 3}}}, Random},
  };
}
// clang-format on

}  // namespace taper::test

#include "taper/core/tensor/grad_mode.h"
#include "tests/ops/table.h"

namespace taper::test {

// clang-format off
Rows indexing_rows() {
  return {
      {"index_select", [](In x) { return index_select(x[0], 1, x[1]); },
       {real({2, 3}), given({3}, {2, 0, 2})},
       {{{2, 3}, {1.42188, 0.484375, 1.42188, 0.828125, -0.109375, 0.828125}}}, TakesIntegers},
      {"gather", [](In x) { return gather(x[0], 1, x[1]); },
       {real({3, 3}), given({2, 2}, {2, 0, 1, 1})},
       {{{2, 2}, {1.42188, 0.484375, -1.64062, -1.64062}}}, TakesIntegers},
      {"index", [](In x) { return index(x[0], {{}, x[1], x[2]}); },
       {real({2, 3, 2}), given({2, 1}, {-1, 0}), given({2}, {1, 1})},
       {{{2, 2, 2}, {0.828125, 0.828125, -1.04688, -1.04688, -0.328125, -0.328125, 1.76562,
         1.76562}}}, TakesIntegers},
      {"index_apart", [](In x) { return index(x[0], {x[1], {}, x[1]}); },
       {real({2, 3, 2}), given({2}, {1, -2})},
       {{{2, 3}, {1.76562, -1.26562, -0.328125, 0.484375, 1.42188, -1.64062}}}, TakesIntegers},
      {"index_put", [](In x) { return index_put(x[0], {x[1]}, x[2], true); },
       {real({3, 2}), given({3}, {-1, 0, 2}), real({2})},
       {{{3, 2}, {-0.71875, 0.21875, 1.42188, -0.109375, -4.04688, 3.35938}}}, TakesIntegers},
      {"index_put_", [](In x) { return index_put_(clone(x[0]), {x[1]}, x[2], true); },
       {real({3, 2}), given({3}, {-1, 0, 2}), real({2})},
       {{{3, 2}, {-0.71875, 0.21875, 1.42188, -0.109375, -4.04688, 3.35938}}}, TakesIntegers},
      {"index_add", [](In x) { return index_add(x[0], 1, x[1], x[2], 2); },
       {real({2, 3}), given({2}, {2, 2}), real({2, 2})},
       {{{2, 3}, {0.484375, -1.04688, 1.54688, -0.109375, -1.64062, -3.29688}}}, TakesIntegers},
      {"index_add_", [](In x) { return index_add_(clone(x[0]), 1, x[1], x[2], 2); },
       {real({2, 3}), given({2}, {2, 2}), real({2, 2})},
       {{{2, 3}, {0.484375, -1.04688, 1.54688, -0.109375, -1.64062, -3.29688}}}, TakesIntegers},
      {"index_copy", [](In x) { return index_copy(x[0], 0, x[1], x[2]); },
       {real({3, 2}), given({2}, {2, 0}), real({2, 2})},
       {{{3, 2}, {-0.265625, -1.79688, 1.42188, -0.109375, -1.20312, 1.26562}}}, TakesIntegers},
      {"index_copy_", [](In x) { return index_copy_(clone(x[0]), 0, x[1], x[2]); },
       {real({3, 2}), given({2}, {2, 0}), real({2, 2})},
       {{{3, 2}, {-0.265625, -1.79688, 1.42188, -0.109375, -1.20312, 1.26562}}}, TakesIntegers},
      {"scatter", [](In x) { return scatter(x[0], 1, x[1], x[2]); },
       {real({2, 3}), given({2, 2}, {2, 0, 1, 2}), real({2, 3})},
       {{{2, 3}, {1.26562, -1.04688, -1.20312, -0.109375, -1.79688, 0.671875}}}, TakesIntegers},
      {"scatter_", [](In x) { return scatter_(clone(x[0]), 1, x[1], x[2]); },
       {real({2, 3}), given({2, 2}, {2, 0, 1, 2}), real({2, 3})},
       {{{2, 3}, {1.26562, -1.04688, -1.20312, -0.109375, -1.79688, 0.671875}}}, TakesIntegers},
      {"scatter_add", [](In x) { return scatter_add(x[0], 1, x[1], x[2]); },
       {real({2, 3}), given({2, 2}, {2, 0, 1, 1}), real({2, 2})},
       {{{2, 3}, {1.75, -1.04688, 0.21875, -0.109375, -3.70312, 0.828125}}}, TakesIntegers},
      {"scatter_add_", [](In x) { return scatter_add_(clone(x[0]), 1, x[1], x[2]); },
       {real({2, 3}), given({2, 2}, {2, 0, 1, 1}), real({2, 2})},
       {{{2, 3}, {1.75, -1.04688, 0.21875, -0.109375, -3.70312, 0.828125}}}, TakesIntegers},
      {"index_put_replacing", [](In x) { return index_put(x[0], {{}, x[1]}, x[2]); },
       {real({2, 3}), given({2}, {-1, 0}), real({2, 1})},
       {{{2, 3}, {-1.20312, -1.04688, -1.20312, 1.26562, -1.64062, 1.26562}}}, TakesIntegers},
      {"scatter_number", [](In x) { return scatter(x[0], 0, x[1], 9); },
       {real({3, 2}), given({2, 2}, {2, 0, 1, 1})}, {{{3, 2}, {0.484375, 9, 9, 9, 9, 0.828125}}},
       TakesIntegers},
      by_name("masked_scatter(#0, #1, #2)", {real({2, 2}), given({2}, {false, true}), real({3})},
              {{{2, 2}, {0.484375, -1.20312, 1.42188, 1.26562}}}, TakesIntegers),
      by_name("take(#0, #1)", {real({2, 2}), given({2, 1}, {-1, 1})}, {{{2, 1}, {-0.109375,
              -1.04688}}}),
      by_name("put(#0, #1, #2, True)", {real({2, 2}), given({2}, {-1, 3}), real({2})}, {{{2, 2},
              {0.484375, -1.04688, 1.42188, -0.046875}}}),
      by_name("take_along_dim(#0, #1, 1)", {real({2, 3}), given({1, 2}, {2, 0})}, {{{2, 2},
              {1.42188, 0.484375, 0.828125, -0.109375}}}),
  };
}

Rows data_dependent_rows() {
  const Input mask = given({2, 3}, {true, false, true, false, false, true});
  const Input columns = given({3}, {true, false, true});
  return {
      {"nonzero", [](In x) { return nonzero(relu(x[0])); }, {real({2, 3})},
       {{{3, 2}, {0, 0, 0, 2, 1, 2}}}, ReadsValues | TakesIntegers},
      {"masked_select", [](In x) { return masked_select(x[0], x[1]); }, {real({2, 3}), columns},
       {{{4}, {0.484375, 1.42188, -0.109375, 0.828125}}}, ReadsValues | TakesIntegers},
      {"index_by_mask", [](In x) { return index(x[0], {x[1]}); }, {real({2, 3}), mask},
       {{{3}, {0.484375, 1.42188, 0.828125}}}, ReadsValues | TakesIntegers},
      {"index_by_mask_and_positions", [](In x) { return index(x[0], {x[1], x[2]}); },
       {real({2, 3}), given({2, 1}, {1, 0}), columns},
       {{{2, 2}, {-0.109375, 0.828125, 0.484375, 1.42188}}}, ReadsValues},
      {"index_put_by_mask", [](In x) { return index_put(x[0], {{}, x[2]}, x[1], true); },
       {real({2, 3}), real({2}), columns},
       {{{2, 3}, {2.125, -1.04688, 1.53125, 1.53125, -1.64062, 0.9375}}}, ReadsValues},
      {"index_put_number_by_mask", [](In x) { return index_put(x[0], {x[2]}, x[1]); },
       {real({2, 3}), real({}), given({2}, {false, true})},
       {{{2, 3}, {0.484375, -1.04688, 1.42188, 1.64062, 1.64062, 1.64062}}}, TakesIntegers},
      {"item", [](In x) { return narrow(x[0], 0, 1, item(x[1]).to_int()) * item(x[1]); },
       {real({4}), given({1}, {2})}, {{{2}, {-2.09375, 2.84375}}}, ReadsValues | TakesIntegers},
      by_name("nonzero_numpy(relu(#0))", {real({2, 2})}, {{{2}, {0, 1}}, {{2}, {0, 0}}},
              ReadsValues),
      by_name("where(gt.Scalar(#0, 0))", {real({3})}, {{{2}, {0, 2}}}, ReadsValues),
  };
}

Rows scatter_reduce_rows() {
  return {
      by_name("scatter.value(#0, 0, #1, 3)", {real({3}), given({1}, {1})}, {{{3}, {0.484375, 3,
              1.42188}}}),
      by_name("scatter.reduce(#0, 0, #1, #2, 'add')", {real({2}), given({2}, {1, 1}), real({2})},
              {{{2}, {0.484375, -0.984375}}}),
      by_name("scatter.value_reduce(#0, 0, #1, 3, 'multiply')", {real({2}), given({2}, {1, 1})},
              {{{2}, {0.484375, -9.42188}}}),
      by_name("scatter_reduce.two(#0, 1, #1, #2, 'mean', False)", {real({2, 3}), given({1, 3}, {1,
              1, 0}), real({2, 3})}, {{{2, 3}, {-0.265625, 0.03125, 1.42188, -0.109375, -1.64062,
              0.828125}}}),
      by_name("scatter_reduce.two(#0, 0, #1, #2, 'prod')", {real({3}), given({3}, {1, 1, 0}),
              real({3})}, {{{3}, {-0.128662, 1.59408, 1.42188}}}),
      by_name("scatter_reduce.two(#0, 0, #1, #2, 'prod', False)", {real({3}), given({3}, {1, 1, 0}),
              real({3})}, {{{3}, {-0.265625, -1.52271, 1.42188}}}),
      by_name("scatter_reduce.two(#0, 0, #1, #2, 'amax', False)", {real({3}), given({3}, {1, 1, 0}),
              real({3})}, {{{3}, {-0.265625, 1.26562, 1.42188}}}, TakesIntegers),
      by_name("index_reduce(#0, 0, #1, #2, 'amin')", {real({2, 2}), given({3}, {1, 1, 0}), real({3,
              2})}, {{{2, 2}, {0.484375, -1.04688, -1.20312, -1.79688}}}, TakesIntegers),
      by_name("index_fill.int_Tensor(#0, 1, #1, #2)", {real({2, 3}), given({2}, {-1, 2}), real({})},
              {{{2, 3}, {0.484375, -1.04688, -1.20312, -0.109375, -1.64062, -1.20312}}},
              TakesIntegers),
      by_name("bincount(#0, #1, 2)", {given({3}, {2, 0, 2}), real({3})}, {{{3}, {0.109375, 0,
              0.21875}}}, ReadsValues | OwnDType),
  };
}

Rows embedding_rows() {
  return {
      {"embedding", [](In x) { return embedding(x[0], x[1]); },
       {real({3, 2}), given({2, 2}, {2, 0, 1, 1})},
       {{{2, 2, 2}, {-1.64062, 0.828125, 0.484375, -1.04688, 1.42188, -0.109375, 1.42188,
         -0.109375}}}, TakesIntegers},
      {"embedding_padded", [](In x) { return embedding(x[0], x[1], -2); },
       {real({3, 2}), given({2, 2}, {2, 0, 1, 1})},
       {{{2, 2, 2}, {-1.64062, 0.828125, 0.484375, -1.04688, 1.42188, -0.109375, 1.42188,
         -0.109375}}}, CutsGradient | ReadsSizes},
      by_name("one_hot(#0)", {given({2}, {2, 0})}, {{{2, 3}, {0, 0, 1, 1, 0, 0}}},
              ReadsValues),
      by_name("clone(embedding_bag.padding_idx(#0, #1, #2, False, 2, False, None, False, -1))",
              {real({3, 2}), given({4}, {0, 1, 2, 0}), given({3}, {0, 2, 3})}, {{{3, 2}, {1.42188,
              -0.109375, 0, 0, 0.484375, -1.04688}}}),
      by_name("clone(_embedding_bag(#0, #1, #2, False, 1, False, None, True))", {real({3, 2}),
              given({3}, {0, 1, 2}), given({3}, {0, 2, 3})}, {{{2, 2}, {0.953125, -0.578125,
              -1.64062, 0.828125}}}),
      by_name("clone(_embedding_bag(#0, #1, #2, False, 0, False, #3))", {real({3, 2}), given({3},
              {0, 1, 2}), given({2}, {0, 2}), real({3})}, {{{2, 2}, {-2.2666, 0.22168, -1.46118,
              0.737549}}}),
      by_name("embedding_dense_backward(#0, #1, 3, 1, True)", {real({3, 2}), given({3}, {0, 1, 0})},
              {{{3, 2}, {-0.578125, -0.109375, 0, 0, 0, 0}}}),
  };
}
// clang-format on

}  // namespace taper::test

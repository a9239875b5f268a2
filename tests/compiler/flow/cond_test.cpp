#include "tests/compiler/flow/agreement.h"
#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

/// Pairs of vectors whose first elements take all four combinations of signs.
std::vector<Tensors> all_signs() {
  std::vector<Tensors> calls;
  for (const double a : {0.5, -0.5}) {
    for (const double b : {0.25, -0.25}) calls.push_back({leaf({a, 1.5, -2}), leaf({b, -1, 0.75})});
  }
  return calls;
}

/// Triples its input's gradient, which no graph of its forward pass could tell.
struct TripledGradient : Function {
  Tensors forward(ForwardContext& /*context*/, In x) override { return {x[0].clone()}; }
  Tensors backward(const BackwardContext& /*context*/, In grads) const override {
    return {grads[0] * 3};
  }
};

TEST(Cond, differentiates_what_the_branches_capture) {
  expect_as_eager(
      [](In x) {
        const Tensor derived = x[0].exp();
        const Tensor tail = x[1].slice(0, 1);
        Tensors results = cond(
            x[0][0] > 0, [&] { return Tensors{derived * x[0], tail, x[0].argmax()}; },
            [&] { return Tensors{softmax(x[1], 0), tail * derived[0], x[1].argmax()}; });
        results.push_back(results[0] * derived);
        return results;
      },
      all_signs());
}

TEST(Cond, nests) {
  expect_as_eager(
      [](In x) {
        const auto outer = [&] {
          const Tensor y = x[0].sin() * x[1];
          return y * cond(x[1][0] > 0, [&] { return y.exp(); }, [&] { return y * x[0]; });
        };
        return Tensors{cond(x[0][0] > 0, outer, [&] { return x[1].cos(); })};
      },
      all_signs());
}

TEST(Cond, passes_gradcheck) {
  const auto f = compile([](In x) {
    return Tensors{
        cond(x[0][0] > 0, [&] { return x[0].tanh() * x[1]; }, [&] { return x[1].exp(); })};
  });
  for (const Tensors& inputs : {all_signs().front(), all_signs().back()}) {
    gradcheck(f, inputs);
    gradgradcheck(f, inputs);
  }
}

TEST(Cond, keeps_custom_gradients_and_grad_modes) {
  expect_as_eager(
      [](In x) {
        const auto frozen = [&] {
          const NoGrad no_grad;
          return x[1].exp();
        };
        return Tensors{cond(
            x[0][0] > 0, [&] { return Function::apply(TripledGradient(), {x[0]})[0].sin(); },
            [&] { return frozen() * x[0]; })};
      },
      all_signs());
}

TEST(Cond, runs_the_hooks_of_a_captured_tensor_once) {
  expect_as_eager(
      [](In x) {
        const Tensor y = x[0] * x[1];
        y.register_hook([](const Tensor& g) { return g * 2; });
        return Tensors{y * cond(x[0][0] > 0, [&] { return y.sin(); }, [&] { return y * y; })};
      },
      all_signs());
}

TEST(Cond, works_inside_and_around_a_checkpoint) {
  const auto inner = [](const Tensor& y) { return y.sin().exp(); };
  const auto outer = [&](const Tensor& y) {
    return cond(y[0] > 0, [&] { return checkpoint(inner, y); }, [&] { return y * y; }).sin();
  };
  expect_as_eager([&](In x) { return Tensors{checkpoint(outer, x[0])}; }, all_signs());
}

TEST(Cond, trains_captured_parameters) {
  const nn::Linear expert(2, 2);
  const Tensor fallback = ones({2}).requires_grad_();
  const auto function = [&](const Tensor& x) {
    return cond(x.sum() > 0, [&] { return expert(x); }, [&] { return x * fallback; }).sum();
  };
  const auto step = compile([&](const Tensor& x) { function(x).backward(); });
  compile(function)(tensor({1.0, 2.0})).backward();
  step(tensor({3.0, 4.0}));
  step(tensor({-5.0, -6.0}));
  expect_values(expert.parameters()[0].grad(), {4, 6, 4, 6});
  expect_values(fallback.grad(), {-5, -6});
}

TEST(Cond, only_the_taken_branch_runs) {
  const auto root = compile(
      [](const Tensor& x) { return cond(x > 0, [&] { return x.sqrt(); }, [&] { return x * 2; }); });
  const Tensor x = leaf({-4});
  expect_values(grad(root(x), x), {2});

  const auto lookup = compile([](const Tensor& table, const Tensor& at) {
    return cond(at < table.size(0), [&] { return index(table, {at}); }, [&] { return zeros({1}); });
  });
  expect_values(lookup(tensor({5.0, 6.0}), tensor({7})), {0});
  expect_values(lookup(tensor({5.0, 6.0}), tensor({1})), {6});
  expect_error<IndexError>([&] { lookup(tensor({5.0, 6.0}), tensor({-7})); }, "index -7");
}

TEST(Cond, an_error_in_a_branch_waits_until_it_is_taken) {
  const auto peak = [](In x) {
    return Tensors{cond(x[1], [&] { return x[0].amax(); }, [&] { return x[0].sum(); })};
  };
  expect_as_eager(peak, {{leaf({}), tensor({false})}});
  expect_error<IndexError>([&] { compile(peak)({leaf({}), tensor({true})}); },
                           "amax: dimension 0 of [0] is empty");

  const auto hopeless = compile(
      [](const Tensor& x) { return cond(x[0] > 0, [&] { return x[5]; }, [&] { return x[6]; }); });
  expect_error<IndexError>([&] { hopeless(ones({2})); }, "index 5");
}

TEST(Cond, a_number_cannot_escape) {
  const auto leak = compile([](const Tensor& x) {
    SymInt count;
    cond(x[0] > 0, [&] { return ones({count = nonzero(x).size(0)}).sum(); }, [&] { return x[0]; });
    return ones({count});
  });
  expect_error<TraceError>([&] { leak(ones({2})); }, "nonzero1 escaped from a branch");
}

TEST(Cond, a_check_holds_only_in_its_branch) {
  const auto f = [](const Tensor& x, bool branches_afterwards) {
    const SymInt n = nonzero(x).size(0);
    const auto checked = [&] {
      check(n > 1);
      return Tensors();
    };
    cond(x[0] > 0, checked, [] { return Tensors(); });
    return branches_afterwards && n > 1;
  };
  const auto compiled = compile(f);
  compiled(tensor({0, 0}), false);
  expect_error<ValueError>([&] { compiled(tensor({1, 0}), false); }, "nonzero0 is 1");
  expect_error<TraceError>([&] { compiled(tensor({1, 1}), true); }, "data-dependent");
}

TEST(Cond, branches_on_and_uses_sizes_that_depend_on_data) {
  std::vector<Tensors> calls = all_signs();
  calls.push_back({leaf({-1, -2, -3}), leaf({-1, -2, -3})});
  expect_as_eager(
      [](In x) {
        Tensor kept = masked_select(x[0], x[0] > 0);
        const auto some = [&] {
          EXPECT_TRUE(kept.size(0) != 0);
          return kept * kept.amax() * masked_select(x[1], x[1] > 0).exp().sum();
        };
        return Tensors{cond(kept.size(0) > 0, some, [&] { return kept; })};
      },
      calls);
}

TEST(Cond, uses_symbolic_arguments) {
  const auto f = compile([](const Tensor& x, const SymInt& n) {
    return cond(
        x[0] > 0, [&] { return x.narrow(0, 0, n) * n; },
        [&] { return x.flatten()[0].expand({n}); });
  });
  expect_values(f(tensor({1, 2, 3, 4}), 2), {2, 4});
  expect_values(f(tensor({-1, 2, 3, 4}), 3), {-1, -1, -1});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(Cond, a_predicate_on_the_arguments_is_a_guard) {
  const auto f = compile([](const Tensor& x, const SymInt& at) {
    return cond(at < x.size(0), [&] { return x[at]; }, [&] { return x.sum(); });
  });
  expect_values(f(tensor({1, 2}), 5), {3});
  expect_values(f(tensor({1, 2}), 1), {2});
}

TEST(Cond, results_alias_nothing) {
  const auto function = [](const Tensor& x) {
    return cond(
        x[0][0] > 0, [&] { return Tensors{x.t(), x, x}; }, [&] { return Tensors{x, x, x}; });
  };
  const Tensor x = ones({2, 2});
  for (const Tensors& results : {function(x), compile(function)(x)}) {
    EXPECT_TRUE(results[0].is_contiguous());
    EXPECT_FALSE(results[1].is_alias_of(x));
    EXPECT_FALSE(results[1].is_alias_of(results[2]));
  }
}

TEST(Cond, draws_are_fresh_and_are_those_of_eager_mode) {
  const auto noisy = [](In x) {
    const auto both = [&] {
      return cond(x[1][0] > 0, [] { return rand({3}); }, [] { return ones({3}); });
    };
    const auto twice = [&] {
      const Tensor first = both();
      return dropout(x[0] * first).sin();
    };
    const Tensor inside = cond(x[0][0] > 0, twice, [&] { return x[1]; });
    return Tensors{inside, both(), rand({3})};
  };
  expect_as_eager(noisy, all_signs());

  const auto f = compile(noisy);
  const Tensors inputs = all_signs()[0];
  manual_seed(~uint64_t{0} >> 1);
  const Tensors first = f(inputs);
  EXPECT_FALSE(any(first[1] == f(inputs)[1]).item<bool>());
  EXPECT_FALSE(any(first[1] == first[2]).item<bool>());
  manual_seed(~uint64_t{0} >> 1);
  expect_close(noisy(inputs)[1], first[1]);
}

TEST(Cond, a_compiled_function_in_an_eager_branch_or_checkpoint_draws_from_there) {
  using Unary = std::function<Tensor(const Tensor&)>;
  const Unary noisy = [](const Tensor& x) { return (dropout(x) + rand({8})).sin(); };
  const auto results_with = [](const Unary& function) {
    manual_seed(4);
    Tensor x = random_leaf({8});
    const Tensor chosen = cond(true, [&] { return function(function(x)); }, [&] { return x; });
    const Tensor kept = checkpoint([&](const Tensor& y) { return function(y).exp(); }, x);
    return cat({chosen, kept, grad(kept.sum(), x)});
  };
  expect_close(results_with(compile(noisy)), results_with(noisy));
}

void compile_cond(const std::function<Tensors(const Tensor&)>& if_true,
                  const std::function<Tensors(const Tensor&)>& if_false) {
  compile([&](const Tensor& x) {
    return cond(x[0] > 0, [&] { return if_true(x); }, [&] { return if_false(x); });
  })(ones({3}));
}

Tensors unchanged(const Tensor& x) { return {x}; }

TEST(Cond, mismatched_results_are_named) {
  const auto against = [](Tensors (*other)(const Tensor&)) {
    return [=] { compile_cond(unchanged, other); };
  };
  expect_error<ValueError>(against([](const Tensor& x) { return Tensors{x, x}; }),
                           "the true branch gives 1 results, but the false one 2");
  expect_error<DTypeError>(
      against([](const Tensor& x) { return Tensors{x > 0}; }),
      "result 0 is float32[3] in the true branch, but bool[3] in the false one");
  expect_error<ShapeError>(against([](const Tensor& x) { return Tensors{x[0]}; }),
                           "float32[] in the false");
  expect_error<ShapeError>(
      against([](const Tensor& x) { return Tensors{masked_select(x, x > 0)}; }),
      "state it with check()");
  expect_error<ValueError>(against([](const Tensor&) { return Tensors(1); }), "undefined tensor");
  expect_error<ShapeError>(
      [] { cond(ones({2}), [] { return Tensors(); }, [] { return Tensors(); }); },
      "the predicate has sizes [2]");
}

TEST(Cond, a_checked_size_may_leave_its_branch) {
  expect_as_eager(
      [](In x) {
        const auto negative = [&] {
          Tensor kept = masked_select(x[1], x[1] < -0.5);
          check(kept.size(0) == 1);
          return kept;
        };
        return Tensors{cond(x[0][0] > 0, negative, [&] { return x[0].slice(0, 2); })};
      },
      all_signs());
}

TEST(Cond, effects_on_the_outside_are_refused) {
  const Tensor state = zeros({3});
  const Tensor weight = leaf({1});
  const auto with = [](const std::function<void(const Tensor&)>& effect) {
    return [=] {
      compile_cond(unchanged, [&](const Tensor& x) {
        effect(x);
        return Tensors{x};
      });
    };
  };
  expect_error<TraceError>(with([&](const Tensor& x) { state.add_(x); }),
                           "made outside the branch");
  expect_error<TraceError>(with([](const Tensor& x) { x[0].zero_(); }), "made outside the branch");
  expect_error<TraceError>(with([&](const Tensor&) { (weight * 2).backward(); }), "grad()");
  expect_error<TraceError>(with([&](const Tensor&) { weight.set_grad({}); }), "grad()");
  expect_values(state, {0, 0, 0});

  const auto leak = compile([](const Tensor& x, bool is_read) {
    Tensor kept;
    cond(x > 0, [&] { return kept = x * 2; }, [&] { return x; });
    return is_read ? kept + 1 : kept;
  });
  expect_error<TraceError>([&] { leak(ones({}), false); }, "escaped from a branch");
  expect_error<TraceError>([&] { leak(ones({}), true); }, "escaped from a branch");
}

TEST(Cond, a_branch_changes_its_own_tensors_and_sees_earlier_writes) {
  expect_as_eager(
      [](In x) {
        Tensor y = x[0] * 2;
        const Tensor tail = y.slice(0, 1);
        y.add_(x[1]);
        const auto patched = [&] {
          Tensor copy = x[1].clone();
          copy.slice(0, 0, 2).add_(tail);
          return copy;
        };
        const Tensor chosen = cond(y[0] > 0, patched, [&] { return y; });
        y.sub_(1);
        return Tensors{chosen.mul_(2), tail * 2};
      },
      all_signs());
}

}  // namespace
}  // namespace taper::test

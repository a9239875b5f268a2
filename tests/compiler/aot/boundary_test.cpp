// What a caller sees after a call, in the corners that random programs have found.

#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

/// Runs `check` on the function as it is, and then compiled.
template <class Function, class Check>
void check_both_ways(const Function& function, const Check& check) {
  using Erased = decltype(std::function(function));
  for (const bool compiles : {false, true}) {
    SCOPED_TRACE(compiles ? "compiled" : "eager");
    check(compiles ? Erased(compile(function)) : Erased(function));
  }
}

TEST(Boundary, a_write_gives_history_to_the_other_views_of_its_base) {
  check_both_ways(
      [](const Tensor& a, const Tensor& b, const Tensor& weight) {
        a.mul_(weight);
        return b * 2;
      },
      [](const auto& f) {
        const Tensor weight = leaf({3});
        EXPECT_FALSE(f(ones({2}), ones({2}), weight).requires_grad());
        const Tensor x = ones({4});
        EXPECT_TRUE(f(x.slice(0, 0, 2), x.slice(0, 2), weight).requires_grad());
        expect_values(grad(x.sum(), weight), {2});
      });
}

TEST(Boundary, a_captured_view_follows_a_write_from_before_its_first_use) {
  const Tensor source = leaf({1, 1});
  Tensor captured;
  check_both_ways(
      [&](const Tensor& part) {
        part.mul_(3);
        return captured.sum();
      },
      [&](const auto& f) {
        const Tensor base = source * 1;
        captured = base.view({2});
        expect_values(grad(f(base[0]), source), {3, 1});
      });
}

TEST(Boundary, a_captured_tensor_that_a_call_gave_history_is_freed) {
  std::weak_ptr<detail::TensorImpl> watched;
  {
    const Tensor state = ones({2});
    watched = state.handle();
    compile([&](const Tensor& weight) { state.add_(weight); })(leaf({1, 2}));
    ASSERT_TRUE(state.requires_grad());
  }
  EXPECT_TRUE(watched.expired());
}

TEST(Boundary, a_backward_pass_reads_captured_tensors_after_its_function_is_gone) {
  const Tensor x = leaf({1, 2});
  const Tensor scale = full({2}, 3, x.dtype());
  const Tensor y = compile([&](const Tensor& input) {
    const Tensor square = input * input;
    square.register_hook([&](const Tensor& gradient) { return gradient * scale; });
    return square.sum();
  })(x);
  expect_values(grad(y, x), {6, 12});
}

TEST(Boundary, a_captured_tangent_is_copied_into_a_gradient) {
  const Tensor tangent = ones({2}, DType::Float64);
  check_both_ways([&](const Tensor& x) { backward({x}, {tangent}); },
                  [&](const auto& f) {
                    const Tensor x = leaf({1, 2});
                    f(x);
                    f(x);
                    expect_values(x.grad(), {2, 2});
                    expect_values(tangent, {1, 1});
                  });
}

TEST(Boundary, what_a_write_saves_from_elsewhere_in_its_storage_may_change_later) {
  check_both_ways([](const Tensor& row, const Tensor& factor) { row.mul_(factor); },
                  [](const auto& f) {
                    const Tensor source = leaf({2, 3});
                    const Tensor x = source * 1;
                    f(x[0], x.detach()[1]);
                    x.add_(1);
                    expect_values(grad(x.sum(), source), {3, 1});
                  });
}

TEST(Boundary, what_a_write_saves_from_a_detached_neighbour_may_change_later) {
  check_both_ways([](const Tensor& row, const Tensor& factor,
                     const Tensor& weight) { row.add_(weight).mul_(factor); },
                  [](const auto& f) {
                    const Tensor weight = leaf({1});
                    const Tensor x = full({2, 1}, 3, DType::Float64);
                    const Tensor row = x[0].detach();
                    f(row, x[1].detach(), weight);
                    x[1].add_(1);
                    expect_values(grad(row.sum(), weight), {3});
                  });
}

TEST(Boundary, writes_with_history_to_each_row_of_a_tensor_need_one_program) {
  const auto f = compile([](const Tensor& row, const Tensor& weight) { row.mul_(weight); });
  const Tensor weight = leaf({3});
  const Tensor x = leaf({1}).expand({4, 2}).clone();
  for (int64_t i = 0; i < 4; ++i) f(x[i], weight);
  expect_values(grad(x.sum(), weight), {8});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(Boundary, a_view_made_a_leaf_leaves_its_base_and_earlier_views) {
  check_both_ways(
      [](const Tensor& x) {
        const Tensor earlier = x[0];
        x.requires_grad_();
        return std::pair(earlier * 2, x[1]);
      },
      [](const auto& f) {
        const Tensor x = ones({4}).slice(0, 1);
        const auto [before, after] = f(x);
        EXPECT_FALSE(before.requires_grad());
        expect_values(grad(after, x), {0, 1, 0});
      });
}

TEST(Boundary, a_leaf_that_was_detached_again_can_still_get_its_gradient) {
  check_both_ways(
      [](const Tensor& x) {
        Tensor y = x.requires_grad_() * 2;
        x.detach_();
        return y;
      },
      [](const auto& f) {
        const Tensor x = ones({1});
        const Tensor y = f(x);
        EXPECT_FALSE(x.requires_grad());
        expect_values(grad(y, x.requires_grad_()), {2});
      });
}

TEST(Boundary, what_autograd_forbids_on_a_view_stays_forbidden) {
  check_both_ways([](const Tensor& x) { x.detach_(); },
                  [](const auto& f) {
                    f(ones({2}));
                    expect_error<AutogradError>([&] { f(ones({2}).view({2})); }, "a view cannot");
                  });
  check_both_ways([](const Tensor& x) { x.mul_(2); },
                  [](const auto& f) {
                    const Tensor base = leaf({1, 2}) * 1;
                    const Tensor view = (NoGrad(), base.view({2}));
                    f(ones({2}));
                    expect_error<AutogradError>([&] { f(view); }, "made under NoGrad");
                  });
}

TEST(Boundary, a_view_moved_under_no_grad_follows_its_base) {
  check_both_ways(
      [](const Tensor& x) {
        (NoGrad(), as_strided_(x, {3}, {1}, 1));
        return x * 2;
      },
      [](const auto& f) {
        const Tensor source = leaf({1, 2, 3, 4});
        expect_values(grad(f(source.slice(0, 0, 2)).sum(), source), {0, 2, 2, 2});
      });
}

TEST(Boundary, a_result_resized_under_no_grad_keeps_its_history) {
  check_both_ways(
      [](const Tensor& x) {
        Tensor lifted = x * 2;
        Tensor turned = x * 3;
        const NoGrad no_grad;
        return std::pair(unsqueeze_(lifted, 0), t_(turned));
      },
      [](const auto& f) {
        const Tensor x = ones({2, 3}).requires_grad_();
        const auto [lifted, turned] = f(x);
        const Tensor tangent = arange(6).to(x.dtype()).view({1, 2, 3});
        lifted.backward(tangent, {.retain_graph = true});
        expect_values(x.grad(), {0, 2, 4, 6, 8, 10});
        expect_error<AutogradError>([&] { turned.sum().backward(); }, "gradient with sizes");
      });
}

TEST(Boundary, a_layout_changed_and_restored_still_counts_as_a_change) {
  check_both_ways([](const Tensor& x) { t_(t_(x)); },
                  [](const auto& f) {
                    const Tensor x = ones({2, 3});
                    const Tensor y = (x * leaf({1})).sum();
                    f(x);
                    expect_error<AutogradError>([&] { y.backward(); }, "has been modified");
                  });
}

TEST(Boundary, a_captured_tensor_that_is_only_returned_may_overlap_a_written_input) {
  const Tensor x = zeros({3});
  const auto f = compile([&](const Tensor& part) {
    part.add_(1);
    return Tensor(x);
  });
  expect_values(f(x.slice(0, 1)), {0, 1, 1});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(Boundary, a_constant_gradient_has_no_history) {
  check_both_ways([](const Tensor& x) { return (x * 2).sum(); },
                  [](const auto& f) {
                    const Tensor x = leaf({1, 2});
                    EXPECT_FALSE(grad(f(x), x, {.create_graph = true}).requires_grad());
                  });
}

TEST(Boundary, a_custom_functions_view_may_be_returned_after_its_base_has_changed) {
  struct Identity : Function {
    Tensors forward(ForwardContext& /*context*/, const Tensors& x) override { return x; }
    Tensors backward(const BackwardContext& /*context*/, const Tensors& g) const override {
      return g;
    }
  };
  check_both_ways(
      [](const Tensor& x) {
        const Tensor y = x * 1;
        const Tensor view = Function::apply(Identity(), {y})[0];
        return std::pair(y.mul_(2), view);
      },
      [](const auto& f) {
        const Tensor x = leaf({1});
        const auto [y, view] = f(x);
        expect_values(view, {2});
        expect_values(grad(y, x, {.retain_graph = true}), {2});
        expect_error<AutogradError>([&] { view.backward(); }, "after its base was modified");
      });
}

TEST(Boundary, empty_rows_may_be_written_as_another_dtype) {
  check_both_ways([](const Tensor& x) { return x.view(DType::Int8).zero_(); },
                  [](const auto& f) { EXPECT_EQ(f(zeros({2, 0})).sizes(), (Shape{2, 0})); });
}

TEST(Boundary, a_mask_written_through_a_transpose_is_read_in_its_own_order) {
  check_both_ways(
      [](const Tensor& x) {
        const Tensor mask = zeros({2, 3}, DType::Bool);
        mask.t().copy_(x > 0);
        return nonzero(mask);
      },
      [](const auto& f) { expect_values(f(tensor({0, 1, 1, 0, 0, 0}, {3, 2})), {0, 1, 1, 0}); });
}

}  // namespace
}  // namespace taper::test

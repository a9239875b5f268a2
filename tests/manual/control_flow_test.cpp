// The samples of docs/control-flow.md.

#include <cmath>
#include <numbers>

#include "tests/manual/support.h"

namespace manual {
namespace {

TEST(ControlFlowPage, forces_between_any_number_of_pairs) {
  auto forces = compile([](const Tensor& positions) {
    Tensor x = positions.detach().requires_grad_();
    Tensor squares = (x.unsqueeze(1) - x).square().sum(-1);
    Tensors ends = unbind(nonzero(triu(squares < 2.25, 1)), 1);  // Any number of pairs.
    Tensor r = vector_norm(index(x, {ends[0]}) - index(x, {ends[1]}), 2, 1);
    return -grad(square(1 - exp(1 - r)).sum(), x);
  });
  const double pull = 2 * (1 - std::exp(-0.25)) * std::exp(-0.25);
  expect_values(forces(tensor({0.0, 1.25, 9.0}, {3, 1})), {pull, -pull, 0});
  expect_values(forces(tensor({0.0, 5.0, 9.0}, {3, 1})), {0, 0, 0});
  EXPECT_EQ(forces.compile_count(), 1);
}

TEST(ControlFlowPage, the_error_of_a_run_time_check) {
  const auto f = compile([](const Tensor& x) {
    const Tensor positive = masked_select(x, x > 0);
    return positive + masked_select(x, x < 0);
  });
  const std::string shown = shown_in("control-flow.md", "add at");
  expect_error<ShapeError>([&] { f(tensor({1, 2, -1, -2, -3})); },
                           shown.substr(shown.find("failed")));
}

TEST(ControlFlowPage, a_check_lets_the_trace_know_a_size) {
  const auto f = compile([](const Tensor& x) {
    Tensor kept = masked_select(x, x > 0);
    check(kept.size(0) == 2, "exactly two are positive");
    Tensors both = unbind(kept);
    return both[0] * both[1];
  });
  expect_values(f(tensor({2, -1, 3})), {6});
  expect_error<ValueError>([&] { f(tensor({2, 1, 3})); }, "exactly two are positive");
}

TEST(ControlFlowPage, cond) {
  const nn::Linear expert(2, 2);
  const double scale = 3;
  const auto f = compile([&](const Tensor& x) {
    Tensor y = cond(x.sum() > 0, [&] { return expert(x); }, [&] { return x * scale; });
    return y;
  });
  expect_close(f(ones({2})), expert(ones({2})));
  expect_values(f(-ones({2})), {-3, -3});
}

TEST(ControlFlowPage, while_loop) {
  const auto roots = compile([](const Tensor& a) {
    Tensors last =
        while_loop([&](const Tensors& s) { return (s[0] * s[0] - a).abs().amax() > 1e-6; },
                   [&](const Tensors& s) { return Tensors{(s[0] + a / s[0]) / 2, s[1] + 1}; },
                   {a, zeros({}, DType::Int64)});
    return last;
  });
  const Tensors last = roots(tensor({2, 9}, DType::Float64));
  expect_values(last[0], {std::numbers::sqrt2, 3}, test::Tolerance{.absolute = 1e-6});
  expect_values(last[1], {5});
}

TEST(ControlFlowPage, the_graph_with_regions_runs) {
  const std::string head = "input %0: float32[3]\ninput %2: int64[]\n";
  const fx::Graph graph = fx::parse(head + shown_in("control-flow.md", "item0") + "\nreturn %3");
  expect_values(graph({ones({3}), scalar_tensor(0)})[0], {1, 1, 1});
  expect_values(graph({ones({3}), scalar_tensor(2)})[0], {2, 2, 2});
}

}  // namespace
}  // namespace manual

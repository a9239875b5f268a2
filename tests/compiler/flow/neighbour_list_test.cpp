// Molecular dynamics: the pairs within a cutoff differ from one call to the next.

#include <set>

#include "tests/compiler/flow/agreement.h"
#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

constexpr double cutoff = 1.5;

Tensor close_pairs(const Tensor& positions) {
  const Tensor squares = (positions.unsqueeze(1) - positions).square().sum(-1);
  return nonzero(triu(squares < cutoff * cutoff, 1));
}

/// A Morse potential, whose parameters are its depth and its width.
Tensor pair_energy(const Tensor& positions, const Tensor& parameters) {
  const Tensors ends = unbind(close_pairs(positions), 1);
  const Tensor distances =
      vector_norm(index(positions, {ends[0]}) - index(positions, {ends[1]}), 2, 1);
  return sum(parameters[0] * square(1 - exp(parameters[1] * (1 - distances))));
}

Tensor forces_on(const Tensor& positions, const Tensor& parameters) {
  const Tensor moving = positions.detach().requires_grad_();
  return -grad(pair_energy(moving, parameters), moving, {.create_graph = true});
}

/// Twelve atoms: with many pairs, with few, and with none.
Tensors configurations() {
  manual_seed(3);
  const Tensor cloud = rand({12, 3}, DType::Float64);
  return {cloud * 2, cloud * 5, cloud * 1000};
}

TEST(NeighbourList, forces_match_the_formula) {
  const Tensor positions =
      tensor({0.0, 0.0, 0.0, 1.25, 0.0, 0.0, 9.0, 0.0, 0.0}, {3, 3}, DType::Float64);
  const double decay = std::exp(2 * (1 - 1.25));
  const double pull = 3 * 2 * (1 - decay) * 2 * decay;
  expect_values(compile(forces_on)(positions, leaf({3, 2})), {pull, 0, 0, -pull, 0, 0, 0, 0, 0});
}

TEST(NeighbourList, one_program_serves_every_number_of_pairs) {
  std::vector<Tensors> calls;
  std::set<int64_t> counts;
  for (const Tensor& positions : configurations()) {
    counts.insert(close_pairs(positions).size(0).value());
    calls.push_back({positions.requires_grad_(), leaf({3, 2})});
  }
  ASSERT_EQ(counts.size(), 3);
  ASSERT_TRUE(counts.contains(0));
  expect_as_eager([](In x) { return Tensors{pair_energy(x[0], x[1])}; }, calls);
}

TEST(NeighbourList, a_compiled_step_fits_the_parameters_to_forces) {
  const auto train = [](bool is_compiled) {
    const Tensor parameters = leaf({1, 1});
    optim::SGD optimizer({parameters}, {.lr = 0.01});
    std::function step = [&](const Tensor& positions, const Tensor& wanted) {
      optimizer.zero_grad();
      mse_loss(forces_on(positions, parameters), wanted).backward();
      optimizer.step();
    };
    if (is_compiled) step = compile(step);
    for (const Tensor& positions : configurations())
      step(positions, forces_on(positions, tensor({1.5, 1.2}, DType::Float64)).detach());
    return parameters;
  };
  const Tensor fitted = train(true);
  expect_close(fitted, train(false));
  EXPECT_GT(fitted[0].item<double>(), 1);
}

TEST(NeighbourList, a_compiled_loop_relaxes_the_atoms) {
  const Tensor parameters = tensor({1, 1}, DType::Float64);
  const auto relax = [&](In x) {
    return while_loop([](In state) { return state[1] < 5; },
                      [&](In state) {
                        return Tensors{state[0] + 0.01 * forces_on(state[0], parameters).detach(),
                                       state[1] + 1};
                      },
                      {x[0], zeros({}, DType::Int64)});
  };
  const Tensors all = configurations();
  expect_results_as_eager(relax, {{all[0]}, {all[1]}, {all[2]}});
}

}  // namespace
}  // namespace taper::test

// Sharding rules are derived, so every row of the operator table is held to its plain results.

#include "taper/compiler/aot/emit.h"
#include "tests/distributed/support.h"
#include "tests/ops/table.h"

namespace taper::test {
namespace {

Tensor objective_of(const Tensors& results) {
  Tensor total = zeros({}, DType::Float64);
  for (const Tensor& result : results) {
    if (result.defined() && result.requires_grad()) total = total + full_tensor(result).sin().sum();
  }
  return total;
}

void check_row(const Row& row, const std::function<Placement(const Tensor&, size_t)>& place) {
  const Tensors plain = row.make_inputs();
  Tensors spread;
  for (const Tensor& x : plain) {
    x.requires_grad_(is_floating(x.dtype()));
    spread.push_back(distribute_tensor(x, Group::world(), {place(x, spread.size())}));
  }
  const auto outcome = [&](const Tensors& leaves) {
    manual_seed(0);
    Tensors inputs;
    for (const Tensor& leaf : leaves) inputs.push_back(leaf.clone());
    Tensors results = row.function(inputs);
    if (const Tensor objective = objective_of(results); objective.requires_grad())
      objective.backward();
    for (const Tensor& leaf : leaves) results.push_back(leaf.grad());
    return results;
  };
  const Tensors expected = outcome(plain);
  // The stated limit: a DTensor has no storage to address.
  if (row.name.starts_with("resize_") || row.name == "as_strided_" ||
      row.name.find("as_strided_copy") != std::string::npos)
    return expect_error<ValueError>([&] { outcome(spread); }, "does not handle");
  const Tensors actual = outcome(spread);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(actual[i].defined(), expected[i].defined());
    if (actual[i].defined() && expected[i].defined())
      expect_close(full_tensor(actual[i]), expected[i]);
  }
}

class Sharded : public ::testing::TestWithParam<Family> {};

TEST_P(Sharded, operators_and_their_gradients_agree_with_plain_ones) {
  const detail::ScopedValue engine(detail::current_engine(), detail::Engine::Interpreter);
  for (const Row& row : GetParam().rows()) {
    if (row.inputs.empty() || row.has(ReadsLayout)) continue;
    SCOPED_TRACE(row.name);
    const auto along = [](const Tensor& x, int64_t dim) {
      return x.dim() == 0 ? Placement(Replicate()) : Shard{dim % x.dim()};
    };
    check_row(row, [&](const Tensor& x, size_t) { return along(x, 0); });
    check_row(row, [&](const Tensor& x, size_t i) { return along(x, -1 - static_cast<int>(i)); });
    check_row(row, [&](const Tensor& x, size_t i) {
      return i == 0 && is_floating(x.dtype()) ? Partial{ReduceOp::Mean} : along(x, 1);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Table, Sharded, ::testing::ValuesIn(families()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace taper::test

#include "taper/compiler/aot/emit.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/ops/ops.h"
#include "taper/ops/registry.h"
#include "tests/compiler/schedule/plan_trial.h"
#include "tests/support/expect.h"

namespace taper::detail::schedule {
namespace {

/// A graph of one float32 input with a symbolic number of rows and of columns.
class SymbolicSizes : public testing::Test {
 protected:
  SymbolicSizes() {
    graph_.symbols = {rows_, columns_};
    graph_.inputs = {x_};
  }

  Tensor add_node(std::string_view name, const std::vector<Argument>& arguments) {
    const Operator* op = Registry::instance().find(name);
    return graph_.nodes.emplace_back(make_node(*op, arguments)).results.front();
  }

  void expect_equal_to(const std::function<Tensor(const Tensor&)>& eager) {
    const auto program = compile_graph(graph_);
    for (const std::vector<Word>& sizes : {std::vector<Word>{2, 3}, {37, 20}, {5, 130}}) {
      const Tensor x = randn({sizes[0], sizes[1]}) / 4;
      test::expect_close(program->run({&x, 1}, sizes).front(), eager(x), {{1e-4, 1e-4}});
    }
  }

  const SymInt rows_ = make_int_symbol("rows", {.lower = 2});
  const SymInt columns_ = make_int_symbol("columns", {.lower = 2});
  const Tensor x_ = make_fake({DType::Float32, {rows_, columns_}, {columns_, 1}});
  Graph graph_;
};

TEST_F(SymbolicSizes, a_row_kernel_fuses_and_serves_all_sizes) {
  const Tensor weights = add_node("aten::exp", {x_});
  const Tensor largest = add_node("aten::amax", {weights, Dims{1}, true});
  graph_.outputs = {add_node("aten::mul.Tensor", {weights, largest})};
  EXPECT_EQ(count_kernels(plan_for(graph_)), 1);
  expect_equal_to([](const Tensor& x) { return exp(x) * amax(exp(x), 1, KeepDim::Yes); });
}

TEST_F(SymbolicSizes, the_arena_reuses_blocks_of_the_same_size) {
  const Tensor transposed = add_node("aten::permute", {x_, Dims{1, 0}});
  const Tensor square = add_node("prims::matmul", {transposed, x_});
  Tensor y = x_;
  for (int i = 0; i < 6; ++i) y = add_node("aten::tanh", {add_node("prims::matmul", {y, square})});
  graph_.outputs = {y};

  const SymInt bytes = substitute(plan_for(graph_).arena_bytes,
                                  [](const Scalar&) { return std::optional<Scalar>(16); });
  EXPECT_EQ(bytes.value(), 3 * 16 * 16 * 4);
  expect_equal_to([](const Tensor& x) {
    Tensor expected = x;
    for (int i = 0; i < 6; ++i) expected = tanh(matmul(expected, matmul(t(x), x)));
    return expected;
  });
}

TEST_F(SymbolicSizes, a_convolution_takes_its_sizes_at_run_time) {
  const Tensor signals = add_node("aten::unsqueeze", {x_, int64_t{1}});
  const Dims one = 1;
  graph_.outputs = {
      add_node("prims::convolution_output", {signals, signals, Shape{rows_, rows_, 3}, one, one,
                                             one, one, int64_t{1}, MemoryFormat::Contiguous})};
  expect_equal_to(
      [](const Tensor& x) { return conv1d(unsqueeze(x, 1), unsqueeze(x, 1), {}, {.padding = 1}); });
}

}  // namespace
}  // namespace taper::detail::schedule

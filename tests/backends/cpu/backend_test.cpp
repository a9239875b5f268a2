#include <numeric>
#include <thread>

#include "taper/backends/cpu/codegen/kernel_compiler.h"
#include "taper/backends/cpu/threads.h"
#include "taper/compiler/aot/emit.h"
#include "taper/compiler/trace/make_graph.h"
#include "taper/core/tensor/allocator.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::detail {
namespace {

class Threads : public testing::Test {
 protected:
  ~Threads() override { set_num_threads(previous_); }

 private:
  int previous_ = get_num_threads();
};

int64_t kernels_made() {
  return cpu::kernel_counters().compiled + cpu::kernel_counters().loaded_from_disk;
}

TEST(Eager, one_kernel_serves_all_sizes_ranks_and_numbers) {
  test::expect_values(ones({2, 3}) * 2.5, std::vector(6, 2.5));
  const int64_t before = kernels_made();
  test::expect_values(tensor({1.0, 2.0, 3.0}) * -2.0, {-2, -4, -6});
  test::expect_values(tensor({1.0, 2.0, 3.0, 4.0}, Shape{2, 1, 2}) * 0.5, {0.5, 1, 1.5, 2});
  EXPECT_EQ(kernels_made(), before);
}

TEST(Eager, a_program_assumes_nothing_of_sizes_and_strides_that_happened_to_agree) {
  const Tensor x = view(arange(16), {4, 4});
  test::expect_values(sum(slice(slice(x, 0, 0, 2), 1, 0, 2), 1), {1, 9});
  test::expect_values(sum(slice(slice(x, 0, 0, 3), 1, 0, 2), 1), {1, 9, 17});
  test::expect_values(sum(unfold(arange(7), 0, 3, 2), 1), {3, 9, 15});
  test::expect_values(sum(unfold(arange(6), 0, 4, 2), 1), {6, 14});
  test::expect_values(sum(unfold(arange(4), 0, 2, 1), 1), {1, 3, 5});
}

TEST(Eager, a_bad_index_leaves_the_target_as_it_was) {
  const Tensor x = zeros({3});
  EXPECT_THROW(index_add_(x, 0, tensor({0, 7}), ones({2})), IndexError);
  test::expect_values(x, {0, 0, 0});
}

TEST(Program, a_steady_loop_asks_the_system_for_no_memory) {
  const TracedGraph traced = make_graph(
      [](const Tensors& in) { return Tensors{sum(softmax(matmul(in[0], in[0]), 1), 0)}; },
      {randn({200, 200})});
  const auto program = compile_graph(traced.graph);
  program->run(traced.inputs, {});
  const int64_t before = memory_stats().system_allocations;
  for (int i = 0; i < 5; ++i) program->run(traced.inputs, {});
  if (!uses_guard_pages()) {
    EXPECT_EQ(memory_stats().system_allocations, before);
  }
}

TEST_F(Threads, the_count_holds_for_every_thread_and_must_be_positive) {
  set_num_threads(3);
  std::thread([] { EXPECT_EQ(get_num_threads(), 3); }).join();
  test::expect_error<ValueError>([] { set_num_threads(0); }, "the count is 0");
}

TEST_F(Threads, sums_do_not_depend_on_the_count) {
  const Tensor x = randn({1001, 301});
  set_num_threads(1);
  const Tensor total = sum(x);
  const Tensor columns = sum(x, 0);
  set_num_threads(3);
  test::expect_close(sum(x), total, test::Tolerance{});
  test::expect_close(sum(x, 0), columns, test::Tolerance{});
}

TEST_F(Threads, a_check_that_fails_on_any_thread_throws_on_the_caller) {
  set_num_threads(3);
  const Tensor index = zeros({300000}, DType::Int64);
  fill_(select(index, 0, -1), 17);
  test::expect_error<IndexError>([&] { index_select(ones({2}), 0, index); }, "17");
}

TEST_F(Threads, share_the_pieces_of_a_concatenation) {
  set_num_threads(3);
  const Shape lengths = {5, 300000, 0, 1, 70001, 129, 400003};
  const Tensor whole = arange(std::accumulate(lengths.begin(), lengths.end(), SymInt(0)));
  EXPECT_EQ(cat(split_with_sizes(whole, lengths)).to_vector<int64_t>(), whole.to_vector<int64_t>());
}

TEST_F(Threads, a_patch_waits_for_its_base) {
  set_num_threads(3);
  const auto patch = [](const Tensors& in) {
    return Tensors{slice_scatter(cat({in[0], in[0]}), in[0] * 2, 0, 0, in[0].size(0))};
  };
  const TracedGraph traced = make_graph(patch, {ones({300000})});
  const Tensor patched = compile_graph(traced.graph)->run(traced.inputs, {}).front();
  test::expect_values(sum(view(patched, {2, -1}), 1), {600000, 300000});
}

TEST_F(Threads, one_program_runs_on_several_threads_at_once) {
  const auto function = [](const Tensors& in) { return Tensors{softmax(matmul(in[0], in[0]), 1)}; };
  const auto program = compile_graph(make_graph(function, {zeros({40, 40})}).graph);
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&, x = Tensors{randn({40, 40}) / 4}] {
      for (int call = 0; call < 20; ++call) {
        test::expect_close(program->run(x, {}).front(), function(x).front());
      }
    });
  }
}

}  // namespace
}  // namespace taper::detail

#include "taper/backends/cpu/codegen/streaming.h"

#include "taper/compiler/aot/emit.h"
#include "taper/compiler/trace/make_graph.h"
#include "taper/ops/ops.h"
#include "tests/backends/cpu/kernel_trial.h"

namespace taper::detail::cpu {
namespace {

TAPER_TEST_EACH_ISA(StreamedStores);

// Rows of an odd length start at every alignment.
TEST_P(StreamedStores, give_what_ordinary_ones_do) {
  for (const Lanes lanes : {Lanes::Parallel, Lanes::Serial}) {
    KernelTrial k(lanes);
    constexpr int64_t rows = 64;
    constexpr int64_t length = 67;
    const SymInt row = k.parallel(rows);
    const SymInt i =
        row * length + (lanes == Lanes::Serial ? k.serial(length) : k.parallel(length));
    const Expr x = k.load(k.input(small_numbers(DType::Float32, rows * length)), i);
    for (const DType type : taper::detail::native_dtypes) {
      const int32_t output = k.output(type, rows * length);
      k.stream(output);
      k.store(output, i, cast(x * x, type));
    }
    k.expect_as_interpreted();
  }
}

/// How many buffers the function's last kernel streams, with a cache of 64 KB.
int64_t count_streamed(const std::function<Tensors(const Tensors&)>& function,
                       const Tensors& arguments) {
  const schedule::Plan plan = plan_for(make_graph(function, arguments).graph);
  int64_t count = 0;
  for (const schedule::Step& step : plan.steps) {
    if (const auto* launch = std::get_if<schedule::Launch>(&step)) {
      count = std::ranges::count(with_streaming(*launch, plan, 64 << 10).buffers, true,
                                 &loop::Buffer::is_streamed);
    }
  }
  return count;
}

TEST(Streaming, is_for_large_results_of_kernels_that_overflow_the_cache) {
  const auto scale = [](const Tensors& in) {
    const Tensor total = sum(in[0], 1, KeepDim::Yes);
    return Tensors{in[0] / total, total};
  };
  EXPECT_EQ(count_streamed(scale, {ones({64, 512})}), 1);
  EXPECT_EQ(count_streamed(scale, {ones({16, 512})}), 0) << "it fits the cache";
  EXPECT_EQ(count_streamed(scale, {ones({512, 64})}), 0) << "the rows are short";
}

TEST(Streaming, is_not_for_memory_that_the_kernel_reads) {
  const auto update = [](const Tensors& in) { return Tensors{sum(mul_(in[0], in[1]), 1)}; };
  EXPECT_EQ(count_streamed(update, {ones({64, 512}), ones({64, 512})}), 0);
}

}  // namespace
}  // namespace taper::detail::cpu

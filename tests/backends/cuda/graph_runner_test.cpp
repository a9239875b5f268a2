// When steps are recorded, updated and run one by one.

#include "taper/backends/cuda/graph_runner.h"

#include "taper/backends/cuda/launch.h"
#include "taper/core/tensor/tensor_impl.h"
#include "tests/backends/cuda/support.h"

namespace taper::test {
namespace {

namespace gpu = detail::cuda;
namespace runtime = detail::runtime;

/// Three calls of a library that a graph cannot update. Each fills a row with its own number.
class OpaqueSteps {
 public:
  OpaqueSteps() {
    // The one address, at the offset in slot 0, with the length in slot 1.
    const runtime::Place place = {.type = {.sizes_and_strides = {{1, 0}}}};
    graph_.steps.assign(3, runtime::CallStep{.uses_library = true, .results = {place}});
    runner_ = gpu::make_graph_runner(graph_);
  }

  void expect_rows_filled(const Tensor& rows) {
    runtime::Frame frame = {.slots = {0, rows.size(1).value()},
                            .addresses = {detail::address_of(rows.impl())}};
    runner_->run(frame, [&](size_t first, size_t end) {
      for (size_t step = first; step < end; ++step) fill_row(frame, step);
    });
    expect_close(rows.to(Device::Cpu),
                 arange(1, 4).to(DType::UInt8).unsqueeze(1).expand(rows.sizes()));
  }

  bool waits = false;

 private:
  void fill_row(const runtime::Frame& frame, size_t step) const {
    const auto length = static_cast<size_t>(frame.slots[1]);
    const gpu::Scratch scratch(length);
    gpu::with_stream([&](gpu::StreamHandle stream) {
      const gpu::Driver& driver = gpu::driver();
      gpu::check(driver.memset(scratch.data(), step + 1, length, stream), "fill");
      gpu::check(driver.memcpy_on_device(frame.addresses[0] + (step * length), scratch.data(),
                                         length, stream),
                 "copy");
      if (waits) gpu::check(driver.stream_synchronize(stream), "wait");
    });
  }

  runtime::CompiledGraph graph_;
  std::unique_ptr<detail::StepRunner> runner_;
};

Tensors new_rows(int count, const std::function<int64_t(int)>& length_of) {
  Tensors all;
  for (int i = 0; i < count; ++i) all.push_back(on_gpu(zeros({3, length_of(i)}, DType::UInt8)));
  return all;
}

TEST(CudaGraphs, opaque_calls_follow_their_addresses_sizes_and_scratch) {
  OpaqueSteps steps;
  for (const Tensor& rows : new_rows(12, [](int) { return 8; })) steps.expect_rows_filled(rows);
  for (const Tensor& rows : new_rows(24, [](int i) { return 1 << (i / 2); })) {
    steps.expect_rows_filled(rows);
    if (rows.size(1) == 64) cuda::empty_cache();
  }
}

TEST(CudaGraphs, new_addresses_reuse_the_oldest_graph_and_new_sizes_none) {
  SKIP_UNLESS_COUNTED();
  OpaqueSteps steps;
  const Tensors same = new_rows(20, [](int) { return 100; });
  simulator::Counts calls = calls_during([&] {
    for (const Tensor& rows : same) steps.expect_rows_filled(rows);
  });
  EXPECT_EQ(calls.graph_launches, 19);
  EXPECT_EQ(calls.graph_instantiations, 8);
  calls = calls_during([&] {
    for (const Tensor& rows : new_rows(10, [](int i) { return 1 + i; }))
      steps.expect_rows_filled(rows);
  });
  EXPECT_EQ(calls.graph_launches + calls.graph_instantiations + calls.graph_updates, 0);
}

TEST(CudaGraphs, steps_that_cannot_be_recorded_still_run) {
  OpaqueSteps steps;
  steps.waits = true;
  for (const Tensor& rows : new_rows(6, [](int) { return 8; })) steps.expect_rows_filled(rows);
}

Tensor three_launches(const Tensor& x) { return x.softmax(0).softmax(1).softmax(0).softmax(1); }

TEST(CudaGraphs, results_are_right_for_inputs_at_any_address_and_alignment) {
  const Tensor data = rand({2000});
  const Tensor there = on_gpu(data);
  const auto f =
      compile([](const Tensor& x, const SymFloat& scale) { return three_launches(x * scale); });
  Tensors results;
  for (int i = 0; i < 14; ++i)
    results.push_back(f(there.narrow(0, 2 * i, 32 * 32).view({32, 32}), 1.0 + i));
  for (int i = 0; i < 14; ++i)
    expect_close(results[i],
                 three_launches(data.narrow(0, 2 * i, 32 * 32).view({32, 32}) * (1.0 + i)));
}

TEST(CudaGraphs, the_steps_on_each_side_of_a_host_call_are_a_graph) {
  const auto function = [](const Tensor& x) {
    const Tensor y = three_launches(x);
    return three_launches(x + running_log_sums(y));
  };
  const auto f = compile(function);
  const Tensor x = randn({16, 16});
  for (int i = 0; i < 4; ++i) expect_close(f(on_gpu(x)), function(x));
  SKIP_UNLESS_COUNTED();
  const simulator::Counts calls = calls_during([&] { f(on_gpu(x)); });
  EXPECT_EQ(calls.graph_launches, 2);
  EXPECT_EQ(calls.launches, 0);
}

}  // namespace
}  // namespace taper::test

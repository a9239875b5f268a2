// The driver's rules. A real driver must pass these too.

#include <gmock/gmock.h>

#include <thread>

#include "tests/backends/cuda/simulator/tests/gpu.h"

namespace simulator {
namespace {

using enum Result;

constexpr unsigned non_blocking = 1;
constexpr int global_mode = 0, thread_local_mode = 1, relaxed_mode = 2;

class DriverRules : public Gpu {
 protected:
  void SetUp() override {
    Gpu::SetUp();
    accumulate = function_of(load(kernel_text(
        "ld.b32 r0, [in_t]; ld.b32 r1, [out_t]; add.u32 r0, r0, r1; st.b32 [out_t], r0;")));
    stream = create("cuStreamCreate", non_blocking);
    ones = to_device(Words(32, 1));
    total = to_device(Words(32));
  }

  // A failed test must not leave a capture to the next.
  void TearDown() override { end_capture(); }

  Result end_capture() { return attempt("cuStreamEndCapture", stream, &graph); }

  void* capture(int launches, void* addend) {
    call("cuStreamBeginCapture_v2", stream, global_mode);
    for (int i = 0; i < launches; ++i) launch(accumulate, {}, addend, total, stream);
    call("cuStreamEndCapture", stream, &graph);
    return graph;
  }

  uint32_t final_total() const {
    call("cuStreamSynchronize", stream);
    return to_host<uint32_t>(total, 1)[0];
  }

  void *accumulate = nullptr, *stream = nullptr, *ones = nullptr, *total = nullptr,
       *graph = nullptr;
};

Result on_another_thread(const std::function<Result()>& body) {
  Result result{};
  std::thread([&] { result = body(); }).join();
  return result;
}

Result try_allocate(size_t bytes = 4) {
  void* memory = nullptr;
  return attempt("cuMemAlloc_v2", &memory, bytes);
}

TEST_F(DriverRules, each_thread_has_its_own_current_context) {
  EXPECT_EQ(on_another_thread([] { return try_allocate(); }), InvalidContext);
}

TEST_F(DriverRules, bad_requests_fail_and_the_context_goes_on) {
  EXPECT_EQ(try_allocate(0), InvalidValue);
  EXPECT_EQ(try_allocate(size_t{1} << 42), OutOfMemory);
  EXPECT_EQ(attempt("cuMemFree_v2", static_cast<char*>(ones) + 4), InvalidValue);
  EXPECT_EQ(attempt("cuMemcpyDtoD_v2", total, ones, size_t{1} << 24), InvalidValue);
  EXPECT_EQ(attempt("cuMemsetD32_v2", static_cast<char*>(ones) + 2, 0, size_t{1}), InvalidValue);
  void* found = nullptr;
  EXPECT_EQ(attempt("cuModuleGetFunction", &found, load(kernel_text("")), "absent"), NotFound);
  EXPECT_EQ(attempt("cuCtxSynchronize"), Success);
}

TEST_F(DriverRules, invalid_ptx_is_refused_by_name) {
  void* module = nullptr;
  std::string log;
  EXPECT_EQ(try_load(&module, kernel_text("invent.b32 r0, r1;"), &log), InvalidPtx);
  EXPECT_THAT(log, testing::HasSubstr("invent"));
  for (const char* body : {"add.s32.odd r0, r1, r2;", "add.s32 r0, r1;", "add.s32 r0, r1, w0;",
                           "mov.b32 r0, undeclared;", "bra nowhere;", "cvt.f32.f64 r0, w0;",
                           "add.f32 r0, r1, 1;", "ld.global.v4.b32 {r0, r1}, [in];", "{"}) {
    EXPECT_EQ(try_load(&module, kernel_text(body), &log), InvalidPtx) << body;
  }
}

// PTX promises only 48 KiB, though an H200's driver loads more.
TEST_F(Simulated, static_shared_memory_has_a_limit) {
  void* module = nullptr;
  std::string log;
  const char* body = ".shared .b8 large[49153]; st.shared.b8 [large], t;";
  EXPECT_EQ(try_load(&module, kernel_text(body), &log), InvalidPtx);
  EXPECT_THAT(log, testing::HasSubstr("static shared memory"));
}

TEST_F(DriverRules, launches_have_limits) {
  EXPECT_EQ(try_launch(accumulate, {.blocks = 0}, ones, total), InvalidValue);
  EXPECT_EQ(try_launch(accumulate, {.threads = 1025}, ones, total), InvalidValue);
  void* bounded = function_of(load(".visible .entry test() .maxntid 64 { ret; }"));
  EXPECT_EQ(try_launch(bounded, {.threads = 64}, ones, total), Success);
  EXPECT_EQ(try_launch(bounded, {.threads = 65}, ones, total), InvalidValue);

  constexpr int max_dynamic_shared = 8;
  constexpr unsigned most = 227 * 1024;
  EXPECT_EQ(try_launch(accumulate, {.shared_bytes = 48 * 1024}, ones, total), Success);
  EXPECT_EQ(try_launch(accumulate, {.shared_bytes = 48 * 1024 + 1}, ones, total), InvalidValue);
  EXPECT_EQ(attempt("cuFuncSetAttribute", accumulate, max_dynamic_shared, most + 1), InvalidValue);
  call("cuFuncSetAttribute", accumulate, max_dynamic_shared, most);
  EXPECT_EQ(try_launch(accumulate, {.shared_bytes = most}, ones, total), Success);

  int blocks = 0;
  call("cuOccupancyMaxActiveBlocksPerMultiprocessor", &blocks, accumulate, 256, size_t{0});
  EXPECT_EQ(blocks, 8);
  call("cuOccupancyMaxActiveBlocksPerMultiprocessor", &blocks, accumulate, 256, size_t{57} * 1024);
  EXPECT_EQ(blocks, 3);
}

TEST_F(DriverRules, pageable_memory_is_free_again_when_a_copy_returns) {
  Words host(32, 5);
  call("cuMemcpyHtoDAsync_v2", total, host.data(), size_t{128}, stream);
  host.assign(32, 0);
  launch(accumulate, {}, ones, total, stream);
  call("cuMemcpyDtoHAsync_v2", host.data(), total, size_t{128}, stream);
  EXPECT_EQ(host, Words(32, 6));
}

TEST_F(DriverRules, memsets_take_elements_of_each_size) {
  call("cuMemsetD32Async", total, 0x11223344, size_t{3}, stream);
  call("cuMemsetD16Async", total, uint16_t{0x5566}, size_t{3}, stream);
  call("cuMemsetD8Async", total, uint8_t{0x77}, size_t{3}, stream);
  call("cuStreamSynchronize", stream);
  EXPECT_EQ(to_host<uint32_t>(total, 4), (Words{0x55777777, 0x11225566, 0x11223344, 0}));
}

TEST_F(DriverRules, an_event_orders_two_streams) {
  void *other = create("cuStreamCreate", non_blocking), *event = create("cuEventCreate", 0);
  launch(accumulate, {}, ones, ones, other);
  call("cuEventRecord", event, other);
  call("cuStreamWaitEvent", stream, event, 0);
  launch(accumulate, {}, ones, total, stream);
  EXPECT_EQ(final_total(), 2);
  EXPECT_EQ(attempt("cuEventQuery", event), Success);
}

TEST_F(DriverRules, the_default_stream_waits_for_blocking_streams) {
  launch(accumulate, {}, ones, total, create("cuStreamCreate", 0));
  EXPECT_EQ(to_host<uint32_t>(total, 32), Words(32, 1));
}

TEST_F(DriverRules, a_host_function_sees_what_a_kernel_wrote_to_pinned_memory) {
  auto* pinned = static_cast<uint32_t*>(create("cuMemHostAlloc", size_t{8}, 0));
  pinned[0] = 4;
  launch(accumulate, {.threads = 1}, ones, pinned, stream);
  void (*copy_first)(void*) = [](void* data) {
    static_cast<uint32_t*>(data)[1] = static_cast<uint32_t*>(data)[0];
  };
  call("cuLaunchHostFunc", stream, copy_first, pinned);
  while (attempt("cuStreamQuery", stream) == NotReady) std::this_thread::yield();
  EXPECT_EQ(pinned[1], 5);
}

TEST_F(DriverRules, a_graph_runs_only_when_it_is_launched) {
  void* executable = create("cuGraphInstantiateWithFlags", capture(3, ones), 0ULL);
  call("cuGraphDestroy", graph);
  EXPECT_EQ(final_total(), 0);
  call("cuGraphLaunch", executable, stream);
  call("cuGraphLaunch", executable, stream);
  call("cuGraphExecDestroy", executable);
  EXPECT_EQ(final_total(), 6);
}

TEST_F(DriverRules, a_graph_reads_pinned_memory_when_it_runs) {
  auto* pinned = static_cast<uint32_t*>(create("cuMemAllocHost_v2", size_t{4}));
  call("cuStreamBeginCapture_v2", stream, global_mode);
  call("cuMemcpyHtoDAsync_v2", total, pinned, size_t{4}, stream);
  ASSERT_EQ(end_capture(), Success);
  *pinned = 9;
  call("cuGraphLaunch", create("cuGraphInstantiateWithFlags", graph, 0ULL), stream);
  EXPECT_EQ(final_total(), 9);
}

TEST_F(DriverRules, an_update_changes_only_later_launches) {
  void *tens = to_device(Words(32, 10)), *hundreds = to_device(Words(32, 100));
  void* original = capture(1, ones);
  void* executable = create("cuGraphInstantiateWithFlags", original, 0ULL);
  call("cuGraphLaunch", executable, stream);

  std::vector<uint64_t> outcome(3);
  EXPECT_EQ(attempt("cuGraphExecUpdate_v2", executable, capture(2, tens), outcome.data()),
            GraphUpdateFailure);
  call("cuGraphExecUpdate_v2", executable, capture(1, tens), outcome.data());
  call("cuGraphLaunch", executable, stream);

  void* node = nullptr;
  size_t count = 1;
  call("cuGraphGetNodes", original, &node, &count);
  std::vector<void*> parameters(9),
      arguments{as_parameter(hundreds), as_parameter(total)};  // CUDA_KERNEL_NODE_PARAMS
  call("cuGraphKernelNodeGetParams_v2", node, parameters.data());
  EXPECT_EQ(parameters[0], accumulate);
  parameters[5] = static_cast<void*>(arguments.data());
  call("cuGraphExecKernelNodeSetParams_v2", executable, node, parameters.data());
  call("cuGraphLaunch", executable, stream);
  EXPECT_EQ(final_total(), 111);
}

TEST_F(DriverRules, a_capture_must_join_the_streams_that_it_forks) {
  for (bool joins : {true, false}) {
    void *other = create("cuStreamCreate", non_blocking), *event = create("cuEventCreate", 0);
    call("cuStreamBeginCapture_v2", stream, global_mode);
    call("cuEventRecord", event, stream);
    call("cuStreamWaitEvent", other, event, 0);
    launch(accumulate, {}, ones, total, other);
    call("cuEventRecord", event, other);
    if (joins) call("cuStreamWaitEvent", stream, event, 0);
    EXPECT_EQ(end_capture(), joins ? Success : CaptureUnjoined);
  }
}

TEST_F(DriverRules, waiting_or_allocating_ruins_a_capture) {
  void* blocking = create("cuStreamCreate", 0);
  std::vector<std::function<Result()>> mistakes{
      [&] { return attempt("cuStreamSynchronize", stream); },
      [&] { return attempt("cuStreamQuery", stream); }, [&] { return attempt("cuCtxSynchronize"); },
      [&] { return attempt("cuMemFree_v2", ones); }, [&] { return try_allocate(); }};
  for (size_t i = 0; i < mistakes.size(); ++i) {
    call("cuStreamBeginCapture_v2", stream, global_mode);
    EXPECT_EQ(mistakes[i](), CaptureUnsupported) << i;
    EXPECT_EQ(try_launch(accumulate, {}, ones, total, stream), CaptureInvalidated) << i;
    EXPECT_EQ(end_capture(), CaptureInvalidated) << i;
  }
  call("cuStreamBeginCapture_v2", blocking, global_mode);
  EXPECT_EQ(try_launch(accumulate, {}, ones, total), CaptureImplicit);
  EXPECT_EQ(attempt("cuStreamEndCapture", blocking, &graph), CaptureInvalidated);
}

TEST_F(DriverRules, the_mode_of_a_capture_says_who_may_allocate) {
  void* context = create("cuCtxGetCurrent");
  for (int mode : {global_mode, thread_local_mode, relaxed_mode}) {
    call("cuStreamBeginCapture_v2", stream, mode);
    Result elsewhere = on_another_thread([&] {
      attempt("cuCtxSetCurrent", context);
      return try_allocate();
    });
    EXPECT_EQ(elsewhere, mode == global_mode ? CaptureUnsupported : Success) << mode;
    end_capture();
    call("cuStreamBeginCapture_v2", stream, mode);
    EXPECT_EQ(try_allocate(), mode == relaxed_mode ? Success : CaptureUnsupported) << mode;
    end_capture();
  }
}

TEST_F(DriverRules, a_module_may_load_during_a_capture) {
  call("cuStreamBeginCapture_v2", stream, global_mode);
  launch(function_of(load(kernel_text(""))), {}, ones, total, stream);
  EXPECT_EQ(end_capture(), Success);
}

}  // namespace
}  // namespace simulator

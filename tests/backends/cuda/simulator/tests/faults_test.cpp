// Planted faults, which the simulator must report, beside the corrected programs, which it must
// not.

#include <gmock/gmock.h>

#include "tests/backends/cuda/simulator/tests/gpu.h"

namespace simulator {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;

// Runs `body` with 256 bytes of input and of output, and returns the report of its fault, if any.
std::string fault_of(const std::string& body, Geometry geometry = {.threads = 64}) {
  launch(function_of(load(kernel_text(body))), geometry, to_device(Words(64)),
         to_device(Words(64)));
  testing::internal::CaptureStderr();
  attempt("cuCtxSynchronize");
  std::string report = testing::internal::GetCapturedStderr();
  call("cuDevicePrimaryCtxReset_v2", 0);
  create("cuDevicePrimaryCtxRetain", 0);
  return report;
}

// Each thread has a word of shared memory at `r1`, and that of thread `t ^ distance` at `r2`.
std::string with_neighbour(int distance, const std::string& body) {
  return concat(".shared .align 16 .b32 tile[64]; mov.u32 r0, tile; mad.lo.u32 r1, t, 4, r0;\n",
                "xor.b32 r2, t, ", distance, "; mad.lo.u32 r2, r2, 4, r0;\n", body);
}

TEST_F(Simulated, a_missing_barrier_is_a_race) {
  std::string write = "st.shared.b32 [r1], t;\n", read = "ld.shared.b32 r3, [r2];\n";
  std::string race = "race in shared memory";
  EXPECT_THAT(fault_of(with_neighbour(1, write + read)),
              AllOf(HasSubstr(race), HasSubstr("access at line 13"), HasSubstr("kernel test"),
                    HasSubstr("thread (0, 0, 0)"), HasSubstr("line 14: ld.shared.b32 r3, [r2];")));
  EXPECT_THAT(fault_of(with_neighbour(32, write + read)), HasSubstr(race));
  EXPECT_THAT(fault_of(with_neighbour(32, read + write)), HasSubstr(race));
  EXPECT_THAT(fault_of(with_neighbour(32, write + "bar.sync 0;" + read)), IsEmpty());
  // A loop needs a second barrier before it writes again.
  EXPECT_THAT(fault_of(with_neighbour(32, write + "bar.sync 0;" + read + write)), HasSubstr(race));
  // A warp's barrier orders only its own lanes.
  EXPECT_THAT(fault_of(with_neighbour(1, write + "bar.warp.sync -1;" + read)), IsEmpty());
  EXPECT_THAT(fault_of(with_neighbour(32, write + "bar.warp.sync -1;" + read)), HasSubstr(race));
}

TEST_F(Simulated, writes_race_unless_they_are_equal_or_atomic) {
  EXPECT_THAT(fault_of(with_neighbour(0, "st.shared.b32 [r0], t;"), {}), HasSubstr("race"));
  EXPECT_THAT(fault_of(with_neighbour(0, "st.shared.b32 [r0], 1;")), IsEmpty());
  EXPECT_THAT(
      fault_of(with_neighbour(0, "and.b32 r3, t, 4; add.u32 r3, r3, r0; st.shared.b32 [r3], 1;")),
      IsEmpty());
  EXPECT_THAT(fault_of(with_neighbour(0, "add.u32 r3, r0, t; st.shared.b8 [r3], t;")), IsEmpty());
  EXPECT_THAT(fault_of(with_neighbour(0, "red.shared.add.u32 [r0], t;")), IsEmpty());
  EXPECT_THAT(fault_of(with_neighbour(0, "red.shared.add.u32 [r0], t; ld.shared.b32 r3, [r0];")),
              HasSubstr("race"));
}

TEST_F(Simulated, races_between_blocks_are_found_on_request) {
  Geometry two_blocks{.blocks = 2, .threads = 1};
  std::string increment = "ld.b32 r0, [out]; add.u32 r0, r0, 1; st.b32 [out], r0;";
  control()->settings.global_races = 0;
  EXPECT_THAT(fault_of(increment, two_blocks), IsEmpty());
  control()->settings.global_races = 1;
  EXPECT_THAT(fault_of(increment, two_blocks),
              AllOf(HasSubstr("race in global memory"), HasSubstr("block (1, 0, 0)")));
  // The last block to count itself reads what the first wrote.
  auto handed_over = [](const std::string& fence) {
    return "mov.u32 r0, %ctaid.x; mad.wide.u32 w0, r0, 4, out; st.b32 [w0], 7;" + fence +
           "atom.add.u32 r1, [in], 1; setp.eq.u32 p0, r1, 1;" + fence + "@p0 ld.b32 r2, [out];";
  };
  EXPECT_THAT(fault_of(handed_over("fence.acq_rel.gpu;"), two_blocks), IsEmpty());
  EXPECT_THAT(fault_of(handed_over(""), two_blocks), HasSubstr("race in global memory"));
}

TEST_F(Simulated, bad_addresses) {
  EXPECT_THAT(fault_of("st.global.b32 [out_t], t;"), IsEmpty());
  EXPECT_THAT(
      fault_of("st.global.b32 [out_t+4], t;"),
      AllOf(HasSubstr("offset 256 of an allocation of 256 bytes"), HasSubstr("thread (63, 0, 0)")));
  EXPECT_THAT(fault_of("ld.global.b32 r0, [in_t+-4];"), HasSubstr("offset -4 of an allocation"));
  EXPECT_THAT(fault_of("mov.b64 w0, 0; ld.b32 r0, [w0];"), HasSubstr("in no device memory"));
  EXPECT_THAT(fault_of("ld.v2.b32 {r0, r1}, [in_t];"),
              AllOf(HasSubstr("misaligned"), HasSubstr("thread (1, 0, 0)")));
  EXPECT_THAT(fault_of(with_neighbour(0, "st.shared.b32 [r1+4], t;")),
              HasSubstr("offset 256 of the 256 bytes of static shared"));
  EXPECT_THAT(fault_of(".local .b32 own[2]; st.local.b32 [own+8], t;"),
              HasSubstr("8 bytes of local memory"));
}

TEST_F(Simulated, a_fault_stays_with_the_context) {
  void* freed = to_device(Words(32));
  call("cuMemFree_v2", freed);
  launch(function_of(load(kernel_text("st.b32 [out_t], t;"))), {}, nullptr, freed);
  EXPECT_EQ(attempt("cuCtxSynchronize"), Result::IllegalAddress);
  EXPECT_EQ(attempt("cuMemAlloc_v2", &freed, size_t{4}), Result::IllegalAddress);
  EXPECT_THAT(control()->report, HasSubstr("after free"));
}

TEST_F(Simulated, neither_side_reads_the_other_sides_memory) {
  EXPECT_DEATH(static_cast<void>(*static_cast<volatile char*>(to_device(Words(1)))), "");
  Words pageable(32);
  launch(function_of(load(kernel_text("ld.b32 r0, [in_t];"))), {}, pageable.data(), nullptr);
  EXPECT_EQ(attempt("cuCtxSynchronize"), Result::IllegalAddress);
}

TEST_F(Simulated, divergent_barriers) {
  auto split_at = [](int thread, const std::string& first, const std::string& second) {
    return concat("setp.lt.u32 p0, t, ", thread, ";\n@p0 ", first, ";\n@!p0 ", second, ";");
  };
  std::string divergent = "divergent barrier";
  EXPECT_THAT(fault_of(split_at(16, "bar.sync 0", "bar.sync 0")),
              AllOf(HasSubstr(divergent), HasSubstr("wait at line 12"), HasSubstr("at line 13")));
  EXPECT_THAT(fault_of(split_at(32, "barrier.sync 0", "barrier.sync 1")), HasSubstr(divergent));
  EXPECT_THAT(fault_of(split_at(16, "barrier.sync 0", "barrier.sync 0")), IsEmpty());
  EXPECT_THAT(fault_of(split_at(16, "shfl.sync.idx.b32 r0, t, 0, 31, -1", "bar.sync 0")),
              HasSubstr(divergent));
  EXPECT_THAT(fault_of("vote.sync.any.pred p0, p0, 1;"), HasSubstr("not in its own member mask"));
}

TEST_F(Simulated, traps_and_endless_loops) {
  EXPECT_THAT(fault_of("setp.eq.u32 p0, t, 40; @p0 trap;"),
              AllOf(HasSubstr("trapped"), HasSubstr("thread (40, 0, 0)")));
  control()->settings.steps_per_block = 1000;
  EXPECT_THAT(fault_of("again: bra again;"), HasSubstr("never to end"));
}

TEST_F(Simulated, a_missing_synchronization_gives_a_stale_value) {
  void *stream = create("cuStreamCreate", 1), *memory = to_device(Words{1});
  auto* pinned = static_cast<uint32_t*>(create("cuMemAllocHost_v2", size_t{4}));
  *pinned = 2;
  call("cuMemcpyHtoDAsync_v2", memory, pinned, size_t{4}, stream);
  EXPECT_EQ(to_host<uint32_t>(memory, 1), Words{1}) << "another stream does not wait for the copy";
  *pinned = 3;
  call("cuStreamSynchronize", stream);
  EXPECT_EQ(to_host<uint32_t>(memory, 1), Words{3}) << "the source was reused too early";

  call("cuMemsetD32Async", memory, 4, size_t{1}, stream);
  call("cuMemcpyDtoHAsync_v2", pinned, memory, size_t{4}, stream);
  EXPECT_EQ(*pinned, 3) << "the result was read too early";
  call("cuStreamSynchronize", stream);
  EXPECT_EQ(*pinned, 4);
}

TEST_F(Simulated, what_was_never_written_is_poison) {
  Words poison(32, 0x7ff77ff7);
  EXPECT_EQ(to_host<uint32_t>(create("cuMemAlloc_v2", size_t{128}), 32), poison);
  std::string publish = "ld.shared.b32 r3, [r1]; st.b32 [out_t], r3;";
  EXPECT_EQ(run_body(with_neighbour(0, publish), {}, 32), poison);
  std::string copy = "cp.async.ca.shared.global [r1], [in_t], 4; cp.async.commit_group;";
  EXPECT_EQ(
      run_body(with_neighbour(0, copy + "cp.async.wait_group 1;" + publish), Words(32, 1), 32),
      poison);
}

TEST_F(Simulated, counts_show_coalescing) {
  auto counted = [](int stride) {
    Counts before = control()->counts;
    run_body(concat("mad.wide.u32 w0, t, ", 4 * stride, ", in; ld.b32 r0, [w0]; ld.b32 r1, [w0];",
                    "st.b32 [out_t], r0;"),
             Words(2048), 64, {.threads = 64});
    const Counts& after = control()->counts;
    EXPECT_EQ(after.launches - before.launches, 1);
    EXPECT_EQ(after.allocations - before.allocations, 2);
    EXPECT_EQ(after.copies_to_host - before.copies_to_host, 1);
    EXPECT_EQ(after.sectors_written - before.sectors_written, 8);
    return std::pair(after.sectors_read - before.sectors_read,
                     after.block_sectors_read - before.block_sectors_read);
  };
  EXPECT_THAT(counted(0), testing::Pair(4, 1));
  EXPECT_THAT(counted(1), testing::Pair(16, 8));
  EXPECT_THAT(counted(32), testing::Pair(128, 64));
}

TEST_F(Simulated, the_device_has_only_so_much_memory) {
  control()->settings.memory_bytes = 1 << 20;
  void* memory = create("cuMemAlloc_v2", size_t{1} << 20);
  void* more = nullptr;
  EXPECT_EQ(attempt("cuMemAlloc_v2", &more, size_t{1}), Result::OutOfMemory);
  call("cuMemFree_v2", memory);
  EXPECT_EQ(attempt("cuMemAlloc_v2", &more, size_t{1}), Result::Success);
}

}  // namespace
}  // namespace simulator

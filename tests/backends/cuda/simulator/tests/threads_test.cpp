// Control flow, and what threads do together.

#include <bit>

#include "tests/backends/cuda/simulator/tests/gpu.h"

namespace simulator {
namespace {

using Threads = Gpu;

// What each thread has in `r0` after `body`.
Words per_thread(const std::string& body, unsigned threads = 32) {
  return run_body(body + "\nst.global.b32 [out_t], r0;", {}, threads, {.threads = threads});
}

TEST_F(Threads, know_their_place_in_three_dimensions) {
  void* function = function_of(load(kernel_text(R"(
    mov.u32 r0, %ctaid.z; mov.u32 r1, %nctaid.y; mov.u32 r2, %ctaid.y; mad.lo.u32 r0, r0, r1, r2;
    mov.u32 r1, %nctaid.x; mov.u32 r2, %ctaid.x; mad.lo.u32 r0, r0, r1, r2;
    mov.u32 r1, %ntid.z; mov.u32 r2, %tid.z; mad.lo.u32 r0, r0, r1, r2;
    mov.u32 r1, %ntid.y; mov.u32 r2, %tid.y; mad.lo.u32 r0, r0, r1, r2;
    mov.u32 r1, %ntid.x; mad.lo.u32 r0, r0, r1, t;
    mad.wide.u32 w0, r0, 4, out;
    mov.u32 r1, %laneid; mov.u32 r2, %lanemask_le; add.u32 r1, r1, r2;
    st.global.b32 [w0], r1;)")));
  constexpr int threads = 5 * 3 * 4, count = 2 * 3 * 2 * threads;
  void* out = to_device(Words(count));
  std::vector<void*> parameters{as_parameter(out), as_parameter(out)};
  call("cuLaunchKernel", function, 2, 3, 2, 5, 3, 4, 0, nullptr, parameters.data(), nullptr);
  EXPECT_EQ(to_host<uint32_t>(out, count), words(count, [](int i) {
              int lane = i % threads % 32;
              return lane + (2U << lane) - 1;
            }));
}

TEST_F(Threads, leave_a_loop_at_different_times) {
  EXPECT_EQ(per_thread(R"(
    mov.u32 r0, 0; add.u32 r1, t, 1;
    again: setp.eq.u32 p0, r1, 1; @p0 bra done;
    add.u32 r0, r0, 1; and.b32 r2, r1, 1; setp.eq.u32 p1, r2, 0;
    @p1 shr.u32 r1, r1, 1;
    @!p1 mad.lo.u32 r1, r1, 3, 1;
    bra again;
    done:)",
                       70),
            words(70, [](int t) {
              int steps = 0;
              for (int n = t + 1; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) ++steps;
              return steps;
            }));
}

TEST_F(Threads, branch_by_a_table_and_meet_at_a_shuffle) {
  EXPECT_EQ(per_thread(R"(
    rem.u32 r1, t, 3;
    table: .branchtargets zero, one, two;
    brx.idx r1, table;
    zero: mov.u32 r2, 10;
    join: shfl.sync.bfly.b32 r0, r2, 1, 31, -1; bra done;
    one: mov.u32 r2, 20; bra join;
    two: mov.u32 r2, 30; bra join;
    done:)"),
            words(32, [](int t) { return (t ^ 1) % 3 * 10 + 10; }));
}

TEST_F(Threads, call_functions) {
  std::string functions = R"(
    .func (.param .b32 result) triple(.param .b32 x) {
      .reg .b32 r; ld.param.b32 r, [x]; mul.lo.u32 r, r, 3; st.param.b32 [result], r; ret;
    }
    .func (.param .b32 result) pick(.param .align 8 .b8 pair[8]) {
      .reg .b32 r<3>; .reg .pred p;
      ld.param.v2.b32 {r0, r1}, [pair]; setp.lt.u32 p, r0, r1;
      @!p bra large;
      st.param.b32 [result], r1;
      ret;
      large: { .param .b32 x; .param .b32 y;
        st.param.b32 [x], r0; call (y), triple, (x); ld.param.b32 r2, [y]; }
      st.param.b32 [result], r2;
      ret;
    })";
  EXPECT_EQ(run_module(functions + kernel_text(R"(
    { .param .align 8 .b8 pair[8]; .param .b32 result;
      st.param.b32 [pair], t; st.param.b32 [pair+4], 9;
      call (result), pick, (pair); ld.param.b32 r0, [result]; }
    st.global.b32 [out_t], r0;)"),
                       {}, 32),
            words(32, [](int t) { return t < 9 ? 9 : 3 * t; }));
}

TEST_F(Threads, shuffle_within_segments) {
  // The third operand has the segment's mask in its second byte, and the last lane in its first.
  auto shuffled = [](const std::string& mode, const std::string& operands) {
    return per_thread(
        concat("shfl.sync.", mode, ".b32 r0|p0, t, ", operands, ", -1; @p0 add.u32 r0, r0, 100;"));
  };
  EXPECT_EQ(shuffled("up", "3, 0"), words(32, [](int t) { return t < 3 ? t : t + 97; }));
  EXPECT_EQ(shuffled("up", "3, 0x1800"), words(32, [](int t) { return t % 8 < 3 ? t : t + 97; }));
  EXPECT_EQ(shuffled("down", "5, 31"), words(32, [](int t) { return t > 26 ? t : t + 105; }));
  EXPECT_EQ(shuffled("down", "5, 0x101f"),
            words(32, [](int t) { return t % 16 > 10 ? t : t + 105; }));
  EXPECT_EQ(shuffled("bfly", "21, 31"), words(32, [](int t) { return (t ^ 21) + 100; }));
  EXPECT_EQ(shuffled("bfly", "8, 0x181f"), words(32, [](int t) { return t & 8 ? t + 92 : t; }));
  EXPECT_EQ(shuffled("idx", "34, 31"), Words(32, 102));
  EXPECT_EQ(shuffled("idx", "6, 0x1c1f"), words(32, [](int t) { return t / 4 * 4 + 102; }));
}

TEST_F(Threads, vote_match_and_reduce) {
  // Each half of the warp has its own member mask, and only the lanes below 5 say yes.
  auto by_halves = [](const std::string& body) {
    return per_thread(
        "setp.lt.u32 p0, t, 16; selp.b32 r1, 0xffff, 0xffff0000, p0;\n"
        "setp.lt.u32 p0, t, 5; sub.s32 r2, t, 7; " +
        body);
  };
  auto halves = [](uint32_t low, uint32_t high) {
    return words(32, [=](int t) { return t < 16 ? low : high; });
  };
  EXPECT_EQ(by_halves("vote.sync.ballot.b32 r0, !p0, r1;"), halves(0xffe0, 0xffff0000));
  EXPECT_EQ(by_halves("vote.sync.any.pred p1, p0, r1; selp.b32 r0, 1, 0, p1;"), halves(1, 0));
  EXPECT_EQ(by_halves("vote.sync.all.pred p1, !p0, r1; selp.b32 r0, 1, 0, p1;"), halves(0, 1));
  EXPECT_EQ(by_halves("vote.sync.uni.pred p1, p0, r1; selp.b32 r0, 1, 0, p1;"), halves(0, 1));
  EXPECT_EQ(by_halves("selp.b32 r2, 1, 0, p0; match.all.sync.b32 r0, r2, r1;"),
            halves(0, 0xffff0000));
  EXPECT_EQ(by_halves("redux.sync.add.s32 r0, r2, r1;"), halves(8, 264));
  EXPECT_EQ(by_halves("redux.sync.min.s32 r0, r2, r1;"), halves(-7, 9));
  EXPECT_EQ(by_halves("redux.sync.min.u32 r0, r2, r1;"), halves(0, 9));
  EXPECT_EQ(by_halves("redux.sync.or.b32 r0, t, r1;"), halves(15, 31));
  EXPECT_EQ(per_thread("and.b32 r1, t, 3; match.any.sync.b32 r0, r1, -1;"),
            words(32, [](int t) { return 0x11111111U << t % 4; }));
  EXPECT_EQ(per_thread("activemask.b32 r0;", 5), Words(5, 31));
}

TEST_F(Threads, reduce_at_a_barrier) {
  std::string below_70 = "setp.lt.u32 p0, t, 70; ";
  EXPECT_EQ(per_thread(below_70 + "bar.red.popc.u32 r0, 0, p0;", 96), Words(96, 70));
  EXPECT_EQ(per_thread(below_70 + "bar.red.and.pred p1, 0, p0; selp.b32 r0, 1, 2, p1;", 96),
            Words(96, 2));
  EXPECT_EQ(per_thread(below_70 + "bar.red.or.pred p1, 0, !p0; selp.b32 r0, 1, 2, p1;", 96),
            Words(96, 1));
}

TEST_F(Threads, do_not_wait_for_those_that_have_exited) {
  EXPECT_EQ(per_thread(R"(
    .shared .b32 tile[40];
    setp.ge.u32 p0, t, 40; @p0 exit;
    mov.u32 r1, tile; mad.lo.u32 r2, t, 4, r1; st.shared.b32 [r2], t;
    barrier.sync 0;
    mad.lo.s32 r2, t, -4, r1; ld.shared.b32 r0, [r2+156];)",
                       96),
            words(96, [](int t) { return t < 40 ? 39 - t : 0; }));
}

TEST_F(Threads, wait_for_another_warp_in_a_loop) {
  EXPECT_EQ(per_thread(R"(
    setp.eq.u32 p0, t, 63; @p0 st.relaxed.gpu.global.b32 [out], 7;
    again: ld.relaxed.gpu.global.b32 r0, [out]; setp.eq.u32 p0, r0, 0; @p0 bra again;
    bar.sync 0;)",
                       64),
            Words(64, 7));
}

TEST_F(Threads, add_atomically_across_blocks) {
  EXPECT_EQ(run_body("red.relaxed.gpu.global.add.u32 [out+8], t;\n"
                     "mov.b32 r0, 0f3f800000; mov.b32 r1, 0f40000000;\n"
                     "red.global.add.v2.f32 [out], {r0, r1};",
                     {}, 3, {.blocks = 3, .threads = 100}),
            (Words{std::bit_cast<uint32_t>(300.F), std::bit_cast<uint32_t>(600.F), 3 * 4950}));
}

// The join comes before one of its branches here, as LLVM may lay it out.
TEST_F(Simulated, lanes_meet_again_after_a_branch) {
  EXPECT_EQ(per_thread(R"(
    mov.u32 r1, 0; setp.lt.u32 p0, t, 9; @p0 bra loop;
    join: activemask.b32 r0; bra done;
    loop: add.u32 r1, r1, 1; setp.gt.u32 p0, r1, t; @p0 bra join;
    bra loop;
    done:)"),
            Words(32, ~0U));
}

}  // namespace
}  // namespace simulator

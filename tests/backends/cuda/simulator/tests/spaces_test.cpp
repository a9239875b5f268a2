// Loads and stores in each state space.

#include "tests/backends/cuda/simulator/tests/gpu.h"

namespace simulator {
namespace {

using Spaces = Gpu;

Words counting() {
  return words(128, [](int i) { return i + 1; });
}

TEST_F(Spaces, vectors) {
  auto moved = [](const std::string& body) {
    return run_body("mad.wide.u32 w0, t, 16, in; mad.wide.u32 w1, t, 16, out;\n" + body, counting(),
                    128);
  };
  EXPECT_EQ(
      moved("ld.global.nc.v4.b32 {r0, r1, r2, r3}, [w0]; st.global.v4.b32 [w1], {r3, r2, r1, r0};"),
      words(128, [](int i) { return (i ^ 3) + 1; }));
  EXPECT_EQ(moved(R"(.reg .b128 q;
                     ld.global.L1::no_allocate.b128 q, [w0]; mov.b128 {w2, w3}, q;
                     mov.b128 q, {w3, w2}; st.global.cs.b128 [w1], q;)"),
            words(128, [](int i) { return (i ^ 2) + 1; }));
  EXPECT_EQ(moved("ld.v4.u8 {h0, h1, h2, h3}, [w0]; st.v2.b16 [w1+4], {h1, h0};"),
            words(128, [](int i) { return i % 4 == 1 ? i << 16 : 0; }));
}

TEST_F(Spaces, generic_addresses_reach_each_space) {
  std::string variables = R"(
    .global .align 4 .b8 table[8] = {1, 2};
    .const .u32 numbers[2] = {5, 6};
    .extern .shared .align 16 .b8 dynamic[];
  )";
  EXPECT_EQ(run_module(variables + kernel_text(R"(
    .local .b32 own[2]; .shared .b32 fixed;
    st.local.b32 [own+4], t; st.shared.b32 [fixed], 77; st.shared.b32 [dynamic+8], 88;
    bar.sync 0;
    cvta.global.u64 w0, table;
    setp.eq.u32 p0, t, 1; cvta.const.u64 w1, numbers; @p0 add.u64 w0, w1, 4;
    setp.eq.u32 p0, t, 2; @p0 cvta.shared.u64 w0, fixed;
    setp.eq.u32 p0, t, 3; cvta.shared.u64 w1, dynamic; @p0 add.u64 w0, w1, 8;
    setp.ge.u32 p0, t, 4; cvta.local.u64 w1, own; @p0 add.u64 w0, w1, 4;
    ld.b32 r0, [w0];
    isspacep.shared p0, w0; @p0 add.u32 r0, r0, 100;
    st.global.b32 [out_t], r0;)"),
                       {}, 6, {.threads = 6, .shared_bytes = 12}),
            (Words{0x201, 6, 177, 188, 4, 5}));
}

TEST_F(Spaces, a_large_parameter_is_read_at_any_offset) {
  void* function = function_of(load(R"(
    .visible .entry test(.param .u8 small, .param .align 8 .b8 large[32000], .param .u64 output) {
      .reg .b32 r<3>; .reg .b64 w<2>;
      mov.u32 r0, %tid.x; mov.b64 w0, large; mad.wide.u32 w0, r0, 1000, w0;
      ld.param.b32 r1, [w0+4]; ld.param.u8 r2, [small]; add.u32 r1, r1, r2;
      ld.param.u64 w1, [output]; mad.wide.u32 w1, r0, 4, w1; st.global.b32 [w1], r1;
    })"));
  uint8_t small = 200;
  Words large = words(8000, [](int i) { return i; });
  void* out = to_device(Words(32));
  std::vector<void*> parameters{&small, large.data(), as_parameter(out)};
  call("cuLaunchKernel", function, 1, 1, 1, 32, 1, 1, 0, nullptr, parameters.data(), nullptr);
  EXPECT_EQ(to_host<uint32_t>(out, 32), words(32, [](int t) { return 250 * t + 201; }));
}

TEST_F(Spaces, asynchronous_copies_fill_with_zeros) {
  EXPECT_EQ(run_body(R"(
    .shared .align 16 .b32 tile[128];
    mov.u32 r0, tile; mad.lo.u32 r1, t, 16, r0; mad.wide.u32 w0, t, 16, in;
    rem.u32 r2, t, 5; mul.lo.u32 r2, r2, 4;
    cp.async.cg.shared.global [r1], [w0], 16, r2;
    cp.async.commit_group;
    cp.async.commit_group;
    cp.async.wait_group 1;
    bar.warp.sync -1;
    xor.b32 r2, t, 1; mad.lo.u32 r1, r2, 16, r0; mad.wide.u32 w0, r2, 16, out;
    ld.shared.v4.b32 {r4, r5, r6, r7}, [r1]; st.global.v4.b32 [w0], {r4, r5, r6, r7};)",
                     counting(), 128),
            words(128, [](int i) { return i % 4 < i / 4 % 5 ? i + 1 : 0; }));
}

}  // namespace
}  // namespace simulator

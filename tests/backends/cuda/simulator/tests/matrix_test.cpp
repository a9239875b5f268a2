// The tensor cores' instructions, with fragments as the PTX manual's formulas lay them out.

#include <bit>

#include "tests/backends/cuda/simulator/tests/gpu.h"
#include "tests/backends/cuda/simulator/tests/opcode_table.h"

namespace simulator {
namespace {

using TensorCores = Gpu;

// Small integers, so that every sum is exact.
int left_at(int row, int k) { return (row * 7 + k * 3 + row * k) % 11 - 5; }
int right_at(int k, int column) { return (k * 5 + column * 2 + k * column) % 7 - 3; }
int addend_at(int row, int column) { return row - 3 * column; }

// Each lane's `count` registers of `type`, whose element `i` is `element(group, place, i)`.
struct Fragments {
  Fragments(const std::string& type, int count, const std::function<int(int, int, int)>& element)
      : count(count), words(size_t{32} * count) {
    int per_word = width_of(type) == 16 ? 2 : 1;
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < count * per_word; ++i) {
        uint64_t bits = encode_real(type == "tf32" ? "f32" : type, element(lane / 4, lane % 4, i));
        words[i / per_word * 32 + lane] |= bits << i % per_word * 16;
      }
    }
  }

  int count;
  Words words;
};

void check_product(int depth, const std::string& input, const std::string& sum) {
  bool is_tf32 = input == "tf32";
  int steps = depth / (is_tf32 ? 4 : 8), sums = sum == "f16" ? 2 : 4;
  Fragments a(input, 2 * steps, [&](int group, int place, int i) {
    return is_tf32 ? left_at(group + i % 2 * 8, place + i / 2 * 4)
                   : left_at(group + i / 2 % 2 * 8, place * 2 + i % 2 + i / 4 * 8);
  });
  Fragments b(input, steps, [&](int group, int place, int i) {
    return right_at(is_tf32 ? place + i * 4 : place * 2 + i % 2 + i / 2 * 8, group);
  });
  auto sums_through = [&](int end) {
    return Fragments(sum, sums, [=](int group, int place, int i) {
      int row = group + i / 2 * 8, column = place * 2 + i % 2, total = addend_at(row, column);
      for (int k = 0; k < end; ++k) total += left_at(row, k) * right_at(k, column);
      return total;
    });
  };

  Words all;
  std::string body;
  std::vector<std::string> operands;
  for (const Fragments& fragments : {sums_through(0), a, b}) {
    std::string& list = operands.emplace_back("{");
    for (size_t r = all.size() / 32, end = r + fragments.count; r < end; ++r) {
      body += concat("ld.b32 r", r, ", [in_t+", 128 * r, "];\n");
      list += concat("r", r, r + 1 < end ? ", " : "}");
    }
    all.insert(all.end(), fragments.words.begin(), fragments.words.end());
  }
  std::string opcode =
      concat("mma.sync.aligned.m16n8k", depth, ".row.col.", sum, ".", input, ".", input, ".", sum);
  body += concat(opcode, " ", operands[0], ", ", operands[1], ", ", operands[2], ", ", operands[0],
                 ";\n");
  for (int r = 0; r < sums; ++r) body += concat("st.b32 [out_t+", 128 * r, "], r", r, ";\n");
  EXPECT_EQ(run_body(body, all, size_t{32} * sums), sums_through(depth).words) << opcode;
}

TEST_F(TensorCores, multiply) {
  for (int depth : {8, 16}) {
    check_product(depth, "f16", "f16");
    check_product(depth, "f16", "f32");
    check_product(depth, "bf16", "f32");
    check_product(depth / 2, "tf32", "f32");
  }
}

TEST_F(TensorCores, multiply_doubles) {
  // Row `r` of the left is (4r, ..., 4r + 3), and so is column `r` of the right.
  EXPECT_EQ(run_body(R"(
    cvt.rn.f64.u32 w0, t; mov.b64 w1, 0d3ff0000000000000;
    mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {w2, w3}, {w0}, {w0}, {w0, w1};
    cvt.rzi.u32.f64 r0, w2; cvt.rzi.u32.f64 r1, w3;
    mad.wide.u32 w4, t, 8, out; st.v2.b32 [w4], {r0, r1};)",
                     {}, 64),
            words(64, [](int i) {
              int total = i % 2 == 0 ? i / 2 : 1;
              for (int k = 0; k < 4; ++k) total += (i / 8 * 4 + k) * (i % 8 * 4 + k);
              return total;
            }));
}

TEST_F(TensorCores, load_and_store_tiles) {
  // Lane `t` gives row `t` of four tiles, and each half holds its own index.
  Words halves = words(128, [](int i) { return 2 * i | (2 * i + 1) << 16; });
  auto moved = [&](const std::string& instructions) {
    return run_body(R"(
      .shared .align 16 .b32 tiles[128];
      mov.u32 r8, tiles; mad.lo.u32 r8, t, 16, r8; mad.wide.u32 w0, t, 16, in;
      ld.v4.b32 {r0, r1, r2, r3}, [w0]; st.shared.v4.b32 [r8], {r0, r1, r2, r3};
      bar.sync 0;)" + instructions +
                        R"(
      st.b32 [out_t], r0; st.b32 [out_t+128], r1; st.b32 [out_t+256], r2; st.b32 [out_t+384], r3;)",
                    halves, 128);
  };
  Words transposed = words(128, [](int i) {
    int first = i / 32 * 64 + i % 4 * 16 + i % 32 / 4;
    return first | (first + 8) << 16;
  });
  std::string plain = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {r0, r1, r2, r3}, [r8];";
  EXPECT_EQ(moved(plain), halves);
  EXPECT_EQ(moved(plain + "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {r0, r1}, [r8];"),
            words(128, [&](int i) { return i < 64 ? transposed[i] : halves[i]; }));
  EXPECT_EQ(
      moved(plain +
            "bar.sync 0; stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [r8], {r0, r1, r2, r3};"
            "bar.sync 0;" +
            plain),
      transposed);
}

}  // namespace
}  // namespace simulator

#include <gmock/gmock.h>

#include <functional>

#include "taper/core/base/error.h"
#include "taper/core/loop/draft.h"

namespace taper::detail::loop {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Kernel scaled_row_sums(const Scalar& scale = 0.5) {
  KernelDraft k(Lanes::Serial);
  const SymInt columns = k.size(3);
  const SymInt row = k.parallel(4);
  const Expr x = k.load(k.buffer(DType::Float32), row * columns + k.serial(columns));  // v0
  const Expr sum = k.reduce(Reduction::Add, x);                                        // v1
  k.end_phase();
  k.store(k.buffer(DType::Float32), row, sum * like(sum, scale));  // v2 to v5
  return k.kernel();
}

// Copies a strided matrix, with its sizes written in terms of symbols that are not parameters.
Kernel copy_of(const SymInt& rows, const SymInt& columns, const SymInt& offset) {
  KernelDraft k(Lanes::Parallel);
  const SymInt i = k.parallel(rows);
  const SymInt j = k.parallel(columns);
  const Expr x = k.load(k.buffer(DType::Int8), i * columns + 2 * j + offset);
  k.store(k.buffer(DType::Int8), i * columns + j, x);
  return k.kernel();
}

TEST(Builder, reuses_equal_instructions_but_never_effects) {
  KernelDraft k;
  const int32_t buffer = k.buffer(DType::Int64);
  const Expr x = k.load(buffer, 0);
  EXPECT_EQ(k.load(buffer, 0).id(), x.id());
  EXPECT_NE(k.load(buffer, 1).id(), x.id());
  EXPECT_EQ((x + x).id(), (x + x).id());
  EXPECT_TRUE(identical(k.bind(x, 5), k.bind(x, 5)));
  EXPECT_FALSE(identical(k.bind(x, 5), k.bind(x, 6)));
  EXPECT_NE(k.value(0.0, DType::Float64).id(), k.value(-0.0, DType::Float64).id());
  EXPECT_NE(k.scan(Reduction::Add, x).id(), k.scan(Reduction::Add, x).id());
}

TEST(Builder, refuses_operands_of_the_wrong_type) {
  KernelDraft k;
  const Expr integer = k.value(1);
  const Expr real = k.value(1, DType::Float32);
  const Expr half = k.value(1, DType::Float16);
  EXPECT_THAT([&] { integer + real; },
              ThrowsMessage<InternalError>(HasSubstr("add cannot take (int64, float32)")));
  EXPECT_THROW(half + half, InternalError);
  EXPECT_THROW(apply(Op::Exp, integer), InternalError);
  EXPECT_THROW(apply(Op::Add, integer), InternalError);
  EXPECT_THROW(bitcast(real, DType::Int64), InternalError);
  EXPECT_THROW(select(integer, real, real), InternalError);
  EXPECT_THROW(k.bind(real, 3), InternalError);
}

TEST(Printer, names_symbols_by_role_and_position) {
  EXPECT_EQ(to_string(scaled_row_sums()), R"(kernel lanes=serial
  buffer b0: float32
  buffer b1: float32
  parameter p0: int64 >= 0
  parallel i0 < 4
  phase k0 < p0
    v0: float32 = load b0[p0*i0 + k0]
    v1: float32 = reduce add v0
  phase
    v2: float64 = value 0.5
    v3: float32 = cast v2
    v4: float32 = mul v1 v3
    store b1[i0] v4
)");
}

TEST(Printer, tells_apart_constants_that_differ_in_any_bit) {
  EXPECT_NE(to_string(scaled_row_sums(0.0)), to_string(scaled_row_sums(-0.0)));
  EXPECT_NE(to_string(scaled_row_sums(1.0)), to_string(scaled_row_sums(1 + 0x1p-52)));
  EXPECT_NE(to_string(scaled_row_sums(1.0)), to_string(scaled_row_sums(1)));
}

void expect_invalid(const char* rule, const std::function<void(Kernel&)>& damage) {
  Kernel kernel = scaled_row_sums();
  verify(kernel);
  damage(kernel);
  EXPECT_THAT([&] { verify(kernel); },
              ThrowsMessage<InternalError>(AllOf(HasSubstr(rule), HasSubstr("kernel lanes="))));
}

TEST(Verifier, rejects_values_and_symbols_out_of_scope) {
  expect_invalid("v4: an operand is not in scope", [](Kernel& k) { k.code[4].operands[0] = 0; });
  expect_invalid("v4: an operand is not in scope", [](Kernel& k) { k.code[4].operands[0] = 9; });
  expect_invalid("v4: an operand is not in scope", [](Kernel& k) {
    k.phases[0].end = 6;
    k.phases.pop_back();
  });
  expect_invalid("v5: a symbol is not in scope",
                 [](Kernel& k) { k.code[5].index = k.phases[0].axes[0].symbol; });
  expect_invalid("defined once", [](Kernel& k) { k.axes.push_back(k.axes[0]); });
  expect_invalid("parameters only",
                 [](Kernel& k) { k.phases[0].axes[0].extent = k.axes[0].symbol; });
  expect_invalid("a constant or a parameter",
                 [](Kernel& k) { k.code[2].scalar = SymFloat(k.parameters[0].to_int()); });
}

TEST(Verifier, rejects_wrong_types_buffers_phases_and_lanes) {
  expect_invalid("v4: the types", [](Kernel& k) { k.code[4].operands[1] = 2; });
  expect_invalid("v4: the types", [](Kernel& k) { k.code[4].op = Op::Xor; });
  expect_invalid("another type", [](Kernel& k) { k.buffers[0].type = DType::Int32; });
  expect_invalid("does not exist", [](Kernel& k) { k.buffers.pop_back(); });
  expect_invalid("cover the code", [](Kernel& k) { k.phases.pop_back(); });
  expect_invalid("end in order", [](Kernel& k) { k.phases[1].end = 7; });
  expect_invalid("a scan cannot", [](Kernel& k) { k.code[1].op = Op::Scan; });
  expect_invalid("a local buffer", [](Kernel& k) {
    k.lanes = Lanes::Parallel;
    k.buffers[0].is_local = true;
  });
}

TEST(Parameters, make_kernels_alike_that_differ_only_in_how_sizes_are_computed) {
  const SymInt a = make_int_symbol("a", {.lower = 2});
  const SymInt b = make_int_symbol("b", {.lower = 0, .upper = 99});
  const SymInt c = make_int_symbol("c", {.lower = 1});
  Kernel plain = copy_of(a, b, c);
  Kernel derived = copy_of(c / 2, a * b + 1, 3 * a + 7);
  EXPECT_EQ(extract_parameters(plain).size(), 3);
  const std::vector<Scalar> expressions = extract_parameters(derived);
  verify(derived);
  EXPECT_EQ(to_string(plain), to_string(derived));
  ASSERT_EQ(expressions.size(), 3);
  EXPECT_TRUE(identical(expressions[0], c / 2));
  EXPECT_TRUE(identical(expressions[1], a * b + 1));
  EXPECT_TRUE(identical(expressions[2], 3 * a + 7));
}

TEST(Parameters, reach_into_divisions_and_take_floats_whole) {
  const SymInt n = make_int_symbol("n", {.lower = 1});
  const SymFloat rate = make_float_symbol("rate");
  KernelDraft k;
  const SymInt i = k.parallel(12);
  k.store(k.buffer(DType::Float64), i % (n + 1), k.value(rate * 2.0, DType::Float64));
  Kernel kernel = k.kernel();
  const std::vector<Scalar> expressions = extract_parameters(kernel);
  verify(kernel);
  ASSERT_EQ(expressions.size(), 2);
  EXPECT_TRUE(identical(expressions[0], rate * 2.0));
  EXPECT_TRUE(identical(expressions[1], n + 1));
  EXPECT_TRUE(identical(kernel.axes[0].extent, SymInt(12)));
}

}  // namespace
}  // namespace taper::detail::loop

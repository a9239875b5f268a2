#include "taper/core/loop/interpreter.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "taper/core/loop/draft.h"

namespace taper::detail::loop {
namespace {

using testing::ElementsAre;

constexpr int64_t lowest = std::numeric_limits<int64_t>::min();

template <class T>
T computed(Op op, T a, std::type_identity_t<T> b) {
  KernelDraft k;
  const int32_t buffer = k.buffer(dtype_of<T>);
  k.store(buffer, 0, apply(op, k.load(buffer, 0), k.load(buffer, 1)));
  std::array<T, 2> data = {a, b};
  Interpreter(k.kernel()).run(std::array<void*, 1>{data.data()}, {});
  return data[0];
}

template <class To, class From>
To converted(From value) {
  KernelDraft k;
  const Expr x = k.load(k.buffer(dtype_of<From>), 0);
  k.store(k.buffer(dtype_of<To>), 0, cast(x, dtype_of<To>));
  To result{};
  Interpreter(k.kernel()).run(std::array<void*, 2>{&value, &result}, {});
  return result;
}

TEST(Interpreter, integer_arithmetic_wraps_and_never_traps) {
  EXPECT_EQ(computed<int8_t>(Op::Add, 127, 1), -128);
  EXPECT_EQ(computed<int32_t>(Op::Div, -7, 2), -3);
  EXPECT_EQ(computed<int32_t>(Op::Rem, -7, 2), -1);
  EXPECT_EQ(computed<int32_t>(Op::Div, 7, 0), 0);
  EXPECT_EQ(computed<int64_t>(Op::Div, lowest, -1), lowest);
  EXPECT_EQ(computed<int64_t>(Op::Rem, lowest, -1), 0);
  EXPECT_EQ(computed<uint8_t>(Op::Pow, 3, 7), 2187 % 256);
  EXPECT_EQ(computed<int32_t>(Op::Pow, 2, -1), 0);
  EXPECT_EQ(computed<int32_t>(Op::Pow, -1, -3), -1);
}

TEST(Interpreter, long_and_negative_shifts_move_everything_out) {
  EXPECT_EQ(computed<int8_t>(Op::ShiftLeft, 1, 8), 0);
  EXPECT_EQ(computed<int8_t>(Op::ShiftRight, -8, -1), -1);
  EXPECT_EQ(computed<uint8_t>(Op::ShiftRight, 200, 9), 0);
  EXPECT_EQ(computed<int8_t>(Op::ShiftRightLogical, -8, 1), 124);
}

TEST(Interpreter, extremes_prefer_nan_and_then_the_first_zero) {
  EXPECT_TRUE(std::isnan(computed(Op::Max, 1.0F, NAN)));
  EXPECT_TRUE(std::isnan(computed(Op::Min, NAN, 1.0F)));
  EXPECT_TRUE(std::signbit(computed(Op::Max, -0.0, 0.0)));
  EXPECT_FALSE(std::signbit(computed(Op::Min, 0.0, -0.0)));
}

TEST(Interpreter, casts_go_through_int64_and_float32) {
  EXPECT_EQ(converted<uint8_t>(-1.9), 255);
  EXPECT_EQ(converted<int64_t>(1e30), lowest);
  EXPECT_EQ(converted<int32_t>(NAN), 0);
  EXPECT_TRUE(converted<bool>(NAN));
  // Rounding straight to float16 would go up.
  EXPECT_EQ(static_cast<float>(converted<Float16>(1 + 0x1p-11 + 0x1p-40)), 1.0F);
}

TEST(Interpreter, phases_pass_on_reductions_and_scans_run_along) {
  KernelDraft k;
  const int32_t data = k.buffer(DType::Int32);
  const SymInt row = k.parallel(2);
  const Expr largest = k.reduce(Reduction::Max, k.load(data, 3 * row + k.serial(3)));
  k.end_phase();
  const SymInt at = 3 * row + k.serial(3);
  k.store(data, at, k.scan(Reduction::Add, k.load(data, at) - largest));
  std::array<int32_t, 6> values = {1, 2, 3, -4, -9, -5};
  Interpreter(k.kernel()).run(std::array<void*, 1>{values.data()}, {});
  EXPECT_THAT(values, ElementsAre(-2, -3, -3, 0, -5, -6));
}

TEST(Interpreter, a_bad_index_is_clamped_and_reported) {
  KernelDraft k;
  const int32_t indices = k.buffer(DType::Int64);
  const int32_t table = k.buffer(DType::Int64);
  const SymInt size = k.size(3);
  const SymInt i = k.parallel(3);
  const Expr index = k.load(indices, i);
  k.check(4, index < k.value(size), index, k.value(size));
  k.store(indices, i, k.load(table, k.bind(index, size)));
  std::array<int64_t, 3> values = {-5, 1, 7};
  std::array<int64_t, 3> entries = {10, 20, 30};
  const Failure failure =
      Interpreter(k.kernel())
          .run(std::array<void*, 2>{values.data(), entries.data()}, k.arguments());
  EXPECT_THAT(values, ElementsAre(10, 20, 30));
  EXPECT_EQ(failure.check, 4);
  EXPECT_THAT(failure.values, ElementsAre(7, 3));
}

}  // namespace
}  // namespace taper::detail::loop

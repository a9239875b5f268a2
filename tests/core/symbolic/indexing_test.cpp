// What reshapes make of loop indices simplifies back, whatever the extents are.

#include "support.h"

namespace taper::detail {
namespace {

enum class Extents { Constant, FromZero, FromOne, FromTwo, Sums, Quotients, Mixed };

SymInt make_extent(Extents kind, const char* name, int64_t constant) {
  switch (kind) {
    case Extents::Constant: return constant;
    case Extents::FromZero: return make_size(name, 0);
    case Extents::FromOne: return make_size(name, 1);
    case Extents::FromTwo: return make_size(name, 2);
    case Extents::Sums: return make_size(name, 0) + 1;
    case Extents::Quotients: return make_size(name, 0) / 2;
    case Extents::Mixed: break;
  }
  return constant % 2 == 0 ? SymInt(constant) : 2 * make_size(name, 0);
}

class Indexing : public testing::TestWithParam<Extents> {
 protected:
  const SymInt b = make_extent(GetParam(), "b", 7);
  const SymInt n = make_extent(GetParam(), "n", 6);
  const SymInt m = make_extent(GetParam(), "m", 5);
  const SymInt i = make_index_symbol("i", b);
  const SymInt j = make_index_symbol("j", n);
  const SymInt k = make_index_symbol("k", m);
  const SymInt x = make_index_symbol("x", b * n * m);
  const SymInt any = make_int_symbol("any");
};

TEST_P(Indexing, two_digits_come_apart) {
  EXPECT_TRUE(same((i * n + j) / n, i));
  EXPECT_TRUE(same((i * n + j) % n, j));
  EXPECT_TRUE(same((i * m + k) / m, i));
}

TEST_P(Indexing, three_digits_come_apart) {
  const SymInt flat = i * n * m + j * m + k;
  EXPECT_TRUE(same(flat / (n * m), i));
  EXPECT_TRUE(same(flat % (n * m), j * m + k));
  EXPECT_TRUE(same(flat / m % n, j));
  EXPECT_TRUE(same(flat % m, k));
}

TEST_P(Indexing, a_reversed_digit_comes_apart) {
  EXPECT_TRUE(same((i * m + (m - 1 - k)) / m, i));
  EXPECT_TRUE(same((i * m + (m - 1 - k)) % m, m - 1 - k));
}

TEST_P(Indexing, a_low_digit_does_not_reach_a_higher_place) {
  EXPECT_TRUE(same((any * m + k) / (n * m), any / n));
  EXPECT_TRUE(same((any * m + k) % (n * m), (any % n) * m + k));
}

TEST_P(Indexing, nested_divisions_merge) {
  EXPECT_TRUE(same(any / m / n, any / (m * n)));
  EXPECT_TRUE(same(any % (m * n) % m, any % m));
  EXPECT_TRUE(same(any % (m * n) / m, any / m % n));
  EXPECT_TRUE(same(x / (n * m) % b, x / (n * m)));
}

TEST_P(Indexing, digits_join_in_any_order) {
  for (const SymInt& v : {x, any, any + 3, i * m + any}) {
    EXPECT_TRUE(same((v / m) * m * b + (v % m) * b, v * b));
    const SymInt high = v / (n * m) * n * m;
    const SymInt middle = v / m % n * m;
    const SymInt low = v % m;
    EXPECT_TRUE(same(high + middle + low, v));
    EXPECT_TRUE(same(low + middle + high, v));
    EXPECT_TRUE(same(high + low + middle, v));
    EXPECT_TRUE(same(middle + low, v % (n * m)));
  }
}

TEST_P(Indexing, four_digits_join) {
  const SymInt sum = any % m + any / m % n * m + any / (n * m) % b * n * m;
  EXPECT_TRUE(same(sum + any / (b * n * m) * b * n * m, any));
}

TEST_P(Indexing, a_transposed_reshape_undoes_itself) {
  const SymInt y = make_index_symbol("y", n * m);
  const SymInt transposed = y % m * n + y / m;
  EXPECT_TRUE(same(transposed % n * m + transposed / n, y));
}

TEST_P(Indexing, indices_stay_within_their_extents) {
  EXPECT_TRUE(always(j < n));
  EXPECT_TRUE(always(n - 1 - j >= 0));
  EXPECT_TRUE(always(i * n * m + j * m + k < b * n * m));
  EXPECT_TRUE(always(x / m < b * n));
  EXPECT_TRUE(same(min(j, n - 1), j));
  EXPECT_FALSE((j + 1 < n).is_constant());
}

INSTANTIATE_TEST_SUITE_P(Extents, Indexing,
                         testing::Values(Extents::Constant, Extents::FromZero, Extents::FromOne,
                                         Extents::FromTwo, Extents::Sums, Extents::Quotients,
                                         Extents::Mixed));

TEST(Heads, a_wider_row_splits_at_the_common_base) {
  const SymInt a = make_index_symbol("a", make_size("rows"));
  const SymInt b = make_index_symbol("b", 128);
  EXPECT_TRUE(same((a * 128 + b) / 256, a / 2));
  EXPECT_TRUE(same((a * 128 + b) % 256, (a % 2) * 128 + b));
  EXPECT_TRUE(same((a * 128 + b) / 64, 2 * a + b / 64));
  EXPECT_TRUE(same((a * 128 + b) % 64, b % 64));
}

TEST(Slices, a_strided_index_stays_within_the_size) {
  const SymInt size = make_size("size");
  EXPECT_TRUE(always(3 * make_index_symbol("i", (size + 2) / 3) < size));
  EXPECT_TRUE(always(make_index_symbol("i", min(size, 9)) < size));
}

}  // namespace
}  // namespace taper::detail

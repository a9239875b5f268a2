#include <bit>
#include <cmath>
#include <thread>

#include "support.h"

namespace taper::detail {
namespace {

TEST(Constants, S3_division_floors) {
  EXPECT_TRUE(same(SymInt(-7) / 2, -4));
  EXPECT_TRUE(same(SymInt(7) / -2, -4));
  EXPECT_TRUE(same(SymInt(-7) % 2, 1));
  EXPECT_TRUE(same(SymInt(7) % -2, -1));
  EXPECT_TRUE(same(SymInt(lowest) % -1, 0));
}

TEST(Constants, overflow_and_division_by_zero_throw) {
  EXPECT_THAT([] { SymInt(highest) + 1; }, throws<ValueError>("+ 1 overflows"));
  EXPECT_THROW(SymInt(highest) * 2, ValueError);
  EXPECT_THROW(-SymInt(lowest), ValueError);
  EXPECT_THROW(SymInt(lowest) / -1, ValueError);
  EXPECT_THAT([] { SymInt(3) / 0; }, throws<ValueError>("divides by zero"));
  EXPECT_THROW(make_size("s") % 0, ValueError);
  EXPECT_THROW(make_size("s") * highest * 2, ValueError);
}

TEST(Scalars, convert_between_kinds) {
  EXPECT_TRUE(same(Scalar(true).to_int(), 1));
  EXPECT_TRUE(same(Scalar(3).to_float(), 3.0));
  EXPECT_TRUE(same(Scalar(-0.0).to_bool(), false));
  EXPECT_TRUE(same(Scalar(std::nan("")).to_bool(), true));
  EXPECT_THAT([] { Scalar(1.5).to_int(); }, throws<DTypeError>("1.5"));
  EXPECT_FALSE(identical(0.0, -0.0));
  EXPECT_FALSE(identical(1, true));
}

class Algebra : public testing::Test {
 protected:
  const SymInt s = make_size("s");
  const SymInt t = make_size("t");
  const SymInt x = make_int_symbol("x");
};

TEST_F(Algebra, polynomials_have_one_form) {
  EXPECT_TRUE(same((s + t) * (s - t), s * s - t * t));
  EXPECT_TRUE(same(t + s - t, s));
  EXPECT_TRUE(same(numel({s, 4, t}), t * 4 * s));
  EXPECT_FALSE(identical(s, make_size("s")));
  EXPECT_TRUE(identical(Shape{s + 1, 2}, Shape{1 + s, 2}));
  EXPECT_FALSE(identical(Shape{s}, Shape{s, 2}));
}

TEST_F(Algebra, S3_division_drops_multiples) {
  EXPECT_TRUE(same((2 * s + 1) / 2, s));
  EXPECT_TRUE(same((s * t * 4) / (s * 2), 2 * t));
  EXPECT_TRUE(same((s - 1) / 2 + 1, (s + 1) / 2));
  EXPECT_TRUE(same((s * t + t) / (s + 1), t));
  EXPECT_TRUE(same((6 * x) % 4, 2 * ((3 * x) % 2)));
}

TEST_F(Algebra, min_and_max_are_decided_where_possible) {
  EXPECT_TRUE(same(max(s, 1), s));
  EXPECT_TRUE(same(min(s * t, s), s));
  EXPECT_TRUE(same(min(2 * s, highest), 2 * s));
  EXPECT_TRUE(same(min(s, t), min(t, s)));
  EXPECT_TRUE(same(min(min(x, 9), 5), min(x, 5)));
  EXPECT_TRUE(same(max(max(x, s), s), max(x, s)));
}

TEST_F(Algebra, comparisons_are_decided_where_possible) {
  EXPECT_TRUE(always(s != 1));
  EXPECT_TRUE(always(s * t >= s + t));
  EXPECT_TRUE(always(2 * x != 2 * s + 1));
  EXPECT_TRUE(always(s / 2 * 2 <= s));
  EXPECT_TRUE(always(s / t < s));
  EXPECT_TRUE(always(x % s < s));
  EXPECT_TRUE(always(min(x, s) <= max(s, t)));
  EXPECT_FALSE((s < t).is_constant());
}

TEST_F(Algebra, equivalent_conditions_are_identical) {
  EXPECT_TRUE(same(s > 4, 2 * s >= 9));
  EXPECT_TRUE(same(~(s < t), t <= s));
  EXPECT_TRUE(same(s == t + 1, 3 * t == 3 * s - 3));
  EXPECT_TRUE(same(s * x == s * t, x == t));
  EXPECT_TRUE(same(s * x > s * t, x > t));
  EXPECT_TRUE(same(~((s == 3) & (t < 5)), (t >= 5) | (s != 3)));
  EXPECT_TRUE(same((s < t) | (s >= t), true));
}

TEST_F(Algebra, the_limits_of_int64_compare_without_overflow) {
  EXPECT_TRUE(always(x <= highest));
  EXPECT_TRUE(always(x >= lowest));
  EXPECT_TRUE(always(lowest < -s + s));
  EXPECT_EQ(evaluate(x == lowest, {x}, {lowest}), 1);
  EXPECT_EQ(evaluate(x > lowest, {x}, {lowest}), 0);
  EXPECT_EQ(evaluate(x < s, {x, s}, {lowest, highest}), 1);
  EXPECT_EQ(evaluate(-s > lowest, {s}, {highest}), 1);
  EXPECT_EQ(evaluate(x / (highest / 2) / (highest / 2), {x}, {-1}), -1);
  EXPECT_EQ(range_of(s * highest).upper, highest);
  EXPECT_EQ(range_of(-s).lower, lowest);
  EXPECT_EQ(range_of(-s).upper, -2);
}

TEST_F(Algebra, symbols_check_their_range) {
  EXPECT_THROW(make_int_symbol("n", {3, 2}), ValueError);
  EXPECT_THAT([] { make_size("n", 2, 1); }, throws<ValueError>("n is 1, outside its range"));
}

TEST_F(Algebra, estimates_use_hints_or_stay_in_range) {
  EXPECT_EQ(estimate(make_size("n", 2, 7) * 3 + 1), 22);
  EXPECT_LE(estimate(make_int_symbol("n", {1, 8})), 8);
  EXPECT_EQ(estimate(make_size("n", 2, highest) * 4), highest);
}

TEST_F(Algebra, symbols_are_listed_oldest_first) {
  const std::vector<Scalar> symbols = symbols_of(x / s + s);
  ASSERT_EQ(symbols.size(), 2);
  EXPECT_TRUE(same(symbols[0], s));
  EXPECT_TRUE(same(symbols[1], x));
  EXPECT_TRUE(depends_on(x / s, s));
  EXPECT_FALSE(depends_on(x / s, t));
}

TEST_F(Algebra, substitution_is_simultaneous) {
  const Replacer swap = [&](const Scalar& symbol) -> std::optional<Scalar> {
    if (identical(symbol, x)) return 1;
    return identical(symbol, s) ? t : s;
  };
  EXPECT_TRUE(same(substitute(s - 2 * t, swap), t - 2 * s));
  EXPECT_TRUE(same(substitute(s * x, swap), t));
  EXPECT_TRUE(same(substitute(s < x, swap), false));
}

TEST_F(Algebra, finds_coefficients_and_exact_quotients) {
  EXPECT_TRUE(same(linear_coefficient(x * s + 2 * x + t / 2, x).value(), s + 2));
  EXPECT_TRUE(same(linear_coefficient(s, x).value(), 0));
  EXPECT_FALSE(linear_coefficient(x * x, x));
  EXPECT_FALSE(linear_coefficient(x + x / 2, x));
  EXPECT_TRUE(same(exact_quotient(s * s - 1, s + 1).value(), s - 1));
  EXPECT_TRUE(same(exact_quotient(12, -4).value(), -3));
  EXPECT_FALSE(exact_quotient(s, 2));
  EXPECT_FALSE(exact_quotient(12, 5));
  EXPECT_FALSE(exact_quotient(s, 0));
}

TEST_F(Algebra, terms_and_atoms_expose_the_normal_form) {
  const std::vector<Term> terms = terms_of(3 * s * s - x % t + 7);
  ASSERT_EQ(terms.size(), 3);
  EXPECT_EQ(terms[0].coefficient, 3);
  EXPECT_EQ(terms[0].atoms.size(), 2);
  EXPECT_EQ(inspect_atom(terms[0].atoms[0]).kind, Atom::Kind::Symbol);
  const Atom mod = inspect_atom(terms[1].atoms.at(0));
  EXPECT_EQ(mod.kind, Atom::Kind::Mod);
  EXPECT_TRUE(same(mod.right, t));
  EXPECT_TRUE(terms[2].atoms.empty());
  EXPECT_TRUE(terms_of(0).empty());
}

TEST_F(Algebra, prints_readably) {
  EXPECT_EQ(to_string(8 == s), "s == 8");
  EXPECT_EQ(to_string(t > 2 * s + 1), "2*s + 1 < t");
  EXPECT_EQ(to_string(s > 4), "s >= 5");
  EXPECT_EQ(to_string(s % 4 == 0), "s%4 == 0");
  EXPECT_EQ(to_string(3 * ((s + 1) / (2 * t)) - x), "3*((s + 1)//(2*t)) - x");
  EXPECT_EQ(to_string(-(x / 2)), "-(x//2)");
  EXPECT_EQ(to_string(((s == 3) | (t == 4)) & (min(x, 5) <= 0)),
            "(s == 3 || t == 4) && min(x, 5) <= 0");
  EXPECT_EQ(to_string(Shape{s, 128}), "[s, 128]");
  EXPECT_EQ(to_string(Dims{0, -1}), "[0, -1]");
  EXPECT_EQ(to_string(s + 1, [](const Scalar&) { return "x.size(0)"; }), "x.size(0) + 1");
  const SymFloat lr = make_float_symbol("lr");
  EXPECT_EQ(to_string(1.0 - (lr - 0.5) / sqrt(SymFloat(s))), "1.0 - (lr - 0.5)/sqrt(float(s))");
}

TEST_F(Algebra, floats_are_never_rearranged) {
  const SymFloat f = make_float_symbol("f");
  EXPECT_TRUE(same(SymFloat(1.0) / SymFloat(SymInt(4)), 0.25));
  EXPECT_FALSE(identical(f + 0.0, f));
  const auto at = [&](const Scalar& expression, double value) {
    return evaluate(expression, {f}, {std::bit_cast<Word>(value)});
  };
  EXPECT_EQ(std::bit_cast<double>(at(-sqrt((f + 1e20) - 1e20 + 4.0) * 3.0, 1.0)), -6.0);
  EXPECT_EQ(at(f == f, std::nan("")), 0);
  EXPECT_EQ(at(~(f < 1.0), std::nan("")), 1);
  EXPECT_EQ(at(f >= 1.0, std::nan("")), 0);
}

TEST_F(Algebra, shared_parts_are_visited_once) {
  const SymFloat f = make_float_symbol("f");
  const auto doubled = [](SymFloat value) {
    for (int i = 0; i < 100; ++i) value = value + value;
    return value;
  };
  EXPECT_TRUE(identical(doubled(f), doubled(f)));
  EXPECT_EQ(symbols_of(doubled(f)).size(), 1);
  EXPECT_TRUE(same(substitute(doubled(f), [](const Scalar&) { return 1.0; }), 0x1p100));
  EXPECT_EQ(evaluate(doubled(f), {f}, {std::bit_cast<Word>(1.0)}), std::bit_cast<Word>(0x1p100));
}

TEST_F(Algebra, an_endless_chain_throws_before_the_stack_runs_out) {
  SymFloat rate = make_float_symbol("rate");
  const auto decay = [&] {
    for (int step = 0; step < 1'000'000; ++step) rate = rate * 0.99;
  };
  EXPECT_THAT(decay, throws<TraceError>("chain of more than"));
  EXPECT_TRUE(same(substitute(rate, [](const Scalar&) { return 0.0; }), 0.0));
}

TEST_F(Algebra, threads_share_expressions) {
  const SymInt shared = s * t + x / s;
  const auto use = [&] {
    for (int i = 0; i < 2000; ++i) EXPECT_TRUE(same(shared + i - shared, i));
  };
  const std::jthread other(use);
  use();
}

TEST_F(Algebra, the_evaluator_computes_shared_parts_once) {
  const std::vector<Scalar> symbols = {s, t};
  Evaluator evaluator(symbols);
  EXPECT_EQ(evaluator.add(t), 1);
  const size_t slot = evaluator.add(s * t + 1);
  const size_t count = evaluator.slot_count();
  EXPECT_EQ(evaluator.add(1 + t * s), slot);
  evaluator.add(s * t);
  EXPECT_EQ(evaluator.slot_count(), count);
}

TEST_F(Algebra, the_evaluator_rejects_what_it_cannot_compute) {
  EXPECT_THAT([&] { evaluate(s * t, {s, t}, {highest, 2}); }, throws<ValueError>("overflows"));
  EXPECT_THAT([&] { evaluate(s / x, {s, x}, {2, 0}); }, throws<ValueError>("divides by zero"));
  EXPECT_THAT([&] { evaluate(s + t, {s}, {2}); }, throws<TraceError>("t is not among"));
}

}  // namespace
}  // namespace taper::detail

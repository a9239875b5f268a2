#include "taper/core/symbolic/shape_env.h"

#include <bit>
#include <cmath>
#include <thread>

#include "support.h"

namespace taper::detail {
namespace {

using testing::ElementsAre;

class Guards : public testing::Test {
 protected:
  void TearDown() override { env.validate(); }

  std::vector<std::string> guards() const {
    std::vector<std::string> texts;
    for (const SymBool& guard : env.guards()) texts.push_back(to_string(guard));
    return texts;
  }

  ShapeEnv env;
  ScopedValue<ShapeEnv*> scope{ShapeEnv::current(), &env};
  const SymInt s = make_size("s", 2, 8);
  const SymInt t = make_size("t", 2, 16);
  const SymInt u = make_size("u", 2, 8);
};

TEST_F(Guards, S3_guards_feed_simplification) {
  EXPECT_TRUE((s == 8).value());
  EXPECT_TRUE(same(env.simplify(2 * s), 16));
  EXPECT_EQ((2 * s).value(), 16);
  EXPECT_THAT(guards(), ElementsAre("s == 8"));
}

TEST_F(Guards, S3_divisibility_is_remembered) {
  EXPECT_TRUE((s % 4 == 0).value());
  EXPECT_TRUE((s % 4 == 0).value());
  EXPECT_TRUE((s % 2 == 0).value());
  EXPECT_TRUE((s * t % 4 == 0).value());
  EXPECT_TRUE((s / 4 * 4 * t == s * t).value());
  EXPECT_TRUE((s / 2 * 2 == s).value());
  EXPECT_FALSE(((s + 1) % 2 == 0).value());
  EXPECT_THAT(guards(), ElementsAre("s%4 == 0"));
  EXPECT_TRUE((s % 8 == 0).value());
  EXPECT_EQ(guards().size(), 2);
}

TEST_F(Guards, S3_dividing_by_a_fraction_is_not_integer_division) {
  const SymInt three = make_size("three", 2, 3);
  EXPECT_EQ((SymFloat(three) / (1.0 / 8)).value(), 24.0);
}

TEST_F(Guards, a_copy_answers_for_other_values_and_keeps_its_guards_to_itself) {
  EXPECT_TRUE((s > 4).value());
  ShapeEnv other(env);
  other.set_value(s, 101);
  EXPECT_TRUE(other.guard(s > 100));
  EXPECT_EQ(other.guards().size(), 2);
  other.validate();
  EXPECT_FALSE((s > 100).value());
}

TEST_F(Guards, what_they_imply_can_be_used_without_adding_one) {
  EXPECT_FALSE(is_implied(s > 3));
  EXPECT_TRUE((s > 4).value());
  EXPECT_TRUE(is_implied(s > 3));
  EXPECT_EQ(range_of(env.tighten(2 * s).to_int()).lower, 10);
  EXPECT_EQ(guards().size(), 1);
}

TEST_F(Guards, a_false_condition_is_recorded_as_its_opposite) {
  EXPECT_FALSE((s > t).value());
  EXPECT_FALSE((s == 3).value());
  EXPECT_TRUE((s != 3).value());
  EXPECT_THAT(guards(), ElementsAre("s <= t", "s != 3"));
}

TEST_F(Guards, younger_symbols_are_replaced_by_older_ones) {
  EXPECT_TRUE((t == 2 * u).value());
  EXPECT_TRUE((u == s).value());
  EXPECT_TRUE(same(env.simplify(u), s));
  EXPECT_TRUE(same(env.simplify(t + u), 3 * s));
  EXPECT_EQ(t.value(), 16);
  EXPECT_THAT(guards(), ElementsAre("t == 2*u", "s == u", "s == 8"));
}

TEST_F(Guards, facts_survive_the_replacement_of_their_symbol) {
  EXPECT_TRUE(((u % 4 == 0) & (u < 100)).value());
  EXPECT_TRUE((u == s).value());
  EXPECT_TRUE(((s % 2 == 0) & (s < 200)).value());
  EXPECT_THAT(guards(), ElementsAre("u <= 99", "u%4 == 0", "s == u"));
}

TEST_F(Guards, inequalities_refine_ranges) {
  EXPECT_TRUE((s > 4).value());
  EXPECT_TRUE((s * t > 9).value());
  EXPECT_TRUE(same(env.simplify(max(s, 5)), s));
  EXPECT_TRUE((s + 2 < t).value());
  EXPECT_TRUE((s != t).value());
  EXPECT_THAT(guards(), ElementsAre("s >= 5", "s + 2 < t"));
}

TEST_F(Guards, a_range_of_one_point_fixes_the_symbol) {
  EXPECT_TRUE((s >= 7).value());
  EXPECT_TRUE((s <= 8).value());
  EXPECT_TRUE((s != 7).value());
  EXPECT_TRUE(same(env.simplify(s), 8));
}

TEST_F(Guards, refined_ranges_stay_inside_the_environment) {
  EXPECT_TRUE((s > 4).value());
  EXPECT_EQ(range_of(env.simplify(s + 1)).lower, 3);
}

TEST_F(Guards, any_int64_can_be_read) {
  for (const int64_t hint : {lowest, lowest + 1, highest - 1, highest}) {
    const SymInt seed = make_int_symbol("seed", {}, hint);
    EXPECT_EQ(seed.value(), hint);
    EXPECT_TRUE(same(env.simplify(seed), hint));
    EXPECT_EQ(evaluate(env.guards().back(), {seed}, {hint}), 1);
    EXPECT_EQ(evaluate(env.guards().back(), {seed}, {hint ^ 1}), 0);
  }
}

TEST_F(Guards, floats_are_guarded_by_their_bits) {
  for (const double hint : {-0.0, std::nan(""), 0.5}) {
    const size_t before = env.guards().size();
    const SymFloat f = make_float_symbol("f", hint);
    EXPECT_TRUE(same(f.value(), hint));
    EXPECT_TRUE(same((-f).value(), -hint));
    ASSERT_EQ(env.guards().size(), before + 1);
    EXPECT_EQ(evaluate(env.guards().back(), {f}, {std::bit_cast<Word>(hint)}), 1);
    EXPECT_EQ(evaluate(env.guards().back(), {f}, {std::bit_cast<Word>(0.0)}), 0);
  }
}

TEST_F(Guards, bools_and_float_comparisons_are_remembered) {
  const SymBool training = make_bool_symbol("training", false);
  const SymFloat p = make_float_symbol("p", 0.25);
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_TRUE(same(Scalar(training).to_int(), 0));
    EXPECT_TRUE((p > 0.0).value());
    EXPECT_FALSE((p == 1.0).value());
  }
  EXPECT_THAT(guards(), ElementsAre("!training", "p > 0.0", "!(p == 1.0)"));
}

TEST_F(Guards, a_value_without_a_hint_cannot_be_read) {
  const SymInt count = make_size("count", 0);
  EXPECT_THAT([&] { (count + s).value(); }, throws<TraceError>("because count is known only"));
  EXPECT_THAT([&] { (t / (s - u)).value(); }, throws<ValueError>("divides by zero"));
  EXPECT_TRUE(guards().empty());
}

TEST_F(Guards, another_thread_has_no_environment) {
  std::thread([&] {
    EXPECT_THAT([&] { s.value(); }, throws<TraceError>("outside the trace"));
  }).join();
}

}  // namespace
}  // namespace taper::detail

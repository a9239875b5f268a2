// Random expressions against plain integer arithmetic.

#include "random_expressions.h"

namespace taper::detail {
namespace {

TEST(Properties, integers_keep_their_values_and_stay_in_range) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    World world(seed, World::Indices::Some);
    const Sample sample = world.integer(1 + seed % 4);
    SCOPED_TRACE(sample.text + " as " + to_string(sample.expression));
    ASSERT_EQ(world.run(sample.expression, sample.values), sample.values);
    const Range range = range_of(sample.expression.to_int());
    for (const Value& value : sample.values) {
      ASSERT_TRUE(!value || (range.lower <= *value && *value <= range.upper));
    }
  }
}

TEST(Properties, conditions_keep_their_values) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    World world(seed, World::Indices::Some);
    const Sample sample = world.condition(seed % 3);
    ASSERT_EQ(world.run(sample.expression, sample.values), sample.values)
        << sample.text << " as " << to_string(sample.expression);
  }
}

TEST(Properties, substituting_some_symbols_keeps_the_value) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    World world(seed, World::Indices::Some);
    const Sample sample = seed % 2 == 0 ? world.integer(3) : world.condition(2);
    const size_t p = seed % point_count;
    if (!sample.values[p]) continue;
    const int64_t chosen = world.draw(0, 511);
    const Scalar result = substitute(sample.expression, [&](const Scalar& symbol) -> Scalar {
      size_t i = 0;
      while (!identical(world.symbols()[i].expression, symbol)) ++i;
      return (chosen >> i & 1) != 0 ? Scalar(*world.symbols()[i].values[p]) : symbol;
    });
    std::array<Value, point_count> expected;
    expected[p] = sample.values[p];
    ASSERT_EQ(world.run(result, expected), expected) << sample.text << " as " << to_string(result);
  }
}

TEST(Properties, guards_imply_the_answers_and_the_simplifications) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    World world(seed, World::Indices::None);
    ShapeEnv env;
    const std::vector<Exchange> exchanges = interrogate(world, env, 1 + seed % 8);
    Sample probe = world.integer(2);
    std::string history;
    std::array<Value, point_count> passes = constant(1).values;
    for (const auto& [question, answer] : exchanges) {
      history += question.text + "\n";
      for (size_t p = 0; p < point_count; ++p) {
        if (!question.values[p]) passes[p].reset();
      }
    }
    SCOPED_TRACE(history);
    for (const SymBool& guard : env.guards()) {
      passes = world.run(guard, passes);
      std::replace(passes.begin(), passes.end(), Value(0), Value());
    }
    ASSERT_TRUE(passes[0]);
    for (size_t p = 0; p < point_count; ++p) {
      for (const auto& [question, answer] : exchanges) {
        ASSERT_TRUE(!passes[p] || question.values[p] == answer.repr().bits());
      }
      if (!passes[p]) probe.values[p].reset();
    }
    if (!probe.values[0]) continue;
    ASSERT_EQ(world.run(env.simplify(probe.expression), probe.values), probe.values) << probe.text;
  }
}

}  // namespace
}  // namespace taper::detail

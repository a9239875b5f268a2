#include <cmath>

#include "taper/ops/ops.h"
#include "tests/ops/call_text.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using enum DType;

TEST(Creation, the_dtype_follows_the_numbers_or_the_element_type) {
  EXPECT_EQ(tensor({true, false}).dtype(), Bool);
  EXPECT_EQ(tensor({true, 2}).dtype(), Int64);
  EXPECT_EQ(tensor({1, 2.5}).dtype(), Float32);
  EXPECT_EQ(tensor(std::vector<double>{1, 2}).dtype(), Float64);
  EXPECT_EQ(full({1}, 7).dtype(), Int64);
  EXPECT_EQ(arange(0, 1, 0.5).dtype(), Float32);
}

TEST(Creation, ranges_have_exact_ends) {
  expect_values(linspace(0.1, 0.7, 2, Float64), {0.1, 0.7}, Tolerance());
  expect_values(linspace(3, 9, 1), {3});
  expect_values(arange(true, 3), {1, 2});
  EXPECT_EQ(arange(3, 3).sizes(), Shape{0});
  const int64_t large = (int64_t{1} << 60) + 1;
  expect_close(arange(large, large + 2), tensor({large, large + 1}));
}

TEST(Creation, bad_arguments_are_named) {
  expect_error<ShapeError>([] { tensor({1, 2, 3}, {2, 2}); }, "take 4 values, but 3 were given");
  expect_error<ShapeError>([] { zeros({-1}); }, "zeros: ");
  expect_error<ValueError>([] { full({1}, 300, UInt8); }, "300 cannot be converted to uint8");
  expect_error<ValueError>([] { tensor({NAN}, Int32); }, "cannot be converted to int32");
  expect_error<ValueError>([] { arange(0, 5, 0); }, "steps of 0 do not lead from 0 to 5");
  expect_error<ValueError>([] { arange(0, INFINITY); }, "do not lead");
}

/// The bounds below are about five standard errors for this many samples.
class Sampling : public ::testing::Test {
 protected:
  static constexpr int64_t samples = 100'000;

  void SetUp() override { manual_seed(1); }

  static double average(const Tensor& x) { return mean(to(x, Float64)).item<double>(); }
};

TEST_F(Sampling, a_seed_repeats_the_sequence_and_draws_differ) {
  const Tensor first = rand({8});
  EXPECT_TRUE(all(rand({8}) != first).item<bool>());
  manual_seed(2);
  EXPECT_TRUE(all(rand({8}) != first).item<bool>());
  manual_seed(1);
  expect_close(rand({8}), first, Tolerance());
}

TEST_F(Sampling, uniform_values_are_even_and_uncorrelated) {
  const Tensor u = rand({samples}) - 0.5;
  EXPECT_NEAR(average(u), 0, 0.005);
  EXPECT_NEAR(average(u * u), 1.0 / 12, 0.0012);
  EXPECT_NEAR(average(u.slice(0, 1) * u.slice(0, 0, -1)), 0, 0.0013);
  EXPECT_NEAR(average(u * (rand({samples}) - 0.5)), 0, 0.0013);
}

TEST_F(Sampling, rounding_never_reaches_the_upper_end) {
  EXPECT_LT(amax(rand({samples}, BFloat16)).item<float>(), 1);
  EXPECT_LT(amax(uniform_(empty({samples}, BFloat16), 2, 3)).item<float>(), 3);
}

TEST_F(Sampling, normal_values_have_the_normal_moments) {
  const Tensor z = (normal_(empty({samples}), 3, 2) - 3) / 2;
  EXPECT_NEAR(average(z), 0, 0.016);
  EXPECT_NEAR(average(z * z), 1, 0.023);
  EXPECT_NEAR(average(pow(z, 4)), 3, 0.16);
}

TEST_F(Sampling, integers_cover_their_range_evenly) {
  const Tensor x = randint(-1, 3, {samples});
  for (const int value : {-1, 0, 1, 2}) EXPECT_NEAR(average(x == value), 0.25, 0.007);
}

TEST_F(Sampling, dropout_keeps_the_mean) {
  const Tensor x = ones({samples});
  const Tensor y = dropout(x, 0.2);
  EXPECT_NEAR(average(y == 0), 0.2, 0.007);
  EXPECT_EQ(amax(y).item<float>(), 1.25);
  EXPECT_EQ(average(dropout(x, 1)), 0);
  EXPECT_TRUE(dropout(x, 0.2, false).is_same(x));
}

TEST_F(Sampling, dropout_and_bernoulli_work_in_place) {
  const Tensor x = ones({samples});
  EXPECT_EQ(average(dropout_(x, 0.2, false)), 1);
  EXPECT_NEAR(average(dropout_(x, 0.2) == 0), 0.2, 0.007);
  EXPECT_NEAR(average(bernoulli_(x, 0.1)), 0.1, 0.005);
  expect_values(bernoulli_(zeros({2, 2}, DType::Bool), tensor({0.0, 1.0})), {0, 1, 0, 1});
  expect_error<ValueError>([&] { bernoulli_(x, 2); }, "outside [0, 1]");
}

TEST_F(Sampling, samples_follow_their_weights) {
  const Tensor drawn = multinomial(tensor({1.0, 0.0, 3.0}), samples, true);
  EXPECT_NEAR(average(drawn == 2), 0.75, 0.007);
  EXPECT_EQ(average(drawn == 1), 0);
  EXPECT_NEAR(average(bernoulli(full({samples}, 0.1))), 0.1, 0.005);
}

TEST_F(Sampling, many_samples_of_many_classes_do_not_cost_their_product) {
  constexpr int64_t count = 200'000;
  const Tensor weights = zeros({2, count});
  weights[0].narrow(0, 0, 1).fill_(3);
  weights[1].narrow(0, -1, 1).fill_(0.5);
  const Tensor drawn = multinomial(weights, count, true);
  expect_close(drawn, tensor({0, count - 1}, {2, 1}).expand({2, count}));
}

TEST_F(Sampling, samples_without_replacement_differ) {
  const Tensor drawn = multinomial(repeat(tensor({5.0, 0.0, 1.0}), {100, 1}), 2);
  expect_close(sum(drawn, 1), full({100}, 2));
}

TEST_F(Sampling, bad_distributions_throw) {
  expect_error<ValueError>([] { multinomial(tensor({1.0, -1.0})); }, "Logits need a softmax");
  expect_error<ValueError>([] { multinomial(tensor({1.0, 0.0}), 2); }, "too few");
  expect_error<ValueError>([] { bernoulli(tensor({1.5})); }, "outside [0, 1]");
  expect_error<ValueError>([] { dropout(ones({1}), 1.5); }, "dropout: the probability 1.5");
  expect_error<ValueError>([] { randint(3, 3, {1}); }, "[3, 3) is empty");
  expect_error<DTypeError>([] { rand({1}, Int64); }, "Use randint");
}

TEST(Dropout, alpha_dropout_keeps_the_mean_and_the_variance) {
  manual_seed(0);
  const Tensor x = randn({100, 1000, 2});
  for (const char* text :
       {"alpha_dropout(#0, 0.3, True)", "feature_alpha_dropout(#0, 0.3, True)"}) {
    const Tensor y = called(text, {x});
    expect_values(stack({mean(y), var(y)}), {0, 1}, {{.absolute = 0.02}});
  }
  EXPECT_TRUE(called("alpha_dropout(#0, 0.3, False)", {x}).is_same(x));
}

}  // namespace
}  // namespace taper::test

// What a trace concludes about sizes that depend on data, and the proof that it may.

#include "taper/compiler/graph/control.h"
#include "taper/compiler/trace/make_graph.h"
#include "taper/core/symbolic/validation.h"
#include "tests/compiler/flow/agreement.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

Tensor nonzeros_of(const Tensor& x) { return masked_select(x, x != 0); }

TEST(DataSizes, S1_arithmetic_on_them_is_traced) {
  const auto f = compile([](const Tensor& x) {
    const Tensor kept = index(x, {x.select(1, 0) < 0});
    return kept.view({kept.size(0) * 2, -1});
  });
  for (const int64_t count : {3, 5})
    EXPECT_EQ(f(arange(24).view({6, 4}) - 4 * count).sizes(), Shape({2 * count, 2}));
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(DataSizes, S2_no_count_specializes) {
  const auto f = compile([](const Tensor& x) {
    Tensor kept = nonzeros_of(x);
    return cond(kept.size(0) > 4, [&] { return kept * 2; }, [&] { return kept; }).sum();
  });
  for (const int count : {5, 9, 3, 4, 1, 0})
    expect_values(f(to(arange(9) < count, DType::Int64)), {count * (count > 4 ? 2.0 : 1.0)});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(DataSizes, S3_checks_feed_simplification) {
  const auto function = [](In x) {
    const SymInt n = nonzeros_of(x[0]).size(0);
    check(n % 4 == 0);
    check(n % 4 == 0);
    check(n % 2 == 0);
    EXPECT_TRUE((2 * n + 1) / 2 == n);
    check(n == 8);
    EXPECT_EQ((2 * n).value(), 16);
    return Tensors();
  };
  const detail::Graph graph = detail::make_graph(function, {ones({12})}).graph;
  EXPECT_EQ(std::ranges::count(graph.nodes, &detail::check_operator(), &detail::Node::op), 2);
}

/// The error of a trace that records each check of `a == b` as `a >= b`.
std::string failure_with_weak_checks(Tensor (*function)(const Tensor&)) {
  const detail::ScopedValue fault(detail::validation_options().weakens_equalities, true);
  try {
    compile(function)(ones({7}));
  } catch (const InternalError& error) {
    return error.what();
  }
  return "no failure";
}

Tensor second_piece(const Tensor& x) { return split_with_sizes(nonzeros_of(x), {2, 4})[1]; }

TEST(DataSizes, S4_a_weakened_check_fails_validation) {
  EXPECT_THAT(failure_with_weak_checks(second_piece),
              AllOf(HasSubstr("translation validation failed"), HasSubstr("masked_select0 = 7"),
                    HasSubstr("Run-time checks:\n  (<= 6 masked_select0)"),
                    HasSubstr("Failed condition:\n  (== masked_select0 6)")));
}

TEST(DataSizes, S5_a_bad_check_replaces_a_later_error) {
  const auto mismatch = [](const Tensor& x) { return second_piece(x) + ones({3}); };
  EXPECT_THAT(failure_with_weak_checks(mismatch), HasSubstr("translation validation failed"));
  expect_error<ShapeError>([&] { compile(mismatch)(ones({7})); }, "broadcast");
}

TEST(DataSizes, S6_replay_names_the_operator_of_a_bad_check) {
  EXPECT_THAT(failure_with_weak_checks(second_piece),
              HasSubstr("First bad guard:\n  masked_select0 == 6, from split_with_sizes at "));
}

}  // namespace
}  // namespace taper::test

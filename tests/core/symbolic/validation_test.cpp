#include "taper/core/symbolic/validation.h"

#include <future>

#include "support.h"
#include "taper/compiler/aot/compile.h"
#include "taper/ops/ops.h"

namespace taper::detail {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

constexpr ValidationOptions sound = {.is_enabled = true};
constexpr ValidationOptions faulty = {.is_enabled = true, .weakens_equalities = true};

Tensor split_in_two(const SymInt& s) { return split_with_sizes(ones({s}), {2, 4})[1]; }
constexpr int line_of_split = __LINE__ - 1;

Tensor add_unequal_pieces(const SymInt& s) { return split_in_two(s) + ones({3}); }

/// Traces `function` at 6.
void trace(const ValidationOptions& options, Tensor (*function)(const SymInt&)) {
  const ScopedValue scope(validation_options(), options);
  compile(function)(6);
}

std::string failure_of(const ValidationOptions& options, Tensor (*function)(const SymInt&)) {
  try {
    trace(options, function);
  } catch (const InternalError& error) {
    return error.what();
  }
  return "no failure";
}

TEST(Validation, S4_a_weakened_guard_fails_with_a_counterexample) {
  const ScopedValue scope(validation_options(), faulty);
  ShapeEnv env;
  EXPECT_TRUE(env.guard(make_int_symbol("s", {2, 7}, 6) == 6));
  EXPECT_THAT([&] { env.validate(); }, testing::ThrowsMessage<InternalError>(
                                           AllOf(HasSubstr("translation validation failed"),
                                                 HasSubstr("\nCounterexample:\n  s = 7"
                                                           "\nAssertions:\n  (>= s 2)\n  (<= s 7)"
                                                           "\nFinal guards:\n  (<= 6 s)"
                                                           "\nFailed condition:\n  (== s 6)"))));
}

TEST(Validation, S4_a_trace_is_validated_only_on_request) {
  const auto branch = [](const SymInt& s) { return s == 6 ? ones({2}) : zeros({2}); };
  EXPECT_THAT(failure_of(faulty, branch), HasSubstr("translation validation failed"));
  EXPECT_NO_THROW(trace(sound, branch));
  EXPECT_NO_THROW(trace({.weakens_equalities = true}, branch));
}

TEST(Validation, S4_a_timeout_only_warns) {
  ValidationOptions hurried = faulty;
  hurried.effort = 1;
  const ScopedValue scope(validation_options(), hurried);
  ShapeEnv env;
  EXPECT_TRUE(env.guard(make_size("s", 2, 6) == 6));
  testing::internal::CaptureStderr();
  EXPECT_NO_THROW(env.validate());
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("timed out"), HasSubstr("s == 6")));
}

TEST(Validation, S5_a_bad_guard_replaces_a_later_error) {
  EXPECT_THAT(failure_of(faulty, add_unequal_pieces), HasSubstr("translation validation failed"));
  EXPECT_THAT([] { trace(sound, add_unequal_pieces); }, throws<ShapeError>("broadcast"));
}

Tensor split_among_other_guards(const SymInt& s) {
  if (s < 3) return zeros({4});
  const Tensor piece = split_in_two(s);
  return s % 4 == 2 ? piece : -piece;
}

TEST(Validation, S6_replay_finds_the_first_bad_guard_and_its_operator) {
  EXPECT_THAT(failure_of(faulty, split_among_other_guards),
              ContainsRegex("First bad guard:\n  argument0 == 6, from split_with_sizes at "
                            "[^\n]*validation_test.cpp:" +
                            std::to_string(line_of_split) + "\n[^\n]* argument0 >= 6$"));
}

TEST(Validation, S6_without_replay_the_error_is_the_plain_one) {
  ValidationOptions plain = faulty;
  plain.finds_first_bad_guard = false;
  EXPECT_THAT(failure_of(plain, split_among_other_guards),
              AllOf(HasSubstr("translation validation failed"), HasSubstr("Failed condition"),
                    Not(HasSubstr("First bad guard"))));
}

TEST(Validation, a_wrong_simplification_fails) {
  const SymInt s = make_size("s");
  const std::vector<SymBool> guards = {s % 2 == 0};
  const auto validate = [&](const SymInt& question) {
    validate_events(std::vector<ShapeEvent>{{question, s, 1}}, guards, sound);
  };
  EXPECT_NO_THROW(validate(s / 2 * 2));
  EXPECT_THAT([&] { validate(s / 4 * 4); }, throws<InternalError>("(== (* 4 (idiv s 4)) s)"));
}

TEST(Validation, threads_validate_at_once_with_their_own_options) {
  std::vector<std::future<std::string>> failures;
  for (const ValidationOptions& options : {faulty, sound, faulty, sound}) {
    failures.push_back(std::async(std::launch::async, failure_of, options, split_in_two));
  }
  for (size_t i = 0; i < failures.size(); ++i) {
    EXPECT_THAT(failures[i].get(), HasSubstr(i % 2 == 0 ? "validation failed" : "no failure"));
  }
}

}  // namespace
}  // namespace taper::detail

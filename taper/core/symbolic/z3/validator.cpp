// The entry point of libtaper_z3.so, which validation.cpp opens.

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/validation.h"
#include "taper/core/symbolic/z3/solver.h"

namespace taper::detail {

using namespace sym;

namespace {

std::string describe(const ShapeEvent& event) {
  const std::string origin = to_string(event.origin);
  const std::string source = origin.empty() ? "" : ", from " + origin;
  if (event.answer.dtype() != DType::Bool || !event.answer.is_constant()) {
    return fmt::format("{} is {}{}", event.question, event.answer, source);
  }
  const SymBool condition = event.question.to_bool();
  return to_string(always(event.answer.to_bool()) ? condition : ~condition) + source;
}

std::string section(std::string_view title, const std::vector<std::string>& lines) {
  std::string text = fmt::format("\n{}:", title);
  for (const std::string& line : lines) text += "\n  " + line;
  return lines.empty() ? text + " none" : text;
}

std::string section(std::string_view title, const z3::expr_vector& formulas) {
  std::vector<std::string> lines;
  for (const z3::expr& formula : formulas) lines.push_back(to_prefix(formula));
  return section(title, lines);
}

class Validator {
 public:
  Validator(std::span<const SymBool> guards, unsigned effort) : solver_(effort), guards_(guards) {
    premises_.push_back(solver_context().bool_val(true));
    for (const SymBool& guard : guards) {
      const auto [holds, is_defined] = solver_.translate(guard);
      formulas_.push_back(holds);
      premises_.push_back(premises_.back() && is_defined && holds);
    }
  }

  /// Whether the first `guard_count` guards imply the event. Traces repeat most of theirs.
  const Verdict& check(const ShapeEvent& event, size_t guard_count) {
    // A question that divides by zero has no right answer.
    const z3::expr claim =
        z3::implies(premises_[guard_count] && solver_.translate(event.premise).value &&
                        solver_.translate(event.question).is_defined,
                    solver_.translate(event.answer).is_defined && statement_of(event));
    auto found = verdicts_.find(claim.id());
    if (found == verdicts_.end()) {
      found = verdicts_.try_emplace(claim.id(), claim, solver_.prove(claim)).first;
    }
    return found->second.second;
  }

  std::string report(const ShapeEvent& event, const Verdict& verdict) {
    const std::string checks =
        always(event.premise)
            ? ""
            : section("Run-time checks", {to_prefix(solver_.translate(event.premise).value)});
    return section("Counterexample", verdict.counterexample) +
           section("Assertions", solver_.assertions()) + section("Final guards", formulas_) +
           checks + section("Failed condition", {to_prefix(statement_of(event))});
  }

  /// Guards are only ever added, so each event is replayed against a prefix of them. A later guard
  /// can hide a bad one, so the prefixes are tried in order and not by halves.
  std::string first_bad_guard(std::span<const ShapeEvent> events) {
    for (const ShapeEvent& event : events) {
      if (check(event, event.guard_count).kind != Verdict::Kind::Refuted) continue;
      const size_t count = event.guard_count;
      return section(
          "First bad guard",
          {describe(event),
           count == 0 ? "no guard was recorded"
                      : fmt::format("the last guard recorded by then is {}", guards_[count - 1])});
    }
    return "";
  }

 private:
  z3::expr statement_of(const ShapeEvent& event) {
    z3::expr question = solver_.translate(event.question).value;
    const z3::expr answer = solver_.translate(event.answer).value;
    if (answer.is_true()) return question;
    return answer.is_false() ? !question : question == answer;
  }

  Solver solver_;
  std::span<const SymBool> guards_;
  z3::expr_vector formulas_{solver_context()};
  /// For each `n`, that the first `n` guards pass.
  std::vector<z3::expr> premises_;
  /// By the claim's id, which stays its own only while the claim lives.
  std::unordered_map<unsigned, std::pair<z3::expr, Verdict>> verdicts_;
};

}  // namespace

void taper_validate_with_z3(std::span<const ShapeEvent> events, std::span<const SymBool> guards,
                            const ValidationOptions& options) {
  Validator validator(guards, options.effort);
  std::vector<const ShapeEvent*> undecided;
  for (const ShapeEvent& event : events) {
    const Verdict& verdict = validator.check(event, guards.size());
    if (verdict.kind == Verdict::Kind::Unknown) undecided.push_back(&event);
    if (verdict.kind != Verdict::Kind::Refuted) continue;
    const std::string report = validator.report(event, verdict);
    fail<InternalError>(
        "translation validation failed: the guards admit values for which the trace is wrong. "
        "This is a bug in Taper.{}{}",
        report, options.finds_first_bad_guard ? validator.first_bad_guard(events) : "");
  }
  if (undecided.empty()) return;
  fmt::print(stderr,
             "taper: translation validation timed out on {} of {} conditions, which stay "
             "unproved. The first is {}.\n",
             undecided.size(), events.size(), describe(*undecided.front()));
}

}  // namespace taper::detail

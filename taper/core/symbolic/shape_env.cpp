#include "taper/core/symbolic/shape_env.h"

#include <bit>
#include <unordered_map>
#include <unordered_set>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/knowledge.h"
#include "taper/core/symbolic/node.h"
#include "taper/core/symbolic/ragged.h"
#include "taper/core/symbolic/validation.h"

namespace taper {
namespace detail {

using namespace sym;

namespace {

Word required_hint(const Scalar& value) {
  if (const std::optional<Word> hint = hint_of(value.repr())) return *hint;
  for (const Scalar& symbol : symbols_of(value)) {
    if (hint_of(symbol.repr())) continue;
    fail<TraceError>(
        "cannot read the value of {} while tracing, because {} is known only when the compiled "
        "program runs. Keep the value symbolic, or read it outside the traced function.",
        value, symbol);
  }
  fail<ValueError>("{} overflows int64 or divides by zero for this call's values", value);
}

ShapeEnv& environment_for(const Scalar& value) {
  refuse_ragged_size(value);
  if (ShapeEnv::current() == nullptr) {
    fail<TraceError>(
        "cannot read the value of {}, which is symbolic, outside the trace that made it. Return "
        "it from the traced function instead of keeping it.",
        value);
  }
  return *ShapeEnv::current();
}

}  // namespace

std::string to_string(const GuardOrigin& origin) {
  const std::string line = to_string(origin.location);
  const bool has_both = !origin.operator_name.empty() && !line.empty();
  return origin.operator_name + (has_both ? " at " : "") + line;
}

// Each guard is simplified only by earlier ones and is never changed afterwards, so together they
// imply every answer given.
struct ShapeEnv::Facts {
  GuardOrigin origin() const { return {std::string(running_operator), SourceLocation::capture()}; }

  Word value_of(const Scalar& value) const {
    if (depends_on_data(value)) refuse_data(value);
    if (values.empty()) return required_hint(value);
    return required_hint(substitute(value, [this](const Scalar& symbol) {
      const auto found = values.find(symbol);
      return found != values.end() ? std::optional(found->second) : std::nullopt;
    }));
  }

  /// Throws if `value` has a symbol from `make_data_symbol`.
  void refuse_data(const Scalar& value) const {
    std::string sources;
    for (const Scalar& symbol : symbols_of(value)) {
      const auto found = data_origins.find(symbol);
      if (found == data_origins.end()) continue;
      sources += fmt::format(" {} comes from {}.", symbol, to_string(found->second));
    }
    if (sources.empty()) return;
    fail<TraceError>(
        "cannot read or branch on {} while tracing, since it is data-dependent.{} If you know the "
        "answer, state it first with check(). To choose when the program runs, use cond().",
        value, sources);
  }

  /// What a guard or a check tests for `fact`: the fact, unless a test has asked for a fault.
  SymBool as_tested(const SymBool& fact) const {
    if (!validation.weakens_equalities || !has_op(fact, Op::Equal)) return fact;
    return node_of(fact).left() >= node_of(fact).right();
  }

  void add_guard(SymBool fact) {
    fact = as_tested(fact);
    if (fact.is_constant()) return;
    guards.push_back(fact);
    origins.push_back(origin());
    knowledge.assume(fact);
    if (with_assumed) with_assumed->assume(fact);
  }

  void add_assumption(const SymBool& fact) {
    assumed.push_back(fact);
    if (!with_assumed) with_assumed = knowledge;
    with_assumed->assume(fact);
  }

  // What is assumed holds only in part of the program, and maybe not at the hints. So it never
  // stands in for a guard.
  Scalar simplify(const Scalar& value) const {
    return (with_assumed && depends_on_data(value) ? *with_assumed : knowledge).simplify(value);
  }

  void record(const Scalar& question, const Scalar& answer) {
    if (!validation.is_enabled || identical(question, answer)) return;
    SymBool premise = true;
    for (const SymBool& fact : assumed) premise = premise & fact;
    events.push_back({question, answer, guards.size(), origin(), premise});
  }

  std::vector<SymBool> guards;
  std::vector<GuardOrigin> origins;
  std::vector<SymBool> assumed;
  /// The equalities that have been found to hold, as they were asked.
  std::unordered_set<Scalar, Structural, Structural> equalities;
  /// What follows from the guards, and what follows from them and `assumed`, if that has anything.
  Knowledge knowledge;
  std::optional<Knowledge> with_assumed;
  std::unordered_map<Scalar, GuardOrigin, Structural, Structural> data_origins;
  CheckRecorder record_check;
  std::unordered_map<Scalar, Scalar, Structural, Structural> values;
  std::string_view running_operator;
  ValidationOptions validation = validation_options();
  /// Those not yet validated.
  std::vector<ShapeEvent> events;
};

ShapeEnv::ShapeEnv() : facts_(std::make_unique<Facts>()) {}
ShapeEnv::ShapeEnv(const ShapeEnv& parent) : facts_(std::make_unique<Facts>(*parent.facts_)) {}
ShapeEnv::~ShapeEnv() = default;

ShapeEnv*& ShapeEnv::current() {
  thread_local ShapeEnv* environment = nullptr;
  return environment;
}

void ShapeEnv::set_value(const Scalar& symbol, const Scalar& value) {
  if (hint_of(symbol.repr())) facts_->values.insert_or_assign(symbol, value);
}

bool ShapeEnv::guard(const SymBool& condition) {
  const SymBool open = facts_->simplify(condition).to_bool();
  const bool answer = facts_->value_of(open) != 0;
  const SymBool fact = answer ? open : ~open;
  if (has_op(fact, Op::And)) {
    // One guard for each part, so that a failure names the part.
    for (const Scalar& part : node_of(fact).operands) guard(part.to_bool());
  } else {
    facts_->add_guard(fact);
  }
  if (const SymBool asked = answer ? condition : ~condition;
      has_op(asked, Op::Equal) && !depends_on_data(asked)) {
    facts_->equalities.insert(asked);
  }
  facts_->record(condition, answer);
  return answer;
}

int64_t ShapeEnv::guard(const SymInt& value) {
  const SymInt open = facts_->simplify(value).to_int();
  const int64_t answer = facts_->value_of(open);
  guard(open == answer);
  facts_->record(value, answer);
  return answer;
}

double ShapeEnv::guard(const SymFloat& value) {
  const Scalar open = facts_->simplify(value);
  const auto answer = std::bit_cast<double>(facts_->value_of(open));
  guard(SymBool(make_node(Op::SameBits, {open, answer})));
  facts_->record(value, answer);
  return answer;
}

const std::vector<SymBool>& ShapeEnv::guards() const { return facts_->guards; }
const std::vector<GuardOrigin>& ShapeEnv::guard_origins() const { return facts_->origins; }

Scalar ShapeEnv::make_data_symbol(DType dtype, Range range) {
  GuardOrigin origin = facts_->origin();
  std::string name = fmt::format("{}{}", origin.operator_name, facts_->data_origins.size());
  Scalar symbol = is_floating(dtype)     ? Scalar(make_float_symbol(std::move(name)))
                  : dtype == DType::Bool ? Scalar(make_bool_symbol(std::move(name)))
                                         : Scalar(make_int_symbol(std::move(name), range));
  facts_->data_origins.emplace(symbol, std::move(origin));
  return symbol;
}

std::optional<bool> ShapeEnv::decide(const SymBool& condition) {
  if (depends_on_data(condition) && depends_on_data(facts_->simplify(condition)))
    return std::nullopt;
  return guard(condition);
}

bool ShapeEnv::expect(const SymBool& condition, Fault fault) {
  if (const std::optional<bool> answer = decide(condition)) return *answer;
  if (facts_->record_check == nullptr) return guard(condition);
  refuse_ragged_size(condition);
  const SymBool tested = facts_->as_tested(condition);
  facts_->record_check(tested, fault, facts_->origin());
  assume(tested);
  facts_->record(condition, true);
  return true;
}

void ShapeEnv::set_check_recorder(CheckRecorder recorder) {
  facts_->record_check = std::move(recorder);
}

void ShapeEnv::assume(const SymBool& fact) { facts_->add_assumption(fact); }

const std::vector<SymBool>& ShapeEnv::assumed() const { return facts_->assumed; }

ShapeEnv::Scope::~Scope() {
  Facts& facts = *shapes_.facts_;
  if (facts.assumed.size() == kept_) return;
  const std::vector<SymBool> earlier = std::exchange(facts.assumed, {});
  facts.with_assumed.reset();
  for (size_t i = 0; i < kept_; ++i) facts.add_assumption(earlier[i]);
}

std::string_view& ShapeEnv::running_operator() { return facts_->running_operator; }

Scalar ShapeEnv::simplify(const Scalar& value) const {
  Scalar simpler = facts_->simplify(value);
  facts_->record(value, simpler);
  return simpler;
}

SymInt ShapeEnv::simplify(const SymInt& value) const { return simplify(Scalar(value)).to_int(); }

Scalar ShapeEnv::tighten(const Scalar& value) const {
  // A size that broadcasts must come out as 1. Later guards may have rewritten its parts so that
  // the simplifier no longer sees that.
  const auto holds = [&](const SymBool& fact) {
    return facts_->equalities.contains(fact) || identical(facts_->knowledge.simplify(fact), true);
  };
  const bool is_one =
      value.dtype() == DType::Int64 && !facts_->equalities.empty() && holds(value.to_int() == 1);
  const Scalar simpler = is_one ? Scalar(SymInt(1)) : facts_->knowledge.simplify(value);
  facts_->record(value, simpler);
  return facts_->knowledge.with_known_ranges(simpler);
}

void ShapeEnv::validate() {
  validate_events(std::exchange(facts_->events, {}), facts_->guards, facts_->validation);
}

void ShapeEnv::run_and_validate(const std::function<void()>& run) {
  try {
    run();
  } catch (...) {
    validate();
    throw;
  }
  validate();
}

bool is_implied(const SymBool& condition) {
  const ShapeEnv* shapes = condition.is_constant() ? nullptr : ShapeEnv::current();
  return always(shapes != nullptr ? shapes->simplify(condition).to_bool() : condition);
}

bool broadcasts(const SymInt& size) {
  if (depends_on_data(size) || size != 1) return false;
  // Knowing that `a * b - c * d` is 1 does not tell the simplifier how to rewrite it.
  if (!size.is_constant() && !ShapeEnv::current()->simplify(size).is_constant()) {
    for (const Scalar& symbol : symbols_of(size)) symbol.to_int().value();
  }
  return true;
}

}  // namespace detail

bool SymBool::guard() const { return detail::environment_for(*this).guard(*this); }
int64_t SymInt::guard() const { return detail::environment_for(*this).guard(*this); }
double SymFloat::guard() const { return detail::environment_for(*this).guard(*this); }

}  // namespace taper

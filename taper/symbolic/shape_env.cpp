#include "taper/symbolic/shape_env.h"

#include <bit>
#include <unordered_map>

#include "taper/base/fail.h"
#include "taper/symbolic/knowledge.h"
#include "taper/symbolic/node.h"
#include "taper/symbolic/validation.h"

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
    if (values.empty()) return required_hint(value);
    return required_hint(substitute(value, [this](const Scalar& symbol) {
      const auto found = values.find(symbol);
      return found != values.end() ? std::optional(found->second) : std::nullopt;
    }));
  }

  void add_guard(SymBool fact) {
    if (validation.weakens_equalities && has_op(fact, Op::Equal)) {
      fact = node_of(fact).left() >= node_of(fact).right();
    }
    if (fact.is_constant()) return;
    guards.push_back(fact);
    origins.push_back(origin());
    knowledge.assume(fact);
  }

  void record(const Scalar& question, const Scalar& answer) {
    if (!validation.is_enabled || identical(question, answer)) return;
    events.push_back({question, answer, guards.size(), origin()});
  }

  std::vector<SymBool> guards;
  std::vector<GuardOrigin> origins;
  Knowledge knowledge;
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
  const SymBool open = facts_->knowledge.simplify(condition).to_bool();
  const bool answer = facts_->value_of(open) != 0;
  const SymBool fact = answer ? open : ~open;
  if (has_op(fact, Op::And)) {
    // One guard for each part, so that a failure names the part.
    for (const Scalar& part : node_of(fact).operands) guard(part.to_bool());
  } else {
    facts_->add_guard(fact);
  }
  facts_->record(condition, answer);
  return answer;
}

int64_t ShapeEnv::guard(const SymInt& value) {
  const SymInt open = facts_->knowledge.simplify(value).to_int();
  const int64_t answer = facts_->value_of(open);
  guard(open == answer);
  facts_->record(value, answer);
  return answer;
}

double ShapeEnv::guard(const SymFloat& value) {
  const Scalar open = facts_->knowledge.simplify(value);
  const auto answer = std::bit_cast<double>(facts_->value_of(open));
  guard(SymBool(make_node(Op::SameBits, {open, answer})));
  facts_->record(value, answer);
  return answer;
}

const std::vector<SymBool>& ShapeEnv::guards() const { return facts_->guards; }
const std::vector<GuardOrigin>& ShapeEnv::guard_origins() const { return facts_->origins; }
std::string_view& ShapeEnv::running_operator() { return facts_->running_operator; }

Scalar ShapeEnv::simplify(const Scalar& value) const {
  Scalar simpler = facts_->knowledge.simplify(value);
  facts_->record(value, simpler);
  return simpler;
}

SymInt ShapeEnv::simplify(const SymInt& value) const { return simplify(Scalar(value)).to_int(); }

Scalar ShapeEnv::tighten(const Scalar& value) const {
  return facts_->knowledge.with_known_ranges(simplify(value));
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
  if (size != 1) return false;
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

#include "taper/core/symbolic/z3/solver.h"

#include <unordered_set>

#include "taper/core/base/fail.h"
#include "taper/core/base/per_thread.h"
#include "taper/core/symbolic/node.h"

namespace taper::detail::sym {
namespace {

z3::expr number(int64_t value) { return solver_context().int_val(value); }

z3::expr constant(const Scalar& value) {
  const Word bits = value.repr().bits();
  return value.dtype() == DType::Bool ? solver_context().bool_val(bits != 0) : number(bits);
}

std::optional<Word> word_in(const z3::model& model, const z3::expr& formula) {
  Word word = 0;
  return model.eval(formula, true).is_numeral_i64(word) ? std::optional(word) : std::nullopt;
}

z3::expr_vector quotients_in(const z3::expr& formula) {
  z3::expr_vector quotients(formula.ctx());
  std::vector<z3::expr> pending = {formula};
  std::unordered_set<unsigned> seen;
  while (!pending.empty()) {
    const z3::expr part = pending.back();
    pending.pop_back();
    if (!seen.insert(part.id()).second) continue;
    if (part.decl().decl_kind() == Z3_OP_TO_INT) quotients.push_back(part);
    for (unsigned i = 0; i < part.num_args(); ++i) pending.push_back(part.arg(i));
  }
  return quotients;
}

// Z3 does far better on integers alone, so each `floor_quotient` becomes an unknown that the
// bounds of its remainder pin down.
z3::expr without_reals(const z3::expr& formula) {
  const z3::expr_vector quotients = quotients_in(formula);
  z3::expr_vector unknowns(formula.ctx());
  z3::expr_vector parts(formula.ctx());
  parts.push_back(formula);
  for (const z3::expr& quotient : quotients) {
    const z3::expr a = quotient.arg(0).arg(0).arg(0);
    const z3::expr b = quotient.arg(0).arg(1).arg(0);
    const z3::expr remainder = a - b * quotient;
    parts.push_back(z3::implies(b > 0, 0 <= remainder && remainder < b));
    parts.push_back(z3::implies(b < 0, b < remainder && remainder <= 0));
    // Symbols have strings for names, so a number cannot clash with them.
    const z3::symbol name = formula.ctx().int_symbol(static_cast<int>(unknowns.size()));
    unknowns.push_back(formula.ctx().constant(name, formula.ctx().int_sort()));
  }
  return z3::mk_and(parts).substitute(quotients, unknowns);
}

struct Search {
  z3::check_result result;
  std::optional<z3::model> model;
};

// Substituting equalities and multiplying out turns many nonlinear claims into linear ones, such
// as that `s % 4 == 0` implies `s * t % 4 == 0`.
z3::tactic strategy(z3::context& context) {
  z3::params as_sums(context);
  as_sums.set("som", true);
  const z3::tactic expand = z3::with(z3::tactic(context, "simplify"), as_sums);
  return expand & z3::tactic(context, "propagate-values") & z3::tactic(context, "solve-eqs") &
         expand & z3::tactic(context, "smt");
}

Search satisfy(const z3::expr& formula, unsigned effort) {
  // Some of Z3's nonlinear procedures count their steps too rarely.
  constexpr unsigned most_milliseconds = 5000;
  z3::solver solver = strategy(formula.ctx()).mk_solver();
  z3::params limits(formula.ctx());
  limits.set("rlimit", effort);
  limits.set("timeout", most_milliseconds);
  limits.set("ctrl_c", false);
  solver.set(limits);
  solver.add(without_reals(formula));
  const z3::check_result result = solver.check();
  return {result, result == z3::sat ? std::optional(solver.get_model()) : std::nullopt};
}

}  // namespace

z3::context& solver_context() { return per_thread<z3::context>(); }

z3::expr floor_quotient(const z3::expr& a, const z3::expr& b) {
  return z3::to_expr(a.ctx(), Z3_mk_real2int(a.ctx(), z3::to_real(a) / z3::to_real(b)));
}

Translation Solver::translate(const Scalar& value) {
  if (value.is_constant()) return {constant(value), solver_context().bool_val(true)};
  if (const auto found = translations_.find(value); found != translations_.end()) {
    return found->second;
  }
  Translation translation = translate_node(node_of(value));
  if (translation.value.is_int()) words_.push_back(translation.value);
  translations_.emplace(value, translation);
  return translation;
}

Translation Solver::translate_node(const SymNode& node) {
  if (node.op == Op::Symbol) return {declare(node), solver_context().bool_val(true)};
  z3::expr_vector requirements(solver_context());
  const auto value_of = [&](const Scalar& part) {
    const Translation translation = translate(part);
    if (!translation.is_defined.is_true()) requirements.push_back(translation.is_defined);
    return translation.value;
  };
  z3::expr_vector operands(solver_context());
  for (const Scalar& operand : node.operands) operands.push_back(value_of(operand));
  for (const Monomial& term : node.sum.terms()) {
    std::optional<z3::expr> product;
    if (term.coefficient != 1) product = number(static_cast<int64_t>(term.coefficient));
    for (const SymInt& atom : term.atoms) {
      product = product ? *product * value_of(atom) : value_of(atom);
    }
    operands.push_back(product.value_or(number(1)));
  }
  if (node.op == Op::FloorDiv || node.op == Op::Mod) requirements.push_back(operands[1] != 0);
  return {combine(node.op, operands),
          requirements.empty() ? solver_context().bool_val(true) : z3::mk_and(requirements)};
}

z3::expr Solver::declare(const SymNode& symbol) {
  // Z3 takes symbols of one name to be the same.
  const int count = ++name_counts_[symbol.name];
  const std::string name = count == 1 ? symbol.name : fmt::format("{}#{}", symbol.name, count);
  z3::context& context = solver_context();
  z3::expr variable = symbol.dtype == DType::Bool ? context.bool_const(name.c_str())
                                                  : context.int_const(name.c_str());
  symbols_.emplace_back(variable, symbol.dtype);
  const auto [lower, upper] = symbol.range;
  if (lower != unbounded.lower) assertions_.push_back(variable >= number(lower));
  if (upper != unbounded.upper) assertions_.push_back(variable <= number(upper));
  if (symbol.extent) assertions_.push_back(variable < translate(*symbol.extent).value);
  return variable;
}

z3::expr Solver::combine(Op op, const z3::expr_vector& operands) {
  const z3::expr a = operands[0];
  const z3::expr b = operands.back();
  switch (op) {
    case Op::Sum: return operands.size() == 1 ? a : z3::sum(operands);
    case Op::FloorDiv: return floor_quotient(a, b);
    case Op::Mod: return a - b * floor_quotient(a, b);
    case Op::Min: return z3::min(a, b);
    case Op::Max: return z3::max(a, b);
    case Op::Equal:
    case Op::SameBits: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    case Op::And: return z3::mk_and(operands);
    case Op::Or: return z3::mk_or(operands);
    case Op::Not: return !a;
    case Op::FloatEqual:
    case Op::FloatLess:
    case Op::FloatLessEqual: return call_float_operation(op, operands) != 0;
    case Op::ToFloat:
    case Op::FloatAdd:
    case Op::FloatSubtract:
    case Op::FloatMultiply:
    case Op::FloatDivide:
    case Op::FloatNegate:
    case Op::Sqrt: return call_float_operation(op, operands);
    case Op::Symbol:
    case Op::Add:
    case Op::Multiply: break;
  }
  broken_invariant("only the operations of nodes are translated");
}

z3::expr Solver::call_float_operation(Op op, const z3::expr_vector& operands) {
  z3::context& context = solver_context();
  z3::sort_vector domain(context);
  z3::expr_vector arguments(context);
  for (const z3::expr& operand : operands) {
    domain.push_back(context.int_sort());
    arguments.push_back(operand.is_bool() ? z3::ite(operand, number(1), number(0)) : operand);
  }
  const std::string name = fmt::format("f64.{}", spelling(op));
  z3::expr call = context.function(name.c_str(), domain, context.int_sort())(arguments);
  float_operations_.push_back({op, call});
  return call;
}

z3::expr_vector Solver::corrections(const z3::model& model) const {
  z3::expr_vector facts(solver_context());
  for (const z3::expr& word : words_) {
    if (word_in(model, word)) continue;
    facts.push_back(number(unbounded.lower) <= word && word <= number(unbounded.upper));
  }
  for (const auto& [op, call] : float_operations_) {
    const std::optional<Word> a = word_in(model, call.arg(0));
    const std::optional<Word> b = word_in(model, call.arg(call.num_args() - 1));
    if (!a || !b) continue;
    const Word result = apply_or_throw(op, *a, *b);
    if (word_in(model, call) == result) continue;
    const z3::func_decl function = call.decl();
    const bool is_unary = call.num_args() == 1;
    facts.push_back((is_unary ? function(number(*a)) : function(number(*a), number(*b))) ==
                    number(result));
  }
  return facts;
}

std::vector<std::string> Solver::describe(const z3::model& model) const {
  std::vector<std::string> lines;
  for (const auto& [symbol, dtype] : symbols_) {
    const z3::expr value = model.eval(symbol, true);
    const Word bits = value.is_bool() ? Word{value.is_true()} : value.get_numeral_int64();
    lines.push_back(fmt::format("{} = {}", to_prefix(symbol), Scalar(dtype, SymValue(bits))));
  }
  return lines;
}

Verdict Solver::prove(const z3::expr& claim) const {
  constexpr int most_rounds = 32;
  z3::expr exception = z3::mk_and(assertions_) && !claim;
  for (int round = 0; round < most_rounds; ++round) {
    const auto [result, model] = satisfy(exception, effort_);
    if (!model) return {result == z3::unsat ? Verdict::Kind::Proved : Verdict::Kind::Unknown};
    const z3::expr_vector facts = corrections(*model);
    if (facts.empty()) return {Verdict::Kind::Refuted, describe(*model)};
    exception = exception && z3::mk_and(facts);
  }
  return {Verdict::Kind::Unknown};
}

}  // namespace taper::detail::sym

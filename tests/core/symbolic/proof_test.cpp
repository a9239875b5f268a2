// Z3 checks the simplifier on random expressions, for all values of their symbols.

#include "random_expressions.h"
#include "taper/core/symbolic/z3/solver.h"

namespace taper::detail::sym {
namespace {

z3::expr operate(std::string_view op, const z3::expr& a, const z3::expr& b) {
  if (op == " + ") return a + b;
  if (op == " - ") return a - b;
  if (op == " * ") return a * b;
  if (op == " / ") return floor_quotient(a, b);
  if (op == " % ") return a - b * floor_quotient(a, b);
  if (op == " min ") return z3::min(a, b);
  if (op == " max ") return z3::max(a, b);
  if (op == " == ") return a == b;
  if (op == " != ") return a != b;
  if (op == " < ") return a < b;
  if (op == " <= ") return a <= b;
  if (op == " > ") return a > b;
  if (op == " >= ") return a >= b;
  return op == " | " ? a || b : !(a && b);
}

/// The sample as it was written, which the simplifier has never seen.
Translation as_written(Solver& solver, const Sample& sample) {
  if (sample.operands == nullptr) return solver.translate(sample.expression);
  const Translation a = as_written(solver, sample.operands->front());
  const Translation b = as_written(solver, sample.operands->back());
  const z3::expr is_defined = a.is_defined && b.is_defined;
  const bool divides = sample.op == " / " || sample.op == " % ";
  return {operate(sample.op, a.value, b.value), divides ? is_defined && b.value != 0 : is_defined};
}

z3::expr keeps_value(Solver& solver, const Sample& sample) {
  const Translation written = as_written(solver, sample);
  const Translation simplified = solver.translate(sample.expression);
  return z3::implies(written.is_defined,
                     simplified.is_defined && simplified.value == written.value);
}

/// That the sizes have their hints. The other symbols stay free.
z3::expr sizes_are_fixed(Solver& solver, const World& world) {
  z3::expr fixed = solver_context().bool_val(true);
  for (const Sample& symbol : world.symbols()) {
    if (symbol.text != "n" && symbol.text != "m" && symbol.text != "s") continue;
    fixed = fixed && solver.translate(symbol.expression).value ==
                         solver_context().int_val(*symbol.values[0]);
  }
  return fixed;
}

using Claim = std::function<z3::expr(Solver&, World&, int depth)>;

/// Dividing by symbols is undecidable in general. Where Z3 gives up, it tries again for fixed
/// sizes.
void expect_proofs(World::Indices indices, const Claim& claim) {
  constexpr int count = 200;
  constexpr unsigned effort = 100'000;
  int with_fixed_sizes = 0;
  int unknown = 0;
  for (int seed = 0; seed < count; ++seed) {
    Solver solver(effort);
    World world(seed, indices);
    const z3::expr formula = claim(solver, world, seed % 3);
    Verdict verdict = solver.prove(formula);
    if (verdict.kind == Verdict::Kind::Unknown) {
      verdict = solver.prove(z3::implies(sizes_are_fixed(solver, world), formula));
      ++(verdict.kind == Verdict::Kind::Unknown ? unknown : with_fixed_sizes);
    }
    EXPECT_NE(verdict.kind, Verdict::Kind::Refuted)
        << "seed " << seed << ": " << to_prefix(formula) << " fails at "
        << testing::PrintToString(verdict.counterexample);
  }
  testing::Test::RecordProperty("with_fixed_sizes", with_fixed_sizes);
  testing::Test::RecordProperty("unknown", unknown);
  EXPECT_LE(with_fixed_sizes, count / 4);
  EXPECT_LE(unknown, count / 25);
}

TEST(SolverProperties, simplified_integers_equal_what_was_written) {
  expect_proofs(World::Indices::Some, [](Solver& solver, World& world, int depth) {
    return keeps_value(solver, world.integer(1 + depth));
  });
}

TEST(SolverProperties, integers_stay_in_their_ranges) {
  expect_proofs(World::Indices::Some, [](Solver& solver, World& world, int depth) {
    const Sample sample = world.integer(1 + depth);
    const auto [lower, upper] = range_of(sample.expression.to_int());
    const auto [value, is_defined] = solver.translate(sample.expression);
    z3::expr is_inside = solver_context().bool_val(true);
    if (lower != lowest) is_inside = is_inside && value >= solver_context().int_val(lower);
    if (upper != highest) is_inside = is_inside && value <= solver_context().int_val(upper);
    return z3::implies(is_defined, is_inside);
  });
}

TEST(SolverProperties, simplified_conditions_equal_what_was_written) {
  expect_proofs(World::Indices::Some, [](Solver& solver, World& world, int depth) {
    return keeps_value(solver, world.condition(depth));
  });
}

TEST(SolverProperties, guards_imply_the_answers_to_what_was_written) {
  expect_proofs(World::Indices::None, [](Solver& solver, World& world, int depth) {
    ShapeEnv env;
    z3::expr answers = solver_context().bool_val(true);
    for (const auto& [question, answer] : interrogate(world, env, 1 + depth)) {
      const Translation written = as_written(solver, question);
      answers = answers &&
                z3::implies(written.is_defined, written.value == solver.translate(answer).value);
    }
    z3::expr guards = solver_context().bool_val(true);
    for (const SymBool& guard : env.guards()) {
      const auto [holds, is_defined] = solver.translate(guard);
      guards = guards && is_defined && holds;
    }
    return z3::implies(guards, answers);
  });
}

}  // namespace
}  // namespace taper::detail::sym

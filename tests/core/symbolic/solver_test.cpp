#include "taper/core/symbolic/z3/solver.h"

#include "support.h"
#include "taper/core/symbolic/validation.h"

namespace taper::detail::sym {
namespace {

using testing::ElementsAre;
using enum Verdict::Kind;

class Printing : public testing::Test {
 protected:
  z3::context& context = solver_context();
  const z3::expr a = context.int_const("a");
  const z3::expr b = context.int_const("b");
  const z3::expr c = context.int_const("c");
  const z3::expr r = context.real_const("r");
};

TEST_F(Printing, S7_formulas_print_in_prefix_form_on_one_line) {
  EXPECT_EQ(to_prefix(floor_quotient(a + b + c, b) != c), "(!= (idiv (+ a b c) b) c)");
  EXPECT_EQ(to_prefix(!(a == -3) || a <= b), "(or (!= a -3) (<= a b))");

  z3::expr sum = a;
  std::string expected = "(+ a";
  for (int i = 0; i < 500; ++i) {
    sum = sum + b * c;
    expected += " (* b c)";
  }
  EXPECT_EQ(to_prefix(sum), expected + ")");
}

TEST_F(Printing, S8_conversions_are_hidden) {
  EXPECT_EQ(to_prefix(z3::to_real(a) + r), "(+ a r)");
  EXPECT_EQ(to_prefix(z3::to_real(a + b) + r), "(+ a b r)");
}

TEST_F(Printing, S9_floor_division_is_restored) {
  EXPECT_EQ(to_prefix(floor_quotient(a, b)), "(idiv a b)");
  EXPECT_EQ(to_prefix(floor_quotient(a, context.int_val(2))), "(idiv a 2)");
  EXPECT_EQ(to_prefix(floor_quotient(a, context.int_val(2)).simplify()), "(idiv a 2)");
  const z3::expr scaled = context.real_val(2, 3) * r;
  EXPECT_EQ(to_prefix(z3::to_expr(context, Z3_mk_real2int(context, scaled))), "(floor (* 2/3 r))");
}

TEST_F(Printing, S10_sum_and_product_chains_merge) {
  EXPECT_EQ(to_prefix(a * (b * c)), "(* a b c)");
  EXPECT_EQ(to_prefix((a + b) + (c + a * (b + c))), "(+ a b c (* a (+ b c)))");
}

class Proofs : public testing::Test {
 protected:
  Verdict prove(const SymBool& premise, const SymBool& conclusion) {
    return solver.prove(
        z3::implies(solver.translate(premise).value, solver.translate(conclusion).value));
  }

  Solver solver{ValidationOptions().effort};
  const SymInt x = make_int_symbol("x");
  const SymInt y = make_int_symbol("y");
};

TEST_F(Proofs, division_floors_for_every_sign) {
  for (const SymInt a : {7, -7, 6, -6}) {
    for (const SymInt b : {2, -2}) {
      const SymBool given = (x == a) & (y == b);
      EXPECT_EQ(prove(given, (x / y == a / b) & (x % y == a % b)).kind, Proved) << a << " " << b;
      EXPECT_EQ(prove(given, x / y != a / b).kind, Refuted) << a << " " << b;
    }
  }
}

TEST_F(Proofs, symbols_of_one_name_stay_distinct) {
  const SymInt other = make_int_symbol("x");
  const Verdict verdict = prove((x == 1) & (other == 2), false);
  EXPECT_THAT(verdict.counterexample, ElementsAre("x = 1", "x#2 = 2"));
}

TEST_F(Proofs, no_counterexample_lies_outside_int64) {
  EXPECT_EQ(prove(x > highest - 1, x == highest).kind, Proved);
}

TEST_F(Proofs, floats_round) {
  constexpr int64_t limit = int64_t{1} << 53;
  const SymBool is_absorbed = SymFloat(x) + 1.0 == SymFloat(x);
  EXPECT_EQ(prove(x == limit, is_absorbed).kind, Proved);
  EXPECT_EQ(prove(x == 3, is_absorbed).kind, Refuted);
}

TEST_F(Proofs, a_float_may_be_nan) {
  const SymFloat root = sqrt(SymFloat(x));
  EXPECT_THAT(prove(x == -1, root <= root).counterexample, ElementsAre("x = -1"));
}

}  // namespace
}  // namespace taper::detail::sym

// Size expressions, in the notations of `.pt2` files and of graph text.

#include <map>
#include <stdexcept>

#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/parse.h"
#include "taper/formats/pt2/formula.h"
#include "tests/fuzz/targets/targets.h"

namespace taper::test {
namespace {

using detail::pt2::Formula;
using Lookup = std::function<Scalar(const std::string& name)>;
using Reader = std::function<std::optional<Scalar>(const Lookup&)>;

/// Reading with symbols and then putting in numbers must give what reading with the numbers gives.
/// Returns whether both gave something.
bool read_both_ways(const Reader& read) {
  std::map<std::string, Scalar> symbols;
  const Lookup number_for = [](const std::string& name) { return 2 + (std::ssize(name) % 5); };
  const Lookup symbol_for = [&](const std::string& name) {
    return symbols.try_emplace(name, detail::make_int_symbol(name, {.lower = 0})).first->second;
  };
  std::optional<Scalar> direct;
  std::optional<Scalar> substituted;
  is_refused([&] { direct = read(number_for); });
  is_refused([&] {
    const std::optional<Scalar> symbolic = read(symbol_for);
    if (!symbolic) return;
    to_string(*symbolic);
    substituted = detail::substitute(
        *symbolic, [&](const Scalar& symbol) { return number_for(to_string(symbol)); });
  });
  if (!direct || !substituted) return false;
  if (to_string(*direct) != to_string(*substituted))
    throw std::logic_error(to_string(*direct) + " became " + to_string(*substituted));
  return true;
}

bool read_formula(std::string_view text) {
  const std::optional<Formula> formula = Formula::parse(
      text, [](const detail::pt2::Source& source) { return Formula::named(source.keys.back()); });
  if (!formula) return false;
  formula->text();
  formula->is_linear();
  return read_both_ways(
      [&](const Lookup& lookup) -> std::optional<Scalar> { return formula->value(lookup); });
}

bool read_expression(std::string_view text) {
  return read_both_ways([&](const Lookup& lookup) -> std::optional<Scalar> {
    detail::Scanner scanner(text);
    Scalar value = scan_expression(scanner, lookup);
    scanner.end_line();
    return value;
  });
}

void read_sizes(std::string_view text) {
  const bool is_formula = read_formula(text);
  if (!read_expression(text) && !is_formula) throw ValueError("it has no value in any notation");
}

Seeds sizes_seeds() {
  return {
      "Add(Mul(Integer(2), Symbol('s0', positive=True, integer=True)), Integer(-1))",
      "Max(Integer(1), FloorDiv(Symbol('s'), Integer(2)), PythonMod(Symbol('s0'), Integer(3)))",
      "Min(CleanDiv(Mul(Symbol('s0'), Symbol('s')), Symbol('s')), Mod(Symbol('u10'), Integer(4)))",
      "not (L['x'].mask[0].size()[1] % 2) == 0 and 1 < 0 or s0 >= 7",
      "torch.sym_max(abs(s0 - 9), s0 & 3) ** 2 / 4 > 1.5e-1 or 2 << 3 == 8",
      "20 - s0 - -s0 // 2 * 3",
      "(a * bb + 3) // bb * (ccc + 1) % 4 - min(a, max(bb, 2 * a))",
      "(4 * a + 6) // 2 // 3 + (a % 8) % 4 + a // -3",
      "!(a < bb) && (a % 2 == 0 || a * a != 9) || a <= 9223372036854775807 && true",
      "sqrt(float(a)) / 2.5e-3 - -1.0 > inf || float(bb) is nan",
      R"-($"x.size(0)\x41\n" // -9223372036854775807 >= 1 || false # A comment.)-",
      "(a + bb + 1) * (a - ccc) * (bb + 2) > 0",
  };
}

}  // namespace

const FuzzTarget sizes_target = {"sizes", read_sizes, sizes_seeds};

}  // namespace taper::test

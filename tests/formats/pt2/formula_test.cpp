#include "taper/formats/pt2/formula.h"

#include <fmt/ranges.h>

#include "tests/formats/pt2/files.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using detail::pt2::Formula;
using detail::pt2::Source;

std::optional<Formula> parsed(const std::string& text) {
  return Formula::parse(text, [](const Source& source) {
    return Formula::named(fmt::format("{}/{}", fmt::join(source.keys, "/"), source.dim));
  });
}

std::optional<Scalar> seven(const std::string& name) {
  const bool is_known = name == "s0" || name == "x/mask/0/1" || name == "it's]/-1/0";
  return is_known ? std::optional<Scalar>(7) : std::nullopt;
}

std::string value_text(const std::string& text) {
  const std::optional<Formula> formula = parsed(text);
  return formula ? to_string(formula->value(seven).value()) : "unknown";
}

TEST(Formula, HasPythonsValuesInEachNotation) {
  const std::vector<std::pair<std::string, Scalar>> cases = {
      {"Add(Mul(Integer(2), Symbol('s0', integer=True)), Integer(-1))", 13},
      {"Max(Integer(1), FloorDiv(Symbol('s0'), Integer(2)))", 3},
      {"TruncToInt(Mul(Float('1.5', precision=53), ToFloat(Symbol('s0'))))", 10},
      {"ModularIndexing(s0, 2, 2) + Pow(s0, 2) + CeilToInt(IntTrueDiv(s0, 2))", 54},
      {"20 - s0 - -s0 // 2 * 3", 25},
      {"-2 ** 2 + 2 ** 3 ** 2 * 2", 1020},
      {"2 ** -1", 0.5},
      {"s0 / 2 + 1e-01 * 10", 4.5},
      {"s0 & 3 + 2 | 16 ^ 1", 21},
      {"(-s0 & 3) + (1 << s0 >> 2)", 33},
      {"abs(3 - s0) + torch.sym_max(1, torch.sym_min(s0, 5)) + max(1, 9, s0)", 18},
      {"math.floor(-s0 / 2) + math.trunc(-s0 / 2) + math.ceil(s0 / 2) + round(2.5)", -1},
      {"round(2.675, 2)", 2.67},
      {"torch.sym_float(s0 + 9) ** (-0.5) + torch._sym_sqrt(4.0) + math.log2(8.0)", 5.25},
      {"math.cos(0.0) + OpaqueUnaryFn_exp(0.0) < math.inf", true},
      {"(1 if s0 < 7 else (2 if s0 == 7 else 1 // 0))", 2},
      {"s0 == 7 or 1 // 0 == 1", true},
      {"not (L['x'].mask[0].size()[1] % 2) == 0 and 1 < 0 or s0 >= 7", true},
      {"not s0 > 2", false},
      {R"(L["it's]"][-1] == L['it\'s]'][-1])", true},
      {"IsNonOverlappingAndDenseIndicator(s0, 2, 1, s0)", 1},
      {"IsNonOverlappingAndDenseIndicator(s0, 2, 3, 1)", 0},
      {"0" + repeated(" + s0", 450), 3150},
  };
  for (const auto& [text, value] : cases) EXPECT_EQ(value_text(text), to_string(value)) << text;
  EXPECT_FALSE(parsed("s1 + 1")->value(seven));
}

TEST(Formula, IsNothingForWhatItDoesNotKnow) {
  for (const std::string& text : std::vector<std::string>{
           "", "1 < s0 < 9", "open('f')", "f(1)", "os.abs(1)", "abs(1, 2)", "L['x'", "L", "1 if 2",
           "99999999999999999999", repeated("(", 900) + "1" + repeated(")", 900),
           repeated("-", 900) + "1", repeated("1 if 1 else ", 900) + "1",
           "1" + repeated(" ** 1", 900), "1" + repeated(" + 1", 9000)}) {
    EXPECT_FALSE(parsed(text)) << text;
  }
}

}  // namespace
}  // namespace taper::test

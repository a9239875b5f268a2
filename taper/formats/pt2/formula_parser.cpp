// Reads the notations of formula.h. The vocabulary is that of PyTorch's printers of guards and
// sizes.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "taper/core/base/fail.h"
#include "taper/core/base/scoped_value.h"
#include "taper/core/tensor/tensor_type.h"
#include "taper/formats/aten/numbers.h"
#include "taper/formats/pt2/formula.h"

namespace taper::detail::pt2 {
namespace {

/// These bound the work and the depth of every recursion over a formula.
constexpr size_t most_formula_bytes = 100'000;
constexpr int most_formula_nesting = 64;
constexpr size_t most_formula_height = 500;

struct InfixOperator {
  std::string_view token;
  /// A higher one binds tighter.
  int level;
  std::string_view function;
};

constexpr int comparison_level = 2;
constexpr int unary_level = 9;

/// An operator comes before those that start it.
constexpr auto infix_operators = std::to_array<InfixOperator>({
    {"or ", 0, ""},    {"and ", 1, ""}, {"<<", 6, "lshift"},   {">>", 6, "rshift"}, {"==", 2, "eq"},
    {"!=", 2, "ne"},   {"<=", 2, "le"}, {">=", 2, "ge"},       {"<", 2, "lt"},      {">", 2, "gt"},
    {"|", 3, "or_"},   {"^", 4, "xor"}, {"&", 5, "and_"},      {"+", 7, "add"},     {"-", 7, "sub"},
    {"**", 10, "pow"}, {"*", 8, "mul"}, {"//", 8, "floordiv"}, {"/", 8, "truediv"}, {"%", 8, "mod"},
});

/// The operator or the function that one of SymPy's classes stands for. Others give their own name.
std::string_view meaning_of(std::string_view name) {
  static const std::map<std::string_view, std::string_view> meanings = {
      {"Add", "+"},
      {"Mul", "*"},
      {"FloorDiv", "//"},
      {"CleanDiv", "//"},
      {"Mod", "%"},
      {"PythonMod", "%"},
      {"IntTrueDiv", "/"},
      {"FloatTrueDiv", "/"},
      {"Rational", "/"},
      {"Pow", "**"},
      {"PowByNatural", "**"},
      {"FloatPow", "**"},
      {"BitwiseFn_bitwise_and", "&"},
      {"BitwiseFn_bitwise_or", "|"},
      {"BitwiseFn_bitwise_xor", "^"},
      {"Eq", "=="},
      {"Equality", "=="},
      {"Ne", "!="},
      {"Unequality", "!="},
      {"LessThan", "<="},
      {"GreaterThan", ">="},
      {"StrictLessThan", "<"},
      {"StrictGreaterThan", ">"},
      {"And", "and "},
      {"Or", "or "},
      {"Not", "not"},
      {"Min", "min"},
      {"Max", "max"},
      {"Abs", "abs"},
      {"ToFloat", "float"},
      {"TruncToInt", "trunc"},
      {"FloorToInt", "floor"},
      {"CeilToInt", "ceil"},
      {"ceiling", "ceil"},
      {"RoundToInt", "round"},
      {"RoundDecimal", "round"},
      {"Where", "ite"},
      {"cast_symbool_to_symint_guardless", "int"},
  };
  if (const auto found = meanings.find(name); found != meanings.end()) return found->second;
  constexpr std::string_view opaque = "OpaqueUnaryFn_";
  if (name.starts_with(opaque)) return name.substr(opaque.size());
  return name.find('.') != std::string_view::npos ? aten::python_function_name(name) : name;
}

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' ||
         static_cast<unsigned char>(letter) >= 0x80;
}

}  // namespace

/// Throws ValueError for what it does not know.
class Formula::Parser {
 public:
  Parser(std::string_view text, const Resolver& resolve) : rest_(text), resolve_(resolve) {}

  Formula whole() {
    Formula formula = expression();
    if (!rest_.empty()) give_up();
    return formula;
  }

 private:
  [[noreturn]] static void give_up() { throw ValueError("an unknown formula"); }

  bool sees(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return rest_.starts_with(token);
  }

  bool accept(std::string_view token) {
    if (!sees(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) give_up();
  }

  std::string take(size_t length) {
    if (length == 0 || length > rest_.size()) give_up();
    return std::string(std::exchange(rest_, rest_.substr(length)).substr(0, length));
  }

  std::string word() {
    sees("");
    return take(std::ranges::find_if_not(rest_, is_word_letter) - rest_.begin());
  }

  /// A Python string, or else the text before `end`.
  std::string key(char end) {
    if (!sees("'") && !sees("\"")) return take(rest_.find(end));
    const std::string quote = take(1);
    std::string text;
    for (std::string letter = take(1); letter != quote; letter = take(1)) {
      text += letter == "\\" ? take(1) : letter;
    }
    return text;
  }

  template <class... Operands>
  static std::vector<Formula> listed(Operands... operands) {
    std::vector<Formula> list;
    (list.push_back(std::move(operands)), ...);
    return list;
  }

  /// `function` is empty for the kinds that have none.
  static Formula node(Kind kind, std::string_view spelling, std::string_view function,
                      std::vector<Formula> operands) {
    Formula made(kind, std::string(spelling), std::move(operands));
    if (made.height_ > most_formula_height) give_up();
    if (kind == Kind::And || kind == Kind::Or || kind == Kind::IsDense) return made;
    made.function_ = aten::find_python_function(function);
    if (made.function_ == nullptr || made.function_->arity != made.operands_.size()) give_up();
    return made;
  }

  static Formula joined(std::string_view token, Formula left, Formula right) {
    const InfixOperator& op = *std::ranges::find(infix_operators, token, &InfixOperator::token);
    const Kind kind = op.level == 0 ? Kind::Or : op.level == 1 ? Kind::And : Kind::Infix;
    return node(kind, token.substr(0, token.find(' ')), op.function,
                listed(std::move(left), std::move(right)));
  }

  Formula expression() {
    Formula chosen = infix(0);
    if (!accept("if ")) return chosen;
    const ScopedValue deeper(depth_, depth_ + 1);
    Formula condition = infix(0);
    expect("else ");
    return node(Kind::Conditional, "", "ite",
                listed(std::move(condition), std::move(chosen), expression()));
  }

  /// Reads operators of this level or a higher one.
  Formula infix(int level) {
    const ScopedValue deeper(depth_, depth_ + 1);
    // A pair of parentheses may hold an operator, whose right side is one level more.
    if (depth_ > 2 * most_formula_nesting) give_up();
    Formula left = operand();
    for (bool has_compared = false;;) {
      const auto* op = std::ranges::find_if(
          infix_operators, [&](const InfixOperator& one) { return sees(one.token); });
      if (op == infix_operators.end() || op->level < level) return left;
      // In Python, `a < b < c` is not `(a < b) < c`. PyTorch never prints it.
      if (op->level == comparison_level && std::exchange(has_compared, true)) give_up();
      accept(op->token);
      left = joined(op->token, std::move(left), infix(std::min(op->level + 1, unary_level)));
    }
  }

  Formula operand() {
    if (accept("not ")) return node(Kind::Function, "not", "not", listed(infix(comparison_level)));
    if (accept("-")) {
      Formula negated = infix(unary_level);
      const bool is_number = negated.kind_ == Kind::Constant;
      Formula product = joined("*", Formula(-1), std::move(negated));
      return is_number ? Formula(*product.value({})) : std::move(product);
    }
    if (accept("(")) {
      Formula inner = expression();
      expect(")");
      return inner;
    }
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_[0])) != 0) return number();
    std::string name = word();
    if (name == "L") return source();
    while (accept(".")) name += '.' + word();
    if (accept("(")) return call(name);
    static const std::map<std::string_view, Scalar> constants = {
        {"True", true},    {"true", true},         {"False", false}, {"false", false},
        {"inf", INFINITY}, {"math.inf", INFINITY}, {"oo", INFINITY}, {"int_oo", INFINITY},
        {"nan", NAN},      {"math.nan", NAN}};
    const auto constant = constants.find(name);
    return constant != constants.end() ? Formula(constant->second) : named(std::move(name));
  }

  Formula number() {
    int64_t integer = 0;
    double real = 0;
    const auto whole = std::from_chars(rest_.begin(), rest_.end(), integer);
    const auto any = std::from_chars(rest_.begin(), rest_.end(), real);
    const bool is_whole = whole.ptr == any.ptr;
    if ((is_whole ? whole.ec : any.ec) != std::errc()) give_up();
    rest_.remove_prefix(any.ptr - rest_.begin());
    return Formula(is_whole ? Scalar(integer) : Scalar(real));
  }

  Formula source() {
    Source read;
    while (read.kind == Source::Kind::Value) {
      if (accept(".size()[")) {
        read.kind = Source::Kind::Size;
      } else if (accept(".stride()[")) {
        read.kind = Source::Kind::Stride;
      } else if (accept(".storage_offset()")) {
        read.kind = Source::Kind::Offset;
      } else if (accept("[")) {
        read.keys.push_back(key(']'));
        expect("]");
      } else if (!accept(".")) {
        break;
      } else if (std::string attribute = word(); attribute == "_base") {
        read.is_of_base = true;
      } else {
        read.keys.push_back(std::move(attribute));
      }
    }
    if (read.kind == Source::Kind::Size || read.kind == Source::Kind::Stride) {
      const Scalar dim = number().constant_;
      if (dim.dtype() != DType::Int64) give_up();
      read.dim = dim.to_int().value();
      expect("]");
    }
    std::optional<Formula> found = resolve_ && !read.keys.empty() ? resolve_(read) : std::nullopt;
    if (!found) give_up();
    return std::move(*found);
  }

  /// `Symbol('s0', integer=True)` or `Float('0.5', precision=53)`, after the parenthesis.
  Formula quoted(bool is_symbol) {
    if (!sees("'")) give_up();
    std::string text = key(')');
    take(rest_.find(')') + 1);
    if (is_symbol) return named(std::move(text));
    double real = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), real).ec != std::errc()) give_up();
    return Formula(real);
  }

  Formula call(const std::string& name) {
    if (name == "Symbol" || name == "Float") return quoted(name == "Symbol");
    std::vector<Formula> operands = listed(expression());
    while (accept(",")) operands.push_back(expression());
    expect(")");
    const size_t count = operands.size();
    if ((name == "Integer" || name == "Identity") && count == 1) return std::move(operands[0]);
    if (name == "ModularIndexing" && count == 3) {
      return joined("%", joined("//", std::move(operands[0]), std::move(operands[1])),
                    std::move(operands[2]));
    }
    if (name == "IsNonOverlappingAndDenseIndicator" && count % 2 == 0 && count <= 2 * max_rank) {
      return node(Kind::IsDense, "is_dense", "", std::move(operands));
    }
    const std::string_view meaning = meaning_of(name);
    const bool is_infix = std::ranges::count(infix_operators, meaning, &InfixOperator::token) != 0;
    if (!is_infix && meaning != "min" && meaning != "max") {
      const bool has_digits = meaning == "round" && count == 2;
      return node(Kind::Function, meaning, has_digits ? "round_decimal" : meaning,
                  std::move(operands));
    }
    Formula result = std::move(operands[0]);
    for (size_t i = 1; i < count; ++i) {
      Formula& next = operands[i];
      result = is_infix ? joined(meaning, std::move(result), std::move(next))
                        : node(Kind::Function, meaning, meaning,
                               listed(std::move(result), std::move(next)));
    }
    return result;
  }

  std::string_view rest_;
  const Resolver& resolve_;
  int depth_ = 0;
};

std::optional<Formula> Formula::parse(std::string_view text, const Resolver& resolve) try {
  if (text.size() > most_formula_bytes) return std::nullopt;
  return Parser(text, resolve).whole();
} catch (const ValueError&) {
  return std::nullopt;
}

}  // namespace taper::detail::pt2

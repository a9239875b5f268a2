#include "taper/core/symbolic/parse.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "taper/core/base/fail.h"
#include "taper/core/base/scoped_value.h"
#include "taper/core/symbolic/node.h"

namespace taper::detail {
namespace {

// Code that walks an expression recurses, and multiplying sums multiplies their lengths.
constexpr int deepest_expression = 128;
constexpr size_t longest_polynomial = 4096;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_reserved(std::string_view name) {
  static constexpr std::array words = {"False", "None",   "True",  "attribute", "false", "float",
                                       "in",    "inf",    "input", "is",        "max",   "min",
                                       "nan",   "return", "sqrt",  "symbol",    "true",  "write"};
  return std::ranges::count(words, name) != 0 ||
         std::ranges::any_of(all_dtypes, [&](DType dtype) { return to_string(dtype) == name; });
}

size_t polynomial_length(const Scalar& value) {
  if (!sym::has_op(value, sym::Op::Sum)) return 1;
  size_t length = 0;
  for (const sym::Monomial& term : sym::node_of(value).sum.terms())
    length += std::max<size_t>(term.atoms.size(), 1);
  return length;
}

class ExpressionReader {
 public:
  ExpressionReader(Scanner& scanner, const std::function<Scalar(const std::string&)>& symbol_named)
      : scanner_(scanner), symbol_named_(symbol_named) {}

  Scalar disjunction() {
    Scalar left = conjunction();
    while (scanner_.accept("||")) left = bounded(condition(left) | condition(conjunction()));
    return left;
  }

 private:
  Scalar conjunction() {
    Scalar left = comparison();
    while (scanner_.accept("&&")) left = bounded(condition(left) & condition(comparison()));
    return left;
  }

  Scalar comparison() {
    Scalar left = sum();
    if (scanner_.accept("==")) return apply(left, sum(), std::equal_to());
    if (scanner_.accept("!=")) return apply(left, sum(), std::not_equal_to());
    if (scanner_.accept("<=")) return apply(left, sum(), std::less_equal());
    if (scanner_.accept(">=")) return apply(left, sum(), std::greater_equal());
    if (scanner_.accept("<")) return apply(left, sum(), std::less());
    if (scanner_.accept(">")) return apply(left, sum(), std::greater());
    if (!scanner_.accept("is")) return left;
    return SymBool(sym::make_node(sym::Op::SameBits, {left.to_float(), sum().to_float()}));
  }

  Scalar sum() {
    Scalar left = product();
    while (true) {
      if (scanner_.accept("+")) {
        left = apply(left, product(), std::plus());
      } else if (scanner_.accept("-")) {
        left = apply(left, product(), std::minus());
      } else {
        return left;
      }
    }
  }

  Scalar product() {
    Scalar left = unary();
    while (true) {
      if (scanner_.accept("*")) {
        const Scalar right = unary();
        check_length(polynomial_length(left) * polynomial_length(right));
        left = apply(left, right, std::multiplies());
      } else if (scanner_.accept("//")) {
        left = bounded(integer(left) / integer(unary()));
      } else if (scanner_.accept("/")) {
        left = bounded(left.to_float() / unary().to_float());
      } else if (scanner_.accept("%")) {
        left = bounded(integer(left) % integer(unary()));
      } else {
        return left;
      }
    }
  }

  Scalar unary() {
    const ScopedValue deeper(depth_, depth_ + 1);
    check_depth(depth_);
    if (scanner_.accept("!")) return ~condition(unary());
    if (!scanner_.accept("-")) return primary();
    // The lowest integer has no positive counterpart.
    if (is_digit(scanner_.peek())) return number("-");
    const Scalar operand = unary();
    return is_floating(operand.dtype()) ? Scalar(-operand.to_float()) : Scalar(-integer(operand));
  }

  Scalar primary() {
    if (is_digit(scanner_.peek())) return number("");
    if (scanner_.accept("true") || scanner_.accept("True")) return true;
    if (scanner_.accept("false") || scanner_.accept("False")) return false;
    if (scanner_.accept("inf")) return std::numeric_limits<double>::infinity();
    if (scanner_.accept("nan")) return std::numeric_limits<double>::quiet_NaN();
    if (scanner_.accept("float")) return in_parentheses().to_float();
    if (scanner_.accept("sqrt")) return sqrt(in_parentheses().to_float());
    if (scanner_.sees("(")) return in_parentheses();
    const bool is_min = scanner_.accept("min");
    if (!is_min && !scanner_.accept("max")) return symbol_named_(scan_symbol(scanner_));
    scanner_.expect("(");
    const SymInt first = integer(disjunction());
    scanner_.expect(",");
    const SymInt second = integer(disjunction());
    scanner_.expect(")");
    return is_min ? min(first, second) : max(first, second);
  }

  Scalar in_parentheses() {
    scanner_.expect("(");
    Scalar inside = disjunction();
    scanner_.expect(")");
    return inside;
  }

  Scalar number(std::string text) {
    text += scanner_.word(".");
    if (text.ends_with('e')) {
      text += scanner_.accept("-") ? "-" : "";
      scanner_.accept("+");
      text += scanner_.word();
    }
    const auto read = [&](auto value) {
      const char* end = text.data() + text.size();
      const auto [stop, error] = std::from_chars(text.data(), end, value);
      if (error != std::errc() || stop != end)
        fail<ValueError>("{} is not an int64 or a float64", quote(text));
      return Scalar(value);
    };
    return text.find_first_of(".e") == std::string::npos ? read(int64_t{0}) : read(0.0);
  }

  template <class Operation>
  static Scalar apply(const Scalar& a, const Scalar& b, Operation operation) {
    if (is_floating(a.dtype()) || is_floating(b.dtype()))
      return bounded(operation(a.to_float(), b.to_float()));
    return bounded(operation(integer(a), integer(b)));
  }

  static SymInt integer(const Scalar& value) {
    if (value.dtype() != DType::Int64) fail<ValueError>("{} is not an integer", value);
    return value.to_int();
  }

  static SymBool condition(const Scalar& value) {
    if (value.dtype() != DType::Bool) fail<ValueError>("{} is not a condition", value);
    return value.to_bool();
  }

  static Scalar bounded(Scalar value) {
    if (!value.is_constant()) check_depth(sym::node_of(value).height);
    check_length(polynomial_length(value));
    return value;
  }

  static void check_depth(int64_t depth) {
    if (depth > deepest_expression)
      fail<ValueError>("an expression is nested more than {} deep", deepest_expression);
  }

  static void check_length(size_t length) {
    if (length > longest_polynomial)
      fail<ValueError>("an expression expands to more than {} factors", longest_polynomial);
  }

  Scanner& scanner_;
  const std::function<Scalar(const std::string&)>& symbol_named_;
  int depth_ = 0;
};

}  // namespace

std::string spell_symbol(const std::string& name) {
  const bool is_bare = quote_unless_word(name) == name && !is_digit(name[0]) && !is_reserved(name);
  return is_bare ? name : '$' + quote(name);
}

std::string scan_symbol(Scanner& scanner) {
  if (scanner.accept("$")) return scanner.quoted();
  const std::string name(Scanner(scanner).word());
  if (spell_symbol(name) != name) scanner.fail_expected("a number or a symbol");
  return std::string(scanner.word());
}

Scalar scan_expression(Scanner& scanner,
                       const std::function<Scalar(const std::string& name)>& symbol_named) {
  return ExpressionReader(scanner, symbol_named).disjunction();
}

}  // namespace taper::detail

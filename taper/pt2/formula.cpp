#include "taper/pt2/formula.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "taper/base/fail.h"

namespace taper::detail::pt2 {
namespace {

/// These bound the depth of every recursion here.
constexpr size_t most_formula_bytes = 2000;
constexpr int most_formula_nesting = 32;

/// From the loosest to the tightest. An operator comes before those that start it.
const std::array<std::vector<std::string_view>, 5>& infix_levels() {
  static const std::array<std::vector<std::string_view>, 5> levels = {
      {{"or "}, {"and "}, {"==", "!=", "<=", ">=", "<", ">"}, {"+", "-"}, {"*", "//", "%"}}};
  return levels;
}
constexpr size_t comparison_level = 2;

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

}  // namespace

/// Throws ValueError for what it does not know.
class Formula::Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Formula whole() {
    Formula formula = infix(0);
    if (!rest_.empty()) give_up();
    return formula;
  }

 private:
  [[noreturn]] static void give_up() { throw ValueError("an unknown formula"); }

  bool accept(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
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
    accept("");
    return take(std::ranges::find_if_not(rest_, is_word_letter) - rest_.begin());
  }

  std::string up_to(char end) {
    std::string text = take(rest_.find(end));
    take(1);
    return text;
  }

  Formula infix(size_t level) {
    if (level == infix_levels().size()) return operand();
    if (level == comparison_level && accept("not "))
      return joined("not", nested(level), Formula(0));
    Formula left = infix(level + 1);
    const auto& tokens = infix_levels()[level];
    for (int count = 0;; ++count) {
      const auto token = std::ranges::find_if(tokens, [&](auto text) { return accept(text); });
      if (token == tokens.end()) return left;
      // In Python, `a < b < c` is not `(a < b) < c`.
      if (level == comparison_level && count > 0) give_up();
      left = joined(token->substr(0, token->find(' ')), std::move(left), infix(level + 1));
    }
  }

  static Formula joined(std::string_view op, Formula left, Formula right) {
    Formula both(std::string(op), {});
    both.operands_.push_back(std::move(left));
    both.operands_.push_back(std::move(right));
    return both;
  }

  Formula nested(size_t level) {
    if (++depth_ > most_formula_nesting) give_up();
    Formula inner = infix(level);
    --depth_;
    return inner;
  }

  Formula operand() {
    if (accept("-")) return joined("*", Formula(-1), nested(infix_levels().size()));
    if (accept("(")) {
      Formula inner = nested(0);
      expect(")");
      return inner;
    }
    const std::string name = word();
    int64_t constant = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), constant);
    if (error == std::errc() && end == name.data() + name.size()) return Formula(constant);
    if (name == "L") return input_size();
    return accept("(") ? function(name) : Formula(name, {});
  }

  /// `['batch'][0].size()[1]` is named "batch.0.size(1)".
  Formula input_size() {
    std::string path;
    for (;;) {
      if (accept(".size()[")) return {fmt::format("{}.size({})", path, up_to(']')), {}};
      std::string key;
      if (accept("[")) {
        key = accept("'") ? up_to('\'') : word();
        expect("]");
      } else if (accept(".")) {
        key = word();
      } else {
        return {path, {}};
      }
      path += path.empty() ? key : '.' + key;
    }
  }

  Formula function(const std::string& name) {
    if (name == "Symbol") {
      expect("'");
      Formula symbol(up_to('\''), {});
      if (!accept(")")) up_to(')');
      return symbol;
    }
    static const std::map<std::string_view, std::string_view> operators = {
        {"Integer", ""},    {"Add", "+"},   {"Mul", "*"},       {"FloorDiv", "//"},
        {"CleanDiv", "//"}, {"Mod", "%"},   {"PythonMod", "%"}, {"Min", "min"},
        {"Max", "max"},     {"min", "min"}, {"max", "max"}};
    const auto op = operators.find(name);
    if (op == operators.end()) give_up();
    Formula result = nested(0);
    while (name != "Integer" && accept(","))
      result = joined(op->second, std::move(result), nested(0));
    expect(")");
    return result;
  }

  std::string_view rest_;
  int depth_ = 0;
};

std::optional<Formula> Formula::parse(std::string_view text) try {
  if (text.size() > most_formula_bytes) return std::nullopt;
  return Parser(text).whole();
} catch (const ValueError&) {
  return std::nullopt;
}

std::optional<SymInt> Formula::value(const Lookup& lookup) const {
  if (operands_.empty()) return op_.empty() ? SymInt(constant_) : lookup(op_);
  const std::optional<SymInt> a = operands_[0].value(lookup);
  const std::optional<SymInt> b = operands_[1].value(lookup);
  if (!a || !b) return std::nullopt;
  if (op_ == "+") return *a + *b;
  if (op_ == "-") return *a - *b;
  if (op_ == "*") return *a * *b;
  if (op_ == "min") return min(*a, *b);
  if (op_ == "max") return max(*a, *b);
  // Sizes of zero are served although the export assumed two or more.
  if (b->is_constant() && *b == 0) return std::nullopt;
  if (op_ == "//") return *a / *b;
  if (op_ == "%") return *a % *b;
  return std::nullopt;
}

std::optional<SymBool> Formula::condition(const Lookup& lookup) const {
  if (operands_.empty()) return std::nullopt;
  if (op_ == "and" || op_ == "or" || op_ == "not") {
    const std::optional<SymBool> a = operands_[0].condition(lookup);
    const std::optional<SymBool> b = operands_[1].condition(lookup);
    if (a && op_ == "not") return ~*a;
    if (!a || !b) return std::nullopt;
    return op_ == "and" ? *a & *b : *a | *b;
  }
  const std::optional<SymInt> a = operands_[0].value(lookup);
  const std::optional<SymInt> b = operands_[1].value(lookup);
  if (!a || !b) return std::nullopt;
  if (op_ == "==") return *a == *b;
  if (op_ == "!=") return *a != *b;
  if (op_ == "<=") return *a <= *b;
  if (op_ == ">=") return *a >= *b;
  if (op_ == "<") return *a < *b;
  if (op_ == ">") return *a > *b;
  return std::nullopt;
}

std::vector<std::string> Formula::names() const {
  if (operands_.empty()) return op_.empty() ? std::vector<std::string>() : std::vector{op_};
  std::vector<std::string> found = operands_[0].names();
  std::ranges::move(operands_[1].names(), std::back_inserter(found));
  return found;
}

bool Formula::is_linear() const {
  const std::function<bool(const Formula&)> is_polynomial = [&](const Formula& part) {
    return part.operands_.empty() || ((part.op_ == "+" || part.op_ == "-" || part.op_ == "*") &&
                                      std::ranges::all_of(part.operands_, is_polynomial));
  };
  return names().size() == 1 && is_polynomial(*this);
}

std::string Formula::text() const {
  if (operands_.empty()) return op_.empty() ? std::to_string(constant_) : op_;
  const auto part = [&](size_t position) {
    const Formula& operand = operands_[position];
    return operand.operands_.empty() ? operand.text() : '(' + operand.text() + ')';
  };
  if (op_ == "not") return "not " + part(0);
  if (op_ == "min" || op_ == "max") return fmt::format("{}({}, {})", op_, part(0), part(1));
  return fmt::format("{} {} {}", part(0), op_, part(1));
}

}  // namespace taper::detail::pt2

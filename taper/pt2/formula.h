#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "taper/symbolic/sym_int.h"

namespace taper::detail::pt2 {

/// An integer expression or a condition on sizes, in any of the three ways that a `.pt2` file
/// writes one: `Add(Symbol('s0'), Integer(1))`, `2*s0 + 1` or `L['x'].size()[0] % 2 == 0`.
class Formula {
 public:
  /// Gives the value of a symbol, or of a size such as "x.size(0)", if it is known.
  using Lookup = std::function<std::optional<SymInt>(const std::string& name)>;

  explicit Formula(int64_t constant) : constant_(constant) {}
  /// Nothing for text that is too long or uses anything but integers and conditions.
  static std::optional<Formula> parse(std::string_view text);

  // These give nothing if a name is unknown.
  std::optional<SymInt> value(const Lookup& lookup) const;
  std::optional<SymBool> condition(const Lookup& lookup) const;

  /// Each occurrence, in order.
  std::vector<std::string> names() const;
  /// Whether it is made of sums and products, and has a name just once.
  bool is_linear() const;

  /// In infix notation.
  std::string text() const;

 private:
  class Parser;

  Formula(std::string op, std::vector<Formula> operands)
      : op_(std::move(op)), operands_(std::move(operands)) {}

  /// A Python operator, "min" or "max", with two operands, of which "not" ignores the second.
  /// Without operands it is a name, or empty for the constant.
  std::string op_;
  std::vector<Formula> operands_;
  int64_t constant_ = 0;
};

}  // namespace taper::detail::pt2

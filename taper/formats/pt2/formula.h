#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "taper/core/symbolic/scalar.h"

namespace taper::detail::aten {
struct PythonFunction;
}

namespace taper::detail::pt2 {

/// What a guard reads of a call, as in `L['batch'].mask.size()[1]`.
struct Source {
  enum class Kind : uint8_t { Value, Size, Stride, Offset };

  /// Here "batch" and "mask".
  std::vector<std::string> keys;
  Kind kind = Kind::Value;
  int64_t dim = 0;
  /// Whether it is read from the tensor of which the example was a view.
  bool is_of_base = false;
};

/// A number or a condition, in any of the three ways that a `.pt2` file writes one: SymPy's
/// `Add(Symbol('s0'), Integer(1))` and `Max(1, 2*s0)`, or Python's `L['x'].size()[0] % 2 == 0`.
class Formula {
 public:
  /// Gives the value of a name, if it is known.
  using Lookup = std::function<std::optional<Scalar>(const std::string& name)>;
  /// Gives the name or the constant that stands for a source, if there is one.
  using Resolver = std::function<std::optional<Formula>(const Source&)>;

  explicit Formula(Scalar constant) : constant_(std::move(constant)) {}
  static Formula named(std::string name);
  /// Nothing for text that is too long, or has a function or a source that is not known.
  static std::optional<Formula> parse(std::string_view text, const Resolver& resolve = {});

  /// Nothing if it needs an unknown name. Throws as Python would, and past 64 bits.
  std::optional<Scalar> value(const Lookup& lookup) const;

  /// Each occurrence, in order.
  std::vector<std::string> names() const;
  /// Whether it is made of sums and products of integers, and has a name just once.
  bool is_linear() const;

  /// In Python's notation.
  std::string text() const;

 private:
  class Parser;
  enum class Kind : uint8_t { Constant, Name, Infix, Function, And, Or, Conditional, IsDense };

  Formula(Kind kind, std::string spelling, std::vector<Formula> operands);

  bool is_polynomial() const;
  void add_names(std::vector<std::string>& names) const;

  Kind kind_ = Kind::Constant;
  std::string spelling_;
  /// A conditional has its condition first.
  std::vector<Formula> operands_;
  const aten::PythonFunction* function_ = nullptr;
  Scalar constant_;
  size_t height_ = 0;
};

}  // namespace taper::detail::pt2

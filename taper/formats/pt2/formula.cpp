#include "taper/formats/pt2/formula.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/tensor_type.h"
#include "taper/formats/aten/numbers.h"

namespace taper::detail::pt2 {
namespace {

/// Of sizes followed by as many strides.
Scalar dense_indicator(const aten::Numbers& numbers) {
  TensorType type;
  for (size_t i = 0; i < numbers.size(); ++i) {
    (i < numbers.size() / 2 ? type.sizes : type.strides).push_back(numbers[i].to_int());
  }
  return is_dense(type) ? 1 : 0;
}

}  // namespace

Formula::Formula(Kind kind, std::string spelling, std::vector<Formula> operands)
    : kind_(kind), spelling_(std::move(spelling)), operands_(std::move(operands)) {
  for (const Formula& operand : operands_) height_ = std::max(height_, operand.height_ + 1);
}

Formula Formula::named(std::string name) { return {Kind::Name, std::move(name), {}}; }

std::optional<Scalar> Formula::value(const Lookup& lookup) const {
  if (kind_ == Kind::Constant) return constant_;
  if (kind_ == Kind::Name) return lookup(spelling_);
  aten::Numbers numbers;
  for (const Formula& operand : operands_) {
    const std::optional<Scalar> number = operand.value(lookup);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
    // An operand that Python would not reach may divide by zero.
    if (numbers.size() > 1) continue;
    if (kind_ == Kind::Conditional && !depends_on_data(*number)) {
      return operands_[number->to_bool() ? 1 : 2].value(lookup);
    }
    if ((kind_ == Kind::And || kind_ == Kind::Or) && number->is_constant()) {
      const bool decides = number->to_bool().value() == (kind_ == Kind::Or);
      return decides ? number : operands_[1].value(lookup);
    }
  }
  if (kind_ == Kind::And) return numbers[0].to_bool() & numbers[1].to_bool();
  if (kind_ == Kind::Or) return numbers[0].to_bool() | numbers[1].to_bool();
  return kind_ == Kind::IsDense ? dense_indicator(numbers) : function_->on_numbers(numbers);
}

std::vector<std::string> Formula::names() const {
  std::vector<std::string> found;
  add_names(found);
  return found;
}

void Formula::add_names(std::vector<std::string>& names) const {
  if (kind_ == Kind::Name) names.push_back(spelling_);
  for (const Formula& operand : operands_) operand.add_names(names);
}

bool Formula::is_polynomial() const {
  if (kind_ == Kind::Constant) return constant_.dtype() == DType::Int64;
  return kind_ == Kind::Name || ((spelling_ == "+" || spelling_ == "-" || spelling_ == "*") &&
                                 std::ranges::all_of(operands_, &Formula::is_polynomial));
}

bool Formula::is_linear() const { return is_polynomial() && names().size() == 1; }

std::string Formula::text() const {
  if (kind_ == Kind::Constant) return to_string(constant_);
  if (kind_ == Kind::Name) return spelling_;
  const auto is_call = [](Kind kind) { return kind == Kind::Function || kind == Kind::IsDense; };
  std::vector<std::string> parts;
  for (const Formula& operand : operands_) {
    const bool is_plain = is_call(kind_) || is_call(operand.kind_) || operand.operands_.empty();
    parts.push_back(is_plain ? operand.text() : '(' + operand.text() + ')');
  }
  if (is_call(kind_)) return fmt::format("{}({})", spelling_, fmt::join(parts, ", "));
  if (kind_ == Kind::Conditional)
    return fmt::format("{} if {} else {}", parts[1], parts[0], parts[2]);
  return fmt::format("{} {} {}", parts[0], spelling_, parts[1]);
}

}  // namespace taper::detail::pt2

#include "tests/compiler/programs/step.h"

#include <array>
#include <cmath>

#include "taper/core/tensor/grad_mode.h"

namespace taper::test {
namespace {

std::string join(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

template <class List>
std::string braced(const List& list, Speller& spell) {
  std::vector<std::string> items;
  for (const auto& item : list) items.push_back(spell(item));
  return "{" + join(items) + "}";
}

}  // namespace

bool& widens_narrow_floats() {
  thread_local bool widens = false;
  return widens;
}

DType evaluate(DType dtype, const Scope& /*scope*/) {
  const bool is_narrow = dtype == DType::Float16 || dtype == DType::BFloat16;
  return is_narrow && widens_narrow_floats() ? DType::Float32 : dtype;
}

Tensor evaluate(Var var, const Scope& scope) { return scope.at(var); }

Tensors evaluate(const Vars& vars, const Scope& scope) {
  Tensors tensors;
  for (const Var var : vars) tensors.push_back(scope.at(var));
  return tensors;
}

SymInt evaluate(const Extent& extent, const Scope& scope) {
  return extent.tensor ? scope.at(*extent.tensor).size(extent.number) : extent.number;
}

Shape evaluate(const Extents& extents, const Scope& scope) {
  Shape shape;
  for (const Extent& extent : extents) shape.push_back(evaluate(extent, scope));
  return shape;
}

Operand evaluate(const Term& term, const Scope& scope) {
  return term.tensor ? Operand(scope.at(*term.tensor)) : Operand(term.number);
}

std::string Speller::operator()(Var var) {
  read.push_back(var);
  return "v" + std::to_string(static_cast<int>(var));
}

std::string Speller::operator()(const Extent& extent) {
  const std::string number = std::to_string(extent.number);
  return extent.tensor ? (*this)(*extent.tensor) + ".size(" + number + ")" : number;
}

std::string Speller::operator()(const Term& term) {
  return term.tensor ? (*this)(*term.tensor) : (*this)(term.number);
}

std::string Speller::operator()(const Scalar& number) {
  if (number.dtype() == DType::Bool) return number.to_bool() ? "true" : "false";
  if (number.dtype() == DType::Int64) return std::to_string(number.to_int().value());
  const double value = number.to_float().value();
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  const std::string digits = std::to_string(value);
  return digits.substr(0, std::max(digits.find_last_not_of('0'), digits.find('.') + 1) + 1);
}

std::string Speller::operator()(const Vars& vars) { return braced(vars, *this); }
std::string Speller::operator()(const Extents& extents) { return braced(extents, *this); }
std::string Speller::operator()(const std::vector<Scalar>& numbers) {
  return braced(numbers, *this);
}
std::string Speller::operator()(const Shape& shape) {
  return braced(std::vector<Scalar>(shape.begin(), shape.end()), *this);
}
std::string Speller::operator()(const Dims& dims) { return "Dims" + braced(dims, *this); }

std::string Speller::operator()(DType dtype) {
  constexpr std::array names = {"Bool",  "UInt8",   "Int8",     "Int16",   "Int32",
                                "Int64", "Float16", "BFloat16", "Float32", "Float64"};
  return std::string("DType::") + names.at(static_cast<size_t>(dtype));
}

std::string Speller::operator()(KeepDim keepdim) {
  return keepdim == KeepDim::Yes ? "KeepDim::Yes" : "KeepDim::No";
}

void Step::describe(const char* name, const std::vector<std::string>& arguments,
                    const char* suffix) {
  expression = name + ("(" + join(arguments) + ")") + suffix;
}

void Step::run(Scope& scope) const {
  const GradMode mode(is_grad_enabled() && !no_grad);
  Tensor value = action(scope);
  if (result) scope[*result] = std::move(value);
}

std::string to_string(const Step& step) {
  const std::string expression =
      step.no_grad ? "(NoGrad(), " + step.expression + ")" : step.expression;
  return (step.result ? "Tensor " + Speller()(*step.result) + " = " : "") + expression + ";";
}

}  // namespace taper::test

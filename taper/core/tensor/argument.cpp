#include "taper/core/tensor/argument.h"

#include <array>

#include "taper/core/base/fail.h"

namespace taper::detail {

Argument::Argument() = default;
Argument::Argument(const Tensor& tensor) {
  if (tensor.defined()) value_.emplace<Tensor>(tensor);
}
Argument::Argument(const Tensors& tensors) : value_(std::in_place_type<Tensors>, tensors) {}
Argument::Argument(const Scalar& scalar) : value_(std::in_place_type<Scalar>, scalar) {}
Argument::Argument(const Operand& operand)
    : Argument(operand.is_tensor() ? Argument(operand.tensor()) : Argument(operand.scalar())) {}
Argument::Argument(const Shape& list) : value_(std::in_place_type<Shape>, list) {}
Argument::Argument(const Dims& list)
    : value_(std::in_place_type<Shape>, list.begin(), list.end()) {}
Argument::Argument(Floats list) : value_(std::move(list)) {}
Argument::Argument(DType dtype) : value_(std::in_place_type<DType>, dtype) {}
Argument::Argument(std::string_view text) : value_(std::in_place_type<std::string>, text) {}

Argument::Argument(const Argument& other) = default;
Argument::Argument(Argument&& other) noexcept = default;
Argument& Argument::operator=(const Argument& other) = default;
Argument& Argument::operator=(Argument&& other) noexcept = default;
Argument::~Argument() = default;

template <class T>
const T& Argument::get(std::string_view expected) const {
  if (const T* value = get_if<T>()) return *value;
  static constexpr std::array kinds = {
      "an undefined value", "a tensor", "a list of tensors", "a number",
      "a list of integers", "a dtype",  "a string",          "a list of floats"};
  fail<ValueError>("expected {}, but got {}", expected, kinds[value_.index()]);
}

const Tensor& Argument::tensor() const {
  static const Tensor undefined;
  return is_none() ? undefined : get<Tensor>("a tensor");
}

const Tensors& Argument::tensors() const { return get<Tensors>("a list of tensors"); }
const Scalar& Argument::scalar() const { return get<Scalar>("a number"); }
const Shape& Argument::list() const { return get<Shape>("a list of integers"); }
const Floats& Argument::floats() const { return get<Floats>("a list of floats"); }
DType Argument::dtype() const { return get<DType>("a dtype"); }
const std::string& Argument::text() const { return get<std::string>("a string"); }

ArgumentList map_tensors(Arguments arguments, const std::function<Tensor(const Tensor&)>& replace) {
  ArgumentList mapped;
  for (const Argument& argument : arguments) {
    if (const auto* tensor = argument.get_if<Tensor>()) {
      mapped.emplace_back(replace(*tensor));
    } else if (const auto* list = argument.get_if<Tensors>()) {
      Tensors items;
      items.reserve(list->size());
      for (const Tensor& item : *list) items.push_back(item.defined() ? replace(item) : item);
      mapped.emplace_back(items);
    } else {
      mapped.push_back(argument);
    }
  }
  return mapped;
}

}  // namespace taper::detail

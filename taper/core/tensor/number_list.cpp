#include "taper/core/tensor/number_list.h"

namespace taper::detail {

DType item_dtype(const Schema::Type& type) {
  if (type.kind == Schema::Kind::Float) return DType::Float64;
  return type.kind == Schema::Kind::Bool ? DType::Bool : DType::Int64;
}

DType item_dtype(const Schema& schema, size_t position) {
  return position < schema.parameters.size() ? item_dtype(schema.parameters[position].type)
                                             : DType::Int64;
}

Argument box_numbers(std::span<const Scalar> numbers, DType dtype) {
  if (is_floating(dtype)) {
    Floats floats;
    for (const Scalar& number : numbers) floats.push_back(number.to_float().value());
    return floats;
  }
  Shape integers;
  for (const Scalar& number : numbers) integers.push_back(number.to_int());
  return integers;
}

std::optional<std::vector<Scalar>> unbox_numbers(const Argument& argument, DType dtype) {
  if (const auto* floats = argument.get_if<Floats>())
    return std::vector<Scalar>(floats->begin(), floats->end());
  const auto* integers = argument.get_if<Shape>();
  if (integers == nullptr) return std::nullopt;
  std::vector<Scalar> numbers;
  for (const SymInt& item : *integers)
    numbers.push_back(dtype == DType::Bool ? Scalar(item != 0) : Scalar(item));
  return numbers;
}

}  // namespace taper::detail

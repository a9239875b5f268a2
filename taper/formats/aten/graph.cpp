#include "taper/formats/aten/graph.h"

#include <array>

#include "taper/core/base/fail.h"

namespace taper::detail::aten {
namespace {

template <class T>
const T& content_as(const Value& value, std::string_view expected) {
  if (const T* content = value.get_if<T>()) return *content;
  static constexpr std::array kinds = {"None",     "a name",     "a tensor",
                                       "a number", "a dtype",    "a string",
                                       "a list",   "a subgraph", "a foreign object"};
  fail<ValueError>("expected {}, but got {}", expected, kinds[value.content.index()]);
}

}  // namespace

const Tensor& Value::tensor() const {
  static const Tensor undefined;
  return is_none() ? undefined : defined_tensor();
}

const Tensor& Value::defined_tensor() const { return content_as<Tensor>(*this, "a tensor"); }
const Scalar& Value::number() const { return content_as<Scalar>(*this, "a number"); }
DType Value::dtype() const { return content_as<DType>(*this, "a dtype"); }
const std::string& Value::text() const { return content_as<std::string>(*this, "a string"); }
const Values& Value::list() const { return content_as<Values>(*this, "a list"); }

Value value_of(const Tensor& tensor) { return tensor.defined() ? Value{tensor} : Value(); }

Values values_of(const Tensors& tensors) {
  Values values;
  for (const Tensor& tensor : tensors) values.push_back(value_of(tensor));
  return values;
}

Tensors tensors_of(const Values& values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(value.tensor());
  return tensors;
}

}  // namespace taper::detail::aten

#include "taper/nn/containers.h"

#include "taper/core/base/fail.h"

namespace taper::nn {

ParameterList::ParameterList(const Tensors& tensors) {
  for (const Tensor& tensor : tensors) append(tensor);
}

Attribute ParameterList::append(const Tensor& tensor) {
  return items_.emplace_back(register_parameter(std::to_string(items_.size()), tensor));
}

const std::vector<Attribute>& ParameterList::items() const {
  depend_on_names();
  return items_;
}

Tensor Sequential::operator()(const Tensor& x) const {
  Tensor result = x;
  for (const Child<Layer>& layer : *this) result = layer(result);
  return result;
}

Lambda::Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {
  if (!function_) detail::fail<ValueError>("Lambda: the function is empty");
}

}  // namespace taper::nn

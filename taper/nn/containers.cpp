#include "taper/nn/containers.h"

#include "taper/core/base/fail.h"

namespace taper::nn {

Tensor Sequential::operator()(const Tensor& x) const {
  Tensor result = x;
  for (const Child<Layer>& layer : *this) result = layer(result);
  return result;
}

Lambda::Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {
  if (!function_) detail::fail<ValueError>("Lambda: the function is empty");
}

}  // namespace taper::nn

#include "taper/ops/functions/by_name.h"

#include "taper/ops/named_call.h"

namespace taper::detail {

Tensors call_named_all(std::string_view name, std::initializer_list<Argument> arguments) {
  const Results results = call_aten(name, arguments);
  return {results.begin(), results.end()};
}

Tensor call_named(std::string_view name, std::initializer_list<Argument> arguments) {
  return std::move(call_aten(name, arguments).front());
}

const Tensor& call_named_(std::string_view name, const Tensor& self,
                          std::initializer_list<Argument> others) {
  ArgumentList arguments = {self};
  for (const Argument& other : others) arguments.push_back(other);
  call_aten(name, arguments);
  return self;
}

}  // namespace taper::detail

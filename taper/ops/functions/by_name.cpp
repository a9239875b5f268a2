#include "taper/ops/functions/by_name.h"

#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/ops/registry.h"

namespace taper::detail {
namespace {

Results dispatch_by_name(std::string_view name, Arguments arguments) {
  // Each eager call looks its name up, which the registry's ordered map would make slow.
  static const auto operators = [] {
    constexpr std::string_view prefix = "aten::";
    std::unordered_map<std::string_view, const Operator*> by_name;
    for (const auto& [qualified, op] : Registry::instance().operators()) {
      if (!qualified.starts_with(prefix)) continue;
      by_name.emplace(std::string_view(qualified).substr(prefix.size()), op);
    }
    return by_name;
  }();
  const auto found = operators.find(name);
  ensure(found != operators.end() && found->second->schema.parameters.size() == arguments.size(),
         "a function names an operator and gives it all of its arguments");
  return dispatch(*found->second, arguments);
}

}  // namespace

Tensors call_aten_all(std::string_view name, std::initializer_list<Argument> arguments) {
  const Results results = dispatch_by_name(name, arguments);
  return {results.begin(), results.end()};
}

Tensor call_aten(std::string_view name, std::initializer_list<Argument> arguments) {
  return std::move(dispatch_by_name(name, arguments).front());
}

const Tensor& call_aten_(std::string_view name, const Tensor& self,
                         std::initializer_list<Argument> others) {
  ArgumentList arguments = {self};
  for (const Argument& other : others) arguments.push_back(other);
  dispatch_by_name(name, arguments);
  return self;
}

}  // namespace taper::detail

#include "taper/ops/named_call.h"

#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/ops/registry.h"

namespace taper::detail {

const Operator& aten_operator(std::string_view name) {
  // Eager calls look their names up each time, which the registry's ordered map would make slow.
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
  ensure(found != operators.end(), "an operator that is called by name is registered");
  return *found->second;
}

Results call_aten(std::string_view name, const ArgumentList& arguments) {
  const Operator& op = aten_operator(name);
  ensure(arguments.size() == op.schema.parameters.size(), "a call fills every parameter");
  return dispatch(op, arguments);
}

}  // namespace taper::detail

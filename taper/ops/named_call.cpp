#include "taper/ops/named_call.h"

#include "taper/core/base/fail.h"
#include "taper/ops/registry.h"

namespace taper::detail {

const Operator& aten_operator(std::string_view name) {
  const Operator* op = Registry::instance().find(fmt::format("aten::{}", name));
  ensure(op != nullptr, "an operator that is called by name is registered");
  return *op;
}

Results call_aten(std::string_view name, const ArgumentList& arguments) {
  const Operator& op = aten_operator(name);
  ensure(arguments.size() == op.schema.parameters.size(), "a call fills every parameter");
  return dispatch(op, arguments);
}

}  // namespace taper::detail

#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/operator.h"

namespace taper::test {

/// While it lives, notes the name of each operator that reaches a slot on this thread.
class OperatorLog final : public detail::Interceptor {
 public:
  explicit OperatorLog(detail::Slot slot) : slot_(slot), scope_(slot, *this) {}

  bool keeps(const detail::Operator& /*op*/, detail::Arguments /*arguments*/) const override {
    return slot_ == detail::Slot::Override;
  }

  detail::Results intercept(const detail::Operator& op, detail::Arguments arguments) override {
    names.push_back(op.schema.name);
    forms.push_back(op.form);
    return detail::dispatch(op, arguments);
  }

  bool saw(detail::Form form) const { return std::count(forms.begin(), forms.end(), form) != 0; }

  std::vector<std::string> names;
  std::vector<detail::Form> forms;

 private:
  detail::Slot slot_;
  detail::ModeScope scope_;
};

}  // namespace taper::test

#include "taper/runtime/environment.h"

#include <algorithm>

namespace taper::detail::runtime {

std::optional<size_t> Environment::add_wrapper(std::shared_ptr<const WrapperSubclass> subclass) {
  if (subclass == nullptr) return std::nullopt;
  wrappers.push_back(std::move(subclass));
  return wrappers.size() - 1;
}

std::optional<size_t> Environment::add_override(std::shared_ptr<const FunctionOverride> subclass) {
  if (subclass == nullptr) return std::nullopt;
  overrides.push_back(std::make_shared<OverrideState>(std::move(subclass)));
  return overrides.size() - 1;
}

bool Environment::may_end() const {
  return std::ranges::any_of(captured, [](const auto& one) { return one.variable != nullptr; }) ||
         std::ranges::any_of(assumptions, [](const auto& one) { return one.object != nullptr; });
}

bool Environment::has_ended() const {
  return std::ranges::any_of(assumptions, &Assumption::has_ended) ||
         std::ranges::any_of(captured, &CapturedTensor::is_gone);
}

}  // namespace taper::detail::runtime

#include "taper/autograd/parameter_substitution.h"

#include "taper/ops/view/views.h"

namespace taper::detail {

std::vector<std::shared_ptr<ParameterSubstitution>> ParameterSubstitution::installed() {
  std::vector<std::shared_ptr<ParameterSubstitution>> modes;
  for (const ModeScope* scope = dispatch_state().modes[static_cast<size_t>(Slot::Override)];
       scope != nullptr; scope = scope->outer()) {
    if (auto* mode = dynamic_cast<ParameterSubstitution*>(&scope->mode()))
      modes.push_back(mode->shared_from_this());
  }
  return modes;
}

std::optional<Tensors> ParameterSubstitution::in_place_of(const Tensors& tensors) {
  std::optional<Tensors> replaced;
  for (const std::shared_ptr<ParameterSubstitution>& mode : installed()) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!mode->replaces(tensors[i])) continue;
      if (!replaced) replaced = tensors;
      (*replaced)[i] = alias(tensors[i]);  // The mode sees this call.
    }
  }
  return replaced;
}

}  // namespace taper::detail

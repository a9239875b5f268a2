#include "taper/nn/child.h"

#include <fmt/std.h>

#include "taper/core/base/fail.h"
#include "taper/nn/module.h"

namespace taper::detail {

void replace_child(const ChildSlot& slot, const Place& place, std::shared_ptr<nn::Module> module,
                   ModuleCopier copier) {
  if (module == nullptr) fail<ValueError>("{} cannot be a null pointer", slot.name());
  nn::Module& child = *module;
  slot.set(std::move(module));
  if (copier != nullptr) child.copier_ = copier;
  child.place_.settle_at(place);
}

void wrong_child_type(const ChildSlot& slot, const std::type_info& expected) {
  const nn::Module& module = *slot.get();
  fail<ValueError>("{} is a {}, but is used as a {}", slot.name(), typeid(module), expected);
}

}  // namespace taper::detail

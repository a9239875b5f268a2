#include "taper/tensor/possible_aliases.h"

#include <unordered_map>

namespace taper::detail {

PossibleAliases*& PossibleAliases::current() {
  thread_local PossibleAliases* aliases = nullptr;
  return aliases;
}

PossibleAliases* PossibleAliases::current_for(const Tensor& source) {
  return current() == nullptr || source.numel().is_constant() ? nullptr : current();
}

Tensor PossibleAliases::add(const Tensor& source, Tensor copy) {
  const auto snapshot = [](const Tensor& tensor) {
    return Snapshot{tensor.impl().storage, tensor.impl().storage->version};
  };
  pairs_.emplace_back(snapshot(source), snapshot(copy));
  return copy;
}

void PossibleAliases::expose(const Tensor& tensor) {
  exposed_.insert(tensor.handle()->storage.get());
}

bool PossibleAliases::can_be_told_apart() const {
  // A copy of a copy might be an alias of the first source, its root.
  std::unordered_map<const Storage*, const Storage*> roots;
  std::unordered_set<const Storage*> reachable_roots = exposed_;
  for (const auto& [source, copy] : pairs_) {
    if (source.storage->version != source.version || copy.storage->version != copy.version)
      return true;
    const Storage* root =
        roots.try_emplace(source.storage.get(), source.storage.get()).first->second;
    roots.emplace(copy.storage.get(), root);
    if (exposed_.contains(copy.storage.get()) && !reachable_roots.insert(root).second) return true;
  }
  return false;
}

}  // namespace taper::detail

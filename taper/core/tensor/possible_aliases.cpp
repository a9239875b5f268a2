#include "taper/core/tensor/possible_aliases.h"

#include <algorithm>
#include <unordered_map>

#include "taper/core/base/trace_context.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/grad_mode.h"

namespace taper::detail {

PossibleAliases*& PossibleAliases::current() { return trace_context.possible_aliases; }

PossibleAliases* PossibleAliases::current_for(const Tensor& source) {
  if (current() == nullptr || source.numel().is_constant()) return nullptr;
  return is_grad_enabled() || !source.requires_grad() ? current() : nullptr;
}

Tensor PossibleAliases::add(const Tensor& source, Tensor copy) {
  const auto snapshot = [](const Tensor& tensor) {
    return Snapshot{tensor.impl().storage, tensor.impl().storage->version};
  };
  pairs_.push_back({snapshot(source), snapshot(copy),
                    identical(source.impl().storage->bytes, copy.impl().storage->bytes)});
  return copy;
}

void PossibleAliases::expose(const Tensor& tensor) {
  exposed_.insert(tensor.handle()->storage.get());
}

void PossibleAliases::note_identity_use(const Tensor& tensor) {
  PossibleAliases* aliases = current();
  if (aliases == nullptr) return;
  const std::shared_ptr<Storage>& storage = tensor.impl().storage;
  aliases->had_identity_use_ |= std::ranges::any_of(aliases->pairs_, [&](const Pair& pair) {
    return pair.source.storage == storage || pair.copy.storage == storage;
  });
}

void PossibleAliases::note_gradient_use(const Tensor& tensor) {
  PossibleAliases* aliases = current();
  if (aliases == nullptr) return;
  aliases->had_identity_use_ |= std::ranges::any_of(aliases->pairs_, [&](const Pair& pair) {
    return pair.copy.storage == tensor.impl().storage;
  });
}

bool PossibleAliases::can_be_told_apart() const {
  if (had_identity_use_) return true;
  // A copy of a copy might be an alias of the first source, its root.
  std::unordered_map<const Storage*, const Storage*> roots;
  std::unordered_set<const Storage*> reachable_roots = exposed_;
  std::unordered_set<const Storage*> parts;  // Copies whose alias would bring more elements along.
  for (const auto& [source, copy, source_fills_storage] : pairs_) {
    if (source.storage->version != source.version || copy.storage->version != copy.version)
      return true;
    const Storage* root =
        roots.try_emplace(source.storage.get(), source.storage.get()).first->second;
    roots.emplace(copy.storage.get(), root);
    if (!source_fills_storage || parts.contains(source.storage.get()))
      parts.insert(copy.storage.get());
    if (!exposed_.contains(copy.storage.get())) continue;
    if (parts.contains(copy.storage.get()) || !reachable_roots.insert(root).second) return true;
  }
  return false;
}

}  // namespace taper::detail

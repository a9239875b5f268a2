#pragma once

#include <memory>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper::detail {

/// While a module is being cloned on this thread, the clone's counterpart of `part`, which `copy`
/// makes the first time. Otherwise null.
std::shared_ptr<void> counterpart(const std::shared_ptr<void>& part,
                                  std::shared_ptr<void> (*copy)(const void* part));

/// What a copy of a handle should point to: the same part, except while a module is being cloned.
/// That is how the handles among a module's members come to lead into its clone.
template <class T>
std::shared_ptr<T> part_for_copy(const std::shared_ptr<T>& part) {
  const std::shared_ptr<void> other =
      counterpart(part, [](const void* source) -> std::shared_ptr<void> {
        return std::make_shared<T>(*static_cast<const T*>(source));
      });
  return other == nullptr ? part : std::static_pointer_cast<T>(other);
}

}  // namespace taper::detail

TAPER_API_END

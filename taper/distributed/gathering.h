#pragma once

// Gathers sharded parameters when they are used, and again when a backward pass needs them.

#include <memory>
#include <optional>
#include <unordered_map>

#include "taper/autograd/parameter_substitution.h"
#include "taper/autograd/saved_tensor.h"
#include "taper/distributed/sharded_unit.h"

namespace taper::detail {

struct ShardedModel {
  struct Place {
    size_t unit = 0;
    size_t position = 0;
  };

  std::vector<ShardedUnit> units;
  /// By the parameters' identities.
  std::unordered_map<const TensorImpl*, Place> places;
  std::optional<DType> dtype;
};

class Gatherer;

/// One forward pass: while it lives, this thread's operators get whole parameters.
class GatheringScope {
 public:
  explicit GatheringScope(std::shared_ptr<const ShardedModel> model);
  GatheringScope(const GatheringScope&) = delete;
  GatheringScope& operator=(const GatheringScope&) = delete;
  ~GatheringScope();

 private:
  std::shared_ptr<Gatherer> gatherer_;
  SavedValueKeeper keeper_;
  ScopedValue<const SavedValueKeeper*> keeping_;
  ModeScope mode_;
};

}  // namespace taper::detail

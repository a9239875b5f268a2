#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "taper/core/tensor/dispatch.h"

namespace taper::detail {

/// A mode in the Override slot that replaces certain tensors among operators' arguments, as
/// `fully_shard` replaces a shard by the gathered parameter. Custom Functions get the replacements
/// too, and a checkpoint runs its function again under the same modes.
class ParameterSubstitution : public Interceptor,
                              public std::enable_shared_from_this<ParameterSubstitution> {
 public:
  /// The calling thread's modes of this kind, innermost first.
  static std::vector<std::shared_ptr<ParameterSubstitution>> installed();

  /// The tensors after substitution, or nothing if no mode replaces any of them.
  static std::optional<Tensors> in_place_of(const Tensors& tensors);

  virtual bool replaces(const Tensor& tensor) const = 0;

  bool keeps(const Operator& /*op*/, Arguments /*arguments*/) const final { return true; }
};

}  // namespace taper::detail

#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "taper/core/tensor/dispatch.h"

namespace taper::detail {

/// A mode in the Override slot that gives operators other tensors in place of certain ones, as a
/// gathered parameter takes the place of its shard. Custom Functions get the stand-ins too, and a
/// checkpoint runs its function again under the same modes.
class ParameterSubstitution : public Interceptor,
                              public std::enable_shared_from_this<ParameterSubstitution> {
 public:
  /// The calling thread's, innermost first.
  static std::vector<std::shared_ptr<ParameterSubstitution>> installed();

  /// Nothing if no mode replaces any of the tensors.
  static std::optional<Tensors> in_place_of(const Tensors& tensors);

  virtual bool replaces(const Tensor& tensor) const = 0;

  bool keeps(const Operator& /*op*/, Arguments /*arguments*/) const final { return true; }
};

}  // namespace taper::detail

#pragma once

// One description for the five collectives, which share their rules.

#include <memory>

#include "taper/core/tensor/operator.h"
#include "taper/distributed/collectives.h"

namespace taper::detail {

/// Those that cut or join a tensor do so along its first dimension.
struct Collective {
  enum class Kind : uint8_t { AllReduce, AllGather, ReduceScatter, Broadcast, AllToAll };

  Kind kind = Kind::AllReduce;
  distributed::Group group;
  distributed::ReduceOp op = distributed::ReduceOp::Sum;
  int64_t root = 0;
  /// What the tensor is, where equal sizes would not show that ranks mean different things.
  std::string subject;

  std::string_view name() const;
  bool reduces() const { return kind == Kind::AllReduce || kind == Kind::ReduceScatter; }
};

/// Makes the call: pending in eager mode, and with its `wait_tensor` in a trace.
Tensor launch(const Collective& collective, const Tensor& x);

/// Begins to fill `result` from `input`. Both are real and contiguous. In exchange.cpp.
std::unique_ptr<Work> start_exchange(const Collective& collective, const Tensor& input,
                                     const Tensor& result);

/// Lets graphs find the operators by name.
void register_collectives();

}  // namespace taper::detail

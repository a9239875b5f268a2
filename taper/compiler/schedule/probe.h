#pragma once

#include <algorithm>
#include <vector>

#include "taper/compiler/schedule/loop_body.h"

namespace taper::detail::schedule {

/// Runs one node's lowering to see what it loads and what its own arithmetic costs.
class Probe final : public LoopBody {
 public:
  struct Load {
    Tensor tensor;
    Index at;
  };

  loop::Expr load(const Tensor& tensor, const Index& at) override {
    const auto found = std::ranges::find_if(loads_, [&](const Load& earlier) {
      return key_of(earlier.tensor) == key_of(tensor) && identical(earlier.at, at);
    });
    const auto number = static_cast<int32_t>(found - loads_.begin());
    if (found == loads_.end()) loads_.push_back({tensor, at});
    return builder().load(number, type_of(tensor).dtype, 0);
  }

  const std::vector<Load>& loads() const { return loads_; }

  int arithmetic_cost() {
    int cost = 0;
    for (const loop::Instruction& instruction : builder().code()) {
      if (instruction.op != loop::Op::Load) cost += cost_of(instruction);
    }
    return cost;
  }

 private:
  std::vector<Load> loads_;
};

}  // namespace taper::detail::schedule

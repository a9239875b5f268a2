#include "taper/runtime/outside_history.h"

#include "taper/autograd/engine.h"
#include "taper/autograd/history.h"
#include "taper/core/base/fail.h"

namespace taper::detail::runtime {

void OutsideHistory::check(std::span<const Tensor> reals) const {
  if (cut.empty()) return;
  Edges edges;
  for (const size_t input : targets) edges.push_back(history(reals[input]));
  for (const size_t input : cut) {
    if (!leads_to(history(reals[input]), edges)) continue;
    fail<TraceError>(
        "grad() inside a compiled function would have to follow history made outside it, from one "
        "of its inputs to another. Compute that input inside the function.");
  }
}

}  // namespace taper::detail::runtime

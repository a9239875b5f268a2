#pragma once

#include <map>
#include <string>

#include "taper/core/base/export.h"
#include "taper/core/tensor/modes.h"

TAPER_API_BEGIN

namespace taper {

/// While it lives, counts this thread's floating-point operations in matmuls, convolutions and
/// attention, forward and backward, by PyTorch's formulas: a multiply-add is two.
class FlopCounter {
 public:
  FlopCounter();

  int64_t total() const;

  /// Under "matmul", "convolution" and "attention".
  const std::map<std::string, int64_t>& by_operator() const { return counts_; }

 private:
  std::map<std::string, int64_t> counts_;
  DispatchMode mode_;
};

}  // namespace taper

TAPER_API_END

#pragma once

// The softmax between attention's two matmuls, and its gradient, on a block of scores that fits a
// cache.

#include <memory>
#include <vector>

#include "taper/backends/cpu/codegen/kernel_compiler.h"
#include "taper/backends/cpu/matmul/matrix.h"

namespace taper::detail::cpu {

/// Row-major blocks of equal size. `scores` and `gradient` also have equal strides.
struct ScoreBlock {
  Matrix scores;
  Matrix bias;
  Matrix gradient;
  /// The last column that the first row sees. Each later row sees one more.
  int64_t diagonal = 0;
  double scale = 1;
};

class AttentionRows {
 public:
  enum class Pass : bool { Forward, Backward };

  AttentionRows(DType dtype, bool has_bias, Pass pass);

  /// Turns the scores into weights. The backward pass also turns the weights' gradient into the
  /// scores'.
  void run(const ScoreBlock& block) const;

 private:
  using Stages = std::vector<std::shared_ptr<const MachineCode>>;

  int64_t item_;
  std::shared_ptr<const Stages> stages_;
};

}  // namespace taper::detail::cpu

#pragma once

// Single matmuls by oneDNN. A kernel that it makes for given sizes costs a millisecond and much
// memory, so most calls use the kernels that serve every size.

#include "taper/backends/cpu/matmul/matrix.h"
#include "taper/core/base/dtype.h"

namespace taper::detail::cpu {

/// Whether oneDNN has generated code for this dtype on this CPU.
bool has_fast_gemm(DType dtype);

/// `c = a @ b`, where `c` is row-major, and `a` and `b` each have contiguous rows or columns. No
/// size is zero. With one thread, it may run inside a task.
void gemm(DType dtype, const Matrix& a, const Matrix& b, const Matrix& c, int threads);

}  // namespace taper::detail::cpu

#pragma once

// The part of cuBLASLt that Taper uses, declared after cublasLt.h so that the build needs no CUDA.
// It is the same in versions 12 and 13. A test compares it with the installed header.

#include <array>
#include <cstddef>
#include <cstdint>

#include "taper/backends/cuda/driver.h"

namespace taper::detail::cuda::cublas {

// NOLINTBEGIN(performance-enum-size)
enum class DataType : int { Float32 = 0, Float64 = 1, Float16 = 2, BFloat16 = 14 };
enum class ComputeType : int { Float32 = 68, Float64 = 70, TensorFloat32 = 77 };
enum class Operation : int32_t { None = 0, Transpose = 1 };
enum class ReductionScheme : uint32_t { InComputeType = 2 };

enum class MatmulAttribute : int { TransposeA = 3, TransposeB = 4 };   // Operation
enum class LayoutAttribute : int { BatchCount = 5, BatchStride = 6 };  // int32_t, int64_t
enum class PreferenceAttribute : int {
  MaxWorkspaceBytes = 1,  // uint64_t
  ReductionSchemes = 3,   // uint32_t, as are the rest
  AlignmentA = 5,
  AlignmentB = 6,
  AlignmentC = 7,
  AlignmentD = 8,
};
// NOLINTEND(performance-enum-size)

using Algorithm = std::array<uint64_t, 8>;

struct Heuristic {
  Algorithm algorithm = {};
  size_t workspace_bytes = 0;
  int status = 0;
  float waves = 0;
  std::array<int, 4> reserved = {};
};

/// Entry points, which return zero for success. Handles and descriptors are `void*`.
struct Api {
  int (*create)(void** handle);
  const char* (*status_name)(int);

  int (*create_matmul)(void**, ComputeType, DataType of_scales);
  int (*set_matmul)(void*, MatmulAttribute, const void* value, size_t bytes);
  int (*destroy_matmul)(void*);

  /// Column-major.
  int (*create_layout)(void**, DataType, uint64_t rows, uint64_t columns, int64_t column_stride);
  int (*set_layout)(void*, LayoutAttribute, const void* value, size_t bytes);
  int (*destroy_layout)(void*);

  int (*create_preference)(void**);
  int (*set_preference)(void*, PreferenceAttribute, const void* value, size_t bytes);
  int (*destroy_preference)(void*);

  int (*get_heuristic)(void* handle, void* matmul, void* a, void* b, void* c, void* d,
                       void* preference, int wanted, Heuristic* results, int* found);
  /// `d = alpha * a @ b + beta * c`
  int (*matmul)(void* handle, void* matmul, const void* alpha, const void* a, void* a_layout,
                const void* b, void* b_layout, const void* beta, const void* c, void* c_layout,
                void* d, void* d_layout, const Algorithm*, void* workspace, size_t workspace_bytes,
                StreamHandle);
};

}  // namespace taper::detail::cuda::cublas

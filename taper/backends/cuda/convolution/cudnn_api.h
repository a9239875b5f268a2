#pragma once

// The part of cuDNN 9 that Taper uses, declared after cudnn.h so that the build needs no CUDA. A
// test compares it with the installed header.

#include <cstddef>

#include "taper/backends/cuda/driver.h"

namespace taper::detail::cuda::cudnn {

// NOLINTBEGIN(performance-enum-size)
enum class DataType : int { Float32 = 0, Float64 = 1, Float16 = 2, BFloat16 = 9 };
enum class Format : int { ChannelsFirst = 0, ChannelsLast = 1 };
enum class Mode : int { CrossCorrelation = 1 };
/// The default allows TF32.
enum class Math : int { Default = 0, TensorCores = 1, MultiplyAdd = 3 };

/// The first two of each part's algorithms, which compute the sums as they are written.
enum class Algorithm : int {
  /// Needs no workspace. For a gradient it adds atomically, in an order that varies.
  Plain = 0,
  Repeatable = 1,
};
// NOLINTEND(performance-enum-size)

/// The functions for one part. The operands are `x` and `w` for the output `y`, `w` and `dy` for
/// the input's gradient, and `x` and `dy` for the weight's.
struct PartApi {
  int (*workspace_bytes)(void* handle, void* a, void* b, void* convolution, void* result, Algorithm,
                         size_t* bytes);
  int (*run)(void* handle, const void* alpha, void* a_layout, const void* a, void* b_layout,
             const void* b, void* convolution, Algorithm, void* workspace, size_t workspace_bytes,
             const void* beta, void* result_layout, void* result);
};

/// Entry points, which return zero for success. Handles and descriptors are `void*`.
struct Api {
  int (*create)(void** handle);
  int (*set_stream)(void* handle, StreamHandle);
  const char* (*error_string)(int);
  size_t (*cuda_version)();

  int (*create_tensor)(void**);
  int (*set_tensor)(void*, DataType, int rank, const int* sizes, const int* strides);
  int (*destroy_tensor)(void*);

  int (*create_filter)(void**);
  /// The sizes are [filters, channels, kernel...] in either format.
  int (*set_filter)(void*, DataType, Format, int rank, const int* sizes);
  int (*destroy_filter)(void*);

  int (*create_convolution)(void**);
  int (*set_convolution)(void*, int rank, const int* padding, const int* stride,
                         const int* dilation, Mode, DataType of_sums);
  int (*set_groups)(void*, int);
  int (*set_math)(void*, Math);
  int (*destroy_convolution)(void*);

  PartApi input;
  PartApi weight;
  PartApi output;
};

}  // namespace taper::detail::cuda::cudnn

#ifndef TAPER_C_API_H
#define TAPER_C_API_H

// Runs and differentiates models from `torch.export` on the caller's own arrays. This header is
// C99, and api.f90 beside it is the same for Fortran. See docs/c-api.md.

// NOLINTBEGIN(modernize-*,readability-identifier-naming): these checks ask for C++.

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// What a call returns. Later versions may add errors.
typedef enum taper_status {
  TAPER_OK = 0,
  /// A null pointer, a wrong count, or any other bad argument.
  TAPER_ERROR_VALUE = 1,
  /// Sizes that the model does not take, or too little room for a result.
  TAPER_ERROR_SHAPE = 2,
  TAPER_ERROR_DTYPE = 3,
  /// The model read an index that is out of range.
  TAPER_ERROR_INDEX = 4,
  /// A gradient that cannot be computed.
  TAPER_ERROR_AUTOGRAD = 5,
  /// A file that cannot be read, or a model that Taper does not support.
  TAPER_ERROR_IO = 6,
  TAPER_ERROR_OUT_OF_MEMORY = 7,
  TAPER_ERROR_OTHER = 8,
  /// No usable GPU, or a failure of its driver.
  TAPER_ERROR_DEVICE = 9
} taper_status;

/// Zero is no dtype, so that a field which was left out is an error.
enum taper_dtype {
  TAPER_BOOL = 1,
  TAPER_UINT8 = 2,
  TAPER_INT8 = 3,
  TAPER_INT16 = 4,
  TAPER_INT32 = 5,
  TAPER_INT64 = 6,
  TAPER_FLOAT16 = 7,
  TAPER_BFLOAT16 = 8,
  TAPER_FLOAT32 = 9,
  TAPER_FLOAT64 = 10,
  TAPER_COMPLEX64 = 11,
  TAPER_COMPLEX128 = 12,
  TAPER_UINT16 = 13,
  TAPER_UINT32 = 14,
  TAPER_UINT64 = 15,
  TAPER_FLOAT8_E4M3FN = 16,
  TAPER_FLOAT8_E5M2 = 17,
  TAPER_FLOAT8_E4M3FNUZ = 18,
  TAPER_FLOAT8_E5M2FNUZ = 19,
  TAPER_FLOAT8_E8M0FNU = 20
};

enum { TAPER_MAX_RANK = 16 };

enum taper_device { TAPER_CPU = 0, TAPER_CUDA = 1 };

/// Elements without gaps, in row-major order. They are not copied, so a model that writes to its
/// argument writes to them.
typedef struct taper_array {
  void* data;
  int32_t dtype;
  int32_t rank;
  int64_t sizes[TAPER_MAX_RANK];
} taper_array;

/// Room for a result, in row-major order. With a null `data`, the elements are not wanted.
typedef struct taper_result {
  void* data;
  /// Must be that of the result.
  int32_t dtype;
  /// How many elements `data` has room for.
  int64_t capacity;
  /// Set by the call. The rank is -1 where there is no tensor.
  int32_t rank;
  int64_t sizes[TAPER_MAX_RANK];
} taper_result;

/// Threads may run and differentiate one model at the same time, unless it updates its buffers.
typedef struct taper_model taper_model;

/// Loads a `.pt2` file. On an error, `*model` is null.
taper_status taper_load(const char* path, taper_model** model);
/// Does nothing for a null pointer.
void taper_free(taper_model* model);

/// Moves the model to a `taper_device`, while no other thread uses it. Arrays stay in the host's
/// memory, and each call copies them across. On an error, the model stays where it was.
taper_status taper_set_device(taper_model* model, int32_t device);

/// The model's arguments and results, flattened. A name lives as long as its model. A null model
/// has none, and an index that is out of range gives a null pointer.
int32_t taper_input_count(const taper_model* model);
int32_t taper_output_count(const taper_model* model);
const char* taper_input_name(const taper_model* model, int32_t index);
const char* taper_output_name(const taper_model* model, int32_t index);

/// Runs the model, which is compiled on the first call. A result may share memory with an input.
/// No result's elements are written unless the call succeeds.
taper_status taper_run(taper_model* model, const taper_array* inputs, int32_t input_count,
                       taper_result* outputs, int32_t output_count);

/// The same, and differentiates with respect to each input whose entry in `gradients` has `data`.
///
/// What is differentiated is the sum of the first output if `seeds` is null. Otherwise there is a
/// seed for each output, and it is the sum of `seeds[i] * outputs[i]` over the seeds with `data`.
taper_status taper_grad(taper_model* model, const taper_array* inputs, int32_t input_count,
                        taper_result* outputs, int32_t output_count, taper_result* gradients,
                        const taper_array* seeds);

/// Sets how many threads each call may use, for the whole process.
taper_status taper_set_num_threads(int32_t count);

/// The message of this thread's latest error, or "" before the first. It lives until the next.
const char* taper_last_error(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-*,readability-identifier-naming)

#endif

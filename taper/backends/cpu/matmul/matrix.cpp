#include "taper/backends/cpu/matmul/matrix.h"

#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cpu {
namespace {

bool has_runs_along(const TensorType& type, int64_t inner, int64_t outer) {
  if (identical(type.sizes[inner], 1)) {
    return identical(type.sizes[outer], 1) || identical(type.strides[outer], 1);
  }
  return identical(type.strides[inner], 1) &&
         (identical(type.sizes[outer], 1) || always(type.strides[outer] >= type.sizes[inner]));
}

}  // namespace

int64_t matrix_count(const TensorType& type) {
  int64_t count = 1;
  for (int64_t dim = 0; dim < type.dim() - 2; ++dim) count *= type.sizes[dim].value();
  return count;
}

Matrix matrix_at(const RawTensor& tensor, int64_t position) {
  const TensorType& type = tensor.type;
  const int64_t rows = type.dim() - 2;
  int64_t place = 0;
  for (int64_t dim = rows - 1; dim >= 0 && position > 0; --dim) {
    const int64_t size = type.sizes[dim].value();
    place += position % size * type.strides[dim].value();
    position /= size;
  }
  const int64_t item = itemsize(type.dtype);
  return {tensor.data + (place * item), type.sizes[rows].value(), type.sizes.back().value(),
          type.strides[rows].value() * item, type.strides.back().value() * item};
}

bool consists_of_runs(const TensorType& type) {
  const int64_t last = type.dim() - 1;
  return has_runs_along(type, last, last - 1) || has_runs_along(type, last - 1, last);
}

bool has_contiguous_rows(const TensorType& type) {
  return identical(type.strides.back(), 1) || identical(type.sizes.back(), 1);
}

}  // namespace taper::detail::cpu

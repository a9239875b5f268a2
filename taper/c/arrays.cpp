#include "taper/c/arrays.h"

#include <cstring>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail::c {

std::string format_as(const Place& place) {
  return fmt::format("the {} {:?}", place.role, place.name);
}

namespace {

DType dtype_from(int32_t code, const Place& place) {
  switch (code) {
    case TAPER_BOOL: return DType::Bool;
    case TAPER_UINT8: return DType::UInt8;
    case TAPER_INT8: return DType::Int8;
    case TAPER_INT16: return DType::Int16;
    case TAPER_INT32: return DType::Int32;
    case TAPER_INT64: return DType::Int64;
    case TAPER_FLOAT16: return DType::Float16;
    case TAPER_BFLOAT16: return DType::BFloat16;
    case TAPER_FLOAT32: return DType::Float32;
    case TAPER_FLOAT64: return DType::Float64;
    case TAPER_COMPLEX64: return DType::Complex64;
    case TAPER_COMPLEX128: return DType::Complex128;
    case TAPER_UINT16: return DType::UInt16;
    case TAPER_UINT32: return DType::UInt32;
    case TAPER_UINT64: return DType::UInt64;
    case TAPER_FLOAT8_E4M3FN: return DType::Float8E4M3FN;
    case TAPER_FLOAT8_E5M2: return DType::Float8E5M2;
    case TAPER_FLOAT8_E4M3FNUZ: return DType::Float8E4M3FNUZ;
    case TAPER_FLOAT8_E5M2FNUZ: return DType::Float8E5M2FNUZ;
    case TAPER_FLOAT8_E8M0FNU: return DType::Float8E8M0FNU;
    default:
      fail<DTypeError>("{} has the dtype {}. Set it to a constant such as TAPER_FLOAT64.", place,
                       code);
  }
}

void report_sizes(const Delivery& delivery) {
  const auto& [tensor, result, place] = delivery;
  result->rank = -1;
  if (!tensor.defined()) return;
  if (tensor.dim() > TAPER_MAX_RANK) {
    fail<ShapeError>("{} has {} dimensions, but the C API carries at most {}.", place, tensor.dim(),
                     +TAPER_MAX_RANK);
  }
  result->rank = static_cast<int32_t>(tensor.dim());
  for (int32_t d = 0; d < result->rank; ++d) result->sizes[d] = tensor.size(d).value();
}

void check_room(const Delivery& delivery) {
  const auto& [tensor, result, place] = delivery;
  const DType dtype = dtype_from(result->dtype, place);
  if (dtype != tensor.dtype()) {
    fail<DTypeError>("{} is {}, but the room for it is {}.", place, tensor.dtype(), dtype);
  }
  if (tensor.numel().value() > result->capacity) {
    fail<ShapeError>("{} has the sizes {}, but the room for it has a capacity of {} elements.",
                     place, tensor.sizes(), result->capacity);
  }
}

bool is_wanted(const Delivery& delivery) {
  return delivery.tensor.defined() && delivery.result->data != nullptr;
}

}  // namespace

Tensor borrow(const taper_array& array, const Place& place) {
  const DType dtype = dtype_from(array.dtype, place);
  if (array.rank < 0 || array.rank > TAPER_MAX_RANK) {
    fail<ShapeError>("{} has the rank {}, which must be from 0 to {}.", place, array.rank,
                     +TAPER_MAX_RANK);
  }
  try {
    return from_blob(array.data, Shape(array.sizes, array.sizes + array.rank), dtype);
  } catch (Error& error) {
    error.set_operator(format_as(place));
    throw;
  }
}

void deliver(std::span<Delivery> deliveries) {
  for (const Delivery& delivery : deliveries) report_sizes(delivery);
  for (Delivery& delivery : deliveries) {
    if (!is_wanted(delivery)) continue;
    check_room(delivery);
    Tensor& tensor = delivery.tensor;
    // A view of the caller's memory could be overwritten by an earlier result.
    if (!tensor.is_contiguous() || tensor.impl().storage->is_borrowed ||
        type_of(tensor).is_conjugate) {
      tensor = tensor.clone(MemoryFormat::Contiguous);
    }
  }
  for (const Delivery& delivery : deliveries) {
    if (!is_wanted(delivery)) continue;
    const Tensor& tensor = delivery.tensor;
    const int64_t bytes = tensor.numel().value() * itemsize(tensor.dtype());
    if (bytes > 0) std::memcpy(delivery.result->data, tensor.data_ptr(), bytes);
  }
}

}  // namespace taper::detail::c

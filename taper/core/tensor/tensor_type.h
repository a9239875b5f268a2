#pragma once

#include <string>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

namespace taper::detail {

/// Everything about a tensor but its values. Strides and offset count elements.
struct TensorType {
  DType dtype = DType::Float32;
  Shape sizes;
  Shape strides;
  SymInt offset;
  /// Shape rules need not set it: dispatch puts results on the device of the call.
  Device device = Device::Cpu;
  /// The memory holds the imaginary parts negated: PyTorch's conjugate bit for a complex tensor,
  /// and its negative bit for a real one. No shape rule or graph sees it; see emulation.h.
  bool is_conjugate = false;

  int64_t dim() const { return static_cast<int64_t>(sizes.size()); }
};

using TensorTypes = SmallVector<TensorType, 1>;

inline constexpr int64_t max_rank = 64;

/// Turns a dimension in [-rank, rank) into one in [0, rank), or throws IndexError. A tensor
/// without dimensions takes 0 and -1.
TAPER_API int64_t wrap_dim(int64_t dim, int64_t rank);
/// Wraps each dimension, keeps the order, and refuses repeats.
Dims wrap_dims(const Dims& dims, int64_t rank);

/// Throws ShapeError for a negative size or too many dimensions.
void check_sizes(const Shape& sizes);

/// Throws ShapeError, naming both, if the shapes do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// The type of a fresh tensor whose dimensions lie in memory in `order`, outermost first.
TAPER_API TensorType dense_type(DType dtype, const Shape& sizes, const Dims& order);
TAPER_API TensorType contiguous_type(DType dtype, const Shape& sizes);
/// The type on another device, or at offset zero.
TensorType on_device(TensorType type, Device device);
TensorType without_offset(TensorType type);
/// The type of what the memory holds.
TensorType without_conjugate(TensorType type);
/// The type with which loops see the same memory: pairs of floats in a further dimension for
/// complex numbers, and integers of the same size for any other dtype that is not native.
TensorType native_type(const TensorType& type);
/// The integer dtype with elements of that size.
DType integer_of_size(int64_t bytes);
/// The type of a copy of `source`.
TAPER_API TensorType type_like(const TensorType& source, DType dtype,
                               MemoryFormat format = MemoryFormat::Preserve);

/// The dimensions by falling stride. Ties and broadcast dimensions keep their logical order.
TAPER_API Dims memory_order(const TensorType& type);
/// The order in which PyTorch lays out an elementwise result of `rank` dimensions: the first
/// operand that tells two dimensions apart decides.
TAPER_API Dims memory_order(int64_t rank, const SmallVector<const TensorType*, 3>& operands);

bool is_contiguous(const TensorType& type, MemoryFormat format = MemoryFormat::Contiguous);
/// Whether the elements fill a block of memory, each place once.
bool is_dense(const TensorType& type);
/// False if no two elements share an address. True means only that they might.
TAPER_API bool may_overlap_itself(const TensorType& type);
/// How many elements lie from the first to the last, inclusive; zero if there are none.
TAPER_API SymInt span(const TensorType& type);

/// Whether the dtypes and layouts are equal for all values of their symbols.
TAPER_API bool identical(const TensorType& a, const TensorType& b);

/// As in "float32[2, 3]", with strides and offset unless they are those of a fresh tensor.
TAPER_API std::string to_string(const TensorType& type);

}  // namespace taper::detail

#include "taper/core/tensor/tensor_type.h"

#include <algorithm>
#include <numeric>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/shape_env.h"

namespace taper::detail {
namespace {

Dims logical_order(int64_t rank) {
  Dims order(rank, 0);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// Empty if the format does not apply to this rank.
std::optional<Dims> order_of(MemoryFormat format, int64_t rank) {
  if (format == MemoryFormat::ChannelsLast) {
    return rank == 4 ? std::optional(Dims{0, 2, 3, 1}) : std::nullopt;
  }
  if (format == MemoryFormat::ChannelsLast3d) {
    return rank == 5 ? std::optional(Dims{0, 2, 3, 4, 1}) : std::nullopt;
  }
  return logical_order(rank);
}

// These ask as one condition, so that no size is asked whether it is 0 or 1 if it need not be.
SymBool is_dense_in_order(const TensorType& type, const Dims& order) {
  SymBool is_dense = true;
  SymInt expected = 1;
  for (size_t k = order.size(); k-- > 0 && !always(~is_dense);) {
    const SymInt& size = type.sizes[order[k]];
    const SymBool follows = type.strides[order[k]] == expected;
    if (!always(follows)) is_dense = is_dense & (follows | (size == 1));
    expected *= size;
  }
  return always(is_dense) ? is_dense : is_dense | (numel(type.sizes) == 0);
}

SymBool is_dense_in_any_order(const TensorType& type) {
  const SymBool is_contiguous = is_dense_in_order(type, logical_order(type.dim()));
  return always(is_contiguous) ? is_contiguous
                               : is_contiguous | is_dense_in_order(type, memory_order(type));
}

/// A guard may have fixed a size at 1, far from its hint.
int64_t guarded_estimate(const SymInt& value) {
  const ShapeEnv* shapes = value.is_constant() ? nullptr : ShapeEnv::current();
  return estimate(shapes != nullptr ? shapes->simplify(value) : value);
}

/// The stride of a dimension with one element may be any, and need not keep its place among the
/// others once that size grows. Nor need a stride that an empty dimension makes 0. So only these
/// cases are guarded.
void guard_order_if_fragile(const TensorType& operand, int64_t outer, int64_t inner) {
  const auto is_single_for_now = [&](int64_t dim) {
    return !operand.sizes[dim].is_constant() && guarded_estimate(operand.sizes[dim]) <= 1;
  };
  if (ShapeEnv::current() == nullptr) return;
  if (!is_single_for_now(outer) && !is_single_for_now(inner) &&
      guarded_estimate(operand.strides[inner]) != 0)
    return;
  surely((operand.strides[outer] >= operand.strides[inner]) | (operand.sizes[outer] <= 1) |
         (operand.sizes[inner] <= 1) | (numel(operand.sizes) == 0));
}

/// Positive if `operand` lays dimension `a` outside `b`, negative if inside, zero if it cannot
/// tell.
int compare_dims(const TensorType& operand, int64_t rank, int64_t a, int64_t b) {
  a -= rank - operand.dim();
  b -= rank - operand.dim();
  if (a < 0 || b < 0) return 0;
  const SymInt& stride_a = operand.strides[a];
  const SymInt& stride_b = operand.strides[b];
  if (always(stride_a == 0) || always(stride_b == 0)) return 0;
  // A layout is only a preference, so it follows estimates.
  const int64_t estimate_a = guarded_estimate(stride_a);
  const int64_t estimate_b = guarded_estimate(stride_b);
  if (estimate_a != estimate_b) {
    const bool is_outside = estimate_a > estimate_b;
    guard_order_if_fragile(operand, is_outside ? a : b, is_outside ? b : a);
    return is_outside ? 1 : -1;
  }
  // Overlapping windows have equal strides. Ordering those by size would make one trace disagree
  // with eager mode at other sizes.
  const int64_t size_b = guarded_estimate(operand.sizes[b]);
  if (size_b > 1 || guarded_estimate(operand.sizes[a]) <= size_b) return 0;
  if (ShapeEnv::current() != nullptr && identical(stride_a, stride_b))
    surely(operand.sizes[b] <= 1);
  return 1;
}

/// Zero for a symbolic or empty type, or on overflow. Every new tensor takes this path.
int64_t constant_span(const TensorType& type) {
  int64_t span = 1;
  for (size_t d = 0; d < type.sizes.size(); ++d) {
    const SymInt& size = type.sizes[d];
    const SymInt& stride = type.strides[d];
    int64_t reach = 0;
    if (!size.is_constant() || !stride.is_constant() || size.value() <= 0 ||
        __builtin_mul_overflow(size.value() - 1, stride.value(), &reach) ||
        __builtin_add_overflow(span, reach, &span))
      return 0;
  }
  return span;
}

}  // namespace

int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  if (dim < -count || dim >= count) {
    fail<IndexError>("dimension {} is out of range for a tensor of {} dimensions; use {} to {}",
                     dim, rank, -count, count - 1);
  }
  return dim < 0 ? dim + count : dim;
}

Dims wrap_dims(const Dims& dims, int64_t rank) {
  Dims wrapped;
  for (const int64_t dim : dims) {
    const int64_t next = wrap_dim(dim, rank);
    if (std::count(wrapped.begin(), wrapped.end(), next) != 0) {
      fail<ValueError>("dimension {} appears twice in {}", next, dims);
    }
    wrapped.push_back(next);
  }
  return wrapped;
}

void check_sizes(const Shape& sizes) {
  if (std::ssize(sizes) > max_rank) {
    fail<ShapeError>("{} dimensions are more than the limit of {}", sizes.size(), max_rank);
  }
  for (const SymInt& size : sizes) {
    if (!expect(size >= 0)) fail<ShapeError>("sizes {} include a negative one", sizes);
  }
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const size_t lead = result.size() - shorter.size();
  for (size_t d = 0; d < shorter.size(); ++d) {
    SymInt& size = result[lead + d];
    if (always(shorter[d] == 1)) continue;
    if (always(size == 1)) {
      size = shorter[d];
    } else if (!surely(size == shorter[d]) && !broadcasts(shorter[d])) {
      if (!broadcasts(size) && !expect(size == shorter[d])) {
        fail<ShapeError>("sizes {} and {} do not broadcast: they differ at dimension {}", a, b,
                         lead + d);
      }
      // Of two equal sizes, one that does not depend on data is the more useful.
      if (broadcasts(size) || !depends_on_data(shorter[d])) size = shorter[d];
    }
  }
  return result;
}

TensorType dense_type(DType dtype, const Shape& sizes, const Dims& order) {
  TensorType type{dtype, sizes, Shape(sizes.size())};
  SymInt stride = 1;
  for (size_t k = order.size(); k-- > 0;) {
    const SymInt& size = sizes[order[k]];
    type.strides[order[k]] = stride;
    // Strides of an empty tensor mean nothing; a constant zero is skipped to match PyTorch's.
    if (!always(size == 0)) stride *= size;
  }
  return type;
}

TensorType contiguous_type(DType dtype, const Shape& sizes) {
  return dense_type(dtype, sizes, logical_order(std::ssize(sizes)));
}

TensorType on_device(TensorType type, Device device) {
  type.device = device;
  return type;
}

TensorType without_offset(TensorType type) {
  type.offset = 0;
  return type;
}

TensorType without_conjugate(TensorType type) {
  type.is_conjugate = false;
  return type;
}

TensorType native_type(const TensorType& type) {
  TensorType native = without_conjugate(type);
  if (is_complex(type.dtype)) {
    native.dtype = real_dtype(type.dtype);
    for (SymInt& stride : native.strides) stride *= 2;
    native.offset *= 2;
    native.sizes.push_back(2);
    native.strides.push_back(1);
  } else if (!is_native(type.dtype)) {
    native.dtype = integer_of_size(itemsize(type.dtype));
  }
  return native;
}

DType integer_of_size(int64_t bytes) {
  if (bytes == 1) return DType::UInt8;
  if (bytes == 2) return DType::Int16;
  return bytes == 4 ? DType::Int32 : DType::Int64;
}

TensorType type_like(const TensorType& source, DType dtype, MemoryFormat format) {
  if (format == MemoryFormat::Preserve) {
    // Where only the sizes decide, both answers put the elements in the same places.
    if (is_implied(is_dense_in_any_order(source)))
      return {dtype, source.sizes, source.strides, 0, source.device};
    return on_device(dense_type(dtype, source.sizes, memory_order(source)), source.device);
  }
  const std::optional<Dims> order = order_of(format, source.dim());
  if (!order) {
    fail<ShapeError>("this channels-last format needs {} dimensions, but the sizes are {}",
                     format == MemoryFormat::ChannelsLast ? 4 : 5, source.sizes);
  }
  return on_device(dense_type(dtype, source.sizes, *order), source.device);
}

Dims memory_order(const TensorType& type) { return memory_order(type.dim(), {&type}); }

Dims memory_order(int64_t rank, const SmallVector<const TensorType*, 3>& operands) {
  const auto is_single = [&](const TensorType* operand, int64_t dim) {
    dim -= rank - operand->dim();
    return dim < 0 || is_implied(operand->sizes[dim] == 1);
  };
  const auto is_broadcast = [&](const TensorType* operand, int64_t dim) {
    return is_single(operand, dim) &&
           !std::ranges::all_of(operands, [&](auto* other) { return is_single(other, dim); });
  };
  const auto compare = [&](int64_t a, int64_t b) {
    for (const TensorType* operand : operands) {
      if (is_broadcast(operand, a) || is_broadcast(operand, b)) continue;
      if (const int order = compare_dims(*operand, rank, a, b); order != 0) return order;
    }
    return 0;
  };
  // An insertion sort from the inside out, because dimensions may be incomparable: those are
  // stepped over and keep their place.
  Dims order = logical_order(rank);
  for (int64_t next = rank - 2; next >= 0; --next) {
    int64_t moving = next;
    for (int64_t inner = next + 1; inner < rank; ++inner) {
      const int inner_lies_outside = compare(order[inner], order[moving]);
      if (inner_lies_outside < 0) break;
      if (inner_lies_outside > 0) std::swap(order[inner], order[std::exchange(moving, inner)]);
    }
  }
  return order;
}

bool is_contiguous(const TensorType& type, MemoryFormat format) {
  const std::optional<Dims> order = order_of(format, type.dim());
  return order && surely(is_dense_in_order(type, *order));
}

bool is_dense(const TensorType& type) { return surely(is_dense_in_any_order(type)); }

bool may_overlap_itself(const TensorType& type) {
  const SymBool is_dense = is_dense_in_any_order(type);
  if (always(is_dense)) return false;
  const Dims order = memory_order(type);
  SymBool steps_too_short = false;
  SymInt reach = 0;
  for (size_t k = order.size(); k-- > 0;) {
    const SymInt& size = type.sizes[order[k]];
    const SymInt& stride = type.strides[order[k]];
    steps_too_short = steps_too_short | ((size > 1) & (stride <= reach));
    reach += (size - 1) * stride;
  }
  return !surely(~steps_too_short | is_dense);
}

SymInt span(const TensorType& type) {
  if (const int64_t known = constant_span(type); known != 0) return known;
  SymInt last = 0;
  SymInt nonempty = 1;
  for (size_t d = 0; d < type.sizes.size(); ++d) {
    last += (type.sizes[d] - 1) * type.strides[d];
    nonempty = min(nonempty, type.sizes[d]);
  }
  return (last + 1) * nonempty;
}

bool identical(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype && identical(a.sizes, b.sizes) && identical(a.strides, b.strides) &&
         identical(a.offset, b.offset) && a.is_conjugate == b.is_conjugate;
}

std::string to_string(const TensorType& type) {
  std::string text = fmt::format("{}{}", type.dtype, type.sizes);
  if (!identical(type.strides, contiguous_type(type.dtype, type.sizes).strides)) {
    text += fmt::format(" strides {}", type.strides);
  }
  if (type.offset.is_constant() && type.offset != 0) text += fmt::format(" at {}", type.offset);
  return text;
}

}  // namespace taper::detail

#pragma once

// What sorting and searching share: a tensor as a batch of rows, with a thread for each element.

#include "taper/backends/cuda/tiles/tile_builder.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cuda {

inline constexpr int element_warps = 4;
inline constexpr int elements_per_block = element_warps * warp_size;

/// Each row along the last dimension as a matrix of one column, so that it may have any stride.
inline RawTensor as_columns(RawTensor tensor) {
  do {
    tensor.type.sizes.emplace_back(1);
    tensor.type.strides.emplace_back(1);
  } while (tensor.type.dim() < 2);
  return tensor;
}

/// Whether a kernel could count the elements, for some values of the symbols.
inline bool may_be_counted(const Tensor& x) { return !always(x.numel() > max_extent); }

/// The element of a column, as a float64 or an int64.
inline Value* load_widest(TileBuilder& ir, const GlobalMatrix& column, const Int& position) {
  const DType dtype = column.dtype == DType::Bool ? DType::UInt8 : column.dtype;
  return ir.cast(ir.load(ir.from(column, position, 0).start, dtype), dtype,
                 is_floating(dtype) ? DType::Float64 : DType::Int64);
}

/// How many of `length` positions come before the first for which `is_before` fails. It probes the
/// positions that `std::partition_point` does.
inline Int partition_point(TileBuilder& ir, const Int& length,
                           llvm::function_ref<Value*(Int position)> is_before) {
  llvm::AllocaInst* first = ir.variable(ir.getInt32(0));
  llvm::AllocaInst* left = ir.variable(length.value(ir));
  ir.when(length > 0, [&] {
    ir.repeat([&] {
      const Int start(ir, ir.read(first));
      const Int count(ir, ir.read(left));
      const Int half = count / 2;
      Value* is_later = is_before(start + half);
      const Int rest = Int::select(is_later, count - half - 1, half);
      ir.CreateStore(Int::select(is_later, start + half + 1, start).value(ir), first);
      ir.CreateStore(rest.value(ir), left);
      return rest > 0;
    });
  });
  return {ir, ir.read(first)};
}

}  // namespace taper::detail::cuda

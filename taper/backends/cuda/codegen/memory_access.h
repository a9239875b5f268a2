#pragma once

// Loads and stores of the loop IR's types, in any address space. A bool is a byte there.

#include "taper/backends/cuda/codegen/gpu_builder.h"

namespace taper::detail::cuda {

/// An `offset` of 32 bits is not negative.
Value* element_address(GpuBuilder& ir, DType type, Value* buffer, Value* offset);

Value* load_element(GpuBuilder& ir, DType type, Value* address);
void store_element(GpuBuilder& ir, DType type, Value* address, Value* value);

/// Adjacent elements in one instruction. The address is a multiple of their total size, which is a
/// power of two up to 16 bytes.
llvm::SmallVector<Value*> load_elements(GpuBuilder& ir, DType type, Value* address, int count);
void store_elements(GpuBuilder& ir, DType type, Value* address, llvm::ArrayRef<Value*> values);

/// Replaces an element of 4 or 8 bytes by `op(element, value)`, atomically for the whole device.
void combine_atomically(GpuBuilder& ir, loop::Op op, DType type, Value* address, Value* value);

/// Stores the integer `value` if `expected` is there. Returns what was there.
Value* compare_and_swap(GpuBuilder& ir, Value* address, Value* expected, Value* value);

}  // namespace taper::detail::cuda

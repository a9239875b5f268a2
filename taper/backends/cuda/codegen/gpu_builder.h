#pragma once

#include <string_view>

#include "taper/backends/cpu/codegen/vector_builder.h"

namespace taper::detail::cuda {

using llvm::Value;

inline constexpr int warp_size = 32;

/// The values are LLVM's.
enum AddressSpace : uint8_t { GlobalSpace = 1, SharedSpace = 3 };

/// Adds an entry whose blocks have at most `threads` threads.
llvm::Function& declare_kernel(llvm::Module& module, std::string_view name,
                               llvm::ArrayRef<llvm::Type*> parameters, int threads);

/// The CPU's builder on scalars, so that the arithmetic has one definition, with a GPU's threads.
class GpuBuilder : public cpu::VectorBuilder {
 public:
  /// Starts the body of `function`.
  explicit GpuBuilder(llvm::Function& function);

  /// These follow the interpreter. The rarer math functions come from libdevice.
  Value* arithmetic(loop::Op op, DType type, Value* a, Value* b = nullptr);
  Value* cast(Value* value, DType from, DType to);

  // Along x, as int32.
  Value* thread_index();
  Value* block_index();
  Value* block_count();

  /// Every thread of the block, or of the warp, must get here.
  void sync_block();
  void sync_warp();

  /// The value in the lane whose number differs in the bits of `mask`. All lanes must get here.
  Value* shuffle_xor(Value* value, int mask);
  /// The value `distance` lanes below, or the lane's own if there is none.
  Value* shuffle_up(Value* value, int distance);
  Value* shuffle_from(Value* value, int lane);

  /// New shared memory, aligned to 16 bytes.
  Value* shared_memory(int64_t bytes);

 private:
  Value* shuffle(llvm::Intrinsic::ID kind, Value* value, int operand, int limit);
  Value* call_libdevice(loop::Op op, DType type, llvm::ArrayRef<Value*> operands);
};

/// Combines the values pairwise, which keeps both the rounding error and the chain short.
Value* fold(GpuBuilder& ir, loop::Op op, DType type, llvm::ArrayRef<Value*> values);

}  // namespace taper::detail::cuda

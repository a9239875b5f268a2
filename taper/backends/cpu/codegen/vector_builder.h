#pragma once

#include <llvm/IR/IRBuilder.h>

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/core/base/dtype.h"
#include "taper/core/loop/kernel.h"

namespace taper::detail::cpu {

namespace Intrinsic = llvm::Intrinsic;  // NOLINT(readability-identifier-naming)
using llvm::Value;

/// The number of lanes: 1 for a scalar, which stands for the same value in every lane.
int width_of(const Value* value);

/// The values are LLVM's.
enum class Cache : uint8_t { First = 3, Second = 2 };

/// LLVM's builder, with lanes and structured control flow. A bool is an i1, and a 16-bit float is
/// its bits.
class VectorBuilder : public llvm::IRBuilder<> {
 public:
  /// Starts the body of `function`.
  VectorBuilder(llvm::Function& function, const Isa& isa);

  const Isa& isa() const { return isa_; }

  llvm::Type* type_of(DType dtype, int width = 1);
  Value* int64(int64_t number) { return getInt64(static_cast<uint64_t>(number)); }
  /// A constant with the type and width of `other`.
  static Value* like(const Value* other, double number);
  /// 0, 1, 2, ...
  Value* lane_numbers(DType dtype, int width);
  /// A mask of the lanes below the int64 `count`, which is not negative.
  Value* first_lanes(Value* count, int width);
  /// Fused wherever the instruction set allows. Never llvm.fmuladd, which may fuse in one kernel
  /// and not in another.
  Value* multiply_add(Value* a, Value* b, Value* c);

  Value* broadcast(Value* value, int width);
  /// Broadcasts scalars to the width of any vector among them.
  void unify(std::initializer_list<Value**> values);
  Value* slice(Value* vector, int first, int width);
  /// Swaps the rows and the columns of a square, whose rows are vectors of at least 16 bytes.
  void transpose(llvm::MutableArrayRef<Value*> rows);
  /// Whether any lane is true.
  Value* any(Value* condition);

  /// Any address will do.
  void prefetch(Value* place, Cache cache = Cache::First);

  /// Stores a vector past the caches, if it starts at a multiple of its size or a register's.
  void stream(Value* vector, Value* place, llvm::Align alignment);
  /// Other threads see streamed stores only after a fence. Puts one before each return.
  void fence_returns();

  /// Applies `function`, which takes full registers, to operands of any one width.
  Value* per_register(llvm::ArrayRef<Value*> operands,
                      llvm::function_ref<Value*(llvm::ArrayRef<Value*>)> function);

  /// A mutable variable, which later moves to registers.
  llvm::AllocaInst* variable(Value* initial);
  Value* read(llvm::AllocaInst* variable);

  enum class Odds : uint8_t { Unknown, Rare };
  void when(Value* condition, llvm::function_ref<void()> body, Odds odds = Odds::Unknown);
  /// Runs `body` until it returns false.
  void repeat(llvm::function_ref<Value*()> body);
  /// Runs `body` for begin, begin + step, ... below `end`. Requires that `begin < end`.
  void loop(Value* begin, Value* end, int64_t step, llvm::function_ref<void(Value*)> body);
  /// Returns from the function if `condition` holds, after `epilogue`.
  void return_if(Value* condition, llvm::function_ref<void()> epilogue = {});

 private:
  llvm::BasicBlock* new_block();

  llvm::Function& function_;
  Isa isa_;
};

// In vector_arithmetic.cpp. These follow the interpreter exactly.

/// Applies arithmetic `op` to operands of `type`. A unary one has no `b`.
Value* emit_arithmetic(VectorBuilder& ir, loop::Op op, DType type, Value* a, Value* b = nullptr);
Value* emit_cast(VectorBuilder& ir, Value* value, DType from, DType to);

// In vector_math.cpp.

/// Applies a transcendental function. Each lane's result depends on that lane alone.
Value* emit_math(VectorBuilder& ir, loop::Op op, DType type, Value* a, Value* b);

}  // namespace taper::detail::cpu

#pragma once

// What a block of a generated routine does together: it streams tiles of matrices into shared
// memory. warp_tile.h multiplies them.

#include <bit>

#include "taper/backends/cuda/codegen/gpu_builder.h"
#include "taper/backends/cuda/tiles/tile_kernel.h"

namespace taper::detail::cuda {

/// An integer in a kernel, so that formulas read as such. The narrower of two is widened.
class Int {
 public:
  Int(GpuBuilder& ir, Value* value) : ir_(&ir), value_(value) {}
  Int(int constant) : constant_(constant) {}

  Value* value(GpuBuilder& ir) const { return ir_ != nullptr ? value_ : ir.getInt32(constant_); }
  Int wide() const { return {*ir_, ir_->CreateSExt(value_, ir_->getInt64Ty())}; }
  Int narrow() const { return {*ir_, ir_->CreateTrunc(value_, ir_->getInt32Ty())}; }

  // One operand must be a value. Those of a division must not be negative.
  friend Int operator+(const Int& a, const Int& b) { return apply(Op::Add, a, b); }
  friend Int operator-(const Int& a, const Int& b) { return apply(Op::Sub, a, b); }
  friend Int operator*(const Int& a, const Int& b) { return apply(Op::Mul, a, b); }
  friend Int operator/(const Int& a, const Int& b) { return apply(Op::UDiv, a, b); }
  friend Int operator%(const Int& a, const Int& b) { return apply(Op::URem, a, b); }
  friend Value* operator<(const Int& a, const Int& b) { return less(a, b); }
  friend Value* operator>(const Int& a, const Int& b) { return less(b, a); }

  static Int select(Value* condition, const Int& a, const Int& b);
  static Int min(const Int& a, const Int& b) { return select(a < b, a, b); }
  static Int max(const Int& a, const Int& b) { return select(a < b, b, a); }

 private:
  using Op = llvm::Instruction::BinaryOps;
  struct Operands;

  static Operands unify(const Int& a, const Int& b);
  static Int apply(Op op, const Int& a, const Int& b);
  static Value* less(const Int& a, const Int& b);

  GpuBuilder* ir_ = nullptr;
  Value* value_ = nullptr;
  int constant_ = 0;
};

/// Strides count bytes. Either the rows or the columns are runs of neighbouring elements.
struct SharedMatrix {
  Value* start = nullptr;
  DType dtype = DType::Float32;
  int rows = 0;
  int columns = 0;
  int row_stride = 0;
  int column_stride = 0;

  SharedMatrix transposed() const {
    return {start, dtype, columns, rows, column_stride, row_stride};
  }
  bool is_row_major() const { return column_stride < row_stride; }
};

/// A row-major matrix in global memory. A tile that starts here may reach past its end.
struct GlobalMatrix {
  Value* start;
  DType dtype;
  Int rows;
  Int columns;
  Int row_stride;  // In bytes, as an int64.
  /// Whether each row starts at a multiple of `vector_bytes`.
  bool is_aligned;
};

class TileBuilder : public GpuBuilder {
 public:
  TileBuilder(llvm::Function& function, DType dtype, int warps, int64_t shared_bytes);

  DType dtype() const { return dtype_; }
  /// Of sums.
  DType wide_dtype() const { return compute_dtype(dtype_); }

  template <template <class> class Arguments>
  Arguments<Value*> arguments() {
    std::array<Value*, sizeof(Arguments<int64_t>) / sizeof(int64_t)> words{};
    for (unsigned i = 0; i < words.size(); ++i) words[i] = CreateExtractValue(parameter_, i);
    return std::bit_cast<Arguments<Value*>>(words);
  }

  Int int32(Value* word) { return Int(*this, word).narrow(); }
  Int block() { return {*this, block_index()}; }
  Int thread() { return {*this, thread_index()}; }
  Int lane() { return thread() % warp_size; }
  Int warp() { return thread() / warp_size; }

  /// Runs `body` for begin, begin + step, ... below `end`, and at least once.
  void count(const Int& begin, const Int& end, int step, llvm::function_ref<void(Int)> body);

  Value* global_address(Value* word) { return CreateIntToPtr(word, getPtrTy(GlobalSpace)); }
  Value* offset(Value* address, const Int& bytes);
  /// A vector or one element, which must be aligned to its size.
  Value* load(Value* address, DType dtype, int width = 1);
  void store(Value* value, Value* address);

  /// Splits a row-major position in a batch into one for each dimension.
  llvm::SmallVector<Int, max_batch_rank> batch_index(Int position, const BatchWords<Value*>& sizes);
  GlobalMatrix matrix_at(const MatricesArgument<Value*>& matrices, llvm::ArrayRef<Int> index,
                         const Int& rows, const Int& columns, bool is_aligned);

  /// The part from an element on.
  GlobalMatrix from(GlobalMatrix matrix, const Int& row, const Int& column);
  SharedMatrix from(SharedMatrix matrix, const Int& row, const Int& column);
  SharedMatrix row_block(const SharedMatrix& matrix, const Int& first, int rows);

  /// Takes `count` row-major tiles of the block's shared memory, and returns the first.
  SharedMatrix allocate(DType dtype, int rows, int columns, int count = 1);
  SharedMatrix nth(const SharedMatrix& first, const Int& n) {
    return from(first, n * first.rows, 0);
  }

  /// The whole block starts to fill a tile, with zeros past the end of `source`. The tile may be
  /// read from the next step of a `pipeline` on.
  void fetch(const SharedMatrix& tile, const GlobalMatrix& source);

  /// For each position from `begin`, which is below `end`: has `produce` fetch tiles into one of
  /// the `stages`, while `consume` uses those that have arrived in another.
  using Stage = llvm::function_ref<void(Int position, Int stage)>;
  void pipeline(const Int& begin, const Int& end, int step, int stages, Stage produce,
                Stage consume);

 private:
  void copy_async(Value* to, Value* from, int bytes, const Int& present_bytes);

  Value* parameter_;
  DType dtype_;
  int threads_;
  Value* shared_ = nullptr;
  int64_t shared_bytes_;
  int64_t shared_used_ = 0;
};

}  // namespace taper::detail::cuda

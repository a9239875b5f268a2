#include "taper/backends/cuda/tiles/tile_builder.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <numeric>

#include "taper/core/base/fail.h"

namespace taper::detail::cuda {

struct Int::Operands {
  GpuBuilder& ir;
  Value* a;
  Value* b;
};

Int::Operands Int::unify(const Int& a, const Int& b) {
  GpuBuilder& ir = *(a.ir_ != nullptr ? a.ir_ : b.ir_);
  Value* left = a.value(ir);
  Value* right = b.value(ir);
  llvm::Type* type = (left->getType()->isIntegerTy(64) ? left : right)->getType();
  return {ir, ir.CreateSExt(left, type), ir.CreateSExt(right, type)};
}

Int Int::apply(Op op, const Int& a, const Int& b) {
  const auto [ir, left, right] = unify(a, b);
  return {ir, ir.CreateBinOp(op, left, right)};
}

Value* Int::less(const Int& a, const Int& b) {
  const auto [ir, left, right] = unify(a, b);
  return ir.CreateICmpSLT(left, right);
}

Int Int::select(Value* condition, const Int& a, const Int& b) {
  const auto [ir, left, right] = unify(a, b);
  return {ir, ir.CreateSelect(condition, left, right)};
}

TileBuilder::TileBuilder(llvm::Function& function, DType dtype, int warps, int64_t shared_bytes)
    : GpuBuilder(function),
      parameter_(function.getArg(0)),
      dtype_(dtype),
      threads_(warps * warp_size),
      shared_bytes_(shared_bytes) {
  if (shared_bytes == 0) return;
  // Only memory whose size comes with the launch may exceed 48 KiB.
  auto* memory = new llvm::GlobalVariable(  // The module owns it.
      *function.getParent(), llvm::ArrayType::get(getInt8Ty(), 0), /*isConstant=*/false,
      llvm::GlobalValue::ExternalLinkage, nullptr, "tiles", nullptr,
      llvm::GlobalValue::NotThreadLocal, SharedSpace);
  memory->setAlignment(llvm::Align(vector_bytes));
  shared_ = memory;
}

void TileBuilder::count(const Int& begin, const Int& end, int step,
                        llvm::function_ref<void(Int)> body) {
  llvm::AllocaInst* counter = variable(begin.value(*this));
  repeat([&] {
    const Int position(*this, read(counter));
    body(position);
    CreateStore((position + step).value(*this), counter);
    return position + step < end;
  });
}

Value* TileBuilder::offset(Value* address, const Int& bytes) {
  return CreatePtrAdd(address, bytes.value(*this));
}

Value* TileBuilder::load(Value* address, DType dtype, int width) {
  return CreateAlignedLoad(type_of(dtype, width), address, llvm::Align(width * itemsize(dtype)));
}

void TileBuilder::store(Value* value, Value* address) {
  CreateAlignedStore(value, address, llvm::Align(value->getType()->getPrimitiveSizeInBits() / 8));
}

llvm::SmallVector<Int, max_batch_rank> TileBuilder::batch_index(Int position,
                                                                const BatchWords<Value*>& sizes) {
  llvm::SmallVector<Int, max_batch_rank> index;
  for (int d = 0; d + 1 < max_batch_rank; ++d) {
    const Int rest = position / int32(sizes[d]);
    index.push_back(position - (rest * int32(sizes[d])));
    position = rest;
  }
  index.push_back(position);
  return index;
}

GlobalMatrix TileBuilder::matrix_at(const MatricesArgument<Value*>& matrices,
                                    llvm::ArrayRef<Int> index, const Int& rows, const Int& columns,
                                    bool is_aligned) {
  Value* start = global_address(matrices.address);
  for (int d = 0; d < max_batch_rank; ++d)
    start = offset(start, index[d] * Int(*this, matrices.batch_strides[d]));
  return {start, dtype_, rows, columns, Int(*this, matrices.row_stride), is_aligned};
}

GlobalMatrix TileBuilder::from(GlobalMatrix matrix, const Int& row, const Int& column) {
  const Int item(*this, int64(itemsize(matrix.dtype)));
  matrix.start = offset(offset(matrix.start, row * matrix.row_stride), column * item);
  matrix.rows = matrix.rows - row;
  matrix.columns = matrix.columns - column;
  return matrix;
}

// Constant offsets stay apart from the others, and so end up inside the instructions.
SharedMatrix TileBuilder::from(SharedMatrix matrix, const Int& row, const Int& column) {
  matrix.start = offset(matrix.start, (row * Int(*this, getInt32(matrix.row_stride))) +
                                          (column * Int(*this, getInt32(matrix.column_stride))));
  return matrix;
}

SharedMatrix TileBuilder::row_block(const SharedMatrix& matrix, const Int& first, int rows) {
  SharedMatrix block = from(matrix, first, 0);
  block.rows = rows;
  return block;
}

SharedMatrix TileBuilder::allocate(DType dtype, int rows, int columns, int count) {
  Value* start = CreatePtrAdd(shared_, int64(shared_used_));
  shared_used_ += count * tile_bytes(dtype, rows, columns);
  ensure(shared_used_ <= shared_bytes_, "a routine asks for all the shared memory that it uses");
  return {.start = start,
          .dtype = dtype,
          .rows = rows,
          .columns = columns,
          .row_stride = static_cast<int>(tile_bytes(dtype, 1, columns)),
          .column_stride = static_cast<int>(itemsize(dtype))};
}

void TileBuilder::copy_async(Value* to, Value* from, int bytes, const Int& present_bytes) {
  if (bytes == 2) {  // No asynchronous copy is so narrow.
    llvm::AllocaInst* bits = variable(getInt16(0));
    when(present_bytes > 0, [&] { CreateStore(load(from, DType::Float16), bits); });
    return store(read(bits), to);
  }
  llvm::Intrinsic::ID copy = llvm::Intrinsic::nvvm_cp_async_cg_shared_global_16_s;
  if (bytes == 8) copy = llvm::Intrinsic::nvvm_cp_async_ca_shared_global_8_s;
  if (bytes == 4) copy = llvm::Intrinsic::nvvm_cp_async_ca_shared_global_4_s;
  CreateIntrinsic(copy, {to, from, present_bytes.value(*this)});
}

void TileBuilder::fetch(const SharedMatrix& tile, const GlobalMatrix& source) {
  const int item = tile.column_stride;
  const int width = source.is_aligned ? vector_bytes / item : 1;
  const int across = std::gcd(tile.columns / width, threads_);
  const int down = threads_ / across;
  const Int first_row = thread() / across;
  const Int first_column = thread() % across * width;
  const SharedMatrix to = from(tile, first_row, first_column);
  const GlobalMatrix mine = from(source, first_row, first_column);

  const auto fetch_row = [&](const Int& row) {
    for (int column = 0; column < tile.columns; column += across * width) {
      const GlobalMatrix rest = from(mine, row, column);
      const Int present = Int::min(Int::max(rest.columns, 0), width) * item;
      copy_async(from(to, row, column).start, rest.start, width * item,
                 Int::select(rest.rows > 0, present, 0));
    }
  };
  // The rows and the threads are both powers of two.
  when(down > tile.rows ? first_row < tile.rows : getTrue(), [&] {
    if (!source.is_aligned) return count(0, tile.rows, down, fetch_row);
    for (int row = 0; row < tile.rows; row += down) fetch_row(row);
  });
}

void TileBuilder::pipeline(const Int& begin, const Int& end, int step, int stages, Stage produce,
                           Stage consume) {
  // Each step has a group of copies, even an empty one, so that a wait can count them.
  const auto start_copies = [&](const Int& position, const Int& stage) {
    when(position < end, [&] { produce(position, stage); });
    CreateIntrinsic(llvm::Intrinsic::nvvm_cp_async_commit_group, {});
  };
  const int ahead = stages - 1;
  count(0, ahead, 1, [&](Int stage) { start_copies(begin + (stage * step), stage); });

  llvm::AllocaInst* current = variable(getInt32(0));
  count(begin, end, step, [&](Int position) {
    const Int stage(*this, read(current));
    CreateIntrinsic(llvm::Intrinsic::nvvm_cp_async_wait_group, {getInt32(ahead - 1)});
    sync_block();  // Now this stage is full, and nobody reads the previous one.
    start_copies(position + (ahead * step), Int::select(stage > 0, stage - 1, ahead));
    consume(position, stage);
    CreateStore(Int::select(stage < ahead, stage + 1, 0).value(*this), current);
  });
}

}  // namespace taper::detail::cuda

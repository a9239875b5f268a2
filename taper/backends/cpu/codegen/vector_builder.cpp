#include "taper/backends/cpu/codegen/vector_builder.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>

namespace taper::detail::cpu {
namespace {

// Shuffle indices for `count` lanes from `first` on, wrapping at `period`.
llvm::SmallVector<int> consecutive(int first, int count, int period) {
  llvm::SmallVector<int> lanes;
  for (int i = 0; i < count; ++i) lanes.push_back((first + i) % period);
  return lanes;
}

}  // namespace

int width_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

VectorBuilder::VectorBuilder(llvm::Function& function, const Isa& isa)
    : IRBuilder(function.getContext()), function_(function), isa_(isa) {
  SetInsertPoint(new_block());
}

llvm::Type* VectorBuilder::type_of(DType dtype, int width) {
  llvm::Type* element = getIntNTy(dtype == DType::Bool ? 1 : 8 * itemsize(dtype));
  if (dtype == DType::Float32) element = getFloatTy();
  if (dtype == DType::Float64) element = getDoubleTy();
  return width == 1 ? element : llvm::FixedVectorType::get(element, width);
}

Value* VectorBuilder::like(const Value* other, double number) {
  llvm::Type* type = other->getType();
  if (type->isFPOrFPVectorTy()) return llvm::ConstantFP::get(type, number);
  const llvm::APInt wide(64, static_cast<int64_t>(number), /*isSigned=*/true);
  return llvm::ConstantInt::get(type, wide.trunc(type->getScalarSizeInBits()));
}

Value* VectorBuilder::lane_numbers(DType dtype, int width) {
  return CreateStepVector(type_of(dtype, width));
}

Value* VectorBuilder::first_lanes(Value* count, int width) {
  Value* active = CreateBinaryIntrinsic(llvm::Intrinsic::smin, count, int64(width));
  return CreateICmpSLT(lane_numbers(DType::Int32, width),
                       broadcast(CreateTrunc(active, getInt32Ty()), width));
}

Value* VectorBuilder::multiply_add(Value* a, Value* b, Value* c) {
  return isa_.has_fma ? CreateFMA(a, b, c) : CreateFAdd(CreateFMul(a, b), c);
}

Value* VectorBuilder::broadcast(Value* value, int width) {
  return width_of(value) == width ? value : CreateVectorSplat(width, value);
}

void VectorBuilder::unify(std::initializer_list<Value**> values) {
  int width = 1;
  for (Value** value : values) width = std::max(width, width_of(*value));
  for (Value** value : values) *value = broadcast(*value, width);
}

Value* VectorBuilder::slice(Value* vector, int first, int width) {
  if (width_of(vector) == width) return vector;
  if (width_of(vector) == 1) return broadcast(vector, width);
  if (width == 1) return CreateExtractElement(vector, first);
  return CreateShuffleVector(vector, consecutive(first, width, width_of(vector)));
}

// The squares within each 16 bytes go first, and then those pieces as a whole. Each of these
// shuffles is one instruction that needs no register for its pattern.
void VectorBuilder::transpose(llvm::MutableArrayRef<Value*> rows) {
  const int width = width_of(rows.front());
  const auto piece =
      std::min(width, static_cast<int>(128 / rows.front()->getType()->getScalarSizeInBits()));
  const int pieces = width / piece;
  const auto shuffle = [&](Value* a, Value* b, const auto& source_of) {
    llvm::SmallVector<int, 16> pattern;
    for (int lane = 0; lane < width; ++lane)
      pattern.push_back(source_of(lane / piece, lane % piece));
    return CreateShuffleVector(a, b, pattern);
  };
  for (int step = 1; step < piece; step *= 2) {
    const llvm::SmallVector<Value*, 16> old(rows.begin(), rows.end());
    for (int row = 0; row < width; ++row) {
      const int from = (row / piece * piece) + (row % piece / 2);
      rows[row] = shuffle(old[from], old[from + (piece / 2)], [&](int p, int i) {
        return (i % 2 * width) + (p * piece) + (row % 2 * piece / 2) + (i / 2);
      });
    }
  }
  for (int step = 1; step < pieces; step *= 2) {
    const llvm::SmallVector<Value*, 16> old(rows.begin(), rows.end());
    for (int row = 0; row < width; ++row) {
      const int half = pieces / 2;
      const int from = (row / piece % half * 2 * piece) + (row % piece);
      rows[row] = shuffle(old[from], old[from + piece], [&](int p, int i) {
        return (((2 * p) + (row / piece / half)) * piece) + i;
      });
    }
  }
}

Value* VectorBuilder::any(Value* condition) {
  return CreateIsNotNull(CreateBitCast(condition, getIntNTy(width_of(condition))));
}

void VectorBuilder::prefetch(Value* place, Cache cache) {
  Value* for_reading = getInt32(0);
  Value* of_data = getInt32(1);
  CreateIntrinsic(llvm::Intrinsic::prefetch, {place->getType()},
                  {place, for_reading, getInt32(static_cast<int>(cache)), of_data});
}

Value* VectorBuilder::per_register(llvm::ArrayRef<Value*> operands,
                                   llvm::function_ref<Value*(llvm::ArrayRef<Value*>)> function) {
  const int width = width_of(operands[0]);
  const int native =
      8 * isa_.register_bytes / static_cast<int>(operands[0]->getType()->getScalarSizeInBits());
  llvm::SmallVector<Value*> pieces;
  for (int first = 0; first < width; first += native) {
    llvm::SmallVector<Value*> registers;
    for (Value* operand : operands) registers.push_back(slice(operand, first, native));
    pieces.push_back(function(registers));
  }
  // Joining neighbours and queueing the result builds a balanced tree, in lane order.
  for (size_t i = 0; i + 1 < pieces.size(); i += 2) {
    const int joined = 2 * width_of(pieces[i]);
    pieces.push_back(CreateShuffleVector(pieces[i], pieces[i + 1], consecutive(0, joined, joined)));
  }
  return slice(pieces.back(), 0, width);
}

llvm::AllocaInst* VectorBuilder::variable(Value* initial) {
  llvm::BasicBlock& entry = function_.getEntryBlock();
  llvm::AllocaInst* slot = IRBuilder(&entry, entry.begin()).CreateAlloca(initial->getType());
  CreateStore(initial, slot);
  return slot;
}

Value* VectorBuilder::read(llvm::AllocaInst* variable) {
  return CreateLoad(variable->getAllocatedType(), variable);
}

void VectorBuilder::stream(Value* vector, Value* place, llvm::Align alignment) {
  const auto bits = static_cast<int64_t>(vector->getType()->getPrimitiveSizeInBits());
  const int64_t bytes = std::min<int64_t>(bits / 8, isa_.register_bytes);
  Value* is_aligned = CreateIsNull(CreateAnd(CreatePtrToInt(place, getInt64Ty()), bytes - 1));
  llvm::BasicBlock* aligned = new_block();
  llvm::BasicBlock* other = new_block();
  llvm::BasicBlock* after = new_block();
  CreateCondBr(is_aligned, aligned, other);
  SetInsertPoint(aligned);
  CreateAlignedStore(vector, place, llvm::Align(bytes))
      ->setMetadata(llvm::LLVMContext::MD_nontemporal,
                    llvm::MDNode::get(Context, llvm::ConstantAsMetadata::get(getInt32(1))));
  CreateBr(after);
  SetInsertPoint(other);
  // Volatile, or LLVM would merge the two stores into an ordinary one.
  CreateAlignedStore(vector, place, alignment, /*isVolatile=*/true);
  CreateBr(after);
  SetInsertPoint(after);
}

void VectorBuilder::fence_returns() {
  for (llvm::BasicBlock& block : function_) {
    if (!llvm::isa<llvm::ReturnInst>(block.back())) continue;
    SetInsertPoint(&block.back());
    CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {});
  }
}

void VectorBuilder::when(Value* condition, llvm::function_ref<void()> body, Odds odds) {
  if (condition == getTrue()) return body();
  llvm::BasicBlock* taken = new_block();
  llvm::BasicBlock* after = new_block();
  CreateCondBr(
      condition, taken, after,
      odds == Odds::Rare ? llvm::MDBuilder(Context).createUnlikelyBranchWeights() : nullptr);
  SetInsertPoint(taken);
  body();
  CreateBr(after);
  SetInsertPoint(after);
}

void VectorBuilder::repeat(llvm::function_ref<Value*()> body) {
  llvm::BasicBlock* start = new_block();
  CreateBr(start);
  SetInsertPoint(start);
  Value* again = body();
  llvm::BasicBlock* after = new_block();
  CreateCondBr(again, start, after);
  SetInsertPoint(after);
}

void VectorBuilder::loop(Value* begin, Value* end, int64_t step,
                         llvm::function_ref<void(Value*)> body) {
  const auto* first = llvm::dyn_cast<llvm::ConstantInt>(begin);
  const auto* last = llvm::dyn_cast<llvm::ConstantInt>(end);
  if (first != nullptr && last != nullptr && last->getSExtValue() - first->getSExtValue() <= step) {
    return body(begin);
  }
  llvm::AllocaInst* counter = variable(begin);
  repeat([&] {
    Value* position = read(counter);
    body(position);
    Value* next = CreateNSWAdd(position, int64(step));
    CreateStore(next, counter);
    return CreateICmpSLT(next, end);
  });
}

void VectorBuilder::return_if(Value* condition, llvm::function_ref<void()> epilogue) {
  const auto leave = [&] {
    if (epilogue) epilogue();
    CreateRetVoid();
    SetInsertPoint(new_block());
  };
  when(condition, leave, Odds::Rare);
}

llvm::BasicBlock* VectorBuilder::new_block() {
  return llvm::BasicBlock::Create(Context, "", &function_);
}

}  // namespace taper::detail::cpu

#include "taper/backends/cuda/codegen/memory_access.h"

#include <algorithm>

namespace taper::detail::cuda {
namespace {

constexpr auto relaxed = llvm::AtomicOrdering::Monotonic;

DType type_in_memory(DType type) { return type == DType::Bool ? DType::UInt8 : type; }

llvm::SyncScope::ID device_scope(GpuBuilder& ir) {
  return ir.getContext().getOrInsertSyncScopeID("device");
}

// Elements of fewer than 4 bytes travel packed into words, as a GPU's registers hold them.
struct WordPacking {
  WordPacking(GpuBuilder& ir, DType type, int count)
      : bits(8 * static_cast<int>(itemsize(type))),
        per_word(std::clamp(32 / bits, 1, count)),
        element(ir.type_of(type_in_memory(type))),
        word(per_word == 1 ? element : ir.getIntNTy(bits * per_word)),
        whole(count == per_word ? word : llvm::FixedVectorType::get(word, count / per_word)),
        alignment(count * itemsize(type)) {}

  int bits;
  int per_word;
  llvm::Type* element;
  llvm::Type* word;
  llvm::Type* whole;
  llvm::Align alignment;
};

}  // namespace

Value* element_address(GpuBuilder& ir, DType type, Value* buffer, Value* offset) {
  return ir.CreateGEP(ir.type_of(type_in_memory(type)), buffer,
                      ir.CreateZExt(offset, ir.getInt64Ty()));
}

Value* load_element(GpuBuilder& ir, DType type, Value* address) {
  return load_elements(ir, type, address, 1).front();
}

void store_element(GpuBuilder& ir, DType type, Value* address, Value* value) {
  store_elements(ir, type, address, value);
}

llvm::SmallVector<Value*> load_elements(GpuBuilder& ir, DType type, Value* address, int count) {
  const WordPacking packing(ir, type, count);
  Value* whole = ir.CreateAlignedLoad(packing.whole, address, packing.alignment);
  llvm::SmallVector<Value*> values;
  for (int word = 0; word < count / packing.per_word; ++word) {
    Value* bits = ir.slice(whole, word, 1);
    for (int i = 0; i < packing.per_word; ++i) {
      Value* lowest = i == 0 ? bits : ir.CreateLShr(bits, int64_t{i} * packing.bits);
      values.push_back(
          ir.cast(ir.CreateTrunc(lowest, packing.element), type_in_memory(type), type));
    }
  }
  return values;
}

void store_elements(GpuBuilder& ir, DType type, Value* address, llvm::ArrayRef<Value*> values) {
  const int count = static_cast<int>(values.size());
  const WordPacking packing(ir, type, count);
  Value* whole = llvm::PoisonValue::get(packing.whole);
  for (int word = 0; word < count / packing.per_word; ++word) {
    Value* bits = nullptr;
    for (int i = 0; i < packing.per_word; ++i) {
      Value* stored = ir.cast(values[(word * packing.per_word) + i], type, type_in_memory(type));
      stored = ir.CreateZExt(stored, packing.word);
      bits = i == 0 ? stored : ir.CreateOr(bits, ir.CreateShl(stored, int64_t{i} * packing.bits));
    }
    whole = count == packing.per_word ? bits : ir.CreateInsertElement(whole, bits, word);
  }
  ir.CreateAlignedStore(whole, address, packing.alignment);
}

void combine_atomically(GpuBuilder& ir, loop::Op op, DType type, Value* address, Value* value) {
  using Atomic = llvm::AtomicRMWInst;
  const auto apply = [&](Atomic::BinOp operation) {
    ir.CreateAtomicRMW(operation, address, value, {}, relaxed, device_scope(ir));
  };
  if (op == loop::Op::Add) return apply(is_floating(type) ? Atomic::FAdd : Atomic::Add);
  if (op == loop::Op::Min && is_integer(type)) return apply(Atomic::Min);
  if (op == loop::Op::Max && is_integer(type)) return apply(Atomic::Max);

  llvm::Type* bits = ir.getIntNTy(8 * itemsize(type));
  llvm::AllocaInst* seen = ir.variable(ir.CreateLoad(bits, address));
  ir.repeat([&] {
    Value* before = ir.read(seen);
    Value* after = ir.arithmetic(op, type, ir.CreateBitCast(before, value->getType()), value);
    Value* found = compare_and_swap(ir, address, before, ir.CreateBitCast(after, bits));
    ir.CreateStore(found, seen);
    return ir.CreateICmpNE(found, before);
  });
}

Value* compare_and_swap(GpuBuilder& ir, Value* address, Value* expected, Value* value) {
  return ir.CreateExtractValue(
      ir.CreateAtomicCmpXchg(address, expected, value, {}, relaxed, relaxed, device_scope(ir)), 0);
}

}  // namespace taper::detail::cuda

#include "taper/backends/cuda/codegen/gpu_builder.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "taper/backends/cpu/codegen/math_library.h"
#include "taper/backends/cuda/codegen/wide_math.h"
#include "taper/core/base/fail.h"
#include "taper/core/loop/op_traits.h"

namespace taper::detail::cuda {
namespace {

using loop::Op;

constexpr uint32_t all_lanes = 0xffffffff;

bool is_library_math(Op op, DType type) {
  const bool is_math = (op >= Op::Exp && op <= Op::Atan2) || op == Op::Pow || op == Op::Rem;
  return is_math && is_floating(type) && !cpu::is_inline_math(op, type);
}

}  // namespace

llvm::Function& declare_kernel(llvm::Module& module, std::string_view name,
                               llvm::ArrayRef<llvm::Type*> parameters, int threads) {
  llvm::FunctionType* type =
      llvm::FunctionType::get(llvm::Type::getVoidTy(module.getContext()), parameters, false);
  llvm::Function* function =
      llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->setDoesNotThrow();
  function->setConvergent();
  // A smaller block always has enough registers, and naming its size makes the driver spill a few
  // so that more blocks fit.
  if (threads > 256) function->addFnAttr("nvvm.maxntid", std::to_string(threads));
  return *function;
}

// At this level the CPU's arithmetic has fused multiply-adds and conversions of float16, as a GPU
// does, and names no instruction of x86.
GpuBuilder::GpuBuilder(llvm::Function& function) : VectorBuilder(function, cpu::isa_avx2) {}

Value* GpuBuilder::arithmetic(Op op, DType type, Value* a, Value* b) {
  if (is_library_math(op, type) && has_wide_math(op)) {
    const auto widen = [&](Value* x) { return x != nullptr ? cast(x, type, DType::Float64) : x; };
    return cast(emit_wide_math(*this, op, widen(a), widen(b)), DType::Float64, type);
  }
  if (is_library_math(op, type)) {
    return b != nullptr ? call_libdevice(op, type, {a, b}) : call_libdevice(op, type, a);
  }
  const bool is_shift = op >= Op::ShiftLeft && op <= Op::ShiftRightLogical;
  if (is_shift && !llvm::isa<llvm::Constant>(b)) {
    // LLVM turns a guarded shift into PTX's own, which sees only 32 bits of the count
    // (llvm-project#201165). So the count must be small already, by a step that LLVM cannot undo.
    Value* width = like(b, b->getType()->getScalarSizeInBits());
    b = CreateFreeze(CreateBinaryIntrinsic(llvm::Intrinsic::umin, b, width));
  }
  return emit_arithmetic(*this, op, type, a, b);
}

// One instruction rounds a pair to bfloat16 as the CPU's six do, but for the bits of a NaN.
Value* GpuBuilder::cast(Value* value, DType from, DType to) {
  if (to != DType::BFloat16 || from == to) return emit_cast(*this, value, from, to);
  Value* single = emit_cast(*this, value, from, DType::Float32);
  Value* pair = CreateIntrinsic(llvm::Intrinsic::nvvm_ff2bf16x2_rn, {single, single});
  return CreateTrunc(CreateBitCast(pair, getInt32Ty()), getInt16Ty());
}

Value* GpuBuilder::call_libdevice(Op op, DType type, llvm::ArrayRef<Value*> operands) {
  const std::string name = fmt::format("__nv_{}{}", op == Op::Rem ? "fmod" : name_of(op),
                                       type == DType::Float32 ? "f" : "");
  const llvm::SmallVector<llvm::Type*> parameters(operands.size(), type_of(type));
  return CreateCall(GetInsertBlock()->getModule()->getOrInsertFunction(
                        name, llvm::FunctionType::get(type_of(type), parameters, false)),
                    operands);
}

Value* GpuBuilder::thread_index() {
  return CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
}

Value* GpuBuilder::block_index() {
  return CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {});
}

Value* GpuBuilder::block_count() {
  return CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_nctaid_x, {});
}

void GpuBuilder::sync_block() {
  CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all, {getInt32(0)});
}

void GpuBuilder::sync_warp() {
  CreateIntrinsic(llvm::Intrinsic::nvvm_bar_warp_sync, {getInt32(all_lanes)});
}

Value* GpuBuilder::shuffle_xor(Value* value, int mask) {
  return shuffle(llvm::Intrinsic::nvvm_shfl_sync_bfly_i32, value, mask, warp_size - 1);
}

Value* GpuBuilder::shuffle_up(Value* value, int distance) {
  return shuffle(llvm::Intrinsic::nvvm_shfl_sync_up_i32, value, distance, 0);
}

Value* GpuBuilder::shuffle_from(Value* value, int lane) {
  return shuffle(llvm::Intrinsic::nvvm_shfl_sync_idx_i32, value, lane, warp_size - 1);
}

// The instruction moves 32 bits.
Value* GpuBuilder::shuffle(llvm::Intrinsic::ID kind, Value* value, int operand, int limit) {
  const auto move = [&](Value* part) {
    Value* moved =
        CreateIntrinsic(kind, {getInt32(all_lanes), CreateZExtOrTrunc(part, getInt32Ty()),
                               getInt32(operand), getInt32(limit)});
    return CreateZExtOrTrunc(moved, part->getType());
  };
  const unsigned width = value->getType()->getScalarSizeInBits();
  Value* bits = CreateBitCast(value, getIntNTy(width));
  Value* result = move(bits);
  if (width > 32) result = CreateOr(result, CreateShl(move(CreateLShr(bits, 32)), 32));
  return CreateBitCast(result, value->getType());
}

Value* GpuBuilder::shared_memory(int64_t bytes) {
  llvm::Module& module = *GetInsertBlock()->getModule();
  llvm::Type* type = llvm::ArrayType::get(getInt8Ty(), bytes);
  auto* memory = new llvm::GlobalVariable(  // The module owns it.
      module, type, /*isConstant=*/false, llvm::GlobalValue::InternalLinkage,
      llvm::UndefValue::get(type), fmt::format("shared{}", module.global_size()), nullptr,
      llvm::GlobalValue::NotThreadLocal, SharedSpace);
  memory->setAlignment(llvm::Align(16));
  return memory;
}

Value* fold(GpuBuilder& ir, Op op, DType type, llvm::ArrayRef<Value*> values) {
  if (values.size() == 1) return values.front();
  Value* first = fold(ir, op, type, values.take_front(values.size() / 2));
  return ir.arithmetic(op, type, first, fold(ir, op, type, values.drop_front(values.size() / 2)));
}

}  // namespace taper::detail::cuda

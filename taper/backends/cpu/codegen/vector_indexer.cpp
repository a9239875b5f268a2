#include "taper/backends/cpu/codegen/vector_indexer.h"

#include <algorithm>
#include <map>
#include <utility>

namespace taper::detail::cpu {
namespace {

using loop::Op;

bool fits_int32(const SymInt& value) {
  const Range range = range_of(value);
  return std::in_range<int32_t>(range.lower) && std::in_range<int32_t>(range.upper);
}

SymInt product_of(const Term& term) {
  SymInt product = term.coefficient;
  for (const SymInt& atom : term.atoms) product *= atom;
  return product;
}

// Bools are bytes in memory.
DType stored_type(DType type) { return type == DType::Bool ? DType::UInt8 : type; }

}  // namespace

void VectorIndexer::define(const Scalar& symbol, Value* value, int depth) {
  definitions_[symbol] = {value, depth};
}

int VectorIndexer::depth_of(const SymInt& value) const {
  int depth = 0;
  for (const Scalar& symbol : symbols_of(value)) {
    depth = std::max(depth, definitions_.at(symbol).depth);
  }
  return depth;
}

bool VectorIndexer::has_varying_binding(const SymInt& value) const {
  return std::ranges::any_of(symbols_of(value), [&](const Scalar& symbol) {
    return width_of(definitions_.at(symbol).value) > 1;
  });
}

bool VectorIndexer::is_varying(const SymInt& value) const {
  return lanes_.width > 1 && (depends_on(value, lanes_.symbol) || has_varying_binding(value));
}

// The difference between neighbouring lanes, if it is the same throughout the step.
std::optional<SymInt> VectorIndexer::lane_stride(const SymInt& value) const {
  if (!is_varying(value)) return 0;
  if (has_varying_binding(value)) return std::nullopt;
  if (std::optional<SymInt> stride = linear_coefficient(value, lanes_.symbol)) return stride;

  // A step starts at a multiple of its width, so it stays within one period of `i / 64` and
  // `i % 64`. The simplifier finds that out once the position is written as such.
  const SymInt lane = make_index_symbol("lane", lanes_.width);
  const SymInt position = make_int_symbol("step", {.lower = 0}) * lanes_.width + lane;
  const SymInt stepped = substitute(value, [&](const Scalar& symbol) {
    return identical(symbol, lanes_.symbol) ? std::optional<Scalar>(position) : std::nullopt;
  });
  std::optional<SymInt> stride = linear_coefficient(stepped, lane);
  return stride && stride->is_constant() ? stride : std::nullopt;
}

Value* VectorIndexer::evaluate(const Scalar& expression) {
  if (expression.dtype() == DType::Int64) return emit_sum(expression.to_int(), Which::EachLane);
  if (!expression.is_constant()) return definitions_.at(expression).value;
  const int64_t bits = expression.repr().bits();
  if (expression.dtype() == DType::Bool) return ir_.getInt1(bits != 0);
  return ir_.CreateBitCast(ir_.int64(bits), ir_.getDoubleTy());
}

Value* VectorIndexer::emit_sum(const SymInt& value, Which which) {
  if (value.is_constant()) return ir_.int64(value.value());
  // With outer terms first, each partial sum can leave the loops that it does not depend on.
  std::multimap<std::pair<int, int>, Value*> terms;
  for (const Term& term : terms_of(value)) {
    Value* product = ir_.int64(term.coefficient);
    int depth = 0;
    for (const SymInt& atom : term.atoms) {
      product = emit_arithmetic(ir_, Op::Mul, DType::Int64, emit_atom(atom, which), product);
      depth = std::max(depth, depth_of(atom));
    }
    terms.emplace(std::pair(width_of(product), depth), product);
  }
  Value* sum = nullptr;
  for (const auto& [order, term] : terms) {
    sum = sum == nullptr ? term : emit_arithmetic(ir_, Op::Add, DType::Int64, sum, term);
  }
  return sum;
}

Value* VectorIndexer::emit_atom(const SymInt& value, Which which) {
  const Atom atom = inspect_atom(value);
  if (atom.kind == Atom::Kind::Symbol) {
    Value* defined = definitions_.at(value).value;
    if (which == Which::FirstLane || !identical(value, lanes_.symbol)) return defined;
    return emit_arithmetic(ir_, Op::Add, DType::Int64, defined,
                           ir_.lane_numbers(DType::Int64, lanes_.width));
  }
  Value* a = emit_sum(atom.left, which);
  Value* b = emit_sum(atom.right, which);
  if (atom.kind == Atom::Kind::Min) return emit_arithmetic(ir_, Op::Min, DType::Int64, a, b);
  if (atom.kind == Atom::Kind::Max) return emit_arithmetic(ir_, Op::Max, DType::Int64, a, b);
  ir_.unify({&a, &b});
  return emit_division(atom, a, b);
}

// Inactive lanes and hoisted code may break the ranges. They then get any number, but no trap.
Value* VectorIndexer::emit_division(const Atom& atom, Value* a, Value* b) {
  const bool is_quotient = atom.kind == Atom::Kind::FloorDiv;
  llvm::Type* wide = a->getType();
  if (range_of(atom.left).lower >= 0 && range_of(atom.right).lower >= 0) {
    // Vectors can divide by a constant only in 32 bits.
    if (fits_int32(atom.left) && fits_int32(atom.right)) {
      a = ir_.CreateTrunc(a, wide->getWithNewBitWidth(32));
      b = ir_.CreateTrunc(b, a->getType());
    }
    b = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, b, ir_.like(b, 1));
    return ir_.CreateZExt(is_quotient ? ir_.CreateUDiv(a, b) : ir_.CreateURem(a, b), wide);
  }
  Value* truncated = emit_arithmetic(ir_, Op::Div, DType::Int64, a, b);
  Value* rest = ir_.CreateSub(a, ir_.CreateMul(truncated, b));
  Value* overshot =
      ir_.CreateAnd(ir_.CreateIsNotNull(rest), ir_.CreateIsNeg(ir_.CreateXor(rest, b)));
  if (is_quotient) return ir_.CreateSub(truncated, ir_.CreateZExt(overshot, wide));
  return ir_.CreateSelect(overshot, ir_.CreateAdd(rest, b), rest);
}

VectorIndexer::Address VectorIndexer::locate(Value* buffer, llvm::Type* element,
                                             const SymInt& index) {
  Value* first = nullptr;
  Value* offsets = nullptr;
  if (const std::optional<SymInt> stride = lane_stride(index)) {
    first = ir_.CreateGEP(element, buffer, emit_sum(index, Which::FirstLane));
    if (always(*stride == 0)) return {first, false};
    if (always(*stride == 1)) return {first, true};
    offsets = emit_arithmetic(ir_, Op::Mul, DType::Int64, emit_sum(*stride, Which::FirstLane),
                              ir_.lane_numbers(DType::Int64, lanes_.width));
  } else {
    SymInt varying = 0;
    for (const Term& term : terms_of(index)) {
      if (const SymInt product = product_of(term); is_varying(product)) varying += product;
    }
    first = ir_.CreateGEP(element, buffer, emit_sum(index - varying, Which::FirstLane));
    offsets = emit_sum(varying, Which::EachLane);
    // Narrow offsets halve the number of gathers.
    if (fits_int32(varying)) {
      offsets = ir_.CreateTrunc(offsets, ir_.type_of(DType::Int32, lanes_.width));
    }
  }
  return {ir_.CreateGEP(element, first, offsets), false};
}

// A window that moves in steps of two asks for this, and a gather takes several times as long.
Value* VectorIndexer::load_every_other(Value* buffer, DType type, const SymInt& index) {
  llvm::SmallVector<int> spread;
  llvm::SmallVector<int> even;
  for (int lane = 0; lane < lanes_.width; ++lane) {
    spread.append({lane, lanes_.width});
    even.push_back(2 * lane);
  }
  Value* active = lanes_.mask != nullptr ? lanes_.mask : ir_.broadcast(ir_.getTrue(), lanes_.width);
  Value* mask =
      ir_.CreateShuffleVector(active, llvm::Constant::getNullValue(active->getType()), spread);
  llvm::Type* pairs = ir_.type_of(type, 2 * lanes_.width);
  Value* first = ir_.CreateGEP(ir_.type_of(type), buffer, emit_sum(index, Which::FirstLane));
  return ir_.CreateShuffleVector(ir_.CreateMaskedLoad(pairs, first, llvm::Align(itemsize(type)),
                                                      mask, llvm::Constant::getNullValue(pairs)),
                                 even);
}

void VectorIndexer::prefetch_next_step(Value* buffer, DType type, const SymInt& index) {
  const std::optional<SymInt> stride = lane_stride(index);
  if (!stride || !always(*stride == 1)) return;
  Value* first =
      ir_.CreateGEP(ir_.type_of(stored_type(type)), buffer, emit_sum(index, Which::FirstLane));
  const int64_t bytes = lanes_.width * itemsize(type);
  for (int64_t offset = 0; offset < bytes; offset += cache_line) {
    ir_.prefetch(
        ir_.CreatePtrAdd(first, ir_.int64(std::max<int64_t>(bytes, 4L * cache_line) + offset)),
        Cache::Second);
  }
}

Value* VectorIndexer::load(Value* buffer, DType type, const SymInt& index) {
  if (const std::optional<SymInt> stride = lane_stride(index);
      stride && always(*stride == 2) && itemsize(type) >= 4) {
    return load_every_other(buffer, type, index);
  }
  llvm::Type* element = ir_.type_of(stored_type(type));
  llvm::Type* vector = ir_.type_of(stored_type(type), lanes_.width);
  Value* zeros = llvm::Constant::getNullValue(vector);
  const llvm::Align alignment(itemsize(type));
  const auto [pointer, is_contiguous] = locate(buffer, element, index);
  Value* loaded = nullptr;
  if (width_of(pointer) > 1) {
    loaded = ir_.CreateMaskedGather(vector, pointer, alignment, lanes_.mask, zeros);
  } else if (is_contiguous && lanes_.mask != nullptr) {
    loaded = ir_.CreateMaskedLoad(vector, pointer, alignment, lanes_.mask, zeros);
  } else {
    loaded = ir_.CreateAlignedLoad(is_contiguous ? vector : element, pointer, alignment);
  }
  return emit_cast(ir_, loaded, stored_type(type), type);
}

void VectorIndexer::store(Value* buffer, DType type, const SymInt& index, Value* value,
                          bool is_streamed) {
  const llvm::Align alignment(itemsize(type));
  auto [pointer, is_contiguous] = locate(buffer, ir_.type_of(stored_type(type)), index);
  value = emit_cast(ir_, value, type, stored_type(type));
  if (is_contiguous) {
    value = ir_.broadcast(value, lanes_.width);
  } else {
    ir_.unify({&pointer, &value});
  }
  if (width_of(pointer) > 1) {
    ir_.CreateMaskedScatter(value, pointer, alignment, lanes_.mask);
  } else if (is_contiguous && lanes_.mask != nullptr) {
    ir_.CreateMaskedStore(value, pointer, alignment, lanes_.mask);
  } else if (is_contiguous && is_streamed) {
    ir_.stream(value, pointer, alignment);
  } else {
    ir_.CreateAlignedStore(value, pointer, alignment);
  }
}

}  // namespace taper::detail::cpu

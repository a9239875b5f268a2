#include "taper/core/loop/builder.h"

#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/core/base/hash.h"
#include "taper/core/loop/op_traits.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::loop {

struct SameInstruction {
  size_t operator()(const Instruction& a) const {
    size_t seed = hash_combine(hash(a.index), hash(a.scalar));
    seed = hash_combine(seed, static_cast<uint64_t>(a.op));
    seed = hash_combine(seed, static_cast<uint64_t>(a.type));
    for (const ValueId operand : a.operands) seed = hash_combine(seed, operand);
    return hash_combine(seed, a.buffer);
  }

  bool operator()(const Instruction& a, const Instruction& b) const {
    return a.op == b.op && a.type == b.type && a.operands == b.operands && a.buffer == b.buffer &&
           a.may_contract == b.may_contract && identical(a.index, b.index) &&
           identical(a.scalar, b.scalar);
  }
};

using InstructionTable = std::unordered_map<Instruction, ValueId, SameInstruction, SameInstruction>;

namespace {

Expr emit(Op op, DType type, std::initializer_list<Expr> operands) {
  Builder& builder = operands.begin()->builder();
  Instruction instruction{.op = op, .type = type};
  size_t position = 0;
  for (const Expr& operand : operands) {
    ensure(&operand.builder() == &builder, "the operands come from one builder");
    instruction.operands[position++] = operand.id();
  }
  return builder.emit(std::move(instruction));
}

}  // namespace

struct Builder::State {
  std::vector<Instruction> code;
  InstructionTable reusable;
  InstructionTable bindings;  // Keyed without the symbol, which is new each time.
};

DType Expr::type() const {
  ensure(builder_ != nullptr, "the expression has been given a value");
  return builder_->code().at(id_).type;
}

Builder::Builder() : state_(std::make_unique<State>()) {}

Builder::~Builder() = default;

Expr Builder::emit(Instruction instruction) {
  const auto id = static_cast<ValueId>(state_->code.size());
  if (!has_effect(instruction.op)) {
    const auto [earlier, is_new] = state_->reusable.try_emplace(instruction, id);
    if (!is_new) return {*this, earlier->second};
  }
  state_->code.push_back(std::move(instruction));
  return {*this, id};
}

Expr Builder::value(const Scalar& scalar, DType type) {
  return cast(emit({.op = Op::Value, .type = scalar.dtype(), .scalar = scalar}), type);
}

Expr Builder::load(int32_t buffer, DType type, const SymInt& index) {
  return emit({.op = Op::Load, .type = type, .buffer = buffer, .index = index});
}

SymInt Builder::bind(const Expr& value, const SymInt& extent) {
  ensure(value.type() == DType::Int64, "a bound value is an int64");
  Instruction binding{
      .op = Op::Bind, .operands = {value.id(), no_value, no_value}, .index = extent};
  const auto [found, is_new] = state_->bindings.try_emplace(binding);
  if (is_new) {
    binding.scalar = make_index_symbol("x", extent);
    found->second = emit(std::move(binding)).id();
  }
  return state_->code[found->second].scalar.to_int();
}

const std::vector<Instruction>& Builder::code() const { return state_->code; }

Expr apply(Op op, const Expr& a) {
  if (operand_count(op) != 1 || !accepts(op, a.type())) {
    fail<InternalError>("the instruction {} cannot take ({})", name_of(op), a.type());
  }
  return emit(op, a.type(), {a});
}

Expr apply(Op op, const Expr& a, const Expr& b) {
  if (operand_count(op) != 2 || a.type() != b.type() || !accepts(op, a.type())) {
    fail<InternalError>("the instruction {} cannot take ({}, {})", name_of(op), a.type(), b.type());
  }
  return emit(op, is_comparison(op) ? DType::Bool : a.type(), {a, b});
}

Expr cast(const Expr& a, DType type) { return a.type() == type ? a : emit(Op::Cast, type, {a}); }

Expr bitcast(const Expr& a, DType type) {
  if (a.type() == type) return a;
  if (itemsize(a.type()) != itemsize(type) || a.type() == DType::Bool || type == DType::Bool) {
    fail<InternalError>("the instruction bitcast cannot turn {} into {}", a.type(), type);
  }
  return emit(Op::Bitcast, type, {a});
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  if (condition.type() != DType::Bool || if_true.type() != if_false.type()) {
    fail<InternalError>("the instruction select cannot take ({}, {}, {})", condition.type(),
                        if_true.type(), if_false.type());
  }
  return emit(Op::Select, if_true.type(), {condition, if_true, if_false});
}

Expr like(const Expr& other, const Scalar& number) {
  return other.builder().value(number, other.type());
}

}  // namespace taper::detail::loop

#pragma once

#include <utility>
#include <vector>

#include "taper/core/loop/builder.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail::loop {

/// Builds a kernel instruction by instruction, without the scheduler.
class KernelDraft {
 public:
  explicit KernelDraft(Lanes lanes = Lanes::None) { kernel_.lanes = lanes; }

  /// A new parameter, whose value goes to `arguments`.
  Scalar parameter(const Scalar& value) {
    arguments_.push_back(value.repr().bits());
    if (value.dtype() == DType::Bool) return kernel_.parameters.emplace_back(make_bool_symbol("p"));
    if (value.dtype() == DType::Int64) return kernel_.parameters.emplace_back(make_int_symbol("p"));
    return kernel_.parameters.emplace_back(make_float_symbol("p"));
  }

  /// A parameter that is known not to be negative.
  SymInt size(int64_t value = 0) {
    arguments_.push_back(value);
    return kernel_.parameters.emplace_back(make_int_symbol("n", {.lower = 0})).to_int();
  }

  int32_t buffer(DType type, bool is_local = false) {
    kernel_.buffers.push_back({type, is_local});
    return static_cast<int32_t>(kernel_.buffers.size() - 1);
  }

  void stream(int32_t buffer) { kernel_.buffers[buffer].is_streamed = true; }

  SymInt parallel(const SymInt& extent) { return add_axis(kernel_.axes, extent); }
  /// Adds an axis to the current phase.
  SymInt serial(const SymInt& extent) { return add_axis(axes_, extent); }
  void end_phase() { kernel_.phases.push_back({std::exchange(axes_, {}), code_size()}); }

  Expr value(const Scalar& scalar, DType type = DType::Int64) {
    return builder_.value(scalar, type);
  }
  SymInt bind(const Expr& index, const SymInt& extent) { return builder_.bind(index, extent); }

  Expr load(int32_t buffer, const SymInt& index) {
    return builder_.load(buffer, kernel_.buffers[buffer].type, index);
  }

  void store(int32_t buffer, const SymInt& index, const Expr& x) {
    consume({.op = Op::Store, .buffer = buffer, .index = index}, x);
  }

  Expr reduce(Reduction reduction, const Expr& x) {
    return consume({.op = Op::Reduce, .reduction = reduction}, x);
  }

  Expr scan(Reduction reduction, const Expr& x) {
    return consume({.op = Op::Scan, .reduction = reduction}, x);
  }

  void check(int32_t number, const Expr& holds, const Expr& a, const Expr& b) {
    builder_.emit({.op = Op::Check, .operands = {holds.id(), a.id(), b.id()}, .check = number});
  }

  /// The kernel so far, with its last phase ended.
  Kernel kernel() const {
    Kernel result = kernel_;
    result.code = builder_.code();
    result.phases.push_back({axes_, code_size()});
    return result;
  }

  const std::vector<Word>& arguments() const { return arguments_; }

 private:
  static SymInt add_axis(std::vector<Axis>& axes, const SymInt& extent) {
    axes.push_back({make_index_symbol("i", extent), extent});
    return axes.back().symbol;
  }

  ValueId code_size() const { return static_cast<ValueId>(builder_.code().size()); }

  Expr consume(Instruction instruction, const Expr& x) {
    instruction.type = x.type();
    instruction.operands[0] = x.id();
    return builder_.emit(std::move(instruction));
  }

  Builder builder_;
  Kernel kernel_;
  std::vector<Axis> axes_;
  std::vector<Word> arguments_;
};

}  // namespace taper::detail::loop

#include <algorithm>

#include "taper/backends/stablehlo/arithmetic.h"
#include "taper/backends/stablehlo/fields.h"
#include "taper/backends/stablehlo/primitives.h"
#include "taper/compiler/schedule/loop_body.h"
#include "taper/core/base/fail.h"
#include "taper/core/loop/op_traits.h"

namespace taper::detail::stablehlo {
namespace {

/// One nest of a primitive. Only the instructions that a result needs are translated, which leaves
/// out the checks: XLA cannot report them.
class NestTranslator final : public schedule::LoopBody {
 public:
  NestTranslator(Writer& out, const Scope& scope) : out_(out), scope_(scope) {}

  Value elements_of(const Node& node) {
    const Tensor& result = node.results.front();
    const Index at = open_loops(result.sizes());
    const loop::Expr element = compute(node, at);
    return open_space().collect(field_of(element.id()), at, static_sizes(result.sizes()));
  }

  Value written(const Value& array, const Node& node, const schedule::WriteNest& write) {
    const auto [at, element] = compute(node, write);
    return open_space().store(array, at, field_of(element.id()), write.nest.combine);
  }

 private:
  // Each load gets a buffer of its own, which stands for the array and the coordinates.
  loop::Expr load(const Tensor& tensor, const Index& at) override {
    const Value& array = scope_[tensor];
    if (element_count(array.sizes) == 0) return builder().value(0, array.dtype);
    loads_.emplace_back(array, at);
    return builder().load(static_cast<int32_t>(loads_.size() - 1), array.dtype, 0);
  }

  FieldSpace& open_space() {
    fields_.resize(builder().code().size());
    return space_.emplace(out_, loops(), [this](const Scalar& symbol) { return find(symbol); });
  }

  Field find(const Scalar& symbol) {
    const std::vector<loop::Instruction>& code = builder().code();
    const auto binding = std::ranges::find_if(code, [&](const loop::Instruction& instruction) {
      return instruction.op == loop::Op::Bind && identical(instruction.scalar, symbol);
    });
    if (binding == code.end()) return {scope_.symbols.at(symbol)};
    return field_of(static_cast<loop::ValueId>(binding - code.begin()));
  }

  const Field& field_of(loop::ValueId id) {
    if (!fields_[id]) fields_[id] = translate(builder().code()[id]);
    return *fields_[id];
  }

  Field translate(const loop::Instruction& instruction) {
    using loop::Op;
    if (instruction.op == Op::Value) return space_->evaluate(instruction.scalar);
    if (instruction.op == Op::Load) {
      const auto& [array, at] = loads_[instruction.buffer];
      return space_->load(array, at);
    }
    const loop::Instruction& first = builder().code()[instruction.operands[0]];
    if (instruction.op == Op::Cast && first.op == Op::Value && first.scalar.is_constant())
      return {out_.constant(first.scalar, instruction.type)};

    Fields operands;
    for (const loop::ValueId operand : instruction.operands) {
      if (operand != loop::no_value) operands.push_back(field_of(operand));
    }
    if (instruction.op == Op::Reduce) return space_->reduce(instruction.reduction, operands[0]);
    if (instruction.op == Op::Scan) return space_->scan(instruction.reduction, operands[0]);
    if (instruction.op == Op::Bind) {
      operands = {space_->evaluate(0), operands[0], space_->evaluate(instruction.index - 1)};
    }
    return space_->combine(operands, [&](const Values& arrays) {
      switch (instruction.op) {
        case Op::Bind: return out_.map("clamp", arrays);
        case Op::Cast: return out_.cast(arrays[0], instruction.type);
        case Op::Bitcast:
          return out_.emit_one("bitcast_convert", arrays, instruction.type, arrays[0].sizes);
        default: return stablehlo::compute(out_, instruction.op, arrays);
      }
    });
  }

  Writer& out_;
  const Scope& scope_;
  std::vector<std::pair<Value, Index>> loads_;
  std::optional<FieldSpace> space_;
  std::vector<std::optional<Field>> fields_;
};

}  // namespace

Value array_type(const Tensor& value) { return {value.dtype(), static_sizes(value.sizes())}; }

Value translate_number(Writer& out, const Scope& scope, const Scalar& number) {
  FieldSpace space(out, {}, [&](const Scalar& symbol) { return Field{scope.symbols.at(symbol)}; });
  return space.evaluate(number).value;
}

Value translate_loops(Writer& out, const Scope& scope, const Node& node) {
  if (node.op->form != Form::Write) return NestTranslator(out, scope).elements_of(node);
  const schedule::Writes writes = schedule::writes_of(node);
  const Value type = array_type(node.results.front());
  Value array =
      writes.base.defined() ? scope[writes.base] : out.constant(0, type.dtype, type.sizes);
  for (const schedule::WriteNest& write : writes.nests)
    array = NestTranslator(out, scope).written(array, node, write);
  return array;
}

}  // namespace taper::detail::stablehlo

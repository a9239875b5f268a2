#include "taper/loop/interpreter.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <unordered_map>

#include "taper/base/fail.h"
#include "taper/loop/arithmetic.h"
#include "taper/loop/op_traits.h"
#include "taper/symbolic/algebra.h"

namespace taper::detail::loop {
namespace {

// The values of a kernel's symbols, and of expressions over them.
class Environment {
 public:
  Word& operator[](const Scalar& symbol) { return values_[symbol]; }

  Word evaluate(const Scalar& expression) {
    if (expression.is_constant()) return expression.repr().bits();
    auto found = formulas_.find(expression);
    if (found == formulas_.end()) found = formulas_.emplace(expression, prepare(expression)).first;
    Formula& formula = found->second;
    for (size_t i = 0; i < formula.inputs.size(); ++i) formula.slots[i] = *formula.inputs[i];
    formula.evaluator.run(formula.slots);
    return formula.slots[formula.result];
  }

 private:
  struct Formula {
    Evaluator evaluator;
    size_t result = 0;
    std::vector<const Word*> inputs;
    std::vector<Word> slots;
  };

  Formula prepare(const Scalar& expression) {
    const std::vector<Scalar> symbols = symbols_of(expression);
    Formula formula{Evaluator(symbols)};
    formula.result = formula.evaluator.add(expression);
    formula.slots.resize(formula.evaluator.slot_count());
    for (const Scalar& symbol : symbols) formula.inputs.push_back(&values_.at(symbol));
    return formula;
  }

  std::unordered_map<Scalar, Word, Structural, Structural> values_;
  std::unordered_map<Scalar, Formula, Structural, Structural> formulas_;
};

class Interpreter {
 public:
  Interpreter(const Kernel& kernel, std::span<void* const> buffers,
              std::span<const Word> parameters)
      : kernel_(kernel), buffers_(buffers), values_(kernel.code.size()) {
    for (size_t i = 0; i < parameters.size(); ++i) symbols_[kernel.parameters[i]] = parameters[i];
  }

  Failure run() {
    for_each_point(kernel_.axes, [&] {
      ValueId begin = 0;
      for (const Phase& phase : kernel_.phases) {
        run_phase(phase, begin);
        begin = phase.end;
      }
    });
    return failure_;
  }

 private:
  void for_each_point(std::span<const Axis> axes, const std::function<void()>& body) {
    if (axes.empty()) return body();
    const int64_t extent = symbols_.evaluate(axes.front().extent);
    Word& position = symbols_[axes.front().symbol];
    for (position = 0; position < extent; ++position) for_each_point(axes.subspan(1), body);
  }

  void run_phase(const Phase& phase, ValueId begin) {
    for (ValueId id = begin; id < phase.end; ++id) {
      const Instruction& instruction = kernel_.code[id];
      if (instruction.op != Op::Reduce && instruction.op != Op::Scan) continue;
      const Scalar identity = identity_of(instruction.reduction, instruction.type);
      values_[id] = convert(identity.repr().bits(), identity.dtype(), instruction.type);
    }
    for_each_point(phase.axes, [&] {
      for (ValueId id = begin; id < phase.end; ++id) {
        values_[id] = execute(kernel_.code[id], values_[id]);
      }
    });
  }

  std::byte* address_of(const Instruction& access) {
    return static_cast<std::byte*>(buffers_[access.buffer]) +
           symbols_.evaluate(access.index) * itemsize(access.type);
  }

  Word load(const Instruction& access) {
    Word word = 0;
    std::memcpy(&word, address_of(access), itemsize(access.type));
    return access.type == DType::Bool ? Word{word != 0} : word;
  }

  Word bind(const Instruction& binding, Word value) {
    const int64_t extent = symbols_.evaluate(binding.index);
    return symbols_[binding.scalar] = std::max<int64_t>(0, std::min(value, extent - 1));
  }

  Word execute(const Instruction& instruction, Word previous) {
    std::array<Word, 3> operands = {};
    for (int i = 0; i < operand_count(instruction.op); ++i) {
      operands[i] = values_[instruction.operands[i]];
    }
    const auto [a, b, c] = operands;
    const auto operand_type = [&] { return kernel_.code[instruction.operands[0]].type; };
    switch (instruction.op) {
      case Op::Value: return symbols_.evaluate(instruction.scalar);
      case Op::Load: return load(instruction);
      case Op::Cast: return convert(a, operand_type(), instruction.type);
      case Op::Bitcast: return a;
      case Op::Select: return a != 0 ? b : c;
      case Op::Bind: return bind(instruction, a);
      case Op::Reduce:
      case Op::Scan:
        return compute(combiner_of(instruction.reduction), instruction.type, previous, a);
      case Op::Store:
        std::memcpy(address_of(instruction), &a, itemsize(instruction.type));
        return 0;
      case Op::Check:
        if (a == 0 && failure_.check < 0) failure_ = {instruction.check, {b, c}};
        return 0;
      default: return compute(instruction.op, operand_type(), a, b);
    }
  }

  const Kernel& kernel_;
  std::span<void* const> buffers_;
  Environment symbols_;
  std::vector<Word> values_;
  Failure failure_;
};

}  // namespace

Failure interpret(const Kernel& kernel, std::span<void* const> buffers,
                  std::span<const Word> parameters) {
  verify(kernel);
  ensure(buffers.size() == kernel.buffers.size() && parameters.size() == kernel.parameters.size(),
         "a kernel is given each of its buffers and parameters");
  return Interpreter(kernel, buffers, parameters).run();
}

}  // namespace taper::detail::loop

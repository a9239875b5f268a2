#include "taper/core/loop/interpreter.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/core/loop/arithmetic.h"
#include "taper/core/loop/op_traits.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::loop {

/// The kernel, with a word of memory for each symbol and a formula for each expression.
struct Interpreter::Code {
  /// Runs in the words from `begin`, after those in `inputs` are copied there.
  struct Formula {
    Evaluator evaluator;
    SmallVector<size_t, 6> inputs;
    size_t begin = 0;
    size_t result = 0;
  };

  struct Loop {
    size_t position;  // A word.
    size_t extent;    // A formula.
  };

  explicit Code(Kernel given) : kernel(std::move(given)) {
    verify(kernel);
    for (const Scalar& parameter : kernel.parameters) add_symbol(parameter);
    loops = add_loops(kernel.axes);
    for (const Phase& phase : kernel.phases) phase_loops.push_back(add_loops(phase.axes));
    for (const Instruction& instruction : kernel.code) {
      const Op op = instruction.op;
      formula_of.push_back(add_formula(op == Op::Value ? instruction.scalar : instruction.index));
      bound_word_of.push_back(op == Op::Bind ? add_symbol(instruction.scalar) : 0);
    }
  }

  size_t add_symbol(const Scalar& symbol) {
    const auto [found, is_new] = words.emplace(symbol, word_count);
    if (is_new) ++word_count;
    return found->second;
  }

  size_t add_formula(const Scalar& expression) {
    const auto [found, is_new] = formula_numbers.emplace(expression, formulas.size());
    if (!is_new) return found->second;
    const std::vector<Scalar> symbols = symbols_of(expression);
    Formula& formula = formulas.emplace_back(Evaluator(symbols));
    for (const Scalar& symbol : symbols) formula.inputs.push_back(words.at(symbol));
    formula.begin = word_count;
    formula.result = formula.evaluator.add(expression);
    word_count += formula.evaluator.slot_count();
    return found->second;
  }

  std::vector<Loop> add_loops(const std::vector<Axis>& axes) {
    std::vector<Loop> nest;
    for (const Axis& axis : axes)
      nest.push_back({add_symbol(axis.symbol), add_formula(axis.extent)});
    return nest;
  }

  Kernel kernel;
  size_t word_count = 0;  // The parameters come first.
  std::unordered_map<Scalar, size_t, Structural, Structural> words;
  std::unordered_map<Scalar, size_t, Structural, Structural> formula_numbers;
  std::vector<Formula> formulas;
  std::vector<Loop> loops;
  std::vector<std::vector<Loop>> phase_loops;
  // For each instruction.
  std::vector<size_t> formula_of;
  std::vector<size_t> bound_word_of;
};

class Interpreter::Run {
 public:
  Run(const Code& code, std::span<void* const> buffers, std::span<const Word> parameters)
      : code_(code),
        kernel_(code.kernel),
        buffers_(buffers),
        words_(code.word_count),
        values_(kernel_.code.size()) {
    std::ranges::copy(parameters, words_.begin());
  }

  Failure run(int64_t block) {
    if (kernel_.is_blocked) words_[code_.loops.front().position] = block;
    for_each_point(std::span(code_.loops).subspan(kernel_.is_blocked ? 1 : 0), [&] {
      for (size_t phase = 0; phase < kernel_.phases.size(); ++phase) run_phase(phase);
    });
    return failure_;
  }

 private:
  Word evaluate(size_t number) {
    const Code::Formula& formula = code_.formulas[number];
    const std::span<Word> slots = std::span(words_).subspan(formula.begin);
    for (size_t i = 0; i < formula.inputs.size(); ++i) slots[i] = words_[formula.inputs[i]];
    formula.evaluator.run(slots);
    return slots[formula.result];
  }

  template <class Body>
  void for_each_point(std::span<const Code::Loop> loops, const Body& body) {
    if (loops.empty()) return body();
    const int64_t extent = evaluate(loops.front().extent);
    Word& position = words_[loops.front().position];
    for (position = 0; position < extent; ++position) for_each_point(loops.subspan(1), body);
  }

  void run_phase(size_t phase) {
    const ValueId begin = phase == 0 ? 0 : kernel_.phases[phase - 1].end;
    const ValueId end = kernel_.phases[phase].end;
    for (ValueId id = begin; id < end; ++id) {
      const Instruction& instruction = kernel_.code[id];
      if (instruction.op != Op::Reduce && instruction.op != Op::Scan) continue;
      const Scalar identity = identity_of(instruction.reduction, instruction.type);
      values_[id] = convert(identity.repr().bits(), identity.dtype(), instruction.type);
    }
    for_each_point(code_.phase_loops[phase], [&] {
      for (ValueId id = begin; id < end; ++id) values_[id] = execute(id);
    });
  }

  std::byte* address_of(ValueId id) {
    const Instruction& access = kernel_.code[id];
    return static_cast<std::byte*>(buffers_[access.buffer]) +
           (evaluate(code_.formula_of[id]) * itemsize(access.type));
  }

  Word load(ValueId id) {
    const DType type = kernel_.code[id].type;
    Word word = 0;
    std::memcpy(&word, address_of(id), itemsize(type));
    return type == DType::Bool ? Word{word != 0} : word;
  }

  Word bind(ValueId id, Word value) {
    const int64_t extent = evaluate(code_.formula_of[id]);
    return words_[code_.bound_word_of[id]] = std::max<int64_t>(0, std::min(value, extent - 1));
  }

  Word execute(ValueId id) {
    const Instruction& instruction = kernel_.code[id];
    std::array<Word, 3> operands = {};
    for (int i = 0; i < operand_count(instruction.op); ++i) {
      operands[i] = values_[instruction.operands[i]];
    }
    const auto [a, b, c] = operands;
    const auto operand_type = [&] { return kernel_.code[instruction.operands[0]].type; };
    switch (instruction.op) {
      case Op::Value: return evaluate(code_.formula_of[id]);
      case Op::Load: return load(id);
      case Op::Cast: return convert(a, operand_type(), instruction.type);
      case Op::Bitcast: return a;
      case Op::Select: return a != 0 ? b : c;
      case Op::Bind: return bind(id, a);
      case Op::Reduce:
      case Op::Scan:
        return compute(combiner_of(instruction.reduction), instruction.type, values_[id], a);
      case Op::Store: std::memcpy(address_of(id), &a, itemsize(instruction.type)); return 0;
      case Op::Check:
        if (a == 0 && failure_.check < 0) failure_ = {instruction.check, {b, c}};
        return 0;
      default: return compute(instruction.op, operand_type(), a, b);
    }
  }

  const Code& code_;
  const Kernel& kernel_;
  std::span<void* const> buffers_;
  std::vector<Word> words_;
  std::vector<Word> values_;
  Failure failure_;
};

Interpreter::Interpreter(Kernel kernel) : code_(std::make_shared<const Code>(std::move(kernel))) {}

Failure Interpreter::run(std::span<void* const> buffers, std::span<const Word> parameters,
                         int64_t block) const {
  const Kernel& kernel = code_->kernel;
  ensure(buffers.size() == kernel.buffers.size() && parameters.size() == kernel.parameters.size(),
         "a kernel is given each of its buffers and parameters");
  return Run(*code_, buffers, parameters).run(block);
}

}  // namespace taper::detail::loop

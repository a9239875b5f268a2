#include "taper/core/symbolic/evaluator.h"

#include <unordered_map>
#include <vector>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/node.h"

namespace taper::detail {

using namespace sym;

struct Evaluator::Builder : Formulas {
  size_t add(const Scalar& expression) {
    if (const auto found = slots.find(expression); found != slots.end()) return found->second;
    if (is_symbol(expression)) {
      fail<TraceError>(
          "{} is not among the values that this program receives. Was it kept from another trace?",
          expression);
    }
    const size_t slot = expression.is_constant()      ? add_constant(expression.repr().bits())
                        : has_op(expression, Op::Sum) ? add_sum(node_of(expression).sum)
                                                      : add_operation(node_of(expression));
    slots.emplace(expression, slot);
    return slot;
  }

  size_t add_constant(Word value) {
    constants.push_back({slot_count, value});
    return slot_count++;
  }

  size_t add_operation(const SymNode& node) {
    size_t slot = add(node.operands.front());
    if (node.operands.size() == 1) return emit(node.op, slot, slot);
    for (size_t i = 1; i < node.operands.size(); ++i)
      slot = emit(node.op, slot, add(node.operands[i]));
    return slot;
  }

  size_t add_sum(const Polynomial& sum) {
    if (sum.terms().size() == 1) return add_product(sum.terms().front());
    std::optional<size_t> total;
    for (const Monomial& term : sum.terms()) {
      const size_t slot = add(make_sum(Polynomial(term)));
      total = total ? emit(Op::Add, *total, slot) : slot;
    }
    return *total;
  }

  size_t add_product(const Monomial& term) {
    std::optional<size_t> product;
    if (term.coefficient != 1) product = add(static_cast<int64_t>(term.coefficient));
    for (const SymInt& atom : term.atoms) {
      const size_t slot = add(atom);
      product = product ? emit(Op::Multiply, *product, slot) : slot;
    }
    return *product;
  }

  size_t emit(Op op, size_t left, size_t right) {
    instructions.push_back({op, slot_count, left, right});
    return slot_count++;
  }

  std::unordered_map<Scalar, size_t, Structural, Structural> slots;
};

Evaluator::Evaluator(std::span<const Scalar> symbols) : builder_(std::make_unique<Builder>()) {
  for (const Scalar& symbol : symbols) {
    ensure(is_symbol(symbol), "an evaluator's inputs are symbols");
    builder_->slots.emplace(symbol, builder_->slot_count++);
  }
}

Evaluator::Evaluator(Evaluator&& other) noexcept = default;
Evaluator& Evaluator::operator=(Evaluator&& other) noexcept = default;
Evaluator::~Evaluator() = default;

size_t Evaluator::add(const Scalar& expression) { return builder_->add(expression); }

const Formulas& Evaluator::formulas() const { return *builder_; }

void Formulas::run(std::span<Word> slots) const {
  ensure(slots.size() >= slot_count, "an evaluator is given room for all its slots");
  for (const auto& [slot, value] : constants) slots[slot] = value;
  for (const auto& [op, result, left, right] : instructions) {
    const Word a = slots[left];
    const Word b = slots[right];
    // Nearly all are sums and products, which cost far less than a call and its switch.
    if (op == Op::Add && !__builtin_add_overflow(a, b, &slots[result])) continue;
    if (op == Op::Multiply && !__builtin_mul_overflow(a, b, &slots[result])) continue;
    slots[result] = apply_or_throw(op, a, b);
  }
}

}  // namespace taper::detail

#include "taper/core/symbolic/node.h"

#include <algorithm>
#include <memory>
#include <set>

#include "taper/core/base/fail.h"
#include "taper/core/base/hash.h"

namespace taper::detail {

void SymValue::retain(const SymNode* node) noexcept {
  node->references.fetch_add(1, std::memory_order_relaxed);
}

void SymValue::release(const SymNode* node) noexcept {
  if (node->references.fetch_sub(1, std::memory_order_acq_rel) == 1) delete node;
}

namespace sym {
namespace {

// Printing, rewriting and destruction recurse, so this bounds the stack that they need.
constexpr uint32_t max_height = 1000;

class Comparison {
 public:
  std::strong_ordering values(const SymValue& a, const SymValue& b) {
    if (a.node() == nullptr && b.node() == nullptr) return a.bits() <=> b.bits();
    if (a.node() == nullptr || b.node() == nullptr) {
      return (a.node() == nullptr) <=> (b.node() == nullptr);
    }
    return nodes(*a.node(), *b.node());
  }

 private:
  std::strong_ordering nodes(const SymNode& a, const SymNode& b) {
    if (&a == &b) return std::strong_ordering::equal;
    if (a.youngest != b.youngest) return a.youngest <=> b.youngest;
    if (a.height != b.height) return a.height <=> b.height;
    if (a.op != b.op) return a.op <=> b.op;
    const bool is_deep = a.height > shallow_height;
    if (is_deep && equal_.contains({&a, &b})) return std::strong_ordering::equal;
    const std::strong_ordering order =
        a.op == Op::Sum ? sums(a.sum, b.sum) : lists(a.operands, b.operands);
    if (is_deep && order == 0) equal_.emplace(&a, &b);
    return order;
  }

  std::strong_ordering sums(const Polynomial& a, const Polynomial& b) {
    std::strong_ordering order = a.terms().size() <=> b.terms().size();
    for (size_t i = 0; order == 0 && i < a.terms().size(); ++i) {
      order = lists(a.terms()[i].atoms, b.terms()[i].atoms);
      if (order == 0) order = a.terms()[i].coefficient <=> b.terms()[i].coefficient;
    }
    return order;
  }

  template <class List>
  std::strong_ordering lists(const List& a, const List& b) {
    std::strong_ordering order = a.size() <=> b.size();
    for (size_t i = 0; order == 0 && i < a.size(); ++i) order = values(a[i].repr(), b[i].repr());
    return order;
  }

  std::set<std::pair<const SymNode*, const SymNode*>> equal_;
};

DType result_dtype(Op op) {
  if (op >= Op::ToFloat) return DType::Float64;
  return op >= Op::Equal ? DType::Bool : DType::Int64;
}

Range result_range(Op op, const Operands& operands) {
  if (result_dtype(op) != DType::Int64) return unbounded;
  const Range a = range_of(operands[0].to_int());
  const Range b = range_of(operands[1].to_int());
  if (op == Op::FloorDiv) return a / b;
  if (op == Op::Mod) return a % b;
  if (op == Op::Min) return {std::min(a.lower, b.lower), std::min(a.upper, b.upper)};
  return {std::max(a.lower, b.lower), std::max(a.upper, b.upper)};
}

Word estimate_of(const SymValue& value) {
  return value.node() == nullptr ? value.bits() : value.node()->estimate;
}

std::unique_ptr<SymNode> start_node(Op op) {
  auto node = std::make_unique<SymNode>();
  node->op = op;
  node->dtype = result_dtype(op);
  node->hash = hash_combine(0, static_cast<uint64_t>(op));
  node->has_hint = true;
  return node;
}

void summarize_part(SymNode& node, const SymValue& part) {
  const SymNode* child = part.node();
  node.hash = hash_combine(node.hash, child == nullptr ? part.bits() : child->hash);
  if (child == nullptr) return;
  node.has_hint &= child->has_hint;
  node.is_ragged |= child->is_ragged;
  node.youngest = std::max(node.youngest, child->youngest);
  node.height = std::max(node.height, child->height + 1);
  if (node.height > max_height) {
    fail<TraceError>(
        "a symbolic scalar is computed by a chain of more than {} operations. Compute it outside "
        "the traced function and pass it in, or keep it in a tensor.",
        max_height);
  }
}

// An estimate that overflows saturates, and is no longer a hint.
Word clamp_estimate(SymNode& node, Wide value) {
  node.has_hint &= fits_int64(value);
  return saturate(value);
}

void estimate_from_operands(SymNode& node) {
  const Operands& operands = node.operands;
  std::optional<Word> value = estimate_of(operands[0].repr());
  if (operands.size() == 1) value = apply(node.op, *value, 0);
  for (size_t i = 1; value && i < operands.size(); ++i) {
    value = apply(node.op, *value, estimate_of(operands[i].repr()));
  }
  node.has_hint &= value.has_value();
  node.estimate = value.value_or(0);
}

std::atomic<uint64_t> symbol_count = 0;

SymValue make_numbered_symbol(uint64_t serial, DType dtype, std::string name,
                              std::optional<Word> hint, Word estimate, Range range,
                              std::optional<SymInt> extent, bool is_ragged) {
  std::unique_ptr<SymNode> node = start_node(Op::Symbol);
  node->dtype = dtype;
  node->youngest = serial;
  node->is_ragged = is_ragged;
  node->hash = hash_combine(node->hash, serial);
  node->has_hint = hint.has_value();
  node->estimate = hint.value_or(estimate);
  node->range = range;
  node->name = std::move(name);
  node->extent = std::move(extent);
  return SymValue(node.release());
}

}  // namespace

std::optional<Word> hint_of(const SymValue& value) {
  if (value.node() != nullptr && !value.node()->has_hint) return std::nullopt;
  return estimate_of(value);
}

std::strong_ordering compare(const SymValue& a, const SymValue& b) {
  return Comparison().values(a, b);
}

SymValue make_symbol(DType dtype, std::string name, std::optional<Word> hint, Word estimate,
                     Range range, std::optional<SymInt> extent) {
  return make_numbered_symbol(++symbol_count, dtype, std::move(name), hint, estimate, range,
                              std::move(extent), false);
}

SymValue make_ragged_symbol(std::string name, Word estimate, Range range) {
  return make_numbered_symbol(++symbol_count, DType::Int64, std::move(name), {}, estimate, range,
                              {}, true);
}

SymInt with_range(const SymInt& symbol, Range range) {
  const SymNode& node = node_of(symbol);
  return SymInt(make_numbered_symbol(node.youngest, node.dtype, node.name, hint_of(symbol.repr()),
                                     node.estimate, range, node.extent, node.is_ragged));
}

SymValue make_node(Op op, Operands operands, SymInt quotient) {
  if (std::all_of(operands.begin(), operands.end(), std::mem_fn(&Scalar::is_constant))) {
    return SymValue(
        apply_or_throw(op, operands.front().repr().bits(), operands.back().repr().bits()));
  }
  const Range range = result_range(op, operands);
  if (is_point(range)) return SymValue(range.lower);

  std::unique_ptr<SymNode> node = start_node(op);
  for (const Scalar& operand : operands) summarize_part(*node, operand.repr());
  node->range = range;
  node->operands = std::move(operands);
  node->quotient = std::move(quotient);
  estimate_from_operands(*node);
  return SymValue(node.release());
}

SymInt make_sum(Polynomial sum) {
  if (!sum.fits_int64()) fail_coefficient_overflow();
  if (sum.is_constant()) return static_cast<int64_t>(sum.constant());
  const Monomial& first = sum.terms().front();
  if (sum.terms().size() == 1 && first.coefficient == 1 && first.atoms.size() == 1) {
    return first.atoms.front();
  }

  std::unique_ptr<SymNode> node = start_node(Op::Sum);
  for (const Monomial& term : sum.terms()) {
    auto product = static_cast<Word>(term.coefficient);
    summarize_part(*node, SymValue(product));
    for (const SymInt& atom : term.atoms) {
      summarize_part(*node, atom.repr());
      product = clamp_estimate(*node, Wide{product} * node_of(atom).estimate);
    }
    node->estimate = clamp_estimate(*node, Wide{node->estimate} + product);
  }
  node->range = bound(sum, range_of);
  node->sum = std::move(sum);
  return SymInt(SymValue(node.release()));
}

void fail_coefficient_overflow() {
  fail<ValueError>("a constant in a symbolic integer overflows int64");
}

}  // namespace sym
}  // namespace taper::detail

#include <algorithm>
#include <map>
#include <unordered_map>

#include "taper/core/loop/kernel.h"
#include "taper/core/loop/op_traits.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::loop {
namespace {

// An integer keeps only what is known of its sign: enough to pick a division, and too little to
// keep similar kernels apart.
Scalar make_parameter(std::string name, const Scalar& expression) {
  if (expression.dtype() == DType::Bool) return make_bool_symbol(std::move(name));
  if (expression.dtype() == DType::Float64) return make_float_symbol(std::move(name));
  const SymInt integer = expression.to_int();
  const Range range = range_of(integer).lower >= 0 ? Range{.lower = 0} : Range{};
  return make_int_symbol(std::move(name), range, std::max(estimate(integer), range.lower));
}

// Axes and bound symbols are made anew as well. That drops bounds which the new extents no longer
// imply, and gives the terms of every index an order that depends on the kernel alone.
class Extractor {
 public:
  explicit Extractor(Kernel& kernel) : kernel_(kernel) {}

  std::vector<Scalar> run() {
    kernel_.parameters.clear();
    rewrite_axes(kernel_.axes);
    ValueId id = 0;
    for (Phase& phase : kernel_.phases) {
      rewrite_axes(phase.axes);
      for (; id < phase.end; ++id) rewrite_instruction(kernel_.code.at(id));
    }
    return std::move(expressions_);
  }

 private:
  SymInt renew(const Scalar& symbol, const SymInt& extent) {
    return indices_[symbol] = make_index_symbol("i" + std::to_string(index_count_++), extent);
  }

  void rewrite_axes(std::vector<Axis>& axes) {
    for (Axis& axis : axes) {
      axis.extent = rewrite(axis.extent);
      axis.symbol = renew(axis.symbol, axis.extent);
    }
  }

  void rewrite_instruction(Instruction& instruction) {
    if (has_index(instruction.op)) instruction.index = rewrite(instruction.index);
    if (instruction.op == Op::Load || instruction.op == Op::Store) extract_start(instruction);
    Scalar& scalar = instruction.scalar;
    if (instruction.op == Op::Bind) scalar = renew(scalar, instruction.index);
    if (instruction.op == Op::Value) {
      scalar = scalar.dtype() == DType::Int64 ? rewrite(scalar.to_int()) : parameter_for(scalar);
    }
  }

  // The steps of an unrolled loop differ in where they start within their buffers, and no more.
  void extract_start(Instruction& access) {
    int64_t constant = access.index.is_constant() ? access.index.value() : 0;
    if (!access.index.is_constant()) {
      for (const Term& term : terms_of(access.index)) {
        if (term.atoms.empty()) constant = term.coefficient;
      }
    }
    const int64_t start = starts_.try_emplace(access.buffer, constant).first->second;
    if (start != 0) access.index += new_or_known_parameter(SymInt(start)).to_int() - start;
  }

  Scalar parameter_for(const Scalar& invariant) {
    return invariant.is_constant() ? invariant : new_or_known_parameter(invariant);
  }

  Scalar new_or_known_parameter(const Scalar& invariant) {
    const auto [found, is_new] = positions_.try_emplace(invariant, expressions_.size());
    if (is_new) {
      kernel_.parameters.push_back(make_parameter("p" + std::to_string(found->second), invariant));
      expressions_.push_back(invariant);
    }
    return kernel_.parameters[found->second];
  }

  bool is_invariant(const SymInt& value) const {
    return std::ranges::none_of(symbols_of(value),
                                [&](const Scalar& symbol) { return indices_.contains(symbol); });
  }

  SymInt rewrite_atom(const SymInt& value) {
    const Atom atom = inspect_atom(value);
    if (atom.kind == Atom::Kind::Symbol) return indices_.at(value);
    const SymInt left = rewrite(atom.left);
    const SymInt right = rewrite(atom.right);
    switch (atom.kind) {
      case Atom::Kind::FloorDiv: return left / right;
      case Atom::Kind::Mod: return left % right;
      case Atom::Kind::Min: return min(left, right);
      default: return max(left, right);
    }
  }

  // Terms with the same varying factor share one parameter: `i * m + i * n` becomes `i * p0`.
  SymInt rewrite(const SymInt& value) {
    if (value.is_constant()) return value;
    struct Product {
      SymInt varying;
      SymInt invariant;
    };
    std::map<std::string, Product> products;
    for (const Term& term : terms_of(value)) {
      SymInt varying = 1;
      SymInt invariant = term.coefficient;
      for (const SymInt& atom : term.atoms) {
        if (is_invariant(atom)) {
          invariant *= atom;
        } else {
          varying *= rewrite_atom(atom);
        }
      }
      Product& product = products[taper::to_string(varying)];
      product = {varying, product.invariant + invariant};
    }
    SymInt sum = 0;
    for (const auto& [text, product] : products) {
      sum += product.varying * parameter_for(product.invariant).to_int();
    }
    return sum;
  }

  Kernel& kernel_;
  std::unordered_map<Scalar, SymInt, Structural, Structural> indices_;
  int index_count_ = 0;
  std::unordered_map<int32_t, int64_t> starts_;  // By buffer.
  std::unordered_map<Scalar, size_t, Structural, Structural> positions_;
  std::vector<Scalar> expressions_;
};

}  // namespace

std::vector<Scalar> extract_parameters(Kernel& kernel) { return Extractor(kernel).run(); }

}  // namespace taper::detail::loop

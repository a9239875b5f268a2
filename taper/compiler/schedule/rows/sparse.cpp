#include "taper/compiler/schedule/rows/sparse.h"

#include <algorithm>

#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/stage.h"
#include "taper/core/loop/builder.h"
#include "taper/core/loop/op_traits.h"

namespace taper::detail::schedule {
namespace {

using loop::Axis;
using loop::Expr;
using loop::Instruction;
using loop::Kernel;
using loop::Op;
using loop::ValueId;

// Looking a term up costs more than the term, so several channels must share that.
constexpr int64_t fewest_channels = 4;
// The check reads the other factor once, which only several lists repay.
constexpr int64_t fewest_lists = 3;
constexpr int64_t most_terms = int64_t{1} << 24;

SymInt count_of(const std::vector<Axis>& axes) {
  SymInt count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

SymInt position_among(const std::vector<Axis>& axes) {
  SymInt position = 0;
  for (const Axis& axis : axes) position = (position * axis.extent) + axis.symbol;
  return position;
}

/// Copies a kernel's instructions into a builder, among others that the caller adds.
class CodeCopier {
 public:
  explicit CodeCopier(const Kernel& kernel) : kernel_(kernel), ids_(kernel.code.size()) {}

  Expr copy(ValueId id, const Substitution& substitution = {}) {
    std::vector<Instruction> one = {kernel_.code[id]};
    substitute_in(one, substitution);
    for (ValueId& operand : one.front().operands) {
      if (operand != loop::no_value) operand = ids_[operand];
    }
    return replace(id, builder.emit(std::move(one.front())));
  }

  Expr replace(ValueId id, const Expr& value) {
    ids_[id] = value.id();
    return value;
  }

  loop::Phase end_phase(std::vector<Axis> axes = {}) const {
    return {std::move(axes), static_cast<ValueId>(builder.code().size())};
  }

  loop::Builder builder;

 private:
  const Kernel& kernel_;
  std::vector<ValueId> ids_;
};

/// A sum of products in one phase of a launch, whose one factor is a load of `factor`.
class Contraction {
 public:
  Contraction(const Launch& launch, size_t phase, ValueId factor, ValueId other)
      : launch_(launch),
        kernel_(launch.kernel),
        phase_(phase),
        factor_(factor),
        other_(other),
        is_in_other_(other + 1) {
    is_in_other_[other] = true;
    for (ValueId id = other; id >= 0; --id) {
      for (const ValueId operand : kernel_.code[id].operands) {
        if (operand != loop::no_value && is_in_other_[id]) is_in_other_[operand] = true;
      }
    }
  }

  std::optional<SparseForm> sparse_form() {
    const Instruction& load = kernel_.code[factor_];
    int64_t channels = 1;
    for (size_t i = 1; i + 1 < kernel_.axes.size(); ++i) {
      const Axis& axis = kernel_.axes[i];
      const bool moves_other = other_depends_on(axis.symbol);
      if (moves_other) channels = std::max(channels, axis.extent.value());
      if (depends_on(load.index, axis.symbol)) (moves_other ? shared_ : lists_).push_back(axis);
    }
    for (ValueId id = 0; id <= other_; ++id) {
      if (is_in_other_[id] && loop::has_effect(kernel_.code[id].op)) return std::nullopt;
    }
    const std::optional<Location> factor = locate_factor();
    if (!factor || channels < fewest_channels || count_of(lists_).value() < fewest_lists ||
        (count_of(lists_) * count_of(terms())).value() > most_terms)
      return std::nullopt;
    return SparseForm{*factor, std::ssize(lists_), std::ssize(terms()), make_check(),
                      make_kernel()};
  }

 private:
  const std::vector<Axis>& terms() const { return kernel_.phases[phase_].axes; }

  bool other_depends_on(const SymInt& symbol) const {
    for (ValueId id = 0; id <= other_; ++id) {
      if (is_in_other_[id] && depends_on(index_of(kernel_.code[id]), symbol)) return true;
    }
    return false;
  }

  /// Nothing unless it lies at constant strides, and is the same for all rows.
  std::optional<Location> locate_factor() const {
    const Instruction& load = kernel_.code[factor_];
    SymInt start = substitute(load.index, [&](const Scalar& symbol) -> std::optional<Scalar> {
      for (size_t i = 0; i < kernel_.parameters.size(); ++i) {
        if (identical(symbol, kernel_.parameters[i])) return launch_.arguments[i];
      }
      return std::nullopt;
    });
    TensorType type{load.type};
    for (const auto* axes : {&lists_, &terms(), &shared_}) {
      for (const Axis& axis : *axes) {
        const std::optional<SymInt> stride = linear_coefficient(start, axis.symbol);
        if (!stride || !stride->is_constant()) return std::nullopt;
        type.sizes.push_back(axis.extent);
        type.strides.push_back(*stride);
        start -= *stride * axis.symbol;
      }
    }
    type.offset = start;
    return start.is_constant() ? std::optional(Location{launch_.buffers[load.buffer], type})
                               : std::nullopt;
  }

  Kernel make_check() const {
    Kernel check = kernel_;
    check.axes = {kernel_.axes.front()};
    std::copy_if(kernel_.axes.begin() + 1, kernel_.axes.end() - 1, std::back_inserter(check.axes),
                 [&](const Axis& axis) { return other_depends_on(axis.symbol); });
    check.axes.insert(check.axes.end(), terms().begin(), terms().end());
    check.axes.push_back(kernel_.axes.back());

    CodeCopier code(kernel_);
    Expr other;
    for (ValueId id = 0; id <= other_; ++id) {
      if (is_in_other_[id]) other = code.copy(id);
    }
    const Expr zero = like(other, 0);
    const Expr unreported = code.builder.value(0, DType::Int64);
    code.builder.emit({.op = Op::Check,
                       .operands = {(other * zero == zero).id(), unreported.id(), unreported.id()},
                       .check = 0});
    check.phases = {code.end_phase()};
    check.code = code.builder.code();
    return check;
  }

  Kernel make_kernel() const {
    Kernel sparse = kernel_;
    const auto add_buffer = [&](DType type) {
      sparse.buffers.push_back({type});
      return static_cast<int32_t>(sparse.buffers.size() - 1);
    };
    const DType type = kernel_.code[factor_].type;
    const int32_t starts = add_buffer(DType::Int32);
    const int32_t coordinates = add_buffer(DType::Int32);
    const int32_t values = add_buffer(type);

    CodeCopier code(kernel_);
    const auto number_at = [&](int32_t buffer, const SymInt& place) {
      return cast(code.builder.load(buffer, DType::Int32, place), DType::Int64);
    };
    sparse.phases.clear();
    ValueId id = 0;
    for (size_t phase = 0; phase < kernel_.phases.size(); ++phase) {
      std::vector<Axis> axes = kernel_.phases[phase].axes;
      Substitution looked_up;
      SymInt term;
      if (phase == phase_) {
        const SymInt list = position_among(lists_);
        const Expr start = number_at(starts, list);
        const SymInt first = code.builder.bind(start, (count_of(lists_) * count_of(terms())) + 1);
        const SymInt count =
            code.builder.bind(number_at(starts, list + 1) - start, count_of(terms()) + 1);
        sparse.phases.push_back(code.end_phase());
        axes = {{make_index_symbol("k", count), count}};
        term = first + axes.front().symbol;
        for (const Axis& axis : terms()) {
          const Expr coordinate =
              number_at(coordinates, (term * std::ssize(terms())) + std::ssize(looked_up));
          looked_up.emplace_back(axis.symbol, code.builder.bind(coordinate, axis.extent));
        }
      }
      for (; id < kernel_.phases[phase].end; ++id) {
        if (id != factor_) {
          code.copy(id, looked_up);
        } else {
          code.replace(id, code.builder.load(values, type,
                                             (term * count_of(shared_)) + position_among(shared_)));
        }
      }
      sparse.phases.push_back(code.end_phase(std::move(axes)));
    }
    sparse.code = code.builder.code();
    return sparse;
  }

  const Launch& launch_;
  const Kernel& kernel_;
  size_t phase_;
  ValueId factor_;
  ValueId other_;
  /// The instructions that the other factor is computed from.
  std::vector<bool> is_in_other_;
  // The parallel axes that move the frozen factor alone, and those that move both.
  std::vector<Axis> lists_;
  std::vector<Axis> shared_;
};

std::optional<SparseForm> find_sparse_form(const Launch& launch,
                                           std::span<const size_t> frozen_inputs) {
  const Kernel& kernel = launch.kernel;
  if (std::ranges::any_of(kernel.code, [](const Instruction& one) {
        return one.op == Op::Bind || one.op == Op::Check;
      }))
    return std::nullopt;
  ValueId end = 0;
  for (size_t phase = 0; phase < kernel.phases.size(); ++phase) {
    const ValueId begin = std::exchange(end, kernel.phases[phase].end);
    const auto code = std::span(kernel.code).subspan(begin, end - begin);
    const auto sum = std::ranges::find(code, Op::Reduce, &Instruction::op);
    if (std::ranges::count_if(code, loop::has_effect, &Instruction::op) != 1 || sum == code.end() ||
        sum->reduction != loop::Reduction::Add || !is_floating(sum->type))
      continue;
    const Instruction& product = kernel.code[sum->operands[0]];
    for (size_t side = 0; product.op == Op::Mul && side < 2; ++side) {
      const ValueId factor = product.operands[side];
      const Instruction& load = kernel.code[factor];
      if (factor < begin || load.op != Op::Load ||
          std::ranges::count(frozen_inputs, static_cast<size_t>(launch.buffers[load.buffer])) == 0)
        continue;
      if (auto form = Contraction(launch, phase, factor, product.operands[1 - side]).sparse_form())
        return form;
    }
  }
  return std::nullopt;
}

}  // namespace

void add_sparse_forms(Plan& plan, std::span<const size_t> frozen_inputs) {
  if (frozen_inputs.empty()) return;
  for (Step& step : plan.steps) {
    auto* launch = std::get_if<Launch>(&step);
    if (launch != nullptr && launch->blocking && launch->kernel.lanes == loop::Lanes::Parallel)
      launch->sparse = find_sparse_form(*launch, frozen_inputs);
  }
}

}  // namespace taper::detail::schedule

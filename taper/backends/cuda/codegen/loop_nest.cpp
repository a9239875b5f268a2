#include "taper/backends/cuda/codegen/loop_nest.h"

#include <algorithm>

#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/stage.h"
#include "taper/core/base/fail.h"
#include "taper/core/loop/op_traits.h"

namespace taper::detail::cuda {
namespace {

using loop::Instruction;
using loop::Op;

bool is_access(const Instruction& instruction) {
  return instruction.op == Op::Load || instruction.op == Op::Store;
}

template <class Expression>
Expression with_arguments(const Expression& value, const std::vector<Scalar>& parameters,
                          const std::vector<Scalar>& arguments) {
  return substitute(value, [&](const Scalar& symbol) -> std::optional<Scalar> {
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (identical(parameters[i], symbol)) return arguments[i];
    }
    return std::nullopt;
  });
}

// Whether the store writes `combiner(element, value)` back to that element, in a size that has
// atomics, and nothing else sees the element.
bool is_accumulation(const LoopNest& nest, const Instruction& store) {
  const std::vector<Instruction>& code = nest.kernel.code;
  const Instruction& sum = code[store.operands[0]];
  const bool commutes =
      sum.op == Op::Add || sum.op == Op::Mul || sum.op == Op::Min || sum.op == Op::Max;
  if (!commutes || itemsize(store.type) < 4) return false;
  const auto is_used_once = [&](loop::ValueId id) {
    int64_t uses = 0;
    for (const Instruction& user : code) uses += std::ranges::count(user.operands, id);
    return uses == 1;
  };
  const Instruction& old = code[sum.operands[0]];
  return old.op == Op::Load && old.buffer == store.buffer && identical(old.index, store.index) &&
         is_used_once(sum.operands[0]) && is_used_once(store.operands[0]);
}

}  // namespace

SymInt LoopNest::in_plan(const SymInt& value) const {
  return with_arguments(value, kernel.parameters, arguments);
}

bool LoopNest::is_invariant(const SymInt& value) const {
  return std::ranges::all_of(symbols_of(value), [&](const Scalar& symbol) {
    return std::ranges::any_of(kernel.parameters,
                               [&](const Scalar& other) { return identical(other, symbol); });
  });
}

int64_t LoopNest::count_accesses(Op op, int32_t buffer) const {
  return std::ranges::count_if(kernel.code, [&](const Instruction& access) {
    return access.op == op && memories[access.buffer] == memories[buffer];
  });
}

LoopNest nest_of(const schedule::Launch& launch, const schedule::Plan& plan) {
  LoopNest nest{.kernel = launch.kernel,
                .is_ordered = launch.coverage == schedule::Coverage::Ordered,
                .arguments = launch.arguments};
  const auto owner_of = [&](schedule::BufferId id) { return plan.buffers[id].owner; };
  for (const schedule::BufferId id : launch.buffers) {
    const auto first = std::ranges::find(launch.buffers, owner_of(id), owner_of);
    nest.memories.push_back(static_cast<int32_t>(first - launch.buffers.begin()));
    nest.buffer_bytes.push_back(schedule::bytes_of(plan.buffers[id].type));
  }
  nest.stores_to_input = std::ranges::any_of(launch.kernel.code, [&](const Instruction& store) {
    return store.op == Op::Store &&
           plan.buffers[owner_of(launch.buffers[store.buffer])].kind == schedule::BufferKind::Input;
  });
  return nest;
}

std::string to_string(const LoopNest& nest) {
  std::string text = to_string(nest.kernel) + "  memories";
  for (const int32_t memory : nest.memories) text += fmt::format(" {}", memory);
  return text + fmt::format("\n  stores to input {}, conflict {}, combiner {}\n",
                            nest.stores_to_input, static_cast<int>(nest.conflict),
                            name_of(nest.combiner));
}

void generalize(LoopNest& nest) {
  std::vector<Scalar> symbols = nest.kernel.parameters;
  std::vector<Scalar> values = nest.arguments;
  const auto stand_in = [&](int64_t number) {
    values.emplace_back(number);
    return symbols.emplace_back(make_int_symbol("c", number >= 0 ? Range{.lower = 0} : Range{}))
        .to_int();
  };
  for (loop::Axis& axis : nest.kernel.axes) {
    if (axis.extent.is_constant()) axis.extent = stand_in(axis.extent.value());
  }
  for (Instruction& access : nest.kernel.code) {
    if (!is_access(access)) continue;
    SymInt index = stand_in(0);
    for (const Term& term : terms_of(access.index)) {
      const bool is_kept = term.coefficient == 1 && !term.atoms.empty();
      SymInt product = is_kept ? SymInt(1) : stand_in(term.coefficient);
      for (const SymInt& atom : term.atoms) product *= atom;
      index += product;
    }
    access.index = index;
  }
  nest.arguments = extract_parameters(nest.kernel);
  for (Scalar& argument : nest.arguments) argument = with_arguments(argument, symbols, values);
}

std::optional<LoopNest> parallel_scatter(const LoopNest& nest) {
  const loop::Kernel& kernel = nest.kernel;
  const Instruction& store = kernel.code.back();
  if (store.op != Op::Store || kernel.buffers[store.buffer].is_local ||
      code_of(kernel, kernel.phases.back()).empty()) {
    return std::nullopt;
  }
  for (const loop::Phase& phase : kernel.phases) {
    const bool is_last = &phase == &kernel.phases.back();
    if (phase.axes.empty() == is_last) return std::nullopt;
    for (const Instruction& instruction : code_of(kernel, phase)) {
      const bool may_move = !has_effect(instruction.op) || (is_last && instruction.op == Op::Check);
      if (!may_move && &instruction != &store) return std::nullopt;
    }
  }
  const int64_t loads = nest.count_accesses(Op::Load, store.buffer);
  if (loads > 1 || (loads == 1 && !is_accumulation(nest, store))) return std::nullopt;

  LoopNest flat = nest;
  flat.is_ordered = false;
  flat.conflict = loads == 0 ? Conflict::LastWins : Conflict::Combine;
  if (loads == 1) {
    const Instruction& sum = kernel.code[store.operands[0]];
    flat.combiner = sum.op;
    flat.kernel.code.back().operands[0] = sum.operands[1];
    schedule::remove_dead_code(flat.kernel.code);
  }
  // Neighbouring threads go along the axis that the scheduler chose for lanes, if it chose one.
  std::vector<loop::Axis>& axes = flat.kernel.axes;
  const std::vector<loop::Axis>& serial = kernel.phases.back().axes;
  axes.insert(kernel.lanes == loop::Lanes::Parallel ? axes.begin() : axes.end(), serial.begin(),
              serial.end());
  flat.kernel.phases = {{{}, static_cast<loop::ValueId>(flat.kernel.code.size())}};
  return flat;
}

std::span<const Instruction> code_of(const loop::Kernel& kernel, const loop::Phase& phase) {
  const loop::ValueId begin = &phase == kernel.phases.data() ? 0 : std::prev(&phase)->end;
  return std::span(kernel.code).subspan(begin, phase.end - begin);
}

bool has_checks(const loop::Kernel& kernel) {
  return std::ranges::count(kernel.code, Op::Check, &Instruction::op) > 0;
}

SymInt count_points(const std::vector<loop::Axis>& axes) {
  SymInt count = 1;
  for (const loop::Axis& axis : axes) count *= axis.extent;
  return count;
}

SymInt index_in_row(const loop::Kernel& kernel, const loop::Phase& phase, const SymInt& index) {
  const auto first = std::ranges::find_if(
      kernel.phases, [](const loop::Phase& other) { return !other.axes.empty(); });
  schedule::Substitution renaming;
  for (size_t i = 0; i < phase.axes.size(); ++i) {
    renaming.emplace_back(phase.axes[i].symbol, first->axes[i].symbol);
  }
  return schedule::substituted(index, renaming);
}

std::vector<SymInt> divisors_of(const loop::Kernel& kernel) {
  std::vector<SymInt> divisors;
  const auto add = [&](const std::vector<loop::Axis>& axes) {
    for (size_t i = 1; i < axes.size(); ++i) {
      if (!axes[i].extent.is_constant()) divisors.push_back(axes[i].extent);
    }
  };
  add(kernel.axes);
  for (const loop::Phase& phase : kernel.phases) add(phase.axes);
  return divisors;
}

}  // namespace taper::detail::cuda

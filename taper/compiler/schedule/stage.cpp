#include "taper/compiler/schedule/stage.h"

#include <algorithm>

#include "taper/core/symbolic/algebra.h"

namespace taper::detail::schedule {
namespace {

using loop::Instruction;
using loop::Op;
using loop::ValueId;

bool is_needed_for_effect(const Instruction& instruction) {
  return instruction.op == Op::Store || instruction.op == Op::Check;
}

std::vector<bool> find_live(const std::vector<Instruction>& code) {
  std::vector<bool> is_live(code.size());
  std::vector<SymInt> live_indices;
  for (size_t id = code.size(); id-- > 0;) {
    const Instruction& instruction = code[id];
    const auto has_bound_symbol = [&](const SymInt& index) {
      return depends_on(index, instruction.scalar);
    };
    is_live[id] =
        is_live[id] || is_needed_for_effect(instruction) ||
        (instruction.op == Op::Bind && std::ranges::any_of(live_indices, has_bound_symbol));
    if (!is_live[id]) continue;
    for (const ValueId operand : instruction.operands) {
      if (operand != loop::no_value) is_live[operand] = true;
    }
    if (SymInt index = index_of(instruction); !index.is_constant()) {
      live_indices.push_back(std::move(index));
    }
  }
  return is_live;
}

}  // namespace

Loop make_loop(const SymInt& extent, bool is_serial) {
  return {make_index_symbol(is_serial ? "k" : "i", extent), extent, is_serial};
}

bool has_serial(const Loops& loops) { return std::ranges::any_of(loops, &Loop::is_serial); }

Shape extents_of(const Loops& loops) {
  Shape extents;
  for (const Loop& loop : loops) extents.push_back(loop.extent);
  return extents;
}

Loops loops_where(const Loops& loops, bool is_serial) {
  Loops chosen = loops;
  std::erase_if(chosen, [&](const Loop& loop) { return loop.is_serial != is_serial; });
  return chosen;
}

SymInt position_in(const Loops& loops) {
  SymInt position = 0;
  for (const Loop& loop : loops) position = (position * loop.extent) + loop.symbol;
  return position;
}

const Instruction* copied_load(const Stage& stage) {
  const bool is_copy = stage.code.size() == 2 && stage.coverage != Coverage::Ordered &&
                       stage.code.front().op == Op::Load && stage.result() != no_buffer &&
                       identical(stage.code.front().index, stage.stored_index());
  return is_copy ? &stage.code.front() : nullptr;
}

SymInt index_of(const Instruction& instruction) {
  if (instruction.op == Op::Load || instruction.op == Op::Store) return instruction.index;
  const bool is_integer = instruction.op == Op::Value && instruction.type == DType::Int64;
  return is_integer ? instruction.scalar.to_int() : 0;
}

SymInt substituted(const SymInt& index, const Substitution& substitution) {
  return substitute(index, [&](const Scalar& symbol) -> std::optional<Scalar> {
    for (const auto& [from, to] : substitution) {
      if (identical(symbol, from)) return to;
    }
    return std::nullopt;
  });
}

void substitute_in(std::vector<Instruction>& code, const Substitution& substitution) {
  for (Instruction& instruction : code) {
    const SymInt index = index_of(instruction);
    if (index.is_constant()) continue;
    if (instruction.op == Op::Value) {
      instruction.scalar = substituted(index, substitution);
    } else {
      instruction.index = substituted(index, substitution);
    }
  }
}

SymInt step_along(const SymInt& index, const SymInt& symbol) {
  if (const std::optional<SymInt> coefficient = linear_coefficient(index, symbol)) {
    return *coefficient;
  }
  return substituted(index, {{symbol, 1}}) - substituted(index, {{symbol, 0}});
}

void remove_effects(Stage& stage, Op op) {
  for (Instruction& instruction : stage.code) {
    if (instruction.op == op) instruction = {};
  }
  if (op == Op::Check) stage.checks.clear();
  remove_dead_code(stage.code);
}

void remove_dead_code(std::vector<Instruction>& code) {
  const std::vector<bool> is_live = find_live(code);
  std::vector<ValueId> new_ids(code.size());
  ValueId count = 0;
  for (size_t id = 0; id < code.size(); ++id) {
    if (!is_live[id]) continue;
    Instruction instruction = std::move(code[id]);
    for (ValueId& operand : instruction.operands) {
      if (operand != loop::no_value) operand = new_ids[operand];
    }
    new_ids[id] = count;
    code[count++] = std::move(instruction);
  }
  code.resize(count);
}

int cost_of(const Instruction& instruction) {
  constexpr int gather_cost = 4;
  constexpr int math_function_cost = 10;
  const Op op = instruction.op;
  if (op == Op::Value || op == Op::Cast || op == Op::Bitcast) return 0;
  if (op == Op::Bind) return gather_cost;
  const bool is_math_function = op == Op::Sqrt || (op >= Op::Exp && op <= Op::Atan2) ||
                                op == Op::Div || op == Op::Rem || op == Op::Pow;
  return is_math_function ? math_function_cost : 1;
}

}  // namespace taper::detail::schedule

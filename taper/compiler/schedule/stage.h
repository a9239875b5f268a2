#pragma once

#include <utility>
#include <variant>
#include <vector>

#include "taper/compiler/schedule/plan.h"

namespace taper::detail::schedule {

struct Loop {
  SymInt symbol;
  SymInt extent;
  bool is_serial = false;
};

/// Outermost in memory first, so serial and parallel loops may alternate. A kernel nests all the
/// serial ones inside the parallel ones, and vectorizes whichever comes last here.
using Loops = std::vector<Loop>;

Loop make_loop(const SymInt& extent, bool is_serial);
bool has_serial(const Loops& loops);
Shape extents_of(const Loops& loops);
Loops loops_where(const Loops& loops, bool is_serial);
/// The row-major position of a point among all the points of `loops`.
SymInt position_in(const Loops& loops);

/// One loop nest, before fusion. Its instructions name the plan's buffers, and the last one is the
/// only Store. A stage that only checks has none.
struct Stage {
  Coverage coverage = Coverage::Whole;
  Loops loops;
  std::vector<loop::Instruction> code;
  std::vector<CheckError> checks;
  /// The nodes that it computes, for its kernel's label.
  std::vector<const Node*> nodes;
  std::optional<Blocking> blocking;
  /// If set, the kernel has these lanes whatever its loops suggest.
  std::optional<loop::Lanes> lanes;

  BufferId result() const {
    return code.back().op == loop::Op::Store ? code.back().buffer : no_buffer;
  }
  const SymInt& stored_index() const { return code.back().index; }
};

/// One item of a lowered graph, before fusion.
using Task = std::variant<Stage, Call>;

/// The Load whose value a stage stores unchanged at the same index, if that is all it does.
const loop::Instruction* copied_load(const Stage& stage);

/// The expression of an instruction that may depend on loops; zero if it has none.
SymInt index_of(const loop::Instruction& instruction);

/// Pairs of a symbol and its replacement.
using Substitution = SmallVector<std::pair<SymInt, SymInt>, 4>;

SymInt substituted(const SymInt& index, const Substitution& substitution);
void substitute_in(std::vector<loop::Instruction>& code, const Substitution& substitution);

/// How far `index` moves with the first step of a loop.
SymInt step_along(const SymInt& index, const SymInt& symbol);

/// Drops each effect of kind `op` (a Store or a Check), and what only it needed.
void remove_effects(Stage& stage, loop::Op op);
void remove_dead_code(std::vector<loop::Instruction>& code);

/// Roughly what an instruction costs, where an addition costs 1.
int cost_of(const loop::Instruction& instruction);

}  // namespace taper::detail::schedule

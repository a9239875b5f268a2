#include "taper/compiler/schedule/loop_order.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "taper/core/symbolic/algebra.h"

namespace taper::detail::schedule {
namespace {

using loop::Instruction;
using loop::Op;

/// A loop whose points form `count` runs of `length`.
struct LoopCut {
  size_t loop = 0;
  SymInt count;
  SymInt length;
};

std::optional<LoopCut> cut_for(const Atom& division, const Loops& loops) {
  for (size_t i = 0; i < loops.size(); ++i) {
    if (!identical(division.left, loops[i].symbol)) continue;
    const std::optional<SymInt> count = exact_quotient(loops[i].extent, division.right);
    if (count && !identical(*count, 1) && always(*count >= 0))
      return LoopCut{i, *count, division.right};
  }
  return std::nullopt;
}

std::optional<LoopCut> find_cut(const SymInt& index, const Loops& loops) {
  if (index.is_constant()) return std::nullopt;
  for (const Term& term : terms_of(index)) {
    for (const SymInt& factor : term.atoms) {
      const Atom atom = inspect_atom(factor);
      if (atom.kind != Atom::Kind::FloorDiv && atom.kind != Atom::Kind::Mod) continue;
      if (std::optional<LoopCut> cut = cut_for(atom, loops)) return cut;
      if (std::optional<LoopCut> cut = find_cut(atom.left, loops)) return cut;
    }
  }
  return std::nullopt;
}

// A reshape leaves `i / 64` and `i % 64` in an index, which would make a vector load a gather.
void split_at_divisions(Stage& stage) {
  for (const Instruction& instruction : stage.code) {
    while (const std::optional<LoopCut> cut = find_cut(index_of(instruction), stage.loops)) {
      const Loop whole = stage.loops[cut->loop];
      const Loop outer = make_loop(cut->count, whole.is_serial);
      const Loop inner = make_loop(cut->length, whole.is_serial);
      substitute_in(stage.code, {{whole.symbol, position_in({outer, inner})}});
      stage.loops[cut->loop] = inner;
      stage.loops.insert(stage.loops.begin() + static_cast<ptrdiff_t>(cut->loop), outer);
    }
  }
}

// Loops that do not move `index` go outermost, as do all serial loops if they must keep their
// order.
void sort_by_step(Stage& stage, const SymInt& index) {
  std::vector<std::pair<int64_t, Loop>> keyed;
  for (const Loop& loop : stage.loops) {
    const bool is_pinned = loop.is_serial && stage.coverage == Coverage::Ordered;
    const int64_t step = is_pinned ? 0 : std::abs(estimate(step_along(index, loop.symbol)));
    keyed.emplace_back(step == 0 ? std::numeric_limits<int64_t>::max() : step, loop);
  }
  std::ranges::stable_sort(keyed, std::greater(), &std::pair<int64_t, Loop>::first);
  for (size_t i = 0; i < keyed.size(); ++i) stage.loops[i] = keyed[i].second;
}

// The loads' indices, as if each position that comes from data took big steps along the loops that
// the data depends on.
Shape likely_load_indices(const Stage& stage) {
  Shape indices;
  std::vector<SymInt> origins;  // For each instruction, an index that its value depends on.
  Substitution positions;
  for (const Instruction& instruction : stage.code) {
    SymInt origin = substituted(index_of(instruction), positions);
    for (const loop::ValueId operand : instruction.operands) {
      if (operand != loop::no_value && origin.is_constant()) origin = origins[operand];
    }
    if (instruction.op == Op::Bind) positions.emplace_back(instruction.scalar.to_int(), 2 * origin);
    if (instruction.op == Op::Load) indices.push_back(origin);
    origins.push_back(std::move(origin));
  }
  return indices;
}

// A reduction stores far less often than it loads, so its store only breaks ties.
int vector_penalty(const Shape& loads, const SymInt& store, const Loop& loop) {
  const auto is_scattered = [](const SymInt& step) {
    return !identical(step, 0) && !identical(step, 1);
  };
  int penalty = is_scattered(step_along(store, loop.symbol)) ? 1 : 0;
  bool has_contiguous_load = false;
  for (const SymInt& load : loads) {
    const SymInt step = step_along(load, loop.symbol);
    has_contiguous_load = has_contiguous_load || identical(step, 1);
    if (is_scattered(step)) penalty += 2;
  }
  return has_contiguous_load ? penalty : std::numeric_limits<int>::max();
}

// Follows the first load that the most loops move, but ends with the best loop for vectors.
void order_reduction(Stage& stage) {
  const Shape loads = likely_load_indices(stage);
  const SymInt* widest = std::ranges::max_element(loads, {}, [&](const SymInt& index) {
    return std::ranges::count_if(stage.loops,
                                 [&](const Loop& loop) { return depends_on(index, loop.symbol); });
  });
  if (widest != loads.end()) sort_by_step(stage, *widest);
  const auto best = std::ranges::min_element(
      stage.loops.rbegin(), stage.loops.rend(), {},
      [&](const Loop& loop) { return vector_penalty(loads, stage.stored_index(), loop); });
  std::rotate(std::prev(best.base()), best.base(), stage.loops.end());
}

bool can_merge(const Stage& stage, const Loop& outer, const Loop& inner) {
  if (outer.is_serial != inner.is_serial) return false;
  return std::ranges::all_of(stage.code, [&](const Instruction& instruction) {
    const SymInt index = index_of(instruction);
    const std::optional<SymInt> outer_step = linear_coefficient(index, outer.symbol);
    const std::optional<SymInt> inner_step = linear_coefficient(index, inner.symbol);
    return outer_step && inner_step && identical(*outer_step, *inner_step * inner.extent);
  });
}

void merge_neighbours(Stage& stage) {
  for (size_t i = stage.loops.size() - 1; i > 0; --i) {
    const Loop outer = stage.loops[i - 1];
    const Loop inner = stage.loops[i];
    if (!can_merge(stage, outer, inner)) continue;
    const Loop merged = make_loop(outer.extent * inner.extent, inner.is_serial);
    substitute_in(stage.code, {{outer.symbol, 0}, {inner.symbol, merged.symbol}});
    stage.loops[i - 1] = merged;
    stage.loops.erase(stage.loops.begin() + static_cast<ptrdiff_t>(i));
  }
}

}  // namespace

void arrange_loops(Stage& stage) {
  split_at_divisions(stage);
  if (stage.loops.size() < 2) return;
  if (stage.coverage != Coverage::Ordered && has_serial(stage.loops)) {
    order_reduction(stage);
  } else {
    sort_by_step(stage, stage.stored_index());
  }
  merge_neighbours(stage);
}

void arrange_loops_by(Stage& stage, const Instruction& access) {
  split_at_divisions(stage);
  if (stage.loops.size() < 2) return;
  sort_by_step(stage, access.index);
  merge_neighbours(stage);
}

}  // namespace taper::detail::schedule

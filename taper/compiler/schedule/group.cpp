#include "taper/compiler/schedule/group.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::schedule {
namespace {

enum class Match : uint8_t { AllLoops, ParallelLoops };

// Takes the innermost `extent` points off the last loop, and the loop itself once it is used up.
void take_innermost(Loops& loops, const SymInt& extent) {
  loops.back().extent = exact_quotient(loops.back().extent, extent).value();
  if (identical(loops.back().extent, 1)) loops.pop_back();
}

// The coarsest loops that subdivide both nests. A nest without serial loops fits any kind of loop.
std::optional<Loops> refine(Loops group, Loops stage, Match match) {
  const bool kinds_must_agree = has_serial(group) && has_serial(stage);
  Loops fine;
  while (!group.empty()) {
    if (match == Match::ParallelLoops && group.back().is_serial) {
      fine.push_back(group.back());
      group.pop_back();
      continue;
    }
    if (stage.empty()) return std::nullopt;
    const Loop a = group.back();
    const Loop b = stage.back();
    if (kinds_must_agree && a.is_serial != b.is_serial) return std::nullopt;
    const bool a_divides_b = exact_quotient(b.extent, a.extent).has_value();
    if (!a_divides_b && !exact_quotient(a.extent, b.extent)) return std::nullopt;
    fine.push_back(make_loop(a_divides_b ? a.extent : b.extent, a.is_serial || b.is_serial));
    take_innermost(group, fine.back().extent);
    take_innermost(stage, fine.back().extent);
  }
  if (!stage.empty()) return std::nullopt;
  std::ranges::reverse(fine);
  return fine;
}

bool reduces_across_memory(const Loops& loops) {
  return has_serial(loops) && !loops.back().is_serial;
}

bool is_elementwise(const Group::Member& member) {
  return !member.is_per_row && !has_serial(member.stage.loops);
}

Substitution express_in(const Stage& stage, bool is_per_row, const Loops& loops) {
  return express(stage.loops, is_per_row ? loops_where(loops, false) : loops);
}

// The first pass in which the stage could run within `loops`, if it can at all.
std::optional<int> first_pass(const Group& group, const Stage& stage, bool is_per_row,
                              const Loops& loops) {
  const Substitution point = express_in(stage, is_per_row, loops);
  int pass = 0;
  for (const loop::Instruction& load : stage.code) {
    const auto* producer = load.op == loop::Op::Load ? group.producer_of(load.buffer) : nullptr;
    if (producer == nullptr) continue;
    const SymInt stored = substituted(producer->stage.stored_index(),
                                      express_in(producer->stage, producer->is_per_row, loops));
    if (!identical(stored, substituted(load.index, point))) return std::nullopt;
    pass = std::max(pass, producer->pass + int{has_serial(producer->stage.loops)});
  }
  return pass;
}

}  // namespace

Group::Group(Stage first) : loops(first.loops) { members.push_back({std::move(first)}); }

bool Group::try_add(Stage& stage, size_t max_instructions) {
  size_t instructions = stage.code.size();
  for (const Member& member : members) instructions += member.stage.code.size();
  if (instructions > max_instructions || stage.coverage != Coverage::Whole ||
      members.front().stage.coverage != Coverage::Whole ||
      !is_same_loop(stage.blocking, members.front().stage.blocking)) {
    return false;
  }

  std::optional<Loops> fine = refine(loops, stage.loops, Match::AllLoops);
  const bool is_per_row = !fine && !has_serial(stage.loops);
  if (is_per_row) fine = refine(loops, stage.loops, Match::ParallelLoops);
  if (!fine) return false;

  // An elementwise stage is slower when it walks across memory than in a kernel of its own.
  const bool has_elementwise =
      (!is_per_row && !has_serial(stage.loops)) || std::ranges::any_of(members, is_elementwise);
  if (has_elementwise && reduces_across_memory(*fine)) return false;

  const std::optional<int> pass = first_pass(*this, stage, is_per_row, *fine);
  if (!pass) return false;
  loops = std::move(*fine);
  members.push_back({std::move(stage), is_per_row, *pass});
  return true;
}

const Group::Member* Group::producer_of(BufferId buffer) const {
  const auto found = std::ranges::find_if(
      members, [&](const Member& member) { return member.stage.result() == buffer; });
  return found == members.end() ? nullptr : &*found;
}

Substitution express(const Loops& coarse, const Loops& fine) {
  Substitution substitution;
  auto next = fine.begin();
  for (const Loop& loop : coarse) {
    SymInt position = 0;
    SymInt covered = 1;
    do {
      ensure(next != fine.end(), "the fine loops subdivide the coarse ones");
      position = (position * next->extent) + next->symbol;
      covered *= next++->extent;
    } while (!identical(covered, loop.extent));
    substitution.emplace_back(loop.symbol, position);
  }
  return substitution;
}

}  // namespace taper::detail::schedule

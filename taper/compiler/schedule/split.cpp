#include "taper/compiler/schedule/split.h"

#include <algorithm>
#include <bit>

#include "taper/compiler/schedule/layout.h"

namespace taper::detail::schedule {
namespace {

using loop::Instruction;
using loop::Op;
using loop::ValueId;

/// A serial loop, cut into pieces of `length` and perhaps a shorter rest.
struct Cut {
  size_t loop = 0;
  int64_t length = 0;
  SymInt count;
  bool has_rest = false;
};

Cut cut_loop(const Loops& loops, size_t loop, int64_t length) {
  const SymInt& extent = loops[loop].extent;
  for (int64_t even = length; even >= std::max<int64_t>(length / 4, 2); even /= 2) {
    if (const auto count = exact_quotient(extent, even)) return {loop, even, *count};
  }
  return {loop, length, extent / length, true};
}

// Pieces that are the rows of what is summed let the sum join the kernel that makes those rows.
std::optional<Cut> cut_into_rows(const Stage& stage, const Plan& plan) {
  for (const Instruction& load : stage.code) {
    if (load.op != Op::Load || plan.buffers[load.buffer].type.dim() < 2) continue;
    const SymInt& row = plan.buffers[load.buffer].type.sizes.back();
    if (!row.is_constant() || row.value() < plan.target.shortest_row ||
        row.value() > plan.target.row_piece)
      continue;
    if (const auto count = exact_quotient(stage.loops.back().extent, row)) {
      return Cut{stage.loops.size() - 1, row.value(), *count};
    }
  }
  return std::nullopt;
}

std::optional<Cut> choose_cut(const Stage& stage, const Plan& plan) {
  const Loops& loops = stage.loops;
  const double results = estimate_count(extents_of(loops_where(loops, false)));
  const double terms = estimate_count(extents_of(loops_where(loops, true)));
  const bool is_along_memory = loops.back().is_serial;
  if (results < 1 || results > static_cast<double>(is_along_memory ? plan.target.max_split_rows
                                                                   : plan.target.max_split_columns))
    return {};
  int64_t piece = is_along_memory ? plan.target.row_piece
                                  : std::max(plan.target.column_piece,
                                             plan.target.row_piece / static_cast<int64_t>(results));
  if (terms < static_cast<double>(plan.target.min_pieces * piece)) return std::nullopt;

  if (auto rows = is_along_memory ? cut_into_rows(stage, plan) : std::nullopt) return rows;
  for (size_t i = loops.size(); i-- > 0;) {
    if (!loops[i].is_serial) continue;
    const int64_t extent = estimate(loops[i].extent);
    const auto length = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(piece, 2)));
    if (extent >= 2 * length) return cut_loop(loops, i, length);
    piece /= std::max<int64_t>(extent, 1);
  }
  return std::nullopt;
}

class ReductionSplitter {
 public:
  ReductionSplitter(const Stage& stage, ValueId reduce, const Cut& cut, Plan& plan)
      : stage_(stage), reduce_(reduce), cut_(cut) {
    // The loops outside the cut one, and the pieces, address the partial results.
    for (size_t i = 0; i < stage.loops.size(); ++i) {
      if (i == cut.loop) {
        if (is_one_piece()) continue;
        piece_ = partial_loops_.emplace_back(make_loop(cut.count + int{cut.has_rest}, true)).symbol;
      } else if (i < cut.loop || !stage.loops[i].is_serial) {
        partial_loops_.push_back(stage.loops[i]);
      }
    }
    const TensorType type{stage.code[reduce].type, {numel(extents_of(partial_loops_))}, {1}};
    partials_ = add_buffer(plan, type).buffer;
  }

  void append_to(std::vector<Task>& tasks) const {
    const Loop pieces = make_loop(cut_.count, false);
    const Loop within = make_loop(cut_.length, true);
    tasks.emplace_back(is_one_piece() ? reduce_piece(0, {within})
                                      : reduce_piece(pieces.symbol, {pieces, within}));
    if (cut_.has_rest) {
      const SymInt rest = stage_.loops[cut_.loop].extent % cut_.length;
      tasks.emplace_back(reduce_piece(cut_.count, {make_loop(rest, true)}));
    }
    tasks.emplace_back(reduce_partials());
  }

 private:
  bool is_one_piece() const { return identical(cut_.count, 1) && !cut_.has_rest; }

  Stage reduce_piece(const SymInt& piece, const Loops& new_loops) const {
    Stage stage = stage_;
    stage.coverage = cut_.has_rest ? Coverage::Part : Coverage::Whole;
    stage.code.back() = {.op = Op::Store,
                         .type = stage.code[reduce_].type,
                         .operands = {reduce_, loop::no_value, loop::no_value},
                         .buffer = partials_,
                         .index = position_in(partial_loops_)};
    remove_dead_code(stage.code);

    const auto cut = stage.loops.begin() + static_cast<ptrdiff_t>(cut_.loop);
    substitute_in(stage.code, {{cut->symbol, (piece * cut_.length) + new_loops.back().symbol},
                               {piece_, piece}});
    std::for_each(stage.loops.begin(), cut, [](Loop& loop) { loop.is_serial = false; });
    stage.loops.insert(stage.loops.erase(cut), new_loops.begin(), new_loops.end());
    return stage;
  }

  Stage reduce_partials() const {
    Stage stage{.loops = partial_loops_, .code = stage_.code};
    for (const Node* node : stage_.nodes) {
      if (node->op->form == Form::Reduce) stage.nodes.push_back(node);
    }
    // The instruction that gave the terms is no longer needed, so it can make way for the load.
    stage.code[stage.code[reduce_].operands[0]] = {.op = Op::Load,
                                                   .type = stage.code[reduce_].type,
                                                   .buffer = partials_,
                                                   .index = position_in(partial_loops_)};
    remove_effects(stage, Op::Check);
    return stage;
  }

  const Stage& stage_;
  ValueId reduce_;
  Cut cut_;
  Loops partial_loops_;
  SymInt piece_ = make_loop(1, true).symbol;
  BufferId partials_ = no_buffer;
};

// Returns whether it appended anything in the stage's place.
bool split_reduction(const Stage& stage, Plan& plan, std::vector<Task>& tasks) {
  if (stage.blocking || std::ranges::count(stage.code, Op::Reduce, &Instruction::op) != 1)
    return false;
  const std::optional<Cut> cut = choose_cut(stage, plan);
  if (!cut) return false;
  const auto reduce = std::ranges::find(stage.code, Op::Reduce, &Instruction::op);
  ReductionSplitter(stage, static_cast<ValueId>(reduce - stage.code.begin()), *cut, plan)
      .append_to(tasks);
  return true;
}

}  // namespace

void split_reductions(std::vector<Task>& tasks, Plan& plan) {
  for (Task& task : std::exchange(tasks, {})) {
    const auto* stage = std::get_if<Stage>(&task);
    if (stage == nullptr || !split_reduction(*stage, plan, tasks)) tasks.push_back(std::move(task));
  }
}

void split_off_checks(std::vector<Task>& tasks, const Plan& plan) {
  for (Task& task : std::exchange(tasks, {})) {
    auto* stage = std::get_if<Stage>(&task);
    if (stage != nullptr && !stage->checks.empty() &&
        plan.buffers[stage->result()].version_of != no_buffer) {
      Stage checks = *stage;
      checks.coverage = Coverage::Part;
      remove_effects(checks, Op::Store);
      tasks.emplace_back(std::move(checks));
      remove_effects(*stage, Op::Check);
    }
    tasks.push_back(std::move(task));
  }
}

}  // namespace taper::detail::schedule

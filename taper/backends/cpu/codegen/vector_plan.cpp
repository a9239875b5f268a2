#include "taper/backends/cpu/codegen/vector_plan.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "taper/backends/cpu/codegen/math_library.h"
#include "taper/backends/cpu/codegen/register_tiles.h"
#include "taper/core/loop/op_traits.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cpu {
namespace {

using loop::Axis;
using loop::Instruction;
using loop::Lanes;
using loop::Op;
using loop::ValueId;

// Costs count machine instructions per register of lanes, roughly.
constexpr int math_function_cost = 20;
constexpr int gather_cost = 8;
// How large unrolling may make a body. Along a row it only has to hide the accumulator's latency;
// across columns it also lets each row's visit use several cache lines.
constexpr int row_unroll_budget = 32;
constexpr int column_unroll_budget = 96;
// Inline math is a long chain of dependent instructions. Interleaving several chains keeps the CPU
// busy, if it has AVX-512's registers for them.
constexpr int math_unroll_budget = 256;
constexpr int max_unroll = 4;
// From this cost on, masking every step is lost in the body's time and halves the code.
constexpr int always_masked_cost = 20;
constexpr int min_width = 2;

bool is_contiguous(const Instruction& access, const SymInt& lane) {
  const std::optional<SymInt> stride = linear_coefficient(access.index, lane);
  return stride && always(*stride == 1);
}

int cost_of(const Instruction& instruction, const SymInt& lane) {
  const Op op = instruction.op;
  if (op == Op::Load || op == Op::Store) return is_contiguous(instruction, lane) ? 1 : gather_cost;
  const bool is_call = (op >= Op::Exp && op <= Op::Atan2) || op == Op::Pow || op == Op::Rem;
  return is_call || (op == Op::Div && is_integer(instruction.type)) ? math_function_cost : 1;
}

class Planner {
 public:
  Planner(const loop::Kernel& kernel, const Isa& isa)
      : kernel_(kernel), isa_(isa), is_stored_(kernel.buffers.size()) {
    for (const Instruction& instruction : kernel.code) {
      if (instruction.op == Op::Store) is_stored_[instruction.buffer] = true;
    }
  }

  VectorPlan run() {
    const bool has_parallel_lanes = kernel_.lanes == Lanes::Parallel;
    define_axes(kernel_.axes, 0, has_parallel_lanes);
    ValueId begin = 0;
    for (const loop::Phase& phase : kernel_.phases) {
      const bool has_lanes =
          (kernel_.lanes == Lanes::Serial || kernel_.lanes == Lanes::Transposed) &&
          !phase.axes.empty();
      define_axes(phase.axes, point_depth(), has_lanes);
      for (ValueId id = begin; id < phase.end; ++id) place(kernel_.code[id], phase);
      plan_.phase_strips.push_back(has_lanes ? cut(phase.axes.back(), begin, phase.end)
                                             : Strips(1));
      begin = phase.end;
    }
    plan_.parallel_strips = has_parallel_lanes ? cut(kernel_.axes.back(), 0, begin) : Strips(1);
    if (has_parallel_lanes && !kernel_.is_blocked) plan_.row_copy = find_row_copy();
    return std::move(plan_);
  }

 private:
  int point_depth() const { return static_cast<int>(kernel_.axes.size()); }

  void define_axes(const std::vector<Axis>& axes, int depth, bool has_lanes) {
    for (const Axis& axis : axes) {
      symbols_[axis.symbol] = {++depth, has_lanes && &axis == &axes.back()};
    }
  }

  // Where the instruction's inputs are all known.
  Placement place_of_inputs(const Instruction& instruction) const {
    Placement result;
    const auto include = [&](const Placement& input) {
      result = {std::max(result.depth, input.depth), result.is_varying || input.is_varying};
    };
    for (int i = 0; i < operand_count(instruction.op); ++i) {
      const ValueId id = instruction.operands[i];
      const bool is_reduced = kernel_.code[id].op == Op::Reduce;
      const Placement& input = plan_.placements[id];
      include(is_reduced
                  ? Placement{point_depth(), input.is_varying && kernel_.lanes == Lanes::Parallel}
                  : input);
    }
    if (instruction.op == Op::Value || has_index(instruction.op)) {
      const Scalar expression =
          instruction.op == Op::Value ? instruction.scalar : instruction.index;
      for (const Scalar& symbol : symbols_of(expression)) {
        if (const auto found = symbols_.find(symbol); found != symbols_.end()) {
          include(found->second);
        }
      }
    }
    return result;
  }

  void place(const Instruction& instruction, const loop::Phase& phase) {
    Placement placement = place_of_inputs(instruction);
    const bool is_load = instruction.op == Op::Load;
    const auto may_be_empty = [](const Axis& axis) { return range_of(axis.extent).lower < 1; };
    if (has_effect(instruction.op) || (is_load && is_stored_[instruction.buffer])) {
      placement.depth = point_depth() + static_cast<int>(phase.axes.size());
    } else if (is_load && std::ranges::any_of(phase.axes, may_be_empty)) {
      // What a phase does at this depth, it does only once its loops are known to run.
      placement.depth = std::max(placement.depth, point_depth());
    }
    has_ordered_stores_ |= instruction.op == Op::Store && !phase.axes.empty();
    if (instruction.op == Op::Bind) symbols_[instruction.scalar] = placement;
    plan_.placements.push_back(placement);
  }

  std::optional<RowCopy> find_row_copy() const {
    std::vector<ValueId> innermost;
    for (ValueId id = 0; id < std::ssize(kernel_.code); ++id) {
      if (plan_.placements[id].depth >= point_depth()) innermost.push_back(id);
    }
    if (kernel_.phases.size() != 1 || !kernel_.phases[0].axes.empty() || innermost.size() != 2)
      return std::nullopt;
    const Instruction& load = kernel_.code[innermost[0]];
    const Instruction& store = kernel_.code[innermost[1]];
    const SymInt& lane = kernel_.axes.back().symbol;
    // A load turns any nonzero byte of a bool into 1.
    if (load.op != Op::Load || store.op != Op::Store || store.operands[0] != innermost[0] ||
        load.type == DType::Bool || !is_contiguous(load, lane) || !is_contiguous(store, lane))
      return std::nullopt;
    return RowCopy{innermost[0], innermost[1]};
  }

  struct Body {
    int cost = 0;
    int element_bytes = 8;  // One register holds the narrowest type, but no more than 32-bit lanes.
    int accumulators = 0;
    bool has_inline_math = false;
  };

  Body measure(const SymInt& lane, ValueId begin, ValueId end) const {
    Body body;
    for (ValueId id = begin; id < end; ++id) {
      if (!plan_.placements[id].is_varying) continue;
      const Instruction& instruction = kernel_.code[id];
      body.cost += cost_of(instruction, lane);
      body.accumulators += int{instruction.op == Op::Reduce || instruction.op == Op::Scan};
      body.has_inline_math |= is_inline_math(instruction.op, instruction.type);
      if (instruction.type != DType::Bool && itemsize(instruction.type) < 8) body.element_bytes = 4;
    }
    return body;
  }

  int unroll_budget(const Body& body) const {
    if (kernel_.is_blocked && body.accumulators > 0)
      return body.cost * (accumulator_registers(isa_) / body.accumulators);
    if (body.has_inline_math && isa_.register_count >= 32) return math_unroll_budget;
    if (body.accumulators == 0) return 0;
    return kernel_.lanes == Lanes::Serial ? row_unroll_budget : column_unroll_budget;
  }

  Strips cut(const Axis& axis, ValueId begin, ValueId end) const {
    const Body body = measure(axis.symbol, begin, end);
    const int64_t longest = std::clamp<int64_t>(range_of(axis.extent).upper, min_width, 1 << 20);
    const int narrow = std::min(isa_.register_bytes / body.element_bytes,
                                static_cast<int>(std::bit_ceil<uint64_t>(longest)));
    const int budget = unroll_budget(body);
    int unroll = max_unroll;
    while (unroll > 1 &&
           (unroll * std::max(body.cost, 1) > budget || int64_t{unroll} * narrow > longest)) {
      unroll /= 2;
    }

    // A scatter jumps from row to row, so each visit should use several cache lines. It leaves at
    // least two strips for the threads.
    if (has_ordered_stores_ && kernel_.lanes == Lanes::Parallel) {
      while (unroll < max_unroll && int64_t{4} * unroll * narrow <= range_of(axis.extent).lower)
        unroll *= 2;
    }

    const int wide = unroll * narrow;
    const auto divides = [&](int width) { return always(axis.extent % width == 0); };
    if (divides(wide)) return {{wide, false}};
    const Strip tail = {narrow, !divides(narrow)};
    const bool masks_are_cheap = isa_.has_masks && body.cost >= always_masked_cost;
    if (unroll == 1 && (longest <= narrow || masks_are_cheap)) return {tail};
    return {{wide, false}, tail};
  }

  const loop::Kernel& kernel_;
  Isa isa_;
  std::vector<bool> is_stored_;
  bool has_ordered_stores_ = false;
  std::unordered_map<Scalar, Placement, Structural, Structural> symbols_;
  VectorPlan plan_;
};

}  // namespace

VectorPlan plan_vectors(const loop::Kernel& kernel, const Isa& isa) {
  return Planner(kernel, isa).run();
}

int64_t max_steps(std::span<const Axis> axes, const Strips& strips, size_t which) {
  if (axes.empty()) return 1;
  const int64_t longest = which == 0 ? range_of(axes.back().extent).upper : strips[0].width;
  int64_t steps = (std::max<int64_t>(longest, 1) - 1) / strips[which].width + 1;
  for (const Axis& axis : axes.first(axes.size() - 1)) {
    if (__builtin_mul_overflow(steps, range_of(axis.extent).upper, &steps)) return Range{}.upper;
  }
  return steps;
}

}  // namespace taper::detail::cpu

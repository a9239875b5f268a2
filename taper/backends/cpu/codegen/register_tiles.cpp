#include "taper/backends/cpu/codegen/register_tiles.h"

#include <algorithm>

#include "taper/compiler/schedule/stage.h"
#include "taper/core/loop/builder.h"

namespace taper::detail::cpu {
namespace {

using loop::Instruction;
using loop::Kernel;
using loop::Op;
using loop::ValueId;

// Longer code takes more time to compile than it saves.
constexpr int most_tiled_instructions = 256;
constexpr int most_copies = 9;
// A running sum takes up to this many registers, so that a scalar is loaded once for several.
constexpr int64_t most_registers_per_sum = 2;
constexpr int64_t most_sums = 16;
// Without a sum, whose latency more copies always hide, they must share this much of their work.
constexpr double least_shared_work = 0.2;

/// The share of the work in the innermost loops that points along an axis have in common. Nothing
/// if they bind different positions.
std::optional<double> shared_work(const Kernel& kernel, const SymInt& axis, bool has_sums) {
  std::vector<bool> differs;
  double shared = 0;
  double total = 0;
  for (const loop::Phase& phase : kernel.phases) {
    while (std::ssize(differs) < phase.end) {
      const Instruction& instruction = kernel.code[differs.size()];
      const SymInt index = schedule::index_of(instruction);
      differs.push_back(depends_on(index, axis) ||
                        std::ranges::any_of(instruction.operands, [&](ValueId operand) {
                          return operand != loop::no_value && differs[operand];
                        }));
      if (instruction.op == Op::Bind && differs.back()) return std::nullopt;
      if (has_sums && phase.axes.empty()) continue;
      // A whole vector costs more to load than a scalar does.
      const bool is_vector = depends_on(index, kernel.axes.back().symbol);
      const int cost = schedule::cost_of(instruction) + int{is_vector};
      total += cost;
      if (!differs.back()) shared += cost;
    }
  }
  return shared / std::max(total, 1.0);
}

/// How many running sums fit in the registers.
int64_t room_for_sums(const Kernel& kernel, const Isa& isa) {
  const auto sum = std::ranges::find(kernel.code, Op::Reduce, &Instruction::op);
  const int64_t registers =
      kernel.axes.back().extent.value() * itemsize(sum->type) / isa.register_bytes;
  return std::min(
      accumulator_registers(isa) / std::clamp<int64_t>(registers, 1, most_registers_per_sum),
      most_sums);
}

Kernel unroll_and_jam(const Kernel& kernel, size_t axis, int64_t copies) {
  Kernel jammed = kernel;
  const loop::Axis& old = kernel.axes[axis];
  const int64_t steps = old.extent.value() / copies;
  SymInt first = 0;
  if (steps == 1) {
    jammed.axes.erase(jammed.axes.begin() + static_cast<ptrdiff_t>(axis));
  } else {
    jammed.axes[axis] = {make_index_symbol("i", steps), steps};
    first = jammed.axes[axis].symbol * copies;
  }
  std::vector<std::vector<Instruction>> codes(copies, kernel.code);
  for (int64_t copy = 0; copy < copies; ++copy)
    schedule::substitute_in(codes[copy], {{old.symbol, first + copy}});

  // No kernel here loads what another of its points has stored, so the builder may share loads.
  loop::Builder builder;
  std::vector<std::vector<ValueId>> ids(copies);
  for (loop::Phase& phase : jammed.phases) {
    for (int64_t copy = 0; copy < copies; ++copy) {
      while (std::ssize(ids[copy]) < phase.end) {
        Instruction instruction = codes[copy][ids[copy].size()];
        for (ValueId& operand : instruction.operands) {
          if (operand != loop::no_value) operand = ids[copy][operand];
        }
        ids[copy].push_back(builder.emit(std::move(instruction)).id());
      }
    }
    phase.end = static_cast<ValueId>(builder.code().size());
  }
  jammed.code = builder.code();
  return jammed;
}

}  // namespace

Kernel with_register_tiles(Kernel kernel, const Isa& isa) {
  const auto count_of = [&](Op op) {
    return std::ranges::count(kernel.code, op, &Instruction::op);
  };
  if (kernel.lanes != loop::Lanes::Parallel || count_of(Op::Check) != 0) return kernel;
  while (true) {
    const int64_t sums = count_of(Op::Reduce);
    const int64_t room =
        std::min<int64_t>(sums == 0 ? most_copies : room_for_sums(kernel, isa) / sums,
                          most_tiled_instructions / std::ssize(kernel.code));
    size_t best_axis = 0;
    int64_t best_copies = 1;
    double best_gain = sums == 0 ? least_shared_work : -1;
    // The first axis has the blocks, and the last one the lanes.
    for (size_t axis = 1; axis + 1 < kernel.axes.size(); ++axis) {
      int64_t copies = room;
      while (copies > 1 && kernel.axes[axis].extent.value() % copies != 0) --copies;
      const std::optional<double> shared = shared_work(kernel, kernel.axes[axis].symbol, sums != 0);
      if (copies < 2 || !shared) continue;
      const double gain = *shared * static_cast<double>(copies - 1) / static_cast<double>(copies);
      if (gain >= best_gain)
        std::tie(best_axis, best_copies, best_gain) = std::tuple(axis, copies, gain);
    }
    if (best_copies == 1 || (best_gain == 0 && sums >= 4)) return kernel;
    kernel = unroll_and_jam(kernel, best_axis, best_copies);
  }
}

}  // namespace taper::detail::cpu

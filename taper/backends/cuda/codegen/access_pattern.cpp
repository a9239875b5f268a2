#include "taper/backends/cuda/codegen/access_pattern.h"

#include <algorithm>
#include <map>

#include "taper/compiler/schedule/stage.h"
#include "taper/core/loop/op_traits.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cuda {
namespace {

using loop::Axis;
using loop::Instruction;
using loop::Op;
using loop::Phase;

bool depends_on_any(const SymInt& value, const std::vector<Scalar>& symbols) {
  return std::ranges::any_of(symbols,
                             [&](const Scalar& symbol) { return depends_on(value, symbol); });
}

bool has_step(const SymInt& index, const Axis& axis, int64_t step) {
  const std::optional<SymInt> actual = linear_coefficient(index, axis.symbol);
  return actual && identical(*actual, step);
}

bool uses_data(const loop::Kernel& kernel, const SymInt& index) {
  return std::ranges::any_of(kernel.code, [&](const Instruction& binding) {
    return binding.op == Op::Bind && depends_on(index, binding.scalar);
  });
}

// The accesses that move with the lanes, and the numbers that the lanes must divide.
class ContiguousAccesses {
 public:
  explicit ContiguousAccesses(const LoopNest& nest)
      : nest_(nest), is_varying_(nest.kernel.code.size()) {}

  // Returns false if the code gathers or strides along `axis`.
  bool add(std::span<const Instruction> code, const Axis& axis) {
    multiples.push_back(nest_.in_plan(axis.extent));
    std::vector<Scalar> bindings;
    for (const Instruction& instruction : code) {
      const SymInt index = schedule::index_of(instruction);
      const bool is_gathered = depends_on_any(index, bindings);
      const bool moves = depends_on(index, axis.symbol);
      bool varies = is_gathered || moves;
      for (int i = 0; i < operand_count(instruction.op); ++i) {
        varies = varies || is_varying_[instruction.operands[i]];
      }
      is_varying_[&instruction - nest_.kernel.code.data()] = varies && instruction.op != Op::Reduce;
      if (instruction.op == Op::Bind && varies) bindings.push_back(instruction.scalar);
      if (instruction.op == Op::Store || (instruction.op == Op::Load && varies)) {
        if (is_gathered || !has_step(index, axis, 1)) return false;
        buffers.push_back(instruction.buffer);
        add_strides(index - axis.symbol);
      }
    }
    return true;
  }

  std::vector<int32_t> buffers;
  std::vector<SymInt> multiples;

 private:
  void add_strides(const SymInt& start) {
    for (const Term& term : terms_of(start)) {
      SymInt stride = term.coefficient;
      for (const SymInt& atom : term.atoms) {
        if (nest_.is_invariant(atom)) stride *= atom;
      }
      multiples.push_back(nest_.in_plan(stride));
    }
  }

  const LoopNest& nest_;
  std::vector<bool> is_varying_;
};

// When the index differs for each iteration: it is their position, times some stride.
SymBool is_distinct_in_each_iteration(const LoopNest& nest, const SymInt& index,
                                      const std::vector<Axis>& axes) {
  if (uses_data(nest.kernel, index)) return false;
  SymBool holds = true;
  std::optional<SymInt> covered;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const std::optional<SymInt> stride = linear_coefficient(index, axis->symbol);
    if (!stride || !nest.is_invariant(*stride)) return false;
    holds = holds & (covered ? nest.in_plan(*stride) == *covered : nest.in_plan(*stride) != 0);
    covered = nest.in_plan(*stride * axis->extent);
  }
  return holds;
}

}  // namespace

bool has_serial_axes(const loop::Kernel& kernel) {
  return std::ranges::any_of(kernel.phases, [](const Phase& phase) { return !phase.axes.empty(); });
}

std::optional<VectorAccess> find_vector_access(const LoopNest& nest, int most_lanes) {
  const loop::Kernel& kernel = nest.kernel;
  ContiguousAccesses accesses(nest);
  if (has_serial_axes(kernel)) {
    for (const Phase& phase : kernel.phases) {
      if (!phase.axes.empty() && !accesses.add(code_of(kernel, phase), phase.axes.back()))
        return std::nullopt;
    }
  } else if (kernel.axes.empty() || !accesses.add(kernel.code, kernel.axes.back())) {
    return std::nullopt;
  }
  if (accesses.buffers.empty()) return std::nullopt;

  // Two vectors in a row for each thread would use half of every sector in each request.
  const auto item_of = [&](int32_t buffer) {
    return static_cast<int>(itemsize(kernel.buffers[buffer].type));
  };
  for (const int32_t buffer : accesses.buffers) {
    most_lanes = std::min(most_lanes, widest_access / item_of(buffer));
  }
  for (int lanes = most_lanes; lanes > 1; lanes /= 2) {
    VectorAccess access{.lanes = lanes, .alignments = std::vector(kernel.buffers.size(), 1)};
    for (const SymInt& multiple : accesses.multiples) {
      access.condition = access.condition & (multiple % lanes == 0);
    }
    for (const int32_t buffer : accesses.buffers) {
      if (!kernel.buffers[buffer].is_local) access.alignments[buffer] = lanes * item_of(buffer);
    }
    if (!always(~access.condition)) return access;
  }
  return std::nullopt;
}

bool is_transposed_load(const LoopNest& nest, const Instruction& load, size_t axis) {
  const std::vector<Axis>& axes = nest.kernel.axes;
  return load.op == Op::Load && has_step(load.index, axes[axis], 1) &&
         !has_step(load.index, axes.back(), 0) && !has_step(load.index, axes.back(), 1) &&
         !uses_data(nest.kernel, load.index) && nest.count_accesses(Op::Store, load.buffer) == 0;
}

bool can_stay_in_registers(const LoopNest& nest) {
  const loop::Kernel& kernel = nest.kernel;
  const std::vector<Axis>* row = nullptr;
  std::map<int32_t, SymInt> stored_at;
  for (const Phase& phase : kernel.phases) {
    if (!phase.axes.empty()) {
      if (row == nullptr) row = &phase.axes;
      if (!std::ranges::equal(*row, phase.axes, Structural(), &Axis::extent, &Axis::extent))
        return false;
    }
    for (const Instruction& access : code_of(kernel, phase)) {
      if (access.buffer < 0 || !kernel.buffers[access.buffer].is_local) continue;
      if (phase.axes.empty()) return false;
      const SymInt index = index_in_row(kernel, phase, access.index);
      if (access.op == Op::Store) stored_at[access.buffer] = index;
      const auto stored = stored_at.find(access.buffer);
      if (stored == stored_at.end() || !identical(stored->second, index)) return false;
    }
  }
  return true;
}

SymBool are_iterations_independent(const LoopNest& nest) {
  SymBool holds = true;
  for (const Phase& phase : nest.kernel.phases) {
    for (const Instruction& store : code_of(nest.kernel, phase)) {
      if (store.op != Op::Store || phase.axes.empty()) continue;
      if (nest.count_accesses(Op::Load, store.buffer) > 0 ||
          nest.count_accesses(Op::Store, store.buffer) > 1) {
        return false;
      }
      holds = holds & is_distinct_in_each_iteration(nest, store.index, phase.axes);
    }
  }
  return holds;
}

}  // namespace taper::detail::cuda

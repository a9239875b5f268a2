#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "taper/compiler/schedule/plan.h"

namespace taper::detail::cuda {

/// How a kernel's one store settles between points that hit the same element.
enum class Conflict : uint8_t {
  None,
  Combine,   // Atomically, with what is there.
  LastWins,  // The points claim their elements in scratch memory first.
};

/// A launch, with all that the generator needs to know of its plan.
struct LoopNest {
  loop::Kernel kernel;
  /// For each buffer, the first that shares its memory.
  std::vector<int32_t> memories;
  bool stores_to_input = false;
  Conflict conflict = Conflict::None;
  loop::Op combiner = loop::Op::Add;

  // These only choose between variants, so the code of a variant does not depend on them.
  bool is_ordered = false;
  std::vector<Scalar> arguments;
  std::vector<SymInt> buffer_bytes;

  /// An expression of the kernel's parameters, in the plan's symbols.
  SymInt in_plan(const SymInt& value) const;
  /// Whether an expression has no symbols but parameters.
  bool is_invariant(const SymInt& value) const;
  /// How many instructions of kind `op` touch the memory of `buffer`.
  int64_t count_accesses(loop::Op op, int32_t buffer) const;
};

LoopNest nest_of(const schedule::Launch& launch, const schedule::Plan& plan);

/// Two nests with the same text can share their code.
std::string to_string(const LoopNest& nest);

/// Turns constant extents, strides and offsets into parameters, so that the many pieces of one
/// buffer need few kinds of code.
void generalize(LoopNest& nest);

/// An ordered scatter with all of its axes parallel, if a Conflict can stand in for the order.
std::optional<LoopNest> parallel_scatter(const LoopNest& nest);

std::span<const loop::Instruction> code_of(const loop::Kernel& kernel, const loop::Phase& phase);
bool has_checks(const loop::Kernel& kernel);
SymInt count_points(const std::vector<loop::Axis>& axes);

/// The index of an access in a phase with axes, in the axes of the first such phase. They must all
/// have the same extents.
SymInt index_in_row(const loop::Kernel& kernel, const loop::Phase& phase, const SymInt& index);

/// The run-time extents that a flat position is divided by.
std::vector<SymInt> divisors_of(const loop::Kernel& kernel);

}  // namespace taper::detail::cuda

#include "taper/backends/cuda/codegen/mapping.h"

#include <algorithm>
#include <bit>

#include "taper/backends/cpu/codegen/math_library.h"
#include "taper/core/base/fail.h"
#include "taper/core/loop/op_traits.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cuda {
namespace {

using loop::Instruction;
using loop::Op;

constexpr int warp_team = 32;
constexpr int small_block = 128;
constexpr int usual_block = 256;
// A block of this size leaves each thread 128 registers.
constexpr int large_block = 512;
// About as many threads as keep a large GPU busy.
constexpr int64_t busy_threads = 1 << 16;

// Leaves room for the slots that a last block or step has beyond the end.
constexpr int64_t narrow_limit = (int64_t{1} << 31) - (1 << 16);
constexpr int64_t most_looping_blocks = 1 << 30;
constexpr int64_t most_blocks_with_scratch = 1024;

// In instructions, over all slots. Compile time is the limit, not the GPU.
constexpr int unroll_budget = 96;
constexpr int vector_budget = 768;
constexpr int resident_budget = 2048;
constexpr int most_resident_slots = 16;
constexpr int most_steps = 4;

// Up to this many iterations are quicker in one thread than shared out.
constexpr int64_t short_loop = 16;
constexpr int64_t long_scan = 2048;
constexpr int64_t many_columns = 2048;

int instructions_in(const Instruction& instruction) {
  constexpr int division = 4;
  constexpr int inline_math = 30;
  constexpr int library_math = 100;
  const Op op = instruction.op;
  if (op == Op::Value) return 0;
  if (cpu::is_inline_math(op, instruction.type)) return inline_math;
  if ((op >= Op::Exp && op <= Op::Atan2) || op == Op::Pow || op == Op::Rem) return library_math;
  return op == Op::Div || op == Op::Bind || op == Op::Store ? division : 1;
}

int power_of_two_below(int64_t value, int most) {
  return static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(value, 1, most)));
}

int power_of_two_above(int64_t value, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(value, 1, most)));
}

template <class Integer>
Integer divide_up(const Integer& value, int64_t divisor) {
  return (value + (divisor - 1)) / divisor;
}

// What a split reduction leaves over may be any remainder, whatever it is at the hints.
int64_t likely_extent(const SymInt& extent) {
  SymInt likely = 0;
  for (const Term& term : terms_of(extent)) {
    SymInt product = term.coefficient;
    for (const SymInt& factor : term.atoms) {
      const Atom atom = inspect_atom(factor);
      product *= atom.kind == Atom::Kind::Mod ? atom.right / 2 : factor;
    }
    likely += product;
  }
  return estimate(likely);
}

// Sizes that are not constant count as their hints, which decide only how fast a variant is.
class VariantPlanner {
 public:
  VariantPlanner(LoopNest nest, bool is_piece, std::vector<Variant>& variants)
      : nest_(std::make_shared<const LoopNest>(std::move(nest))),
        kernel_(nest_->kernel),
        is_piece_(is_piece),
        variants_(variants),
        points_(nest_->in_plan(count_points(kernel_.axes))),
        is_narrow_(points_ <= narrow_limit) {
    for (const loop::Phase& phase : kernel_.phases) {
      if (phase.axes.empty()) continue;
      const SymInt length = nest_->in_plan(count_points(phase.axes));
      length_ = passes_++ == 0 ? length : max(length_, length);
    }
    likely_length_ = likely_extent(length_);
    is_narrow_ = is_narrow_ & (length_ <= narrow_limit);
    for (size_t i = 0; i < kernel_.buffers.size(); ++i) {
      has_locals_ = has_locals_ || kernel_.buffers[i].is_local;
      is_narrow_ =
          is_narrow_ & (nest_->buffer_bytes[i] <= narrow_limit * itemsize(kernel_.buffers[i].type));
    }
    for (const Instruction& instruction : kernel_.code) size_ += instructions_in(instruction);
  }

  void plan() {
    if (passes_ == 0) return plan_points();
    if (nest_->is_ordered) return plan_ordered();
    kernel_.lanes == loop::Lanes::Serial ? plan_rows() : plan_columns();
  }

 private:
  bool is_complete() const {
    return !variants_.empty() && always(variants_.back().condition) &&
           variants_.back().alignments.empty();
  }

  // Whether the variants so far lack only a fallback for misaligned addresses.
  bool is_nearly_complete() const {
    return !is_piece_ && !variants_.empty() && always(variants_.back().condition);
  }

  void add(Mapping mapping, SymBool condition = true, std::vector<int> alignments = {}) {
    if (mapping.is_narrow) condition = condition & is_narrow_;
    if (is_complete() || always(~condition)) return;
    const bool has_scratch = has_locals_ && !mapping.is_resident;
    mapping.has_block_loop = has_scratch || (!mapping.is_narrow && !is_piece_);
    Variant variant{nest_, mapping, condition, std::move(alignments), count_blocks(mapping)};
    if (mapping.has_block_loop) {
      variant.blocks =
          min(variant.blocks, has_scratch ? most_blocks_with_scratch : most_looping_blocks);
    }
    for (size_t i = 0; has_scratch && i < kernel_.buffers.size(); ++i) {
      if (!kernel_.buffers[i].is_local) continue;
      const SymInt teams = min(points_, variant.blocks * points_per_block(kernel_, mapping));
      variant.scratch_bytes += teams * local_bytes(*nest_, i);
    }
    if (nest_->conflict == Conflict::LastWins) {
      const Instruction& store = kernel_.code.back();
      variant.scratch_bytes =
          nest_->buffer_bytes[store.buffer] / itemsize(store.type) * sizeof(int32_t);
    }
    variants_.push_back(std::move(variant));
  }

  void add_for_any_size(Mapping mapping, const SymBool& condition = true) {
    mapping.is_narrow = always(is_narrow_);
    add(mapping, condition);
  }

  void add_vectors(Mapping mapping, const VectorAccess& access, const SymBool& condition = true) {
    mapping.lanes = access.lanes;
    add(mapping, condition & access.condition, access.alignments);
  }

  SymInt count_blocks(const Mapping& mapping) const {
    if (mapping.tile_axis < 0) return divide_up(points_, points_per_block(kernel_, mapping));
    SymInt blocks = 1;
    for (int i = 0; i < std::ssize(kernel_.axes); ++i) {
      const SymInt extent = nest_->in_plan(kernel_.axes[i].extent);
      const bool is_tiled = i == mapping.tile_axis || i + 1 == std::ssize(kernel_.axes);
      blocks *= is_tiled ? divide_up(extent, tile_side) : extent;
    }
    return blocks;
  }

  // Memory-bound code needs several loads in flight in each thread. Other code has time to spare.
  int steps_for(int lanes, int budget = unroll_budget) const {
    return power_of_two_below(budget / (size_ * lanes), most_steps);
  }

  std::optional<VectorAccess> vector_access() const {
    return find_vector_access(*nest_, power_of_two_below(vector_budget / size_, widest_access));
  }

  void plan_points() {
    if (has_locals_ || nest_->conflict != Conflict::None) {
      add({});
      return add_for_any_size({});
    }
    plan_tiles();
    // A small kernel ends soonest with the least work in each thread. Pieces should rather be
    // alike, and have enough work to hide the search for theirs.
    const auto is_below = [&](int64_t count) { return !is_piece_ && always(points_ <= count); };
    if (is_below(int64_t{usual_block} * most_steps))
      return add_for_any_size({.threads = small_block});
    if (kernel_.axes.empty()) return add_for_any_size({});
    const int threads = is_below(busy_threads * most_steps) ? small_block : usual_block;
    const auto steps = [&](int lanes) {
      if (is_piece_) return steps_for(std::max(lanes / 2, 1));
      if (is_below(busy_threads * lanes * most_steps) || is_nearly_complete()) return 1;
      return lanes > 1 ? std::min(steps_for(lanes), 2) : steps_for(1);
    };
    const std::optional<VectorAccess> vectors = vector_access();
    if (vectors) add_vectors({.threads = threads, .steps = steps(vectors->lanes)}, *vectors);
    // Dividing a position costs a few times more in 64 bits.
    const bool has_narrow_scalars = kernel_.axes.size() > 1 && (is_piece_ || variants_.empty());
    if (has_narrow_scalars) add({.threads = threads, .steps = steps(1)});
    add_for_any_size({.threads = threads, .steps = has_narrow_scalars ? 1 : steps(1)});
  }

  void plan_tiles() {
    constexpr int steps = tile_side * tile_side / usual_block;
    const auto fills_half = [&](const loop::Axis& axis) {
      return nest_->in_plan(axis.extent) >= tile_side / 2;
    };
    for (int axis = 0; axis + 1 < std::ssize(kernel_.axes); ++axis) {
      if (steps * size_ <= resident_budget &&
          std::ranges::any_of(kernel_.code, [&](const Instruction& load) {
            return is_transposed_load(*nest_, load, axis);
          })) {
        return add({.steps = steps, .tile_axis = axis},
                   fills_half(kernel_.axes[axis]) & fills_half(kernel_.axes.back()));
      }
    }
  }

  // A team whose threads each have a few steps, or only one if there are too few rows to fill the
  // GPU. Its accesses cover whole sectors.
  Mapping row_mapping(int lanes) const {
    constexpr int usual_slots = 8;
    constexpr int least_team = 16;
    const int64_t runs = divide_up(likely_length_, lanes);
    const bool has_many_rows = estimate(points_) > busy_threads / std::max<int64_t>(runs, 1);
    const int steps = has_many_rows ? std::clamp(usual_slots / lanes / 2, 1, most_steps) : 1;
    const int64_t least = length_.is_constant() ? runs : std::max<int64_t>(runs, least_team / 2);
    const int team = std::max(power_of_two_below(runs / steps, large_block),
                              power_of_two_above(least, least_team));
    return {.threads = std::max(team, small_block),
            .team = team,
            .lanes = lanes,
            .steps = std::min(steps_for(lanes, vector_budget),
                              power_of_two_above(runs / team, most_steps))};
  }

  // Returns when the row fits, having made the mapping resident unless that is never.
  SymBool make_resident(Mapping& mapping) const {
    if ((passes_ == 1 && !length_.is_constant()) || !can_stay_in_registers(*nest_)) return false;
    const int64_t most_slots = std::min(most_resident_slots, resident_budget / size_);
    const int64_t per_step = int64_t{mapping.team} * mapping.lanes;
    int64_t steps = std::max<int64_t>(divide_up(likely_length_, per_step), 1);
    if (steps * mapping.lanes > most_slots) return false;
    // The next call's rows may be longer than the first's.
    if (!length_.is_constant())
      steps = std::min<int64_t>(std::bit_ceil<uint64_t>(steps), most_slots / mapping.lanes);
    SymBool fits = (length_ > 0) & (length_ <= steps * per_step);
    if (always(~fits)) return false;
    mapping.is_resident = true;
    mapping.steps = static_cast<int>(steps);
    return fits;
  }

  void plan_rows() {
    const std::optional<VectorAccess> vectors = vector_access();
    if (vectors) {
      Mapping mapping = row_mapping(vectors->lanes);
      const SymBool fits = make_resident(mapping);
      add_vectors(mapping, *vectors, mapping.is_resident ? fits : true);
    }
    Mapping mapping = row_mapping(1);
    if (is_nearly_complete()) {
      mapping.steps = 1;
    } else {
      Mapping resident = mapping;
      const SymBool fits = make_resident(resident);
      add(resident, fits);
      // What is left is longer than expected.
      if (resident.is_resident) {
        mapping.team = std::min(4 * mapping.team, large_block);
        mapping.threads = std::max(mapping.team, small_block);
      }
    }
    add_for_any_size(mapping);
  }

  // The points lie side by side in memory, so a team's threads lie far apart.
  void plan_columns() {
    constexpr int most_column_steps = 8;
    const int64_t points = std::max<int64_t>(estimate(points_), 1);
    const int64_t length = likely_length_;
    // A sector of float32 is enough, where wider blocks would leave most of the GPU idle.
    const int side_by_side = power_of_two_above(points, points < many_columns ? 8 : 16);
    const int team =
        length <= short_loop
            ? 1
            : power_of_two_below(std::min(4 * busy_threads / points, length / most_steps),
                                 large_block / side_by_side);
    Mapping mapping{
        .threads = std::max(team * side_by_side, small_block),
        .team = team,
        .is_across_points = true,
        .steps = std::min(power_of_two_below(2 * unroll_budget / size_, most_column_steps),
                          power_of_two_above(length / team, most_column_steps))};
    if (length_.is_constant()) {
      Mapping resident = mapping;
      const SymBool fits = make_resident(resident);
      add_for_any_size(resident, fits);
    }
    add_for_any_size(mapping);
  }

  // Eager mode's hints say nothing of later scans and scatters, so these choose at run time.
  void plan_ordered() {
    if (std::optional<LoopNest> scatter = parallel_scatter(*nest_)) {
      VariantPlanner flat(std::move(*scatter), is_piece_, variants_);
      if (flat.nest_->conflict == Conflict::Combine) return flat.plan();
      flat.add({}, length_ > short_loop);
    } else if (const SymBool independent = are_iterations_independent(*nest_);
               !always(~independent)) {
      const bool is_along_memory = kernel_.lanes != loop::Lanes::Parallel;
      const SymBool is_shared =
          is_along_memory ? independent : independent & (points_ < many_columns);
      const int steps = steps_for(1);
      add_for_any_size({.threads = large_block, .team = large_block, .steps = std::min(steps, 2)},
                       is_shared & (length_ >= long_scan));
      add_for_any_size({.threads = small_block, .team = warp_team, .steps = std::min(steps, 2)},
                       is_shared & (length_ > short_loop));
      add_for_any_size({.threads = small_block, .steps = steps}, independent);
    }
    add_for_any_size({.threads = small_block});
  }

  std::shared_ptr<const LoopNest> nest_;
  const loop::Kernel& kernel_;
  bool is_piece_;
  std::vector<Variant>& variants_;
  SymInt points_;
  SymBool is_narrow_;
  SymInt length_;  // Of the longest phase.
  int64_t likely_length_ = 0;
  int passes_ = 0;  // The phases that have axes.
  int size_ = 1;    // Roughly the instructions of one slot.
  bool has_locals_ = false;
};

}  // namespace

std::string to_string(const Mapping& mapping) {
  return fmt::format("threads {}, team {}{}, {} steps of {} lanes{}, tile axis {}, {} bits{}",
                     mapping.threads, mapping.team, mapping.is_across_points ? " across" : "",
                     mapping.steps, mapping.lanes, mapping.is_resident ? ", resident" : "",
                     mapping.tile_axis, mapping.is_narrow ? 32 : 64,
                     mapping.has_block_loop ? ", looping" : "");
}

std::vector<Variant> plan_variants(LoopNest nest, bool is_piece) {
  ensure(!is_piece || !has_serial_axes(nest.kernel), "a piece has no serial axes");
  std::vector<Variant> variants;
  VariantPlanner(std::move(nest), is_piece, variants).plan();
  return variants;
}

int points_per_block(const loop::Kernel& kernel, const Mapping& mapping) {
  return has_serial_axes(kernel) ? mapping.threads / mapping.team
                                 : mapping.threads * mapping.lanes * mapping.steps;
}

SymInt local_bytes(const LoopNest& nest, size_t buffer) {
  return divide_up(nest.buffer_bytes[buffer], widest_access) * widest_access;
}

}  // namespace taper::detail::cuda

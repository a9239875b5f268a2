#include "taper/backends/cpu/codegen/codegen.h"

#include <map>

#include "taper/backends/cpu/codegen/transposed_tiles.h"
#include "taper/backends/cpu/codegen/vector_builder.h"
#include "taper/backends/cpu/codegen/vector_indexer.h"
#include "taper/backends/cpu/codegen/vector_plan.h"
#include "taper/core/loop/op_traits.h"

namespace taper::detail::cpu {
namespace {

using loop::Axis;
using loop::Instruction;
using loop::Op;
using loop::ValueId;
using Odds = VectorBuilder::Odds;

// KernelEntry's arguments.
enum EntryArgument : uint8_t { Buffers, Parameters, Part, Parts, Failure };

// A float sum moves to a float64 total after this many steps, so that its rounding error does not
// grow with its length.
constexpr int64_t steps_per_block = 256;

// From this length on, a row is copied by memmove. That can write whole cache lines without
// fetching them first, which vector stores cannot.
constexpr int64_t shortest_moved_row_bytes = 2048;

// The running value of a Reduce or Scan.
class Accumulator {
 public:
  // Keeps one partial result for each of `widths`, and gives a result of `result_width`.
  Accumulator(VectorBuilder& ir, const Instruction& instruction, Value* identity,
              llvm::ArrayRef<int> widths, int result_width, bool is_long)
      : ir_(ir),
        op_(combiner_of(instruction.reduction)),
        type_(instruction.type),
        result_width_(result_width) {
    for (const int width : widths) partials_.push_back(ir.variable(ir.broadcast(identity, width)));
    if (is_long && instruction.op == Op::Reduce && op_ == Op::Add && is_floating(type_)) {
      total_ = ir.variable(llvm::Constant::getNullValue(ir.type_of(DType::Float64, result_width)));
    }
  }

  bool sums_in_blocks() const { return total_ != nullptr; }

  /// With a `factor`, adds its product with the operand.
  Value* update(size_t strip, Value* operand, Value* factor, Value* mask) {
    Value* before = ir_.read(partials_[strip]);
    if (factor != nullptr) ir_.unify({&operand, &factor, &before});
    Value* after =
        factor != nullptr ? ir_.multiply_add(operand, factor, before) : combine(before, operand);
    if (mask != nullptr) after = ir_.CreateSelect(mask, after, before);
    ir_.CreateStore(after, partials_[strip]);
    return after;
  }

  void end_block(size_t strip) {
    Value* partial = ir_.read(partials_[strip]);
    ir_.CreateStore(plus_total(fold(partial, result_width_)), total_);
    ir_.CreateStore(ir_.like(partial, 0), partials_[strip]);
  }

  Value* result() {
    Value* value = ir_.read(partials_.front());
    if (partials_.size() > 1) {
      Value* tail = ir_.read(partials_.back());
      value = combine(fold(value, width_of(tail)), tail);
    }
    value = fold(value, result_width_);
    return sums_in_blocks() ? emit_cast(ir_, plus_total(value), DType::Float64, type_) : value;
  }

 private:
  Value* combine(Value* a, Value* b) { return emit_arithmetic(ir_, op_, type_, a, b); }

  Value* fold(Value* value, int width) {
    for (int half = width_of(value) / 2; half >= width; half /= 2) {
      Value* low = ir_.slice(value, 0, half);
      value = combine(low, ir_.slice(value, half, half));
    }
    return value;
  }

  Value* plus_total(Value* block) {
    Value* wide = emit_cast(ir_, block, type_, DType::Float64);
    return ir_.CreateFAdd(ir_.read(total_), wide);
  }

  VectorBuilder& ir_;
  Op op_;
  DType type_;
  int result_width_;
  llvm::SmallVector<llvm::AllocaInst*, 2> partials_;
  llvm::AllocaInst* total_ = nullptr;
};

class KernelEmitter {
 public:
  KernelEmitter(llvm::Function& function, const loop::Kernel& kernel, const Isa& isa)
      : function_(function),
        kernel_(kernel),
        plan_(plan_vectors(kernel, isa)),
        ir_(function, isa),
        indexer_(ir_),
        values_(kernel.code.size()) {}

  void emit() {
    read_arguments();
    if (kernel_.is_blocked) {
      emit_block_loops(0);
    } else {
      find_share();
      emit_parallel_loops(0);
    }
    ir_.CreateRetVoid();
    if (std::ranges::any_of(kernel_.buffers, &loop::Buffer::is_streamed)) ir_.fence_returns();
  }

 private:
  using Body = llvm::function_ref<void(size_t strip)>;

  // The state of the phase being emitted.
  struct PhaseState {
    const loop::Phase& phase;
    const Strips& strips;
    ValueId begin = 0;
    std::map<ValueId, Accumulator> accumulators;
    std::array<llvm::AllocaInst*, 2> steps_left = {};  // In each strip's block, if it can fill one.
  };

  int point_depth() const { return static_cast<int>(kernel_.axes.size()); }
  Value* min(Value* a, Value* b) { return emit_arithmetic(ir_, Op::Min, DType::Int64, a, b); }

  Value* read_array(EntryArgument array, llvm::Type* type, size_t position) {
    return ir_.CreateLoad(type, ir_.CreateConstGEP1_64(type, function_.getArg(array), position));
  }

  void read_arguments() {
    for (size_t i = 0; i < kernel_.buffers.size(); ++i) {
      buffers_.push_back(read_array(Buffers, ir_.getPtrTy(), i));
    }
    for (size_t i = 0; i < kernel_.parameters.size(); ++i) {
      const DType type = kernel_.parameters[i].dtype();
      const DType word = type == DType::Bool ? DType::Int64 : type;
      Value* value = emit_cast(ir_, read_array(Parameters, ir_.type_of(word), i), word, type);
      indexer_.define(kernel_.parameters[i], value, 0);
    }
  }

  Value* are_nonempty(const std::vector<Axis>& axes) {
    Value* all = ir_.getTrue();
    for (const Axis& axis : axes) {
      all = ir_.CreateAnd(all, ir_.CreateICmpSGT(indexer_.evaluate(axis.extent), ir_.int64(0)));
    }
    return all;
  }

  // The last parallel axis counts in steps of its widest strip, and the others in points.
  Value* unit_count(size_t axis) {
    Value* extent = indexer_.evaluate(kernel_.axes[axis].extent);
    if (axis + 1 < kernel_.axes.size()) return extent;
    const int width = plan_.parallel_strips.front().width;
    return ir_.CreateUDiv(ir_.CreateAdd(extent, ir_.int64(width - 1)), ir_.int64(width));
  }

  // Splits the units of all parallel axes evenly, and finds the coordinates of this part's first.
  void find_share() {
    ir_.return_if(ir_.CreateNot(are_nonempty(kernel_.axes)));
    Value* total = ir_.int64(1);
    for (size_t i = 0; i < kernel_.axes.size(); ++i) total = ir_.CreateMul(total, unit_count(i));
    Value* part = function_.getArg(Part);
    Value* base = ir_.CreateUDiv(total, function_.getArg(Parts));
    Value* extra = ir_.CreateURem(total, function_.getArg(Parts));
    Value* count =
        ir_.CreateAdd(base, ir_.CreateZExt(ir_.CreateICmpSLT(part, extra), base->getType()));
    ir_.return_if(ir_.CreateIsNull(count));
    units_left_ = ir_.variable(count);

    Value* first = min(part, extra);
    first = ir_.CreateAdd(first, ir_.CreateMul(part, base));
    starts_.resize(kernel_.axes.size());
    for (size_t i = starts_.size(); i-- > 1;) {
      Value* units = unit_count(i);
      starts_[i] = ir_.variable(ir_.CreateURem(first, units));
      first = ir_.CreateUDiv(first, units);
    }
    if (!starts_.empty()) starts_[0] = ir_.variable(first);
  }

  void emit_parallel_loops(int depth) {
    if (kernel_.axes.empty()) return emit_phases();
    emit_code(0, static_cast<ValueId>(kernel_.code.size()), depth);
    const Axis& axis = kernel_.axes[depth];
    Value* extent = indexer_.evaluate(axis.extent);
    Value* start = ir_.read(starts_[depth]);
    ir_.CreateStore(ir_.int64(0), starts_[depth]);  // Only the first pass begins midway.
    if (depth + 1 < point_depth()) {
      return ir_.loop(start, extent, 1, [&](Value* position) {
        indexer_.define(axis.symbol, position, depth + 1);
        emit_parallel_loops(depth + 1);
      });
    }
    Value* width = ir_.int64(plan_.parallel_strips.front().width);
    Value* limit = ir_.CreateAdd(start, ir_.read(units_left_));
    Value* left = ir_.CreateSub(limit, unit_count(depth));
    Value* end = min(ir_.CreateMul(limit, width), extent);
    emit_row(ir_.CreateMul(start, width), end);
    ir_.CreateStore(left, units_left_);
    ir_.return_if(ir_.CreateICmpSLE(left, ir_.int64(0)));
  }

  // The part is the block, and no other axis is shared among threads or can be empty.
  void emit_block_loops(int depth) {
    if (depth == point_depth()) return emit_phases();
    emit_code(0, static_cast<ValueId>(kernel_.code.size()), depth);
    const Axis& axis = kernel_.axes[depth];
    if (depth == 0) {
      indexer_.define(axis.symbol, function_.getArg(Part), 1);
      return emit_block_loops(1);
    }
    emit_strips(axis, depth + 1, depth + 1 == point_depth() ? plan_.parallel_strips : Strips(1),
                ir_.int64(0), indexer_.evaluate(axis.extent),
                [&](size_t) { emit_block_loops(depth + 1); });
  }

  // Covers [begin, end) of the last parallel axis.
  void emit_row(Value* begin, Value* end) {
    const Axis& axis = kernel_.axes.back();
    const auto in_strips = [&] {
      emit_strips(axis, point_depth(), plan_.parallel_strips, begin, end,
                  [&](size_t) { emit_phases(); });
    };
    if (!plan_.row_copy) return in_strips();
    const Instruction& load = kernel_.code[plan_.row_copy->load];
    const Instruction& store = kernel_.code[plan_.row_copy->store];
    const int64_t item = itemsize(load.type);
    const int64_t shortest = shortest_moved_row_bytes / item;
    if (kernel_.buffers[store.buffer].is_streamed || range_of(axis.extent).upper < shortest)
      return in_strips();

    Value* is_long = ir_.CreateICmpSGE(indexer_.evaluate(axis.extent), ir_.int64(shortest));
    ir_.when(is_long, [&] {
      indexer_.define(axis.symbol, begin, point_depth());
      const auto place_of = [&](const Instruction& access) {
        return ir_.CreateGEP(ir_.type_of(access.type), buffers_[access.buffer],
                             indexer_.evaluate(access.index));
      };
      Value* bytes = ir_.CreateMul(ir_.CreateSub(end, begin), ir_.int64(item));
      ir_.CreateMemMove(place_of(store), llvm::Align(1), place_of(load), llvm::Align(1), bytes);
    });
    ir_.when(ir_.CreateNot(is_long), in_strips);
  }

  // Covers [begin, end), which is not empty and holds all of the tail or none of it.
  void emit_strips(const Axis& axis, int depth, const Strips& strips, Value* begin, Value* end,
                   Body body) {
    Value* extent = indexer_.evaluate(axis.extent);
    const auto step = [&](size_t which, Value* position) {
      const Strip& strip = strips[which];
      indexer_.define(axis.symbol, position, depth);
      if (strip.width == 1) return body(which);
      Value* mask =
          strip.is_masked ? ir_.first_lanes(ir_.CreateSub(extent, position), strip.width) : nullptr;
      indexer_.set_lanes({axis.symbol, strip.width, mask});
      body(which);
      indexer_.set_lanes({});
    };
    const auto loop = [&](size_t which, Value* from, Value* to) {
      ir_.loop(from, to, strips[which].width, [&](Value* position) { step(which, position); });
    };
    if (strips.size() == 1) return loop(0, begin, end);

    Value* tail = ir_.CreateAnd(extent, ir_.int64(-strips[0].width));
    Value* main_end = min(end, tail);
    ir_.when(ir_.CreateICmpSLT(begin, main_end), [&] { loop(0, begin, main_end); });
    ir_.when(ir_.CreateICmpSLT(tail, end),
             [&] { strips[0].width == strips[1].width ? step(1, tail) : loop(1, tail, extent); });
  }

  void emit_phases() {
    ValueId begin = 0;
    for (size_t i = 0; i < kernel_.phases.size(); ++i) {
      PhaseState state{kernel_.phases[i], plan_.phase_strips[i], begin};
      start_accumulators(state);
      ir_.when(are_nonempty(state.phase.axes), [&] { emit_phase_loops(state, 0); });
      for (auto& [id, accumulator] : state.accumulators) {
        if (kernel_.code[id].op == Op::Reduce) values_[id] = accumulator.result();
      }
      begin = state.phase.end;
    }
  }

  void start_accumulators(PhaseState& state) {
    const auto is_long = [&](size_t strip) {
      return strip < state.strips.size() &&
             max_steps(state.phase.axes, state.strips, strip) > steps_per_block;
    };
    bool sums_in_blocks = false;
    for (ValueId id = state.begin; id < state.phase.end; ++id) {
      const Instruction& instruction = kernel_.code[id];
      if (instruction.op != Op::Reduce && instruction.op != Op::Scan) continue;
      // Lanes belong either to the result or to the strips, and the other has width 1.
      const int result_width = plan_.placements[id].is_varying ? indexer_.lanes().width : 1;
      llvm::SmallVector<int> widths;
      for (const Strip& strip : state.strips) widths.push_back(strip.width * result_width);
      const Scalar identity = identity_of(instruction.reduction, instruction.type);
      Value* start =
          emit_cast(ir_, indexer_.evaluate(identity), identity.dtype(), instruction.type);
      // A row loop takes only such matmuls as a library would sum in one go.
      const bool has_blocks =
          (is_long(0) || is_long(1)) && !(kernel_.is_blocked && instruction.may_contract);
      const auto added = state.accumulators.try_emplace(id, ir_, instruction, start, widths,
                                                        result_width, has_blocks);
      sums_in_blocks |= added.first->second.sums_in_blocks();
    }
    for (size_t strip = 0; sums_in_blocks && strip < state.strips.size(); ++strip) {
      if (is_long(strip)) state.steps_left[strip] = ir_.variable(ir_.int64(steps_per_block));
    }
  }

  void emit_phase_loops(PhaseState& state, size_t level) {
    const std::vector<Axis>& axes = state.phase.axes;
    if (axes.empty()) return emit_innermost(state, 0);
    const int depth = point_depth() + static_cast<int>(level);
    emit_code(state.begin, state.phase.end, depth);
    if (kernel_.lanes == loop::Lanes::Transposed) {
      return emit_transposed_tiles(
          {ir_, indexer_, kernel_, plan_, buffers_, values_,
           [&](ValueId id, int at_depth) { emit_code(id, id + 1, at_depth); }},
          state.begin);
    }
    const bool is_last = level + 1 == axes.size();
    emit_strips(axes[level], depth + 1, is_last ? state.strips : Strips(1), ir_.int64(0),
                indexer_.evaluate(axes[level].extent), [&](size_t strip) {
                  is_last ? emit_innermost(state, strip) : emit_phase_loops(state, level + 1);
                });
  }

  void emit_innermost(PhaseState& state, size_t strip) {
    const int depth = point_depth() + static_cast<int>(state.phase.axes.size());
    Value* mask = state.strips[strip].is_masked ? indexer_.lanes().mask : nullptr;
    for (ValueId id = state.begin; id < state.phase.end; ++id) {
      if (const auto found = state.accumulators.find(id); found != state.accumulators.end()) {
        const auto [operand, factor] = factors_of_term(kernel_.code[id]);
        values_[id] = found->second.update(strip, operand, factor, mask);
      } else {
        emit_code(id, id + 1, depth);
      }
    }
    if (state.steps_left[strip] != nullptr) count_step(state, strip);
  }

  /// The first operand and null, or its two factors if it need not be rounded.
  std::pair<Value*, Value*> factors_of_term(const Instruction& sum) const {
    const Instruction& term = kernel_.code[sum.operands[0]];
    if (!sum.may_contract || term.op != Op::Mul) return {values_[sum.operands[0]], nullptr};
    return {values_[term.operands[0]], values_[term.operands[1]]};
  }

  // One counter serves a nest of any shape, at the price of a branch that is easy to predict.
  void count_step(PhaseState& state, size_t strip) {
    llvm::AllocaInst* counter = state.steps_left[strip];
    Value* left = ir_.CreateSub(ir_.read(counter), ir_.int64(1));
    ir_.CreateStore(left, counter);
    const auto end_block = [&] {
      for (auto& [id, accumulator] : state.accumulators) {
        if (accumulator.sums_in_blocks()) accumulator.end_block(strip);
      }
      ir_.CreateStore(ir_.int64(steps_per_block), counter);
    };
    ir_.when(ir_.CreateIsNull(left), end_block, Odds::Rare);
  }

  // Emits the instructions of a range that belong at `depth`.
  void emit_code(ValueId begin, ValueId end, int depth) {
    for (ValueId id = begin; id < end; ++id) {
      if (plan_.placements[id].depth == depth)
        values_[id] = emit_instruction(kernel_.code[id], depth);
    }
  }

  Value* emit_instruction(const Instruction& instruction, int depth) {
    std::array<Value*, 3> operands = {};
    for (int i = 0; i < operand_count(instruction.op); ++i) {
      operands[i] = values_[instruction.operands[i]];
    }
    auto [a, b, c] = operands;
    const DType type = instruction.type;
    const auto operand_type = [&] { return kernel_.code[instruction.operands[0]].type; };
    switch (instruction.op) {
      case Op::Value: return indexer_.evaluate(instruction.scalar);
      case Op::Load:
        // A sum down columns jumps from row to row, which the CPU's own prefetcher does not follow.
        if (kernel_.lanes == loop::Lanes::Parallel && !kernel_.is_blocked &&
            depth > point_depth()) {
          indexer_.prefetch_next_step(buffers_[instruction.buffer], type, instruction.index);
        }
        return indexer_.load(buffers_[instruction.buffer], type, instruction.index);
      case Op::Cast: return emit_cast(ir_, a, operand_type(), type);
      case Op::Bitcast: return ir_.CreateBitCast(a, ir_.type_of(type, width_of(a)));
      case Op::Select: ir_.unify({&a, &b, &c}); return ir_.CreateSelect(a, b, c);
      case Op::Bind: return emit_bind(instruction, a, depth);
      case Op::Store:
        indexer_.store(buffers_[instruction.buffer], type, instruction.index, a,
                       kernel_.buffers[instruction.buffer].is_streamed);
        return nullptr;
      case Op::Check: emit_check(instruction.check, a, b, c); return nullptr;
      case Op::Add:
        if (auto [x, y] = factors_of_term(instruction); y != nullptr) {
          ir_.unify({&x, &y, &b});
          return ir_.multiply_add(x, y, b);
        }
        [[fallthrough]];
      default: return emit_arithmetic(ir_, instruction.op, operand_type(), a, b);
    }
  }

  Value* emit_bind(const Instruction& binding, Value* value, int depth) {
    value = min(value, indexer_.evaluate(binding.index - 1));
    value = emit_arithmetic(ir_, Op::Max, DType::Int64, value, ir_.int64(0));
    indexer_.define(binding.scalar, value, depth);
    return value;
  }

  void emit_check(int32_t check, Value* holds, Value* first, Value* second) {
    Value* fails = ir_.CreateNot(holds);
    const int width = width_of(fails);
    if (width > 1 && indexer_.lanes().mask != nullptr) {
      fails = ir_.CreateAnd(fails, indexer_.lanes().mask);
    }
    ir_.return_if(ir_.any(fails), [&] {
      Value* lane = ir_.CreateBinaryIntrinsic(
          llvm::Intrinsic::cttz, ir_.CreateBitCast(fails, ir_.getIntNTy(width)), ir_.getTrue());
      Value* field = function_.getArg(Failure);
      static_assert(sizeof(loop::Failure) == 3 * sizeof(int64_t));
      for (Value* value : {ir_.int64(check), first, second}) {
        ir_.CreateStore(width_of(value) > 1 ? ir_.CreateExtractElement(value, lane) : value, field);
        field = ir_.CreateConstGEP1_64(ir_.getInt64Ty(), field, 1);
      }
    });
  }

  llvm::Function& function_;
  const loop::Kernel& kernel_;
  const VectorPlan plan_;
  VectorBuilder ir_;
  VectorIndexer indexer_;
  std::vector<Value*> buffers_;
  std::vector<Value*> values_;
  std::vector<llvm::AllocaInst*> starts_;  // Where the next pass over each parallel axis begins.
  llvm::AllocaInst* units_left_ = nullptr;
};

}  // namespace

void emit_kernel(llvm::Function& function, const loop::Kernel& kernel, const Isa& isa) {
  KernelEmitter(function, kernel, isa).emit();
}

}  // namespace taper::detail::cpu

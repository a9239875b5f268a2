#include "taper/backends/cuda/codegen/body_emitter.h"

#include <algorithm>
#include <map>

#include "taper/backends/cuda/codegen/kernel_image.h"
#include "taper/backends/cuda/codegen/memory_access.h"
#include "taper/backends/cuda/codegen/slot_indexer.h"
#include "taper/backends/cuda/codegen/team.h"
#include "taper/core/loop/op_traits.h"

namespace taper::detail::cuda {
namespace {

using loop::Instruction;
using loop::Op;
using loop::Phase;
using loop::ValueId;

// A thread that may add up more steps than this keeps its float32 total in float64, so that the
// rounding error does not grow with the length.
constexpr int64_t longest_narrow_sum = 64;

// The order of Conflict::LastWins.
enum ScatterPass : uint8_t { ClearClaims, Claim, StoreIfClaimed };

// A slot beyond the end repeats the last element that exists, and is only kept from storing,
// checking and accumulating. So no load needs a branch, and every thread reaches every barrier.
class BodyEmitter {
 public:
  BodyEmitter(GpuBuilder& ir, const LoopNest& nest, const Mapping& mapping,
              const BodyArguments& arguments)
      : ir_(ir),
        nest_(nest),
        kernel_(nest.kernel),
        mapping_(mapping),
        arguments_(arguments),
        indexer_(ir, mapping.is_narrow),
        team_(ir, mapping),
        values_(kernel_.code.size()) {}

  void emit() {
    read_record();
    if (mapping_.tile_axis >= 0) return emit_tile();
    Value* per_block = indexer_.position(points_per_block(kernel_, mapping_));
    Value* first = ir_.CreateMul(indexer_.position(arguments_.block), per_block);
    if (!mapping_.has_block_loop) return emit_points(first);
    Value* stride = ir_.CreateMul(indexer_.position(ir_.block_count()), per_block);
    loop_until(first, count_points(kernel_.axes), stride, [&](Value* start) {
      emit_points(start);
      team_.sync();
    });
  }

 private:
  // The elements of a row that the slots hold.
  struct HeldRow {
    int32_t buffer = 0;
    SymInt index;
    Slots values;
  };

  Value* header(HeaderWord word) { return read_word(ir_, arguments_.header, ir_.getInt32(word)); }
  Value* as_address(Value* word) { return ir_.CreateIntToPtr(word, ir_.getPtrTy(GlobalSpace)); }
  Value* position_of(const SymInt& invariant) {
    return indexer_.evaluate_positions(invariant).front();
  }
  Value* both(Value* a, Value* b) {
    return a == ir_.getTrue() ? b : b == ir_.getTrue() ? a : ir_.CreateAnd(a, b);
  }
  Value* at_most(Value* a, Value* b) {
    return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, a, b);
  }

  // Requires that `first` is below `end`.
  void loop_until(Value* first, const SymInt& end, Value* stride,
                  llvm::function_ref<void(Value*)> body) {
    llvm::AllocaInst* counter = ir_.variable(first);
    ir_.repeat([&] {
      Value* start = ir_.read(counter);
      body(start);
      Value* next = ir_.CreateAdd(start, stride);
      ir_.CreateStore(next, counter);
      return ir_.CreateICmpULT(next, position_of(end));
    });
  }

  void read_record() {
    int next = 0;
    const auto read = [&] { return read_word(ir_, arguments_.record, ir_.getInt32(next++)); };
    for (const loop::Buffer& buffer : kernel_.buffers) {
      buffers_.push_back(buffer.is_local ? read() : as_address(read()));
    }
    for (const Scalar& parameter : kernel_.parameters) {
      const DType type = parameter.dtype();
      indexer_.define(parameter,
                      {type == DType::Bool ? ir_.CreateIsNotNull(read())
                                           : ir_.CreateBitCast(read(), ir_.type_of(type))});
    }
    for (const SymInt& divisor : divisors_of(kernel_)) indexer_.set_multiplier(divisor, read());
    if (has_checks(kernel_)) first_check_ = read();
    if (!mapping_.is_resident) place_locals();
    if (nest_.stores_to_input) {
      may_store_ =
          ir_.CreateIsNull(load_element(ir_, DType::Int64, as_address(header(FailureWord))));
    }
  }

  // Each team has all of its local buffers side by side in scratch memory.
  void place_locals() {
    Value* per_team = ir_.int64(0);
    std::map<size_t, Value*> offsets;
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (kernel_.buffers[i].is_local)
        offsets[i] = std::exchange(per_team, ir_.CreateAdd(per_team, buffers_[i]));
    }
    if (offsets.empty()) return;
    Value* team = ir_.CreateMul(arguments_.block, ir_.getInt32(mapping_.threads / mapping_.team));
    team = at_most(indexer_.position(ir_.CreateAdd(team, team_.number())),
                   position_of(count_points(kernel_.axes) - 1));
    Value* start = ir_.CreateMul(ir_.CreateZExt(team, ir_.getInt64Ty()), per_team);
    for (const auto& [i, offset] : offsets) {
      buffers_[i] = as_address(ir_.CreateAdd(header(ScratchWord), ir_.CreateAdd(start, offset)));
    }
  }

  // Gives a thread its slots among the points of `axes`, from `first` on. `sharers` threads take
  // turns, of which it is number `turn`.
  void take_slots(const std::vector<loop::Axis>& axes, Value* first, Value* turn, int sharers,
                  int lanes, int steps) {
    const SymInt count = count_points(axes);
    const int64_t per_step = int64_t{sharers} * lanes;
    Value* own =
        ir_.CreateAdd(ir_.CreateMul(indexer_.position(turn), indexer_.position(lanes)), first);
    const bool is_single = llvm::isa<llvm::Constant>(first);
    lanes_ = lanes;
    starts_.clear();
    exists_.clear();
    for (int step = 0; step < steps; ++step) {
      Value* start = ir_.CreateAdd(own, indexer_.position(step * per_step));
      const bool is_whole = always(count % (per_step * steps) == 0) ||
                            (is_single && always(count >= (step + 1) * per_step));
      exists_.push_back(is_whole ? ir_.getTrue() : ir_.CreateICmpULT(start, position_of(count)));
      starts_.push_back(is_whole ? start : at_most(start, position_of(count - lanes)));
    }
    indexer_.locate(axes, starts_, lanes);
  }

  void emit_points(Value* first) {
    const bool has_rows = has_serial_axes(kernel_);
    take_slots(kernel_.axes, first, team_.number(), mapping_.threads / mapping_.team,
               has_rows ? 1 : mapping_.lanes, has_rows ? 1 : mapping_.steps);
    if (mapping_.team > 1) return emit_phases();
    ir_.when(std::exchange(exists_.front(), ir_.getTrue()), [&] { emit_phases(); });
  }

  // A tile's threads lie along the last axis, and its steps along the other.
  void emit_tile() {
    const loop::Axis& down = kernel_.axes[mapping_.tile_axis];
    const loop::Axis& across = kernel_.axes.back();
    Value* side = ir_.getInt32(tile_side);
    Value* rest = arguments_.block;
    for (auto axis = kernel_.axes.rbegin(); axis != kernel_.axes.rend(); ++axis) {
      const bool is_tiled = &*axis == &down || &*axis == &across;
      Value* count = position_of(axis->extent);
      if (is_tiled) count = ir_.CreateUDiv(ir_.CreateAdd(count, ir_.getInt32(tile_side - 1)), side);
      Value* coordinate = ir_.CreateURem(rest, count);
      rest = ir_.CreateUDiv(rest, count);
      if (is_tiled) {
        (&*axis == &down ? tile_top_ : tile_left_) = ir_.CreateMul(coordinate, side);
      } else {
        indexer_.define(axis->symbol, {ir_.CreateZExt(coordinate, ir_.getInt64Ty())});
      }
    }
    exists_ = walk_tile(across, tile_left_, down, tile_top_);
    emit_phases();
  }

  Value* tile_column() { return ir_.CreateURem(ir_.thread_index(), ir_.getInt32(tile_side)); }
  Value* tile_row(int step) {
    return ir_.CreateAdd(ir_.CreateUDiv(ir_.thread_index(), ir_.getInt32(tile_side)),
                         ir_.getInt32(step * mapping_.threads / tile_side));
  }

  // Lays the threads along one axis and the steps along the other. Returns which slots exist.
  Slots walk_tile(const loop::Axis& along, Value* left, const loop::Axis& other, Value* top) {
    Slots coordinates;
    const auto add_coordinate = [&](const loop::Axis& axis, Value* coordinate) {
      const bool is_whole = always(axis.extent % tile_side == 0);
      Value* inside = is_whole ? coordinate : at_most(coordinate, position_of(axis.extent - 1));
      coordinates.push_back(ir_.CreateZExt(inside, ir_.getInt64Ty()));
      return is_whole ? ir_.getTrue() : ir_.CreateICmpEQ(inside, coordinate);
    };
    Value* has_column = add_coordinate(along, ir_.CreateAdd(left, tile_column()));
    indexer_.define(along.symbol, std::exchange(coordinates, {}));
    Slots exists;
    for (int step = 0; step < mapping_.steps; ++step) {
      exists.push_back(both(has_column, add_coordinate(other, ir_.CreateAdd(top, tile_row(step)))));
    }
    indexer_.define(other.symbol, coordinates);
    return exists;
  }

  // Rows of shared memory have one element to spare, so that a column lies in all banks.
  Slots load_transposed(const Instruction& load) {
    const loop::Axis& down = kernel_.axes[mapping_.tile_axis];
    walk_tile(down, tile_top_, kernel_.axes.back(), tile_left_);
    Slots values = load_from_memory(load);
    walk_tile(kernel_.axes.back(), tile_left_, down, tile_top_);
    const auto address = [&](Value* row, Value* column) {
      return element_address(
          ir_, load.type, arguments_.tile_memory,
          ir_.CreateAdd(ir_.CreateMul(row, ir_.getInt32(tile_side + 1)), column));
    };
    if (std::exchange(is_tile_memory_used_, true)) ir_.sync_block();
    for (int step = 0; step < mapping_.steps; ++step) {
      store_element(ir_, load.type, address(tile_row(step), tile_column()), in_slot(values, step));
    }
    ir_.sync_block();
    values.clear();
    for (int step = 0; step < mapping_.steps; ++step) {
      values.push_back(load_element(ir_, load.type, address(tile_column(), tile_row(step))));
    }
    return values;
  }

  void emit_phases() {
    const Slots points_exist = exists_;
    for (const Phase& phase : kernel_.phases) {
      phase_ = &phase;
      exists_ = points_exist;
      if (!phase.axes.empty()) {
        emit_serial_phase(points_exist.front());
        lanes_ = 1;
        continue;
      }
      // All threads of a team compute the same values here, and the first one acts on them.
      for (Value*& exists : exists_) exists = both(exists, ir_.CreateIsNull(team_.rank()));
      for (const Instruction& instruction : code_of(kernel_, phase)) {
        team_.order({&instruction, 1}, nest_.memories);
        value_of(instruction) = emit_instruction(instruction);
      }
    }
  }

  Slots& value_of(const Instruction& instruction) {
    return values_[&instruction - kernel_.code.data()];
  }

  static bool accumulates(const Instruction& instruction) {
    return instruction.op == Op::Reduce || instruction.op == Op::Scan;
  }

  Value* identity(const Instruction& instruction, DType type) {
    const Scalar number = identity_of(instruction.reduction, instruction.type);
    return ir_.cast(indexer_.evaluate(number).front(), number.dtype(), type);
  }

  void emit_serial_phase(Value* point_exists) {
    const std::span<const Instruction> code = code_of(kernel_, *phase_);
    const SymInt length = count_points(phase_->axes);
    const int per_pass = mapping_.team * mapping_.lanes * mapping_.steps;
    const bool is_long =
        !mapping_.is_resident && range_of(length).upper / per_pass > longest_narrow_sum;
    const auto total_type = [&](const Instruction& sum) {
      const bool is_widened = is_long && sum.op == Op::Reduce && sum.type == DType::Float32 &&
                              sum.reduction == loop::Reduction::Add;
      return is_widened ? DType::Float64 : sum.type;
    };
    std::map<const Instruction*, llvm::AllocaInst*> totals;
    for (const Instruction& sum : code) {
      if (accumulates(sum)) totals[&sum] = ir_.variable(identity(sum, total_type(sum)));
    }

    const auto emit_pass = [&](Value* first) {
      take_slots(phase_->axes, first, team_.rank(), mapping_.team, mapping_.lanes, mapping_.steps);
      const Slots in_row = exists_;
      for (Value*& exists : exists_) exists = both(exists, point_exists);
      for (const Instruction& instruction : code) {
        value_of(instruction) =
            accumulates(instruction)
                ? accumulate(instruction, in_row, totals[&instruction], total_type(instruction))
                : emit_instruction(instruction);
      }
    };
    team_.order(code, nest_.memories);
    Value* zero = indexer_.position(int64_t{0});
    if (mapping_.is_resident) {
      emit_pass(zero);
    } else {
      ir_.when(ir_.CreateIsNotNull(position_of(length)),
               [&] { loop_until(zero, length, indexer_.position(per_pass), emit_pass); });
    }
    for (const Instruction& sum : code) {
      if (sum.op != Op::Reduce) continue;
      Value* own = ir_.cast(ir_.read(totals[&sum]), total_type(sum), sum.type);
      value_of(sum) = {team_.reduce(combiner_of(sum.reduction), sum.type, own)};
    }
  }

  Slots accumulate(const Instruction& sum, const Slots& in_row, llvm::AllocaInst* variable,
                   DType total_type) {
    const Op op = combiner_of(sum.reduction);
    Slots terms;
    for (int slot = 0; slot < lanes_ * mapping_.steps; ++slot) {
      terms.push_back(ir_.CreateSelect(
          in_row[slot / lanes_], in_slot(values_[sum.operands[0]], slot), identity(sum, sum.type)));
    }
    Value* total = ir_.read(variable);
    if (sum.op == Op::Scan) {
      for (Value*& term : terms) term = team_.scan(op, sum.type, term, total);
    } else {
      total = ir_.arithmetic(op, total_type, total,
                             ir_.cast(fold(ir_, op, sum.type, terms), sum.type, total_type));
    }
    ir_.CreateStore(total, variable);
    return terms;
  }

  Slots emit_instruction(const Instruction& instruction) {
    switch (instruction.op) {
      case Op::Value: return indexer_.evaluate(instruction.scalar);
      case Op::Load: return emit_load(instruction);
      case Op::Bind: return emit_bind(instruction);
      case Op::Store: emit_store(instruction); return {};
      case Op::Check: emit_check(instruction); return {};
      default: break;
    }
    llvm::SmallVector<const Slots*> operands;
    for (int i = 0; i < operand_count(instruction.op); ++i) {
      operands.push_back(&values_[instruction.operands[i]]);
    }
    return map_slots(operands, [&](size_t slot) {
      std::array<Value*, 3> values = {};
      for (size_t i = 0; i < operands.size(); ++i) values[i] = in_slot(*operands[i], slot);
      return compute(instruction, values[0], values[1], values[2]);
    });
  }

  Value* compute(const Instruction& instruction, Value* a, Value* b, Value* c) {
    const DType from = kernel_.code[instruction.operands[0]].type;
    if (accumulates(instruction))
      return ir_.arithmetic(combiner_of(instruction.reduction), from, identity(instruction, from),
                            a);
    if (instruction.op == Op::Cast) return ir_.cast(a, from, instruction.type);
    if (instruction.op == Op::Bitcast) return ir_.CreateBitCast(a, ir_.type_of(instruction.type));
    if (instruction.op == Op::Select) return ir_.CreateSelect(a, b, c);
    return ir_.arithmetic(instruction.op, from, a, b);
  }

  Slots emit_bind(const Instruction& binding) {
    const Slots& values = values_[binding.operands[0]];
    const Slots last = indexer_.evaluate(binding.index - 1);
    const Slots bound = map_slots({&values, &last}, [&](size_t slot) {
      Value* below =
          ir_.arithmetic(Op::Min, DType::Int64, in_slot(values, slot), in_slot(last, slot));
      return ir_.arithmetic(Op::Max, DType::Int64, below, ir_.int64(0));
    });
    indexer_.define(binding.scalar, bound);
    return bound;
  }

  bool holds_row() const { return mapping_.is_resident && !phase_->axes.empty(); }

  Slots emit_load(const Instruction& load) {
    if (mapping_.tile_axis >= 0 && is_transposed_load(nest_, load, mapping_.tile_axis))
      return load_transposed(load);
    if (!holds_row()) return load_from_memory(load);
    const SymInt index = index_in_row(kernel_, *phase_, load.index);
    for (const HeldRow& row : held_) {
      if (row.buffer == load.buffer && identical(row.index, index)) return row.values;
    }
    return held_.emplace_back(load.buffer, index, load_from_memory(load)).values;
  }

  Slots load_from_memory(const Instruction& load) {
    const Slots offsets = indexer_.evaluate_positions(load.index);
    const auto address = [&](size_t slot) {
      return element_address(ir_, load.type, buffers_[load.buffer], offsets[slot]);
    };
    if (lanes_ == 1 || in_slot(offsets, 0) == in_slot(offsets, 1)) {
      return map_slots(&offsets,
                       [&](size_t slot) { return load_element(ir_, load.type, address(slot)); });
    }
    Slots values;
    for (size_t slot = 0; slot < offsets.size(); slot += lanes_) {
      values.append(load_elements(ir_, load.type, address(slot), lanes_));
    }
    return values;
  }

  void emit_store(const Instruction& store) {
    const Slots& values = values_[store.operands[0]];
    std::erase_if(held_, [&](const HeldRow& row) {
      return nest_.memories[row.buffer] == nest_.memories[store.buffer];
    });
    if (holds_row()) {
      held_.emplace_back(store.buffer, index_in_row(kernel_, *phase_, store.index), values);
      if (kernel_.buffers[store.buffer].is_local) return;
    }
    const Slots offsets = indexer_.evaluate_positions(store.index);
    for (size_t step = 0; step < exists_.size(); ++step) {
      Slots run;
      for (int lane = 0; lane < lanes_; ++lane)
        run.push_back(in_slot(values, (step * lanes_) + lane));
      Value* offset = in_slot(offsets, step * lanes_);
      ir_.when(both(exists_[step], may_store_), [&] {
        Value* address = element_address(ir_, store.type, buffers_[store.buffer], offset);
        const auto write = [&] { store_elements(ir_, store.type, address, run); };
        if (nest_.conflict == Conflict::None) return write();
        if (nest_.conflict == Conflict::LastWins)
          return store_if_last(offset, starts_[step], write);
        combine_atomically(ir_, nest_.combiner, store.type, address, run.front());
      });
    }
  }

  // Each element has a claim in scratch memory, which goes to the last point that stores to it.
  void store_if_last(Value* offset, Value* point, llvm::function_ref<void()> write) {
    Value* claim = element_address(ir_, DType::Int32, as_address(header(ScratchWord)), offset);
    const auto in_pass = [&](ScatterPass pass, llvm::function_ref<void()> body) {
      ir_.when(ir_.CreateICmpEQ(header(PassWord), ir_.int64(pass)), body);
    };
    in_pass(ClearClaims, [&] { store_element(ir_, DType::Int32, claim, ir_.getInt32(0)); });
    in_pass(Claim, [&] { combine_atomically(ir_, Op::Max, DType::Int32, claim, point); });
    in_pass(StoreIfClaimed, [&] {
      ir_.when(ir_.CreateICmpEQ(load_element(ir_, DType::Int32, claim), point), write);
    });
  }

  void emit_check(const Instruction& check) {
    const auto operand = [&](int which, size_t slot) {
      return in_slot(values_[check.operands[which]], slot);
    };
    Value* has_failed = ir_.getFalse();
    std::array<Value*, 2> reported = {operand(1, 0), operand(2, 0)};
    for (size_t slot = 0; slot < exists_.size() * lanes_; ++slot) {
      Value* fails = both(exists_[slot / lanes_], ir_.CreateNot(operand(0, slot)));
      has_failed = ir_.CreateOr(fails, has_failed);
      for (const int i : {0, 1})
        reported[i] = ir_.CreateSelect(fails, operand(i + 1, slot), reported[i]);
    }
    const auto report = [&] {
      static_assert(sizeof(FailureRecord) == 4 * sizeof(int64_t));
      Value* field = as_address(header(FailureWord));
      ir_.when(ir_.CreateIsNull(compare_and_swap(ir_, field, ir_.int64(0), header(TagWord))), [&] {
        for (Value* value :
             {ir_.CreateAdd(first_check_, ir_.int64(check.check)), reported[0], reported[1]}) {
          field = element_address(ir_, DType::Int64, field, ir_.int64(1));
          store_element(ir_, DType::Int64, field, value);
        }
      });
    };
    ir_.when(has_failed, report, GpuBuilder::Odds::Rare);
  }

  GpuBuilder& ir_;
  const LoopNest& nest_;
  const loop::Kernel& kernel_;
  const Mapping& mapping_;
  BodyArguments arguments_;
  SlotIndexer indexer_;
  Team team_;
  std::vector<Value*> buffers_;
  Value* first_check_ = nullptr;
  Value* may_store_ = ir_.getTrue();
  std::vector<Slots> values_;  // For each instruction.
  std::vector<HeldRow> held_;

  // Of the code being emitted.
  const Phase* phase_ = nullptr;
  int lanes_ = 1;
  Slots starts_;  // For each step, its position.
  Slots exists_;  // For each step, whether the thread acts on it.

  Value* tile_top_ = nullptr;
  Value* tile_left_ = nullptr;
  bool is_tile_memory_used_ = false;
};

}  // namespace

Value* read_word(GpuBuilder& ir, Value* words, Value* position) {
  return load_element(ir, DType::Int64, element_address(ir, DType::Int64, words, position));
}

void emit_body(GpuBuilder& ir, const LoopNest& nest, const Mapping& mapping,
               const BodyArguments& arguments) {
  verify(nest.kernel);
  BodyEmitter(ir, nest, mapping, arguments).emit();
}

}  // namespace taper::detail::cuda

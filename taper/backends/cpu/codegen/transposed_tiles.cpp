#include "taper/backends/cpu/codegen/transposed_tiles.h"

#include <map>

namespace taper::detail::cpu {
namespace {

using loop::Instruction;
using loop::Op;
using loop::ValueId;

/// Runs the code for one row of a tile after another, with the columns in the lanes.
class TileEmitter : PhaseContext {
 public:
  TileEmitter(const PhaseContext& context, ValueId begin)
      : PhaseContext(context),
        begin_(begin),
        end_(kernel.phases.back().end),
        rows_(kernel.phases.back().axes[0]),
        columns_(kernel.phases.back().axes[1]),
        row_depth_(static_cast<int>(kernel.axes.size()) + 1) {
    int64_t widest = 4;
    for (ValueId id = begin_; id < end_; ++id) {
      const Instruction& access = kernel.code[id];
      if (access.op != Op::Load && access.op != Op::Store) continue;
      const std::optional<SymInt> step = linear_coefficient(access.index, rows_.symbol);
      if (!step || !identical(*step, 1) || itemsize(access.type) < 4 ||
          !depends_on(access.index, columns_.symbol) || has_binding(access.index))
        continue;
      tiles_[id];
      widest = std::max(widest, itemsize(access.type));
    }
    side_ = static_cast<int>(ir.isa().register_bytes / widest);
  }

  void run() {
    ir.loop(ir.int64(0), indexer.evaluate(rows_.extent), side_, [&](Value* first_row) {
      first_row_ = first_row;
      for (int row = 0; row < side_; ++row) {
        define_row(row);
        for (ValueId id = begin_; id < end_; ++id) emit(id, row_depth_);
        row_values_.push_back(values);
      }
      const int64_t count = columns_.extent.value();
      const int64_t rest = count % side_;
      if (count > rest) {
        ir.loop(ir.int64(0), ir.int64(count - rest), side_,
                [&](Value* first_column) { emit_tile(first_column, side_); });
      }
      if (rest > 0) emit_tile(ir.int64(count - rest), static_cast<int>(rest));
    });
  }

 private:
  bool has_binding(const SymInt& index) const {
    return std::ranges::any_of(kernel.code, [&](const Instruction& instruction) {
      return instruction.op == Op::Bind && depends_on(index, instruction.scalar);
    });
  }

  void define_row(int row) {
    indexer.define(rows_.symbol, ir.CreateAdd(first_row_, ir.int64(row)), row_depth_);
  }

  /// Loads or stores the first `count` columns of the tiles, each as one vector.
  void move_columns(Op op, Value* first_column, int count) {
    define_row(0);
    indexer.set_lanes({rows_.symbol, side_});
    for (auto& [id, tile] : tiles_) {
      const Instruction& access = kernel.code[id];
      if (access.op == Op::Load && op == Op::Load)
        tile.assign(side_, llvm::Constant::getNullValue(ir.type_of(access.type, side_)));
      if (access.op != op) continue;
      if (op == Op::Store) ir.transpose(tile);
      for (int column = 0; column < count; ++column) {
        indexer.define(columns_.symbol, ir.CreateAdd(first_column, ir.int64(column)),
                       row_depth_ + 1);
        if (op == Op::Load) {
          tile[column] = indexer.load(buffers[access.buffer], access.type, access.index);
        } else {
          indexer.store(buffers[access.buffer], access.type, access.index, tile[column], false);
        }
      }
      op == Op::Load ? ir.transpose(tile) : tile.clear();
    }
    indexer.set_lanes({});
  }

  void emit_row(int row) {
    values = row_values_[row];
    define_row(row);
    for (ValueId id = begin_; id < end_; ++id) {
      const Instruction& instruction = kernel.code[id];
      const auto tile = tiles_.find(id);
      if (instruction.op == Op::Bind && plan.placements[id].depth == row_depth_) {
        indexer.define(instruction.scalar, values[id], row_depth_);
      } else if (tile == tiles_.end()) {
        emit(id, row_depth_ + 1);
      } else if (instruction.op == Op::Load) {
        values[id] = tile->second[row];
      } else {
        tile->second.push_back(ir.broadcast(values[instruction.operands[0]], side_));
      }
    }
  }

  void emit_tile(Value* first_column, int count) {
    move_columns(Op::Load, first_column, count);
    indexer.define(columns_.symbol, first_column, row_depth_ + 1);
    indexer.set_lanes(
        {columns_.symbol, side_, count < side_ ? ir.first_lanes(ir.int64(count), side_) : nullptr});
    for (int row = 0; row < side_; ++row) emit_row(row);
    move_columns(Op::Store, first_column, count);
  }

  ValueId begin_;
  ValueId end_;
  const loop::Axis& rows_;
  const loop::Axis& columns_;
  int row_depth_;
  int side_ = 0;
  /// For each access that is contiguous along the rows, the rows of the current tile.
  std::map<ValueId, llvm::SmallVector<Value*, 16>> tiles_;
  Value* first_row_ = nullptr;
  /// For each row of the tile, the values that are the same along it.
  std::vector<std::vector<Value*>> row_values_;
};

}  // namespace

void emit_transposed_tiles(const PhaseContext& context, ValueId begin) {
  TileEmitter(context, begin).run();
}

}  // namespace taper::detail::cpu

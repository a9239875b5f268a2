#include "taper/cpu/tile_codegen.h"

#include <cstddef>

#include "taper/base/fail.h"
#include "taper/cpu/vector_builder.h"

namespace taper::detail::cpu {
namespace {

constexpr int prefetched_rows = 8;
constexpr int unrolling = 4;

class TileEmitter {
 public:
  TileEmitter(llvm::Function& function, Isa isa, DType dtype)
      : function_(function),
        ir_(function, isa),
        dtype_(dtype),
        item_(itemsize(dtype)),
        lanes_(register_bytes(isa) / item_),
        panel_bytes_(vectors_per_panel(isa) * register_bytes(isa)),
        vector_(ir_.type_of(dtype, lanes_)) {}

  void emit_product(int vectors) {
    Value* rows = parameter(offsetof(TileProduct, rows));
    Value* depth = parameter(offsetof(TileProduct, depth));
    Value* last_mask = mask_of(parameter(offsetof(TileProduct, last_lanes)));
    Value* a_row_stride = parameter(offsetof(TileProduct, a_row_stride));
    Value* a_column_stride = parameter(offsetof(TileProduct, a_column_stride));
    Value* c_row_stride = parameter(offsetof(TileProduct, c_row_stride));
    Value* accumulates = ir_.CreateIsNotNull(parameter(offsetof(TileProduct, accumulates)));
    Value* a = buffer(0);
    Value* b = buffer(1);
    Value* c = buffer(2);

    ir_.loop(ir_.int64(0), rows, tile_rows, [&](Value* first_row) {
      const Values c_rows = lines(c, first_row, tile_rows, rows, c_row_stride);
      const auto for_each_sum = [&](const auto& visit) {
        for (int i = 0; i < tile_rows * vectors; ++i) {
          const int column = i % vectors;
          visit(i, at(c_rows[i / vectors], column * lanes_ * item_),
                column + 1 == vectors ? last_mask : nullptr);
        }
      };
      for_each_sum([&](int, Value* place, Value*) { prefetch(place); });
      const Variables sums = sum_products(lines(a, first_row, tile_rows, rows, a_row_stride),
                                          a_column_stride, b, vectors, depth);
      ir_.when(accumulates, [&] {
        for_each_sum([&](int i, Value* place, Value* mask) {
          ir_.CreateStore(ir_.CreateFAdd(ir_.read(sums[i]), load(place, mask)), sums[i]);
        });
      });
      for_each_sum(
          [&](int i, Value* place, Value* mask) { store(ir_.read(sums[i]), place, mask); });
    });
    ir_.CreateRetVoid();
  }

  void emit_row_packing() {
    const Packing packing = read_packing();
    ir_.loop(ir_.int64(0), packing.rows, 1, [&](Value* row) {
      Value* source = at(packing.source, ir_.CreateMul(row, packing.source_stride));
      ir_.loop(ir_.int64(0), packing.columns, lanes_, [&](Value* column) {
        Value* mask = mask_of(ir_.CreateSub(packing.columns, column));
        store(load(at(source, bytes_of(column)), mask), packed_place(packing, row, column));
      });
    });
    ir_.CreateRetVoid();
  }

  void emit_column_packing() {
    const Packing packing = read_packing();
    ir_.loop(ir_.int64(0), packing.columns, lanes_, [&](Value* column) {
      const Values sources =
          lines(packing.source, column, lanes_, packing.columns, packing.source_stride);
      ir_.loop(ir_.int64(0), packing.rows, lanes_, [&](Value* row) {
        Value* mask = mask_of(ir_.CreateSub(packing.rows, row));
        Values square;
        for (Value* source : sources) square.push_back(load(at(source, bytes_of(row)), mask));
        Value* target = packed_place(packing, row, column);
        for (Value* vector : transposed(square)) {
          store(vector, target);
          target = at(target, packing.row_stride);
        }
      });
    });
    ir_.CreateRetVoid();
  }

 private:
  using Values = llvm::SmallVector<Value*, 16>;
  using Variables = llvm::SmallVector<llvm::AllocaInst*, 24>;

  struct Packing {
    Value* source;
    Value* target;
    Value* rows;
    Value* columns;
    Value* source_stride;
    Value* row_stride;
    Value* panel_stride;
  };

  Packing read_packing() {
    return {buffer(0),
            buffer(1),
            parameter(offsetof(TilePacking, rows)),
            parameter(offsetof(TilePacking, columns)),
            parameter(offsetof(TilePacking, source_stride)),
            parameter(offsetof(TilePacking, row_stride)),
            parameter(offsetof(TilePacking, panel_stride))};
  }

  Value* packed_place(const Packing& packing, Value* row, Value* column) {
    Value* width = ir_.int64(panel_bytes_ / item_);
    Value* panel =
        at(packing.target, ir_.CreateMul(ir_.CreateUDiv(column, width), packing.panel_stride));
    return at(at(panel, ir_.CreateMul(row, packing.row_stride)),
              bytes_of(ir_.CreateURem(column, width)));
  }

  // Interleaving the two halves of the list, once for each bit of a lane's number, transposes it.
  Values transposed(Values square) {
    std::array<llvm::SmallVector<int>, 2> interleavings;
    for (int lane = 0; lane < 2 * lanes_; ++lane) {
      interleavings[lane / lanes_].push_back((lane / 2) + (lane % 2 * lanes_));
    }
    for (int bit = 1; bit < lanes_; bit *= 2) {
      Values next;
      for (int i = 0; i < lanes_; ++i) {
        next.push_back(
            ir_.CreateShuffleVector(square[i / 2], square[(i + lanes_) / 2], interleavings[i % 2]));
      }
      square = next;
    }
    return square;
  }

  Variables sum_products(const Values& a_rows, Value* a_column_stride, Value* b, int vectors,
                         Value* depth) {
    Variables sums;
    for (int i = 0; i < tile_rows * vectors; ++i) {
      sums.push_back(ir_.variable(llvm::Constant::getNullValue(vector_)));
    }
    const auto add_products = [&](Value* k) {
      Values b_row;
      for (int column = 0; column < vectors; ++column) {
        Value* place =
            at(at(b, ir_.CreateMul(k, ir_.int64(panel_bytes_))), column * lanes_ * item_);
        b_row.push_back(load(place));
        prefetch(at(place, prefetched_rows * panel_bytes_));
      }
      for (int row = 0; row < tile_rows; ++row) {
        Value* place = at(a_rows[row], ir_.CreateMul(k, a_column_stride));
        Value* factor = ir_.broadcast(ir_.CreateLoad(ir_.type_of(dtype_), place), lanes_);
        for (int column = 0; column < vectors; ++column) {
          llvm::AllocaInst* sum = sums[(row * vectors) + column];
          ir_.CreateStore(ir_.multiply_add(factor, b_row[column], ir_.read(sum)), sum);
        }
      }
    };
    Value* unrolled = ir_.CreateAnd(depth, ir_.int64(-unrolling));
    ir_.when(ir_.CreateIsNotNull(unrolled), [&] {
      ir_.loop(ir_.int64(0), unrolled, unrolling, [&](Value* k) {
        for (int step = 0; step < unrolling; ++step)
          add_products(ir_.CreateAdd(k, ir_.int64(step)));
      });
    });
    ir_.when(ir_.CreateICmpSLT(unrolled, depth),
             [&] { ir_.loop(unrolled, depth, 1, add_products); });
    return sums;
  }

  // Past the matrix's edge the last line stands in, which repeats work but needs no second loop.
  Values lines(Value* matrix, Value* first, int count, Value* end, Value* stride) {
    Values starts;
    for (int i = 0; i < count; ++i) {
      Value* line = min(ir_.CreateAdd(first, ir_.int64(i)), ir_.CreateSub(end, ir_.int64(1)));
      starts.push_back(at(matrix, ir_.CreateMul(line, stride)));
    }
    return starts;
  }

  Value* buffer(int number) {
    return ir_.CreateLoad(ir_.getPtrTy(), at(function_.getArg(0), number * sizeof(void*)));
  }
  Value* parameter(size_t offset) {
    return ir_.CreateLoad(ir_.getInt64Ty(), at(function_.getArg(1), offset));
  }

  Value* at(Value* pointer, Value* bytes) { return ir_.CreatePtrAdd(pointer, bytes); }
  Value* at(Value* pointer, std::integral auto bytes) { return at(pointer, ir_.int64(bytes)); }
  Value* bytes_of(Value* elements) { return ir_.CreateMul(elements, ir_.int64(item_)); }
  Value* min(Value* a, Value* b) { return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b); }
  Value* mask_of(Value* remaining) { return ir_.first_lanes(remaining, lanes_); }

  Value* load(Value* place, Value* mask = nullptr) {
    const llvm::Align alignment(item_);
    if (mask == nullptr) return ir_.CreateAlignedLoad(vector_, place, alignment);
    return ir_.CreateMaskedLoad(vector_, place, alignment, mask,
                                llvm::Constant::getNullValue(vector_));
  }

  void store(Value* value, Value* place, Value* mask = nullptr) {
    if (mask == nullptr) {
      ir_.CreateAlignedStore(value, place, llvm::Align(item_));
    } else {
      ir_.CreateMaskedStore(value, place, llvm::Align(item_), mask);
    }
  }

  void prefetch(Value* place) {
    Value* for_reading = ir_.getInt32(0);
    Value* into_first_level = ir_.getInt32(3);
    Value* of_data = ir_.getInt32(1);
    ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {place->getType()},
                        {place, for_reading, into_first_level, of_data});
  }

  llvm::Function& function_;
  VectorBuilder ir_;
  DType dtype_;
  int item_;
  int lanes_;
  int panel_bytes_;
  llvm::Type* vector_;
};

}  // namespace

Routine tile_product(DType dtype, int vectors) {
  return {fmt::format("product of {} tiles, {} vectors wide", dtype, vectors),
          [=](llvm::Function& f, Isa isa) { TileEmitter(f, isa, dtype).emit_product(vectors); }};
}

Routine packing_of_rows(DType dtype) {
  return {fmt::format("packing of {} rows", dtype),
          [=](llvm::Function& f, Isa isa) { TileEmitter(f, isa, dtype).emit_row_packing(); }};
}

Routine packing_of_columns(DType dtype) {
  return {fmt::format("packing of {} columns", dtype),
          [=](llvm::Function& f, Isa isa) { TileEmitter(f, isa, dtype).emit_column_packing(); }};
}

}  // namespace taper::detail::cpu

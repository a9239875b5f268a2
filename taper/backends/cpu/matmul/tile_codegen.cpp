#include "taper/backends/cpu/matmul/tile_codegen.h"

#include <cstddef>

#include "taper/backends/cpu/codegen/vector_builder.h"
#include "taper/core/base/fail.h"

namespace taper::detail::cpu {
namespace {

constexpr int prefetched_rows = 8;
constexpr int unrolling = 4;
constexpr int short_tile_rows = 2;

class TileEmitter {
 public:
  TileEmitter(llvm::Function& function, const Isa& isa, DType dtype)
      : function_(function),
        ir_(function, isa),
        dtype_(dtype),
        item_(itemsize(dtype)),
        lanes_(isa.register_bytes / item_),
        panel_bytes_(vectors_per_panel(isa) * isa.register_bytes),
        vector_(ir_.type_of(dtype, lanes_)) {}

  void emit_gemm(int vectors, Listed listed) {
    const Gemm gemm{.vectors = vectors,
                    .listed = listed,
                    .a = buffer(0),
                    .b = buffer(1),
                    .c = buffer(2),
                    .offsets = buffer(3),
                    .rows = parameter(offsetof(TileGemm, rows)),
                    .depth = parameter(offsetof(TileGemm, depth)),
                    .last_lanes = parameter(offsetof(TileGemm, last_lanes)),
                    .a_row_stride = parameter(offsetof(TileGemm, a_row_stride)),
                    .a_column_stride = parameter(offsetof(TileGemm, a_column_stride)),
                    .c_row_stride = parameter(offsetof(TileGemm, c_row_stride)),
                    .accumulates = ir_.CreateIsNotNull(parameter(offsetof(TileGemm, accumulates)))};
    // Short tiles take the last few rows, where a whole one would mostly repeat work.
    Value* rest = ir_.CreateURem(gemm.rows, ir_.int64(tile_rows));
    Value* end = ir_.CreateSelect(ir_.CreateICmpSLT(rest, ir_.int64(tile_rows - 1)),
                                  ir_.CreateSub(gemm.rows, rest), gemm.rows);
    const auto cover = [&](Value* from, Value* to, int height) {
      ir_.when(ir_.CreateICmpSLT(from, to), [&] {
        ir_.loop(from, to, height, [&](Value* row) { emit_tile(gemm, row, height); });
      });
    };
    cover(ir_.int64(0), end, tile_rows);
    cover(end, gemm.rows, short_tile_rows);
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
    for_each_square(packing, [&](const Values& rows, Value* row, Value* column) {
      Value* target = packed_place(packing, row, column);
      for (Value* vector : rows) {
        store(vector, target);
        target = at(target, packing.row_stride);
      }
    });
  }

  void emit_transposition() {
    const Packing packing = read_packing();
    for_each_square(packing, [&](const Values& rows, Value* row, Value* column) {
      const Values targets =
          lines(at(packing.target, bytes_of(column)), row, lanes_, packing.rows,
                [&](Value* line) { return ir_.CreateMul(line, packing.row_stride); });
      with_store_mask(ir_.CreateSub(packing.columns, column), [&](Value* mask) {
        // Backwards, so that the last row of the matrix replaces those past its edge.
        for (int i = lanes_; i-- > 0;) store(rows[i], targets[i], mask);
      });
    });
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

  struct Gemm {
    int vectors;
    Listed listed;
    Value* a;
    Value* b;
    Value* c;
    Value* offsets;
    Value* rows;
    Value* depth;
    Value* last_lanes;
    Value* a_row_stride;
    Value* a_column_stride;
    Value* c_row_stride;
    Value* accumulates;
  };

  /// The whole routine: it reads squares of a column-major source, and visits the rows of each.
  void for_each_square(const Packing& packing,
                       llvm::function_ref<void(const Values&, Value* row, Value* column)> visit) {
    ir_.loop(ir_.int64(0), packing.columns, lanes_, [&](Value* column) {
      const Values sources =
          lines(packing.source, column, lanes_, packing.columns,
                [&](Value* line) { return ir_.CreateMul(line, packing.source_stride); });
      ir_.loop(ir_.int64(0), packing.rows, lanes_, [&](Value* row) {
        Value* mask = mask_of(ir_.CreateSub(packing.rows, row));
        Values square;
        for (Value* source : sources) square.push_back(load(at(source, bytes_of(row)), mask));
        visit(transposed(square), row, column);
      });
    });
    ir_.CreateRetVoid();
  }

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

  // Shuffles within 16 bytes are the cheap ones, so those blocks are transposed first, each in
  // itself, and then change places.
  Values transposed(const Values& square) {
    const int block = 16 / item_;
    return transposed(transposed(square, 1, block), block, lanes_);
  }

  /// Transposes each part of `side` by `side` lanes, whose elements are `unit` by `unit` lanes.
  /// Interleaving its two halves, once for each bit of an element's number, does that.
  Values transposed(Values square, int unit, int side) {
    const int count = side / unit;
    const auto number_of = [&](int lane) { return lane % side / unit; };
    const auto renumbered = [&](int lane, int number) {
      return lane + ((number - number_of(lane)) * unit);
    };
    std::array<llvm::SmallVector<int>, 2> interleavings;
    for (const int half : {0, 1}) {
      for (int lane = 0; lane < lanes_; ++lane) {
        interleavings[half].push_back(renumbered(lane, ((half * count) + number_of(lane)) / 2) +
                                      (number_of(lane) % 2 * lanes_));
      }
    }
    for (int bit = 1; bit < count; bit *= 2) {
      Values next;
      for (int row = 0; row < lanes_; ++row) {
        const int number = number_of(row);
        next.push_back(ir_.CreateShuffleVector(square[renumbered(row, number / 2)],
                                               square[renumbered(row, (number + count) / 2)],
                                               interleavings[number % 2]));
      }
      square = next;
    }
    return square;
  }

  Value* listed_offset(const Gemm& gemm, Value* number, size_t field) {
    Value* pair = at(gemm.offsets, ir_.CreateMul(number, ir_.int64(sizeof(OffsetPair))));
    return ir_.CreateLoad(ir_.getInt64Ty(), at(pair, field));
  }

  void emit_tile(const Gemm& gemm, Value* first_row, int height) {
    const auto rows_of = [&](Value* matrix, Value* stride, size_t field) {
      return lines(matrix, first_row, height, gemm.rows, [&](Value* row) {
        return gemm.listed == Listed::Rows ? listed_offset(gemm, row, field)
                                           : ir_.CreateMul(row, stride);
      });
    };
    const int vectors = gemm.vectors;
    const Values c_rows = rows_of(gemm.c, gemm.c_row_stride, offsetof(OffsetPair, in_other));
    const auto for_each_sum = [&](Value* last_mask, const auto& visit) {
      for (int i = 0; i < height * vectors; ++i) {
        const int column = i % vectors;
        visit(i, at(c_rows[i / vectors], column * lanes_ * item_),
              column + 1 == vectors ? last_mask : nullptr);
      }
    };
    for_each_sum(nullptr, [&](int, Value* place, Value*) { ir_.prefetch(place); });
    const Variables sums = sum_products(
        gemm, rows_of(gemm.a, gemm.a_row_stride, offsetof(OffsetPair, in_a)), first_row);
    ir_.when(gemm.accumulates, [&] {
      for_each_sum(mask_of(gemm.last_lanes), [&](int i, Value* place, Value* mask) {
        ir_.CreateStore(ir_.CreateFAdd(ir_.read(sums[i]), load(place, mask)), sums[i]);
      });
    });
    with_store_mask(gemm.last_lanes, [&](Value* last_mask) {
      for_each_sum(last_mask, [&](int i, Value* place, Value* mask) {
        store(ir_.read(sums[i]), place, mask);
      });
    });
  }

  // A convolution goes through its filters once, from main memory. So the first tiles each fetch a
  // part of the block that follows this one.
  Value* part_of_next_block(const Gemm& gemm, Value* first_row) {
    const int last_part = std::max(panel_bytes_ / cache_line, 1) - 1;
    Value* part = min(ir_.CreateUDiv(first_row, ir_.int64(tile_rows)), ir_.int64(last_part));
    Value* bytes =
        ir_.CreateAdd(ir_.int64(panel_bytes_), ir_.CreateMul(part, ir_.int64(cache_line)));
    return at(gemm.b, ir_.CreateMul(gemm.depth, bytes));
  }

  Variables sum_products(const Gemm& gemm, const Values& a_rows, Value* first_row) {
    const int vectors = gemm.vectors;
    Variables sums;
    for (size_t i = 0; i < a_rows.size() * vectors; ++i) {
      sums.push_back(ir_.variable(llvm::Constant::getNullValue(vector_)));
    }
    Value* ahead = gemm.listed == Listed::Rows ? part_of_next_block(gemm, first_row) : nullptr;
    const auto add_products = [&](Value* k) {
      const bool is_listed = gemm.listed == Listed::Depth;
      Value* in_a = is_listed ? listed_offset(gemm, k, offsetof(OffsetPair, in_a))
                              : ir_.CreateMul(k, gemm.a_column_stride);
      Value* in_b = is_listed ? listed_offset(gemm, k, offsetof(OffsetPair, in_other))
                              : ir_.CreateMul(k, ir_.int64(panel_bytes_));
      Values b_row;
      for (int column = 0; column < vectors; ++column) {
        Value* place = at(at(gemm.b, in_b), column * lanes_ * item_);
        b_row.push_back(load(place));
        ir_.prefetch(at(place, prefetched_rows * panel_bytes_));
      }
      if (ahead != nullptr)
        ir_.prefetch(at(ahead, ir_.CreateMul(k, ir_.int64(cache_line))), Cache::Second);
      for (size_t row = 0; row < a_rows.size(); ++row) {
        Value* element = ir_.CreateLoad(ir_.type_of(dtype_), at(a_rows[row], in_a));
        Value* factor = ir_.broadcast(element, lanes_);
        for (int column = 0; column < vectors; ++column) {
          llvm::AllocaInst* sum = sums[(row * vectors) + column];
          ir_.CreateStore(ir_.multiply_add(factor, b_row[column], ir_.read(sum)), sum);
        }
      }
    };
    Value* unrolled = ir_.int64(0);
    if (a_rows.size() == tile_rows) {
      unrolled = ir_.CreateAnd(gemm.depth, ir_.int64(-unrolling));
      ir_.when(ir_.CreateIsNotNull(unrolled), [&] {
        ir_.loop(ir_.int64(0), unrolled, unrolling, [&](Value* k) {
          for (int step = 0; step < unrolling; ++step)
            add_products(ir_.CreateAdd(k, ir_.int64(step)));
        });
      });
    }
    ir_.when(ir_.CreateICmpSLT(unrolled, gemm.depth),
             [&] { ir_.loop(unrolled, gemm.depth, 1, add_products); });
    return sums;
  }

  // Past the matrix's edge the last line stands in, which repeats work but needs no second loop.
  Values lines(Value* matrix, Value* first, int count, Value* end,
               llvm::function_ref<Value*(Value*)> offset_of) {
    Values starts;
    for (int i = 0; i < count; ++i) {
      Value* line = min(ir_.CreateAdd(first, ir_.int64(i)), ir_.CreateSub(end, ir_.int64(1)));
      starts.push_back(at(matrix, offset_of(line)));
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

  /// Without mask registers a masked store costs many plain ones, so a whole vector gets no mask.
  void with_store_mask(Value* remaining, llvm::function_ref<void(Value*)> body) {
    if (ir_.isa().has_masks) return body(mask_of(remaining));
    Value* is_whole = ir_.CreateICmpSGE(remaining, ir_.int64(lanes_));
    ir_.when(is_whole, [&] { body(nullptr); });
    ir_.when(ir_.CreateNot(is_whole), [&] { body(mask_of(remaining)); });
  }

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

  llvm::Function& function_;
  VectorBuilder ir_;
  DType dtype_;
  int item_;
  int lanes_;
  int panel_bytes_;
  llvm::Type* vector_;
};

}  // namespace

Routine tile_gemm(DType dtype, int vectors, Listed listed) {
  return {fmt::format("matmul of {} tiles, {} vectors wide, list {}", dtype, vectors,
                      static_cast<int>(listed)),
          [=](llvm::Function& f, const Isa& isa) {
            TileEmitter(f, isa, dtype).emit_gemm(vectors, listed);
          }};
}

Routine transposition(DType dtype) {
  return {fmt::format("transposition of {}", dtype), [=](llvm::Function& f, const Isa& isa) {
            TileEmitter(f, isa, dtype).emit_transposition();
          }};
}

Routine packing_of_rows(DType dtype) {
  return {fmt::format("packing of {} rows", dtype), [=](llvm::Function& f, const Isa& isa) {
            TileEmitter(f, isa, dtype).emit_row_packing();
          }};
}

Routine packing_of_columns(DType dtype) {
  return {fmt::format("packing of {} columns", dtype), [=](llvm::Function& f, const Isa& isa) {
            TileEmitter(f, isa, dtype).emit_column_packing();
          }};
}

}  // namespace taper::detail::cpu

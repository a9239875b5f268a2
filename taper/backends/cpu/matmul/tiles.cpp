#include "taper/backends/cpu/matmul/tiles.h"

#include <array>
#include <bit>
#include <cstring>

namespace taper::detail::cpu {
namespace {

template <class Parameters>
void run_routine(const MachineCode& code, const std::array<void*, 4>& buffers,
                 const Parameters& parameters) {
  const auto words = std::bit_cast<std::array<Word, sizeof(Parameters) / sizeof(Word)>>(parameters);
  code.entry(buffers.data(), words.data(), 0, 1, nullptr);
}

/// Compiles `routines`, and after them the GEMMs by rising width.
auto with_gemms(std::vector<Routine> routines, DType dtype, Listed listed) {
  for (int vectors = 1; vectors <= vectors_per_panel(selected_isa()); ++vectors) {
    routines.push_back(tile_gemm(dtype, vectors, listed));
  }
  return compile_routines(routines);
}

template <class Routines, auto... settings>
const Routines& made_once(DType dtype) {
  if (dtype == DType::Float32) {
    static const Routines singles(dtype, settings...);
    return singles;
  }
  static const Routines doubles(DType::Float64, settings...);
  return doubles;
}

}  // namespace

Tiles::Tiles(DType dtype) : item_(itemsize(dtype)) {
  const Isa& isa = selected_isa();
  lanes_ = isa.register_bytes / item_;
  panel_width_ = lanes_ * vectors_per_panel(isa);
  code_ = with_gemms({packing_of_rows(dtype), packing_of_columns(dtype), transposition(dtype)},
                     dtype, Listed::Nothing);
}

const Tiles& Tiles::of(DType dtype) { return made_once<Tiles>(dtype); }

size_t Tiles::bytes_for(int64_t rows, int64_t columns) const {
  return round_up(rows, lanes_) *
         (round_up(columns * item_, std::max<int64_t>(panel_width_ * item_, cache_line)) +
          cache_line);
}

Matrix Tiles::row_major(int64_t rows, int64_t columns, std::byte* memory) const {
  const int64_t odd_lines = ceil_div(columns * item_, cache_line) | 1;
  return {memory, rows, columns, odd_lines * cache_line, item_};
}

void Tiles::fill(const Matrix& source, std::byte* target, int64_t row_stride,
                 int64_t panel_stride) const {
  if (source.rows == 0 || source.columns == 0) return;
  const bool has_rows = source.column_stride == item_ || source.columns == 1;
  run_routine(*code_[has_rows ? 0 : 1], {source.data, target},
              TilePacking{.rows = source.rows,
                          .columns = source.columns,
                          .source_stride = has_rows ? source.row_stride : source.column_stride,
                          .row_stride = row_stride,
                          .panel_stride = panel_stride});
}

Matrix Tiles::copy(const Matrix& source, std::byte* memory) const {
  const Matrix target = row_major(source.rows, source.columns, memory);
  fill(source, memory, target.row_stride, panel_width_ * item_);
  return target;
}

Panels Tiles::pack(const Matrix& source, std::byte* memory) const {
  const Panels panels{memory, panel_bytes(source.rows)};
  pack(source, panels);
  return panels;
}

void Tiles::pack(const Matrix& source, const Panels& target) const {
  fill(source, target.data, panel_width_ * item_, target.panel_stride);
}

void Tiles::copy_exactly(const Matrix& source, const Matrix& target) const {
  if (target.column_stride != item_) return copy_exactly(source.transposed(), target.transposed());
  if (source.column_stride != item_) {
    return run_routine(*code_[2], {source.data, target.data},
                       TilePacking{.rows = source.rows,
                                   .columns = source.columns,
                                   .source_stride = source.column_stride,
                                   .row_stride = target.row_stride});
  }
  for (int64_t row = 0; row < source.rows; ++row) {
    std::memcpy(target.row_block(row, 1).data, source.row_block(row, 1).data,
                source.columns * item_);
  }
}

void Tiles::multiply(const Matrix& a, const Panels& b, const Matrix& c,
                     Accumulate accumulate) const {
  std::byte* panel = b.data;
  for (int64_t column = 0; column < c.columns; column += panel_width_, panel += b.panel_stride) {
    const int64_t width = std::min(panel_width_, c.columns - column);
    const int64_t vectors = ceil_div(width, lanes_);
    run_routine(*code_[2 + vectors], {a.data, panel, c.data + (column * item_)},
                TileGemm{.rows = c.rows,
                         .depth = a.columns,
                         .last_lanes = width - ((vectors - 1) * lanes_),
                         .a_row_stride = a.row_stride,
                         .a_column_stride = a.column_stride,
                         .c_row_stride = c.row_stride,
                         .accumulates = accumulate == Accumulate::Yes ? 1 : 0});
  }
}

IndirectGemm::IndirectGemm(DType dtype, Listed listed)
    : listed_(listed),
      lanes_(selected_isa().register_bytes / itemsize(dtype)),
      code_(with_gemms({}, dtype, listed)) {}

const IndirectGemm& IndirectGemm::of(DType dtype, Listed listed) {
  return listed == Listed::Rows ? made_once<IndirectGemm, Listed::Rows>(dtype)
                                : made_once<IndirectGemm, Listed::Depth>(dtype);
}

void IndirectGemm::add(const Matrix& a, std::byte* panel, const Matrix& c,
                       std::span<OffsetPair> offsets) const {
  if (offsets.empty()) return;
  const int64_t vectors = ceil_div(c.columns, lanes_);
  run_routine(*code_[vectors - 1], {a.data, panel, c.data, offsets.data()},
              TileGemm{.rows = listed_ == Listed::Rows ? std::ssize(offsets) : c.rows,
                       .depth = listed_ == Listed::Rows ? a.columns : std::ssize(offsets),
                       .last_lanes = c.columns - ((vectors - 1) * lanes_),
                       .a_row_stride = a.row_stride,
                       .a_column_stride = a.column_stride,
                       .c_row_stride = c.row_stride,
                       .accumulates = 1});
}

}  // namespace taper::detail::cpu

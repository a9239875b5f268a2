#include "taper/cpu/tiles.h"

#include <array>
#include <bit>

#include "taper/cpu/tile_codegen.h"

namespace taper::detail::cpu {
namespace {

constexpr int64_t cache_line = 64;

template <class Parameters>
void run_routine(const MachineCode& code, const std::array<void*, 3>& buffers,
                 const Parameters& parameters) {
  const auto words = std::bit_cast<std::array<Word, sizeof(Parameters) / sizeof(Word)>>(parameters);
  code.entry(buffers.data(), words.data(), 0, 1, nullptr);
}

}  // namespace

Tiles::Tiles(DType dtype) : item_(itemsize(dtype)) {
  const Isa isa = selected_isa();
  lanes_ = register_bytes(isa) / item_;
  panel_width_ = lanes_ * vectors_per_panel(isa);
  std::vector<Routine> routines = {packing_of_rows(dtype), packing_of_columns(dtype)};
  for (int vectors = 1; vectors <= vectors_per_panel(isa); ++vectors) {
    routines.push_back(tile_product(dtype, vectors));
  }
  code_ = compile_routines(routines);
}

// Never destroyed, since other static objects may multiply while the process ends.
const Tiles& Tiles::of(DType dtype) {
  if (dtype == DType::Float32) {
    static const auto* const singles = new Tiles(dtype);
    return *singles;
  }
  static const auto* const doubles = new Tiles(DType::Float64);
  return *doubles;
}

size_t Tiles::bytes_for(int64_t rows, int64_t columns) const {
  return round_up(rows, lanes_) *
         (round_up(columns * item_, std::max(panel_width_ * item_, cache_line)) + cache_line);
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
  const Panels panels{memory, round_up(source.rows, lanes_) * panel_width_ * item_};
  fill(source, memory, panel_width_ * item_, panels.panel_stride);
  return panels;
}

void Tiles::multiply(const Matrix& a, const Panels& b, const Matrix& c,
                     Accumulate accumulate) const {
  std::byte* panel = b.data;
  for (int64_t column = 0; column < c.columns; column += panel_width_, panel += b.panel_stride) {
    const int64_t width = std::min(panel_width_, c.columns - column);
    const int64_t vectors = ceil_div(width, lanes_);
    run_routine(*code_[1 + vectors], {a.data, panel, c.data + (column * item_)},
                TileProduct{.rows = c.rows,
                            .depth = a.columns,
                            .last_lanes = width - ((vectors - 1) * lanes_),
                            .a_row_stride = a.row_stride,
                            .a_column_stride = a.column_stride,
                            .c_row_stride = c.row_stride,
                            .accumulates = accumulate == Accumulate::Yes ? 1 : 0});
  }
}

}  // namespace taper::detail::cpu

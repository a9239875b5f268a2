#include "taper/backends/cuda/convolution/transposed_copy.h"

#include "taper/backends/cuda/tiles/tile_builder.h"

namespace taper::detail::cuda {
namespace {

constexpr int copy_warps = 8;
constexpr int copies_per_block = copy_warps * warp_size;

template <class Word>
struct CopyArguments {
  Word to;
  Word from;
  Word elements;
  Word rows;
  Word columns;
};

// The caches gather the scattered reads. A model that keeps to one format never gets here.
void emit_transposed_copy(TileBuilder& ir) {
  const auto given = ir.arguments<CopyArguments>();
  const Int rows = ir.int32(given.rows);
  const Int columns = ir.int32(given.columns);
  const Int at = (ir.block() * copies_per_block) + ir.thread();
  const auto element = [&](Value* address, const Int& position) {
    return ir.offset(ir.global_address(address),
                     position.wide() * static_cast<int>(itemsize(ir.dtype())));
  };
  ir.when(at < ir.int32(given.elements), [&] {
    const Int line = at / rows;
    const Int source = (((line / columns * rows) + (at % rows)) * columns) + (line % columns);
    ir.store(ir.load(element(given.from, source), ir.dtype()), element(given.to, at));
  });
}

}  // namespace

void copy_transposed(std::byte* to, const std::byte* from, DType dtype, int64_t count, int64_t rows,
                     int64_t columns) {
  const int64_t elements = count * rows * columns;
  const TileKernel kernel{.name = "taper_transposed_copy",
                          .dtype = dtype,
                          .warps = copy_warps,
                          .emit = emit_transposed_copy};
  kernel.launch(ceil_div(elements, copies_per_block),
                CopyArguments<int64_t>{reinterpret_cast<intptr_t>(to),
                                       reinterpret_cast<intptr_t>(from), elements, rows, columns});
}

}  // namespace taper::detail::cuda

// chunk_cat, which lays gradients out for one reduce-scatter.

#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/support.h"
#include "taper/ops/view/mutation.h"
#include "taper/ops/view/rearrange.h"

namespace taper {
using namespace detail;
namespace {

/// How one tensor is cut. A slab is what it has at one position along the dimension.
struct Chunking {
  Chunking(const Shape& sizes, int64_t dim, int64_t chunks)
      : outer(sizes.begin(), sizes.begin() + dim),
        slab(sizes.begin() + dim + 1, sizes.end()),
        slabs(sizes[dim]),
        slabs_per_chunk((slabs + chunks - 1) / chunks),
        width(slabs_per_chunk * numel(slab)) {}

  Shape outer;
  Shape slab;
  SymInt slabs;
  SymInt slabs_per_chunk;
  SymInt width;
};

int64_t chunked_dim(const Tensors& tensors, int64_t dim) {
  return dim < 0 ? dim + tensors.front().dim() : dim;
}

void check_chunked_dim(const Tensors& tensors, int64_t dim) {
  for (const Tensor& x : tensors) {
    if (dim < 0 && x.dim() != tensors.front().dim()) {
      fail<ValueError>("tensors of different ranks, {} and {}, need a non-negative dim, not {}.",
                       tensors.front().sizes(), x.sizes(), dim);
    }
    if (dim < -x.dim() || dim >= x.dim())
      fail<IndexError>("dim {} is out of range for a tensor with sizes {}.", dim, x.sizes());
  }
}

struct ChunkCat {
  static constexpr std::string_view schema =
      "aten::_chunk_cat(Tensor[] tensors, int dim, int num_chunks) -> Tensor";
  static constexpr Form form = Form::Write;

  static TensorType infer(const Tensors& tensors, int64_t dim, int64_t chunks) {
    if (chunks < 1) fail<ValueError>("needs a positive num_chunks, not {}.", chunks);
    if (tensors.empty()) fail<ValueError>("needs a non-empty list of tensors.");
    check_chunked_dim(tensors, dim);
    dim = chunked_dim(tensors, dim);
    const Tensor& first = tensors.front();
    const Shape outer = Chunking(first.sizes(), dim, chunks).outer;
    SymInt width = 0;
    for (const Tensor& x : tensors) {
      check_same_dtype(first, "the first tensor", x, "another one");
      if (!expect(x.numel() != 0))
        fail<ShapeError>("needs non-empty tensors, but one has sizes {}.", x.sizes());
      const Chunking cut(x.sizes(), dim, chunks);
      if (!expect_equal(cut.outer, outer)) {
        fail<ShapeError>("{} and {} must have the same sizes before dimension {}.", first.sizes(),
                         x.sizes(), dim);
      }
      width += cut.width;
    }
    const Shape sizes = joined(outer, {chunks, width});
    check_sizes(sizes);
    return contiguous_type(first.dtype(), sizes);
  }

  static void vjp(Tape& tape, const Tensors& tensors, int64_t dim, int64_t chunks) {
    dim = chunked_dim(tensors, dim);
    SymInt start = 0;
    for (const Tensor& x : tensors) {
      const Chunking cut(x.sizes(), dim, chunks);
      tape.gradient(x, [=](const Tensor& grad) {
        const Shape padded = joined(joined(cut.outer, {chunks * cut.slabs_per_chunk}), cut.slab);
        return narrow(reshape(narrow(grad, -1, start, cut.width), padded), dim, 0, cut.slabs);
      });
      start += cut.width;
    }
  }

  static void lower(Lowering& loop, const Tensors& tensors, int64_t dim, int64_t chunks) {
    dim = chunked_dim(tensors, dim);
    SymInt start = 0;
    for (const Tensor& x : tensors) {
      const Chunking cut(x.sizes(), dim, chunks);
      const SymInt& length = cut.slabs_per_chunk;
      const SymInt full = cut.slabs / length;
      const SymInt left = cut.slabs % length;
      const SymInt begun = min(left, 1);
      write_block(loop, x, cut, start, {0, full}, {0, length});
      write_block(loop, x, cut, start, {full, begun}, {0, left});
      write_block(loop, {}, cut, start, {full, begun}, {left, length - left});
      write_block(loop, {}, cut, start, {full + begun, chunks - full - begun}, {0, length});
      start += cut.width;
    }
  }

 private:
  struct Run {
    SymInt first;
    SymInt count;
  };

  /// Stores these slabs of each of these chunks: those of `x`, or zeros if it is undefined.
  static void write_block(Lowering& loop, const Tensor& x, const Chunking& cut, const SymInt& start,
                          const Run& chunks, const Run& slabs) {
    const DType dtype = loop.result_type().dtype;
    const Shape extents = joined(joined(cut.outer, {chunks.count, slabs.count}), cut.slab);
    loop.write({.extents = extents}, [=](Lowering& inner, const Index& at) {
      const size_t dim = cut.outer.size();
      const Index outer(at.begin(), at.begin() + dim);
      const Index within(at.begin() + dim + 2, at.end());
      const SymInt chunk = chunks.first + at[dim];
      const SymInt slab = slabs.first + at[dim + 1];
      const SymInt column = start + (slab * numel(cut.slab)) + flatten_index(within, cut.slab);
      const Index source = joined(joined(outer, {(chunk * cut.slabs_per_chunk) + slab}), within);
      return Lowering::Store{.at = joined(outer, {chunk, column}),
                             .value = x.defined() ? cast(inner.load(x, source), dtype)
                                                  : inner.builder().value(0, dtype)};
    });
  }
};

/// The same in the dtype and layout of `self`, so that its in-place form needs no temporary.
struct ChunkCatLike {
  static constexpr std::string_view schema =
      "prims::chunk_cat_like(Tensor self, Tensor[] tensors, int dim, int num_chunks) -> Tensor";
  static constexpr Form form = Form::Write;

  static TensorType infer(const Tensor& x, const Tensors& tensors, int64_t dim, int64_t chunks) {
    need_sizes(x, ChunkCat::infer(tensors, dim, chunks).sizes);
    return type_like(type_of(x), x.dtype());
  }

  static void vjp(Tape& tape, const Tensor& /*x*/, const Tensors& tensors, int64_t dim,
                  int64_t chunks) {
    ChunkCat::vjp(tape, tensors, dim, chunks);
  }

  static void lower(Lowering& loop, const Tensor& /*x*/, const Tensors& tensors, int64_t dim,
                    int64_t chunks) {
    ChunkCat::lower(loop, tensors, dim, chunks);
  }
};

struct ChunkCatOut {
  static constexpr std::string_view schema =
      "aten::_chunk_cat.out(Tensor[] tensors, int dim, int num_chunks, *, Tensor(a!) out) -> "
      "Tensor(a!)";

  static Tensor body(const Tensors& tensors, int64_t dim, int64_t chunks, const Tensor& out) {
    const TensorType type = ChunkCat::infer(tensors, dim, chunks);
    for (const Tensor& x : tensors) check_out(out, x);
    return call_in_place<ChunkCatLike>(resize_(out, type.sizes), tensors, dim, chunks);
  }
};

}  // namespace

Tensor chunk_cat(const Tensors& tensors, int64_t dim, int64_t chunks) {
  return call<ChunkCat>(tensors, dim, chunks);
}

const Tensor& chunk_cat_out(const Tensor& out, const Tensors& tensors, int64_t dim,
                            int64_t chunks) {
  call<ChunkCatOut>(tensors, dim, chunks, out);
  return out;
}

void detail::register_chunk_cat(Registry& registry) {
  registry.add<ChunkCat, ChunkCatLike, ChunkCatOut>();
  registry.insert(in_place_operator_of<ChunkCatLike>());
}

}  // namespace taper

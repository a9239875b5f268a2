// Views of part of a tensor, and the scatters that write such a part back.

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/catalog.h"
#include "taper/ops/handles.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/registry.h"
#include "taper/ops/view/strided.h"

namespace taper {
namespace detail {
namespace {

using loop::Expr;
using OptionalInt = std::optional<SymInt>;

Tensor take_range(const Tensor& x, int64_t dim, const SymInt& start, const SymInt& count,
                  const SymInt& step);
Tensor put_range(const Tensor& x, const Tensor& source, int64_t dim, const SymInt& start,
                 const SymInt& step);

void need_range(const Tensor& x, int64_t dim, const SymInt& start, const SymInt& count,
                const SymInt& step) {
  need_dim(x, dim);
  need_within({count}, {step}, start, x.size(dim));
}

/// Takes `count` elements from `start`, every `step`.
struct TakeRange {
  static constexpr std::string_view schema =
      "prims::take_range(Tensor(a) self, int dim, SymInt start, SymInt count, SymInt step) -> "
      "Tensor(a)";
  static constexpr OperatorTraits traits = {.kind = OpKind::TakeRange,
                                            .linearity = Linearity::Linear};
  static constexpr Form form = Form::View;

  static TensorType infer(const Tensor& x, int64_t dim, const SymInt& start, const SymInt& count,
                          const SymInt& step) {
    need_range(x, dim, start, count, step);
    TensorType type = type_of(x);
    type.sizes[dim] = count;
    type.offset += start * type.strides[dim];
    type.strides[dim] *= step;
    return type;
  }

  static void vjp(Tape& tape, const Tensor& x, int64_t dim, const SymInt& start,
                  const SymInt& /*count*/, const SymInt& step) {
    tape.gradient(x, [=, sizes = x.sizes()](const Tensor& grad) {
      return put_range(zeros(sizes, grad.dtype()), grad, dim, start, step);
    });
  }

  static Expr lower(Lowering& loop, Index at, const Tensor& x, int64_t dim, const SymInt& start,
                    const SymInt& /*count*/, const SymInt& step) {
    at[dim] = start + (at[dim] * step);
    return loop.load(x, at);
  }

  static Tensor scatter(const Tensor& source, const Tensor& x, int64_t dim, const SymInt& start,
                        const SymInt& count, const SymInt& step) {
    return always(count == x.size(dim)) ? source : put_range(x, source, dim, start, step);
  }
};

struct PutRange {
  static constexpr std::string_view schema =
      "prims::put_range(Tensor self, Tensor source, int dim, SymInt start, SymInt step) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr Form form = Form::Write;

  static TensorType infer(const Tensor& x, const Tensor& source, int64_t dim, const SymInt& start,
                          const SymInt& step) {
    need_dim(source, dim);
    need(source.dtype() == x.dtype(), "a source of the same dtype");
    need_sizes(source, TakeRange::infer(x, dim, start, source.size(dim), step).sizes);
    return type_like(type_of(x), x.dtype());
  }

  static void vjp(Tape& tape, const Tensor& x, const Tensor& source, int64_t dim,
                  const SymInt& start, const SymInt& step) {
    const Shape& sizes = source.sizes();
    tape.gradient(x, [=](const Tensor& grad) {
      return put_range(grad, zeros(sizes, grad.dtype()), dim, start, step);
    });
    tape.gradient(
        source, [=](const Tensor& grad) { return take_range(grad, dim, start, sizes[dim], step); });
  }

  static void lower(Lowering& loop, const Tensor& x, const Tensor& source, int64_t dim,
                    const SymInt& start, const SymInt& step) {
    loop.start_from(x);
    loop.write({source.sizes()}, [=](Lowering& inner, const Index& at) {
      Lowering::Store store{at, inner.load(source, at)};
      store.at[dim] = start + (at[dim] * step);
      return store;
    });
  }
};

Tensor take_range(const Tensor& x, int64_t dim, const SymInt& start, const SymInt& count,
                  const SymInt& step) {
  return call<TakeRange>(x, dim, start, count, step);
}

Tensor put_range(const Tensor& x, const Tensor& source, int64_t dim, const SymInt& start,
                 const SymInt& step) {
  return call<PutRange>(x, source, dim, start, step);
}

/// Wraps a dimension that is about to be cut, which a tensor without dimensions does not have.
int64_t dim_to_cut(const Tensor& x, int64_t dim) {
  if (x.dim() == 0) fail<IndexError>("a tensor without dimensions cannot be indexed or cut");
  return wrap_dim(dim, x.dim());
}

/// `position`, counted from the end of `size` if it is negative.
SymInt from_either_end(const SymInt& position, const SymInt& size) {
  if (surely(position >= 0)) return position;
  if (surely(position < 0)) return position + size;
  const SymInt is_negative = min(max(-position, 0), 1);
  return position + (is_negative * size);
}

/// Python's slice rules: negative bounds count from the end, and all are clamped.
struct Bounds {
  SymInt start;
  SymInt count;

  Bounds(const SymInt& size, const OptionalInt& from, const OptionalInt& to, const SymInt& step) {
    if (!expect(step > 0, Fault::Value))
      fail<ValueError>("the step is {}, but must be positive. Use flip to reverse.", step);
    const auto clamp = [&](const SymInt& bound) {
      if (surely(bound >= 0)) return min(bound, size);
      return min(max(from_either_end(bound, size), 0), size);
    };
    start = from ? clamp(*from) : 0;
    const SymInt length = max((to ? clamp(*to) : size) - start, 0);
    count = ((length - 1) / step) + 1;
  }
};

SymInt wrap_index(const Tensor& x, int64_t dim, const SymInt& index) {
  const SymInt size = x.size(dim);
  if (!expect(index >= -size, Fault::Index) || !expect(index < size, Fault::Index)) {
    fail<IndexError>("index {} is out of range for dimension {} of {}", index, dim, x.sizes());
  }
  return from_either_end(index, size);
}

struct Slice {
  static constexpr std::string_view schema =
      "aten::slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, "
      "SymInt step=1) -> Tensor(a)";
  static Tensor body(const Tensor& x, int64_t dim, const OptionalInt& start, const OptionalInt& end,
                     const SymInt& step) {
    dim = dim_to_cut(x, dim);
    const Bounds bounds(x.size(dim), start, end, step);
    return take_range(x, dim, bounds.start, bounds.count, step);
  }
};

struct Select {
  static constexpr std::string_view schema =
      "aten::select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.kind = OpKind::Select};
  static Tensor body(const Tensor& x, int64_t dim, const SymInt& index) {
    dim = dim_to_cut(x, dim);
    return squeeze(take_range(x, dim, wrap_index(x, dim, index), 1, 1), dim);
  }
};

struct Narrow {
  static constexpr std::string_view schema =
      "aten::narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)";
  static Tensor body(const Tensor& x, int64_t dim, const SymInt& start, const SymInt& length) {
    dim = dim_to_cut(x, dim);
    const SymInt first = from_either_end(start, x.size(dim));
    if (!expect((first >= 0) & (length >= 0) & (first <= x.size(dim) - length), Fault::Index)) {
      fail<IndexError>("{} elements from {} are out of range for dimension {} of {}", length, start,
                       dim, x.sizes());
    }
    return take_range(x, dim, first, length, 1);
  }
};

struct SplitWithSizes {
  static constexpr std::string_view schema =
      "aten::split_with_sizes(Tensor(a) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]";

  static Tensors body(const Tensor& x, const Shape& lengths, int64_t dim) {
    dim = dim_to_cut(x, dim);
    Tensors pieces;
    SymInt start = 0;
    for (const SymInt& length : lengths) {
      if (!expect(length >= 0)) fail<ShapeError>("the sizes {} include a negative one", lengths);
      pieces.push_back(take_range(x, dim, start, length, 1));
      start += length;
    }
    if (!expect(start == x.size(dim))) {
      fail<ShapeError>("the sizes {} do not add up to dimension {} of {}", lengths, dim, x.sizes());
    }
    return pieces;
  }

  // Through the body, each piece would cost a whole tensor of zeros.
  static void vjp(Tape& tape, const Tensor& x, const Shape& lengths, int64_t dim) {
    const auto join = [lengths, dim = wrap_dim(dim, x.dim()), type = type_of(x)](
                          const Results& grads, std::span<const bool>, Arguments) {
      Tensors pieces(grads.begin(), grads.end());
      Shape sizes = type.sizes;
      for (size_t i = 0; i < pieces.size(); ++i) {
        sizes[dim] = lengths[i];
        if (!pieces[i].defined()) pieces[i] = zeros(sizes, type.dtype);
      }
      return Results{cat(pieces, dim)};
    };
    tape.gradients({x}, join, {});
  }
};

struct Split {
  static constexpr std::string_view schema =
      "aten::split.Tensor(Tensor(a) self, SymInt split_size, int dim=0) -> Tensor(a)[]";
  static Tensors body(const Tensor& x, const SymInt& length, int64_t dim) {
    const SymInt size = x.size(dim_to_cut(x, dim));
    if (length >= size) return split_with_sizes(x, {size}, dim);
    if (length <= 0) fail<ValueError>("cannot split {} elements into pieces of {}", size, length);
    const int64_t whole_pieces = ((size - 1) / length).value();
    Shape lengths(limit_pieces(whole_pieces + 1) - 1, length);
    lengths.push_back(size - (whole_pieces * length));
    return split_with_sizes(x, lengths, dim);
  }
};

struct SplitCopy {
  static constexpr std::string_view schema =
      "aten::split_copy.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]";
  static Tensors body(const Tensor& x, const SymInt& length, int64_t dim) {
    Tensors pieces = split(x, length, dim);
    for (Tensor& piece : pieces) piece = clone(piece, MemoryFormat::Contiguous);
    return pieces;
  }
};

struct Chunk {
  static constexpr std::string_view schema =
      "aten::chunk(Tensor(a) self, int chunks, int dim=0) -> Tensor(a)[]";
  static Tensors body(const Tensor& x, int64_t chunks, int64_t dim) {
    if (chunks <= 0) fail<ValueError>("the number of chunks is {}, but must be positive", chunks);
    const SymInt size = x.size(dim_to_cut(x, dim));
    if (size == 0) return split_with_sizes(x, Shape(limit_pieces(chunks), 0), dim);
    return split(x, ((size - 1) / chunks) + 1, dim);
  }
};

struct Unbind {
  static constexpr std::string_view schema =
      "aten::unbind.int(Tensor(a) self, int dim=0) -> Tensor(a)[]";
  static constexpr OperatorTraits traits = {.kind = OpKind::Unbind};
  static Tensors body(const Tensor& x, int64_t dim) {
    dim = dim_to_cut(x, dim);
    Tensors pieces = split_with_sizes(x, Shape(limit_pieces(x.size(dim).value()), 1), dim);
    for (Tensor& piece : pieces) piece = squeeze(piece, dim);
    return pieces;
  }
};

struct SliceScatter {
  static constexpr std::string_view schema =
      "aten::slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, "
      "SymInt? end=None, SymInt step=1) -> Tensor";
  static Tensor body(const Tensor& x, const Tensor& source, int64_t dim, const OptionalInt& start,
                     const OptionalInt& end, const SymInt& step) {
    dim = dim_to_cut(x, dim);
    const Bounds bounds(x.size(dim), start, end, step);
    Shape sizes = x.sizes();
    sizes[dim] = bounds.count;
    check_scatter_source(source, sizes);
    return put_range(x, to(source, x.dtype()), dim, bounds.start, step);
  }
};

struct SelectScatter {
  static constexpr std::string_view schema =
      "aten::select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor";
  static Tensor body(const Tensor& x, const Tensor& source, int64_t dim, const SymInt& index) {
    dim = dim_to_cut(x, dim);
    Shape sizes = x.sizes();
    sizes.erase(sizes.begin() + dim);
    check_scatter_source(source, sizes);
    const Tensor row = unsqueeze(to(source, x.dtype()), dim);
    return put_range(x, row, dim, wrap_index(x, dim, index), 1);
  }
};

}  // namespace

const Operator& put_range_operator() { return operator_of<PutRange>(); }
const Operator& take_range_operator() { return operator_of<TakeRange>(); }

void register_slice(Registry& registry) {
  registry.add<TakeRange, PutRange, Slice, Select, Narrow, SplitWithSizes, Split, Chunk, Unbind>();
  registry.add<SplitCopy, SliceScatter, SelectScatter>();

  Catalog catalog(registry);
  catalog.add(
      "aten::narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length) -> Tensor(a)",
      [](const Tensor& x, int64_t dim, const Tensor& start, const SymInt& length) {
        return narrow(x, dim, item(start).to_int(), length);
      });
}

}  // namespace detail

using detail::call;

Tensor select(const Tensor& x, int64_t dim, const SymInt& index) {
  return call<detail::Select>(x, dim, index);
}
Tensor slice(const Tensor& x, int64_t dim, const std::optional<SymInt>& start,
             const std::optional<SymInt>& end, const SymInt& step) {
  return call<detail::Slice>(x, dim, start, end, step);
}
Tensor narrow(const Tensor& x, int64_t dim, const SymInt& start, const SymInt& length) {
  return call<detail::Narrow>(x, dim, start, length);
}
Tensors split(const Tensor& x, const SymInt& size, int64_t dim) {
  return call<detail::Split>(x, size, dim);
}
Tensors split_copy(const Tensor& x, const SymInt& size, int64_t dim) {
  return call<detail::SplitCopy>(x, size, dim);
}
Tensors split_with_sizes(const Tensor& x, const Shape& sizes, int64_t dim) {
  return call<detail::SplitWithSizes>(x, sizes, dim);
}
Tensors chunk(const Tensor& x, int64_t chunks, int64_t dim) {
  return call<detail::Chunk>(x, chunks, dim);
}
Tensors unbind(const Tensor& x, int64_t dim) { return call<detail::Unbind>(x, dim); }
Tensor select_scatter(const Tensor& x, const Tensor& source, int64_t dim, const SymInt& index) {
  return call<detail::SelectScatter>(x, source, dim, index);
}
Tensor slice_scatter(const Tensor& x, const Tensor& source, int64_t dim,
                     const std::optional<SymInt>& start, const std::optional<SymInt>& end,
                     const SymInt& step) {
  return call<detail::SliceScatter>(x, source, dim, start, end, step);
}

}  // namespace taper

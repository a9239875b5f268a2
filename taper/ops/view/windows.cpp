// Views in which two dimensions move together: diagonals and sliding windows.

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/catalog.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/view/strided.h"

namespace taper {
namespace detail {
namespace {

/// Where a diagonal lies in a tensor of a given rank.
struct DiagonalMap {
  int64_t row_dim;
  int64_t column_dim;
  SymInt first_row;
  SymInt first_column;

  DiagonalMap(int64_t rank, int64_t offset, int64_t dim1, int64_t dim2)
      : row_dim(wrap_dim(dim1, rank)),
        column_dim(wrap_dim(dim2, rank)),
        first_row(max(-SymInt(offset), 0)),
        first_column(max(offset, 0)) {
    if (row_dim == column_dim)
      fail<ValueError>("needs two dimensions, but {} and {} are the same", dim1, dim2);
  }

  TensorType view_of(const TensorType& whole) const {
    TensorType type{whole.dtype, {}, {}, whole.offset};
    for (int64_t d = 0; d < whole.dim(); ++d) {
      if (d == row_dim || d == column_dim) continue;
      type.sizes.push_back(whole.sizes[d]);
      type.strides.push_back(whole.strides[d]);
    }
    const SymInt length =
        max(min(whole.sizes[row_dim] - first_row, whole.sizes[column_dim] - first_column), 0);
    type.sizes.push_back(length);
    type.strides.push_back(whole.strides[row_dim] + whole.strides[column_dim]);
    // An empty diagonal may start outside the tensor, so it stays where the tensor starts.
    type.offset += min(length, 1) * ((first_row * whole.strides[row_dim]) +
                                     (first_column * whole.strides[column_dim]));
    return type;
  }

  Index locate(Index at) const {
    const SymInt position = at.back();
    at.pop_back();
    at.insert(at.begin() + std::min(row_dim, column_dim), position);
    at.insert(at.begin() + std::max(row_dim, column_dim), position);
    at[row_dim] += first_row;
    at[column_dim] += first_column;
    return at;
  }
};

struct Diagonal {
  static constexpr std::string_view schema =
      "aten::diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr Form form = Form::View;

  static TensorType infer(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
    return DiagonalMap(x.dim(), offset, dim1, dim2).view_of(type_of(x));
  }

  static void vjp(Tape& tape, const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
    tape.gradient(x, [=, sizes = x.sizes()](const Tensor& grad) {
      return diagonal_scatter(zeros(sizes, grad.dtype()), grad, offset, dim1, dim2);
    });
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, int64_t offset, int64_t dim1,
                    int64_t dim2) {
    return loop.load(x, DiagonalMap(x.dim(), offset, dim1, dim2).locate(at));
  }

  static Tensor scatter(const Tensor& source, const Tensor& x, int64_t offset, int64_t dim1,
                        int64_t dim2) {
    return diagonal_scatter(x, source, offset, dim1, dim2);
  }
};

struct DiagonalScatter {
  static constexpr std::string_view schema =
      "aten::diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> "
      "Tensor";
  static constexpr Form form = Form::Write;

  static TensorType infer(const Tensor& x, const Tensor& source, int64_t offset, int64_t dim1,
                          int64_t dim2) {
    check_scatter_source(source, Diagonal::infer(x, offset, dim1, dim2).sizes);
    return type_like(type_of(x), x.dtype());
  }

  static void vjp(Tape& tape, const Tensor& x, const Tensor& source, int64_t offset, int64_t dim1,
                  int64_t dim2) {
    tape.gradient(x, [=, sizes = source.sizes()](const Tensor& grad) {
      return diagonal_scatter(grad, zeros(sizes, grad.dtype()), offset, dim1, dim2);
    });
    tape.gradient(source, [=](const Tensor& grad) { return diagonal(grad, offset, dim1, dim2); });
  }

  static void lower(Lowering& loop, const Tensor& x, const Tensor& source, int64_t offset,
                    int64_t dim1, int64_t dim2) {
    const DiagonalMap map(x.dim(), offset, dim1, dim2);
    loop.start_from(x);
    loop.write({source.sizes()},
               [source, map, dtype = x.dtype()](Lowering& inner, const Index& at) {
                 return Lowering::Store{map.locate(at), cast(inner.load(source, at), dtype)};
               });
  }
};

Index locate_in_window(Index at, int64_t dim, const SymInt& step) {
  at[dim] = (at[dim] * step) + at.back();
  at.pop_back();
  return at;
}

/// Adds each window to the elements of `self` that it covers: the transpose of taking windows.
struct SumWindows {
  static constexpr std::string_view schema =
      "prims::sum_windows(Tensor self, Tensor windows, int dim, SymInt step) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr Form form = Form::Write;

  static TensorType infer(const Tensor& x, const Tensor& windows, int64_t dim, const SymInt& step) {
    need_dim(x, dim);
    need(windows.dtype() == x.dtype() && windows.dim() == x.dim() + 1,
         "windows with the same dtype and one more dimension");
    Shape sizes = x.sizes();
    sizes[dim] = windows.size(dim);
    sizes.push_back(windows.size(-1));
    need_sizes(windows, sizes);
    need_within({sizes[dim], sizes.back()}, {step, 1}, 0, x.size(dim));
    return type_like(type_of(x), x.dtype());
  }

  static void vjp(Tape& tape, const Tensor& x, const Tensor& windows, int64_t dim,
                  const SymInt& step) {
    tape.gradient(x, same_gradient);
    tape.gradient(windows, [=, size = windows.size(-1)](const Tensor& grad) {
      return unfold(grad, dim, size, step);
    });
  }

  static void lower(Lowering& loop, const Tensor& x, const Tensor& windows, int64_t dim,
                    const SymInt& step) {
    loop.start_from(x);
    loop.write({windows.sizes(), {dim, x.dim()}, loop::Reduction::Add},
               [=](Lowering& inner, const Index& at) {
                 return Lowering::Store{locate_in_window(at, dim, step), inner.load(windows, at)};
               });
  }
};

struct Windows {
  static constexpr std::string_view schema =
      "prims::windows(Tensor(a) self, int dim, SymInt size, SymInt step) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr Form form = Form::View;

  static TensorType infer(const Tensor& x, int64_t dim, const SymInt& size, const SymInt& step) {
    need_dim(x, dim);
    if (!expect((step > 0) & (size >= 0) & (size <= x.size(dim)))) {
      fail<ShapeError>("dimension {} of {} has no windows of size {} every {}", dim, x.sizes(),
                       size, step);
    }
    TensorType type = type_of(x);
    type.sizes.push_back(size);
    type.strides.push_back(type.strides[dim]);
    type.sizes[dim] = ((type.sizes[dim] - size) / step) + 1;
    type.strides[dim] *= step;
    return type;
  }

  static void vjp(Tape& tape, const Tensor& x, int64_t dim, const SymInt& /*size*/,
                  const SymInt& step) {
    tape.gradient(x, [=, sizes = x.sizes()](const Tensor& grad) {
      const DType dtype = compute_dtype(grad.dtype());
      return call<SumWindows>(zeros(sizes, dtype), to(grad, dtype), dim, step);
    });
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, int64_t dim,
                    const SymInt& /*size*/, const SymInt& step) {
    return loop.load(x, locate_in_window(at, dim, step));
  }
};

struct Unfold {
  static constexpr std::string_view schema =
      "aten::unfold(Tensor(a) self, int dimension, SymInt size, SymInt step) -> Tensor(a)";
  static Tensor body(const Tensor& x, int64_t dim, const SymInt& size, const SymInt& step) {
    dim = wrap_dim(dim, x.dim());
    if (x.dim() == 0) return select(call<Windows>(unsqueeze(x, 0), 0, size, step), 0, 0);
    return call<Windows>(x, dim, size, step);
  }
};

}  // namespace

void register_windows(Registry& registry) {
  registry.add<Diagonal, SumWindows, Windows, Unfold>();
  registry.add<DiagonalScatter>();

  Catalog catalog(registry);
  catalog.add(
      "aten::linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)",
      diagonal);
}

}  // namespace detail

using detail::call;

Tensor diagonal(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  return call<detail::Diagonal>(x, offset, dim1, dim2);
}
Tensor diagonal_scatter(const Tensor& x, const Tensor& source, int64_t offset, int64_t dim1,
                        int64_t dim2) {
  return call<detail::DiagonalScatter>(x, source, offset, dim1, dim2);
}
Tensor unfold(const Tensor& x, int64_t dim, const SymInt& size, const SymInt& step) {
  return call<detail::Unfold>(x, dim, size, step);
}

}  // namespace taper

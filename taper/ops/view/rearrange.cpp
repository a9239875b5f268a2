#include "taper/ops/view/rearrange.h"

#include <algorithm>

#include "taper/ops/creation/creation.h"
#include "taper/ops/support.h"

namespace taper {
using namespace detail;
namespace {

void check_not_empty(const Tensors& tensors) {
  if (tensors.empty()) fail<ValueError>("needs a non-empty list of tensors.");
}

struct Cat {
  static constexpr std::string_view schema = "aten::cat(Tensor[] tensors, int dim=0) -> Tensor";
  static constexpr Form form = Form::Write;

  /// An empty vector may be joined with anything, so that a loop can start from one.
  static bool is_placeholder(const Tensor& x) { return x.dim() == 1 && always(x.size(0) == 0); }

  static void check_joins(const Tensor& first, const Tensor& x, size_t position, int64_t dim) {
    bool fits = x.dim() == first.dim();
    for (int64_t d = 0; fits && d < x.dim(); ++d) {
      fits = d == dim || expect(x.size(d) == first.size(d));
    }
    if (fits) return;
    fail<ShapeError>("tensor {} is {}, but must match {} in all dimensions other than {}.",
                     position, x.sizes(), first.sizes(), dim);
  }

  /// Images that all have their channels last keep them there.
  static Dims order(const Tensors& tensors, int64_t rank) {
    Dims channels_last = dim_range(0, rank);
    if (rank != 4 && rank != 5) return channels_last;
    std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
    const bool all_agree = std::ranges::all_of(
        tensors, [&](const Tensor& x) { return memory_order(type_of(x)) == channels_last; });
    return all_agree ? channels_last : dim_range(0, rank);
  }

  static TensorType infer(const Tensors& tensors, int64_t dim) {
    check_not_empty(tensors);
    DType dtype = DType::Bool;
    for (const Tensor& x : tensors) dtype = promote_types(dtype, x.dtype());
    const auto first = std::ranges::find_if_not(tensors, is_placeholder);
    if (first == tensors.end()) return contiguous_type(dtype, {0});
    if (first->dim() == 0) fail<ShapeError>("cannot join tensors without dimensions. Use stack.");

    dim = wrap_dim(dim, first->dim());
    Shape sizes = first->sizes();
    sizes[dim] = 0;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (is_placeholder(tensors[i])) continue;
      check_joins(*first, tensors[i], i, dim);
      sizes[dim] += tensors[i].size(dim);
    }
    return dense_type(dtype, sizes, order(tensors, first->dim()));
  }

  static void vjp(Tape& tape, const Tensors& tensors, int64_t dim) {
    SymInt start = 0;
    for (const Tensor& x : tensors) {
      if (is_placeholder(x)) {
        tape.gradient(x, [](const Tensor& grad) { return zeros({0}, grad.dtype()); });
        continue;
      }
      tape.gradient(x, narrow, dim, start, x.size(dim));
      start += x.size(dim);
    }
  }

  static void lower(Lowering& loop, const Tensors& tensors, int64_t dim) {
    const DType dtype = loop.result_type().dtype;
    SymInt start = 0;
    for (const Tensor& x : tensors) {
      if (x.dim() != loop.result_type().dim() || is_placeholder(x)) continue;
      const int64_t along = wrap_dim(dim, x.dim());
      loop.write({.extents = x.sizes()}, [=](Lowering& inner, const Index& at) {
        Index target = at;
        target[along] += start;
        return Lowering::Store{.at = target, .value = cast(inner.load(x, at), dtype)};
      });
      start += x.size(along);
    }
  }
};

struct Stack {
  static constexpr std::string_view schema = "aten::stack(Tensor[] tensors, int dim=0) -> Tensor";

  static Tensor body(const Tensors& tensors, int64_t dim) {
    check_not_empty(tensors);
    Tensors layers;
    for (const Tensor& x : tensors) {
      if (!expect_equal(x.sizes(), tensors.front().sizes())) {
        fail<ShapeError>("tensor {} is {}, but tensor 0 is {}. All must have the same sizes.",
                         layers.size(), x.sizes(), tensors.front().sizes());
      }
      layers.push_back(unsqueeze(x, dim));
    }
    return cat(layers, dim);
  }
};

struct Flip {
  static constexpr std::string_view schema = "aten::flip(Tensor self, int[] dims) -> Tensor";
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& x, const Dims& dims) {
    wrap_dims(dims, x.dim());
    return type_like(type_of(x), x.dtype());
  }

  static void vjp(Tape& tape, const Tensor& x, const Dims& dims) { tape.gradient(x, flip, dims); }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Dims& dims) {
    if (x.dim() == 0) return loop.load(x, at);
    Index source = at;
    for (const int64_t dim : wrap_dims(dims, x.dim())) source[dim] = x.size(dim) - 1 - at[dim];
    return loop.load(x, source);
  }
};

struct Repeat {
  static constexpr std::string_view schema =
      "aten::repeat(Tensor self, SymInt[] repeats) -> Tensor";

  static Tensor body(const Tensor& x, const Shape& repeats) {
    const int64_t added = std::ssize(repeats) - x.dim();
    if (added < 0 ||
        std::ranges::any_of(repeats, [](const SymInt& n) { return !expect(n >= 0); })) {
      fail<ShapeError>("repeats {} must hold a count of zero or more for each dimension of {}.",
                       repeats, x.sizes());
    }
    // Each dimension gets a broadcast one before it, with which it merges after the copy.
    Tensor spaced = x;
    Shape tiled(repeats.begin(), repeats.begin() + added);
    Shape merged = tiled;
    for (int64_t d = 0; d < x.dim(); ++d) {
      spaced = unsqueeze(spaced, 2 * d);
      tiled.push_back(repeats[added + d]);
      tiled.push_back(x.size(d));
      merged.push_back(repeats[added + d] * x.size(d));
    }
    return view(clone(expand(spaced, tiled), MemoryFormat::Contiguous), merged);
  }
};

struct Pad {
  static constexpr std::string_view schema =
      "aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor";

  static Tensor along(const Tensor& x, int64_t dim, const SymInt& before, const SymInt& after,
                      const Scalar& value) {
    Shape sizes = x.sizes();
    sizes[dim] += before + after;
    if (!expect(sizes[dim] >= 0)) {
      fail<ShapeError>("widths {} and {} cut more than the {} elements of dimension {}.", before,
                       after, x.size(dim), dim);
    }
    const Tensor kept = slice(x, dim, max(-before, 0), max(x.size(dim) + min(after, 0), 0));
    const SymInt start = max(before, 0);
    return slice_scatter(full(sizes, value, x.dtype()), kept, dim, start, start + kept.size(dim));
  }

  static Tensor body(const Tensor& x, const Shape& widths, const Scalar& value) {
    if (widths.size() % 2 != 0 || std::ssize(widths) > 2 * x.dim()) {
      fail<ShapeError>("widths {} must be pairs, at most one for each dimension of {}.", widths,
                       x.sizes());
    }
    Tensor padded = x;
    for (int64_t pair = 0; 2 * pair < std::ssize(widths); ++pair) {
      const SymInt& before = widths[2 * pair];
      const SymInt& after = widths[(2 * pair) + 1];
      if (always((before == 0) & (after == 0))) continue;
      padded = along(padded, x.dim() - 1 - pair, before, after, value);
    }
    return padded.is_same(x) ? clone(x) : padded;
  }
};

template <class Definition>
struct Triangle {
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& x, const SymInt& /*diagonal*/) {
    if (x.dim() < 2) fail<ShapeError>("the input {} must have at least two dimensions.", x.sizes());
    return contiguous_type(x.dtype(), x.sizes());
  }

  static void vjp(Tape& tape, const Tensor& x, const SymInt& diagonal) {
    tape.gradient(x, [diagonal](const Tensor& grad) { return call<Definition>(grad, diagonal); });
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const SymInt& diagonal) {
    const Expr height = loop.builder().value(at.back() - at[at.size() - 2], DType::Int64);
    const Expr kept = Definition::keeps(height, like(height, diagonal));
    const Expr value = loop.load(x, at);
    return select(kept, value, like(value, 0));
  }
};

struct Tril : Triangle<Tril> {
  static constexpr std::string_view schema = "aten::tril(Tensor self, SymInt diagonal=0) -> Tensor";
  static Expr keeps(const Expr& height, const Expr& diagonal) { return height <= diagonal; }
};

struct Triu : Triangle<Triu> {
  static constexpr std::string_view schema = "aten::triu(Tensor self, SymInt diagonal=0) -> Tensor";
  static Expr keeps(const Expr& height, const Expr& diagonal) { return height >= diagonal; }
};

}  // namespace

Tensor cat(const Tensors& tensors, int64_t dim) { return call<Cat>(tensors, dim); }
Tensor stack(const Tensors& tensors, int64_t dim) { return call<Stack>(tensors, dim); }
Tensor flip(const Tensor& x, const Dims& dims) { return call<Flip>(x, dims); }
Tensor repeat(const Tensor& x, const Shape& repeats) { return call<Repeat>(x, repeats); }
Tensor pad(const Tensor& x, const Shape& widths, const Scalar& value) {
  return call<Pad>(x, widths, value);
}
Tensor tril(const Tensor& x, const SymInt& diagonal) { return call<Tril>(x, diagonal); }
Tensor triu(const Tensor& x, const SymInt& diagonal) { return call<Triu>(x, diagonal); }
const Tensor& tril_(const Tensor& x, const SymInt& diagonal) {
  return call_in_place<Tril>(x, diagonal);
}
const Tensor& triu_(const Tensor& x, const SymInt& diagonal) {
  return call_in_place<Triu>(x, diagonal);
}

void detail::register_rearrange(Registry& registry) {
  registry.add<Cat, Stack, Flip, Repeat, Pad>();
  registry.add_with_in_place<Tril, Triu>();
}

}  // namespace taper

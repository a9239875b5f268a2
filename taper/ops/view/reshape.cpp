// Views that keep every element and rearrange the dimensions.

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/possible_aliases.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/catalog.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/handles.h"

namespace taper {
namespace detail {
namespace {

/// `sizes` with its -1 filled in so that there are `count` elements.
Shape complete_sizes(const Shape& sizes, const SymInt& count, const Shape& source) {
  Shape known = sizes;
  auto* const open = std::find_if(known.begin(), known.end(),
                                  [](const SymInt& size) { return always(size == -1); });
  if (open != known.end()) *open = 1;
  check_sizes(known);
  if (open != known.end()) {
    const SymInt others = numel(known);
    // With no elements any size would fit, which PyTorch refuses. A symbol that may be zero,
    // as a marked size, need not: one program is to serve all its values.
    const auto may_be_zero = [](const Scalar& symbol) {
      return symbol.dtype() != DType::Int64 || !always(symbol.to_int() != 0);
    };
    const std::optional<SymInt> exact =
        others.is_constant() ? std::nullopt : exact_quotient(count, others);
    if (!(exact && std::ranges::any_of(symbols_of(others), may_be_zero)) && !expect(others != 0))
      fail<ShapeError>("the -1 in sizes {} could be any size", sizes);
    *open = exact ? *exact : count / others;
  }
  if (!expect(numel(known) == count)) {
    fail<ShapeError>("sizes {} do not hold the {} elements of {}", sizes, count, source);
  }
  return known;
}

/// The strides that give the elements of `type` other sizes, going only by what `holds` confirms.
std::optional<Shape> strides_within_runs(const TensorType& type, const Shape& sizes,
                                         bool (*holds)(const SymBool&)) {
  // Neighbouring dimensions that step through memory evenly form a run; innermost first.
  struct Run {
    SymInt count;
    SymInt stride;
  };
  SmallVector<Run, 5> runs;
  for (size_t d = type.sizes.size(); d-- > 0;) {
    if (holds(type.sizes[d] == 1)) continue;
    if (!runs.empty() && holds(type.strides[d] == runs.back().count * runs.back().stride)) {
      runs.back().count *= type.sizes[d];
    } else {
      runs.push_back({type.sizes[d], type.strides[d]});
    }
  }
  if (runs.empty()) return contiguous_type(type.dtype, sizes).strides;

  // Each new dimension has to lie within one run. One that does not leaves that run unfinished.
  Shape strides(sizes.size());
  const Run* run = runs.begin();
  SymInt covered = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    if (run != &runs.back() && holds(covered == run->count) && !holds(sizes[d] == 1)) {
      ++run;
      covered = 1;
    }
    strides[d] = covered * run->stride;
    covered *= sizes[d];
  }
  if (run != &runs.back() || !holds(covered == run->count)) return std::nullopt;
  return strides;
}

/// The strides that give the elements of `type` other sizes, if there are any.
std::optional<Shape> view_strides(const TensorType& type, const Shape& sizes) {
  if (!numel(type.sizes).is_constant()) {
    if (auto for_all_sizes = strides_within_runs(type, sizes, is_implied)) return for_all_sizes;
  }
  if (is_contiguous(type)) return contiguous_type(type.dtype, sizes).strides;
  return strides_within_runs(type, sizes, surely);
}

/// Whether there is a view, even with no help from a symbolic size that is 0 or 1. The algebra
/// cannot always prove that, as where a -1 stands for a quotient.
bool usually_has_view(const TensorType& type, const Shape& sizes) {
  const auto is_usual = [](const SymInt& size) {
    return size.is_constant() || is_likely(size > 1);
  };
  return strides_within_runs(type, sizes, is_implied) ||
         (std::ranges::all_of(type.sizes, is_usual) && strides_within_runs(type, sizes, is_likely));
}

Dims inverse_permutation(const Dims& dims) {
  const Dims wrapped = wrap_dims(dims, std::ssize(dims));
  Dims inverse(dims.size(), 0);
  for (int64_t d = 0; d < std::ssize(dims); ++d) inverse[wrapped[d]] = d;
  return inverse;
}

struct View {
  static constexpr std::string_view schema =
      "aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.kind = OpKind::Reshape,
                                            .linearity = Linearity::Linear,
                                            .needs_strides = true,
                                            .result_sizes = "size"};
  static constexpr Form form = Form::View;

  static TensorType infer(const Tensor& x, const Shape& requested) {
    const Shape sizes = complete_sizes(requested, x.numel(), x.sizes());
    const std::optional<Shape> strides = view_strides(type_of(x), sizes);
    if (!strides) {
      fail<ShapeError>(
          "a tensor with sizes {} and strides {} has no view with sizes {}. Use "
          "reshape, which copies when it must.",
          x.sizes(), x.strides(), sizes);
    }
    return {x.dtype(), sizes, *strides, x.storage_offset()};
  }

  static void vjp(Tape& tape, const Tensor& x, const Shape& /*sizes*/) {
    tape.gradient(x, [sizes = x.sizes()](const Tensor& grad) { return reshape(grad, sizes); });
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Shape& sizes) {
    // The requested sizes may hold a -1, whose dimension is then whatever the others leave.
    return loop.load(x, unflatten_index(flatten_index(at, full_sizes(x, sizes)), x.sizes()));
  }

  static Tensor scatter(const Tensor& source, const Tensor& x, const Shape& /*sizes*/) {
    return reshape(source, x.sizes());
  }

  static Tensor view_or_copy(const Tensor& x, const Shape& sizes) { return reshape(x, sizes); }

 private:
  static Shape full_sizes(const Tensor& x, Shape sizes) {
    for (SymInt& size : sizes) {
      if (!always(size == -1)) continue;
      // A symbolic divisor may turn out to be zero.
      const std::optional<SymInt> exact = exact_quotient(x.numel(), -numel(sizes));
      size = exact ? *exact : x.numel() / -numel(sizes);
    }
    return sizes;
  }
};

struct Permute {
  static constexpr std::string_view schema =
      "aten::permute(Tensor(a) self, int[] dims) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.kind = OpKind::Permute,
                                            .linearity = Linearity::Linear};
  static constexpr Form form = Form::View;

  static TensorType infer(const Tensor& x, const Dims& dims) {
    if (std::ssize(dims) != x.dim()) {
      fail<ShapeError>("{} does not name each dimension of {} once", dims, x.sizes());
    }
    TensorType type{x.dtype(), {}, {}, x.storage_offset()};
    for (const int64_t dim : wrap_dims(dims, x.dim())) {
      type.sizes.push_back(x.sizes()[dim]);
      type.strides.push_back(x.strides()[dim]);
    }
    return type;
  }

  static void vjp(Tape& tape, const Tensor& x, const Dims& dims) {
    tape.gradient(x,
                  [dims](const Tensor& grad) { return permute(grad, inverse_permutation(dims)); });
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Dims& dims) {
    Index source;
    for (const int64_t dim : inverse_permutation(dims)) source.push_back(at[dim]);
    return loop.load(x, source);
  }

  static Tensor scatter(const Tensor& source, const Tensor& /*x*/, const Dims& dims) {
    return permute(source, inverse_permutation(dims));
  }
};

struct Expand {
  static constexpr std::string_view schema =
      "aten::expand(Tensor(a) self, SymInt[] size) -> Tensor(a)";
  static constexpr OperatorTraits traits = {
      .kind = OpKind::Expand, .linearity = Linearity::Linear, .result_sizes = "size"};
  static constexpr Form form = Form::View;

  static TensorType infer(const Tensor& x, const Shape& sizes) {
    const int64_t lead = std::ssize(sizes) - x.dim();
    if (lead < 0) fail<ShapeError>("sizes {} have fewer dimensions than {}", sizes, x.sizes());
    TensorType type{x.dtype(), sizes, Shape(sizes.size(), 0), x.storage_offset()};
    for (int64_t d = 0; d < x.dim(); ++d) {
      SymInt& size = type.sizes[lead + d];
      const SymInt& old = x.sizes()[d];
      if (always(size == -1)) size = old;
      const bool is_kept = always(old == 1)
                               ? always(size == 1)
                               : surely(old == size) || (!broadcasts(old) && expect(old == size));
      if (is_kept) {
        type.strides[lead + d] = x.strides()[d];
      } else if (!broadcasts(old)) {
        fail<ShapeError>("cannot expand {} to {}: only a dimension of size 1 can change its size",
                         x.sizes(), sizes);
      }
    }
    check_sizes(type.sizes);
    return type;
  }

  // The tape sums over the broadcast dimensions.
  static void vjp(Tape& tape, const Tensor& x, const Shape& /*sizes*/) {
    tape.gradient(x, same_gradient);
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Shape& /*sizes*/) {
    return load_broadcast(loop, x, at, x.dtype());
  }
};

/// Removes a dimension whose size is 1.
struct DropDim {
  static constexpr std::string_view schema =
      "prims::drop_dim(Tensor(a) self, int dim) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.kind = OpKind::UnitDim,
                                            .linearity = Linearity::Linear};
  static constexpr Form form = Form::View;

  static TensorType infer(const Tensor& x, int64_t dim) {
    if (dim < 0 || x.size(dim) != 1)
      fail<ShapeError>("cannot drop dimension {} of {}", dim, x.sizes());
    TensorType type = type_of(x);
    type.sizes.erase(type.sizes.begin() + dim);
    type.strides.erase(type.strides.begin() + dim);
    return type;
  }

  static void vjp(Tape& tape, const Tensor& x, int64_t dim) {
    tape.gradient(x, [dim](const Tensor& grad) { return unsqueeze(grad, dim); });
  }

  static Expr lower(Lowering& loop, Index at, const Tensor& x, int64_t dim) {
    at.insert(at.begin() + dim, 0);
    return loop.load(x, at);
  }

  static Tensor scatter(const Tensor& source, const Tensor& /*x*/, int64_t dim) {
    return unsqueeze(source, dim);
  }
};

struct Unsqueeze {
  static constexpr std::string_view schema =
      "aten::unsqueeze(Tensor(a) self, int dim) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.kind = OpKind::UnitDim,
                                            .linearity = Linearity::Linear};
  static constexpr Form form = Form::View;

  static TensorType infer(const Tensor& x, int64_t dim) {
    dim = wrap_dim(dim, x.dim() + 1);
    TensorType type = type_of(x);
    const SymInt stride = dim < x.dim() ? type.sizes[dim] * type.strides[dim] : 1;
    type.sizes.insert(type.sizes.begin() + dim, 1);
    type.strides.insert(type.strides.begin() + dim, stride);
    check_sizes(type.sizes);
    return type;
  }

  static void vjp(Tape& tape, const Tensor& x, int64_t dim) {
    tape.gradient(x, [dim](const Tensor& grad) { return squeeze(grad, dim); });
  }

  static Expr lower(Lowering& loop, Index at, const Tensor& x, int64_t dim) {
    at.erase(at.begin() + wrap_dim(dim, x.dim() + 1));
    return loop.load(x, at);
  }

  static Tensor scatter(const Tensor& source, const Tensor& /*x*/, int64_t dim) {
    return squeeze(source, dim);
  }
};

struct IdentityView {
  static constexpr Form form = Form::View;
  static TensorType infer(const Tensor& x) { return type_of(x); }
  static Expr lower(Lowering& loop, const Index& at, const Tensor& x) { return loop.load(x, at); }
  static Tensor scatter(const Tensor& source, const Tensor& /*x*/) { return source; }
};

struct Alias : IdentityView {
  static constexpr std::string_view schema = "aten::alias(Tensor(a) self) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.kind = OpKind::Alias, .linearity = Linearity::Linear};
  static void vjp(Tape& tape, const Tensor& x) { tape.gradient(x, same_gradient); }
};

struct Detach : IdentityView {
  static constexpr std::string_view schema = "aten::detach(Tensor(a) self) -> Tensor(a)";
  static constexpr OperatorTraits traits = {
      .kind = OpKind::Alias, .linearity = Linearity::Linear, .keeps_values = true};
  static constexpr bool differentiable = false;
  static constexpr bool detaches = true;
};

struct ViewAs {
  static constexpr std::string_view schema =
      "aten::view_as(Tensor(a) self, Tensor other) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.needs_strides = true};
  static Tensor body(const Tensor& x, const Tensor& other) { return view(x, other.sizes()); }
};

struct Reshape {
  static constexpr std::string_view schema =
      "aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)";
  static Tensor body(const Tensor& x, const Shape& requested) {
    const Shape sizes = complete_sizes(requested, x.numel(), x.sizes());
    PossibleAliases* aliases = PossibleAliases::current_for(x);
    if (aliases != nullptr && !usually_has_view(type_of(x), sizes))
      return view(aliases->add(x, clone(x, MemoryFormat::Contiguous)), sizes);
    return view(view_strides(type_of(x), sizes) ? x : clone(x, MemoryFormat::Contiguous), sizes);
  }
};

struct Flatten {
  static constexpr std::string_view schema =
      "aten::flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)";
  static Tensor body(const Tensor& x, int64_t start_dim, int64_t end_dim) {
    const int64_t first = wrap_dim(start_dim, x.dim());
    const int64_t last = wrap_dim(end_dim, x.dim());
    if (first > last) fail<ValueError>("start_dim {} comes after end_dim {}", start_dim, end_dim);
    if (x.dim() == 0) return reshape(x, {1});
    if (first == last) return x;
    Shape sizes = x.sizes();
    for (int64_t d = first; d < last; ++d) {
      sizes[first] *= sizes[first + 1];
      sizes.erase(sizes.begin() + first + 1);
    }
    return reshape(x, sizes);
  }
};

struct Unflatten {
  static constexpr std::string_view schema =
      "aten::unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)";
  static Tensor body(const Tensor& x, int64_t dim, const Shape& parts) {
    if (parts.empty()) fail<ShapeError>("needs at least one size to split dimension {} into", dim);
    const SymInt whole = x.size(dim);
    Shape sizes = x.sizes();
    auto* at = sizes.erase(sizes.begin() + wrap_dim(dim, x.dim()));
    for (const SymInt& part : complete_sizes(parts, whole, {whole}))
      at = sizes.insert(at, part) + 1;
    return view(x, sizes);
  }
};

struct Transpose {
  static constexpr std::string_view schema =
      "aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)";
  static Tensor body(const Tensor& x, int64_t dim0, int64_t dim1) {
    dim0 = wrap_dim(dim0, x.dim());
    dim1 = wrap_dim(dim1, x.dim());
    Dims dims = dim_range(0, x.dim());
    if (dim0 != dim1) std::swap(dims[dim0], dims[dim1]);
    return permute(x, dims);
  }
};

struct TransposeMatrix {
  static constexpr std::string_view schema = "aten::t(Tensor(a) self) -> Tensor(a)";
  static Tensor body(const Tensor& x) {
    if (x.dim() > 2) fail<ShapeError>("sizes {} are not a matrix's. Use transpose.", x.sizes());
    return transpose(x, 0, -1);
  }
};

struct MoveDim {
  static constexpr std::string_view schema =
      "aten::movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)";
  static Tensor body(const Tensor& x, int64_t source, int64_t destination) {
    source = wrap_dim(source, x.dim());
    destination = wrap_dim(destination, x.dim());
    Dims dims = dim_range(0, x.dim());
    if (source != destination) {
      dims.erase(dims.begin() + source);
      dims.insert(dims.begin() + destination, source);
    }
    return permute(x, dims);
  }
};

struct Squeeze {
  static constexpr std::string_view schema =
      "aten::squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)";
  static Tensor body(const Tensor& x, const Dims& dims) {
    Dims wrapped = wrap_dims(dims, x.dim());
    std::sort(wrapped.begin(), wrapped.end(), std::greater());
    Tensor result = x;
    for (const int64_t dim : wrapped) {
      if (x.dim() > 0 && x.size(dim) == 1) result = call<DropDim>(result, dim);
    }
    return result.is_same(x) ? alias(x) : result;
  }
};

Tensor move_dims(const Tensor& x, const Dims& source, const Dims& destination) {
  if (source.size() != destination.size()) {
    fail<ValueError>("source {} and destination {} differ in length.", source, destination);
  }
  const Dims from = wrap_dims(source, x.dim());
  const Dims to = wrap_dims(destination, x.dim());
  Dims order;
  int64_t unmoved = 0;
  for (int64_t d = 0; d < x.dim(); ++d) {
    while (std::ranges::count(from, unmoved) != 0) ++unmoved;
    const int64_t* const moved = std::ranges::find(to, d);
    order.push_back(moved != to.end() ? from[moved - to.begin()] : unmoved++);
  }
  return permute(x, order);
}

Tensor reverse_dims(const Tensor& x) {
  Dims order = dim_range(0, x.dim());
  std::ranges::reverse(order);
  return permute(x, order);
}

Tensor transpose_matrices(const Tensor& x) { return x.dim() == 0 ? alias(x) : matrix_transpose(x); }

}  // namespace

const Operator& alias_operator() { return operator_of<Alias>(); }
const Operator& permute_operator() { return operator_of<Permute>(); }

void register_reshape(Registry& registry) {
  registry.add<View, Permute, Expand, DropDim, Unsqueeze, Alias, Detach, ViewAs, Reshape, Flatten,
               Unflatten, Transpose, TransposeMatrix, MoveDim, Squeeze>();

  Catalog catalog(registry);
  catalog.add("aten::squeeze(Tensor(a) self) -> Tensor(a)",
              [](const Tensor& x) { return squeeze(x); });
  catalog.add("aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)",
              [](const Tensor& x, int64_t dim) { return squeeze(x, dim); });
  catalog.add("aten::_unsafe_view(Tensor self, SymInt[] size) -> Tensor", reshape);
  catalog.add("aten::ravel(Tensor(a) self) -> Tensor(a)",
              [](const Tensor& x) { return view(contiguous(x), {x.numel()}); });
  catalog.add("aten::reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)",
              [](const Tensor& x, const Tensor& other) { return reshape(x, other.sizes()); });
  catalog.add("aten::expand_as(Tensor(a) self, Tensor other) -> Tensor(a)",
              [](const Tensor& x, const Tensor& other) { return expand(x, other.sizes()); });
  catalog.add("aten::broadcast_tensors(Tensor[] tensors) -> Tensor[]", broadcast_tensors);
  catalog.add("aten::movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)",
              move_dims);
  catalog.add("aten::swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)", transpose);
  catalog.add("aten::numpy_T(Tensor(a) self) -> Tensor(a)", reverse_dims);
  catalog.add("aten::mT(Tensor(a) self) -> Tensor(a)", transpose_matrices);
  catalog.add("aten::mH(Tensor(a) self) -> Tensor(a)",
              [](const Tensor& x) { return conj(transpose_matrices(x)); });
  registry.add_synonym("aten::adjoint", "aten::mH");
  catalog.add("aten::matrix_H(Tensor(a) self) -> Tensor(a)",
              [](const Tensor& x) { return conj(t(x)); });
}

}  // namespace detail

using detail::call;

Tensor view(const Tensor& x, const Shape& sizes) { return call<detail::View>(x, sizes); }
Tensor view_as(const Tensor& x, const Tensor& other) { return call<detail::ViewAs>(x, other); }
Tensor reshape(const Tensor& x, const Shape& sizes) { return call<detail::Reshape>(x, sizes); }
Tensor flatten(const Tensor& x, int64_t start_dim, int64_t end_dim) {
  return call<detail::Flatten>(x, start_dim, end_dim);
}
Tensor unflatten(const Tensor& x, int64_t dim, const Shape& sizes) {
  return call<detail::Unflatten>(x, dim, sizes);
}
Tensor permute(const Tensor& x, const Dims& dims) { return call<detail::Permute>(x, dims); }
Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1) {
  return call<detail::Transpose>(x, dim0, dim1);
}
Tensor t(const Tensor& x) { return call<detail::TransposeMatrix>(x); }
Tensor movedim(const Tensor& x, int64_t source, int64_t destination) {
  return call<detail::MoveDim>(x, source, destination);
}
Tensor expand(const Tensor& x, const Shape& sizes) { return call<detail::Expand>(x, sizes); }
Tensor squeeze(const Tensor& x) { return squeeze(x, detail::dim_range(0, x.dim())); }
Tensor squeeze(const Tensor& x, const Dims& dims) { return call<detail::Squeeze>(x, dims); }
Tensor unsqueeze(const Tensor& x, int64_t dim) { return call<detail::Unsqueeze>(x, dim); }
Tensor alias(const Tensor& x) { return call<detail::Alias>(x); }
Tensor detach(const Tensor& x) { return call<detail::Detach>(x); }

}  // namespace taper

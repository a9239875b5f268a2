#include "taper/ops/indexing/indexing.h"

#include <algorithm>
#include "taper/ops/catalog.h"
#include "taper/ops/indexing/selection.h"

namespace taper {
using namespace detail;
namespace {

/// `index` followed by `count` dimensions of size 1.
Tensor with_trailing_dims(Tensor index, int64_t count) {
  for (int64_t d = 0; d < count; ++d) index = unsqueeze(index, -1);
  return index;
}

bool is_mask(const Tensor& index) {
  return index.defined() && (index.dtype() == DType::Bool || index.dtype() == DType::UInt8);
}

/// Throws unless `mask` has the sizes of the dimensions of `x` from `first` on.
void check_mask(const Tensor& mask, const Tensor& x, int64_t first) {
  if (mask.dim() == 0) fail<IndexError>("a mask needs a dimension. Use unsqueeze on both tensors.");
  bool fits = first + mask.dim() <= x.dim();
  for (int64_t d = 0; fits && d < mask.dim(); ++d)
    fits = expect(mask.size(d) == x.size(first + d), Fault::Index);
  if (fits) return;
  fail<IndexError>("the mask {} does not match {} from dimension {} on.", mask.sizes(), x.sizes(),
                   first);
}

/// `indices`, with each mask replaced by one index for each of its dimensions.
Tensors without_masks(const Tensor& x, const Tensors& indices) {
  Tensors plain;
  for (const Tensor& index : indices) {
    if (!is_mask(index)) {
      plain.push_back(index);
      continue;
    }
    check_mask(index, x, std::ssize(plain));
    for (Tensor& column : unbind(nonzero(index), 1)) plain.push_back(std::move(column));
  }
  return plain;
}

/// NumPy's rule: the indices' broadcast dimensions replace the indexed ones if those are adjacent,
/// and otherwise come first.
Selection select_by_indices(const Tensor& x, const Tensors& indices, IndexKind kind) {
  if (std::ssize(indices) > x.dim()) {
    fail<IndexError>("{} indices are too many for {}.", indices.size(), x.sizes());
  }
  Dims indexed;
  Shape block;
  for (int64_t d = 0; d < std::ssize(indices); ++d) {
    if (!indices[d].defined()) continue;
    indexed.push_back(d);
    block = broadcast_shapes(block, indices[d].sizes());
  }
  if (indexed.empty()) fail<IndexError>("needs at least one index.");
  const bool adjacent = indexed.back() - indexed.front() + 1 == std::ssize(indexed);
  const int64_t before = adjacent ? indexed.front() : 0;
  const int64_t after = x.dim() - std::ssize(indexed) - before;

  Selection selection;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (d == before) {
      for (const SymInt& size : block) selection.sizes.push_back(size);
    }
    if (d < std::ssize(indices) && indices[d].defined()) {
      selection.axes.push_back(Selection::looked_up);
      selection.positions.push_back(
          with_trailing_dims(checked_index(indices[d], x.size(d), kind), after));
    } else {
      selection.axes.push_back(std::ssize(selection.sizes));
      selection.sizes.push_back(x.size(d));
    }
  }
  return selection;
}

/// Whole slices along `dim`.
Selection select_slices(const Tensor& x, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, x.dim());
  if (index.dim() > 1 || (x.dim() == 0 && index.numel() != 1)) {
    fail<ShapeError>("the index {} must be a vector of positions in {}.", index.sizes(), x.sizes());
  }
  if (x.dim() == 0) {
    checked_index(index, 1);
    return {};
  }
  Tensors indices(dim);
  indices.push_back(index.dim() == 0 ? unsqueeze(index, 0) : index);
  return select_by_indices(x, indices, IndexKind::Position);
}

/// Throws unless `index` has the rank of `x` and, outside `free_dim`, at most its sizes. Tensors
/// without dimensions count as vectors.
void check_within(const Tensor& index, const Tensor& x, std::string_view role,
                  std::optional<int64_t> free_dim = {}) {
  const int64_t rank = std::max<int64_t>(x.dim(), 1);
  if (std::max<int64_t>(index.dim(), 1) != rank) {
    fail<ShapeError>("the index {} must have as many dimensions as {} {}.", index.sizes(), role,
                     x.sizes());
  }
  for (int64_t d = 0; d < rank; ++d) {
    if (d != free_dim && !expect(extent_of(index, d) <= extent_of(x, d))) {
      fail<ShapeError>("the index {} is larger than {} {} in dimension {}.", index.sizes(), role,
                       x.sizes(), d);
    }
  }
}

/// One element for each element of `index`.
Selection select_elements(const Tensor& x, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, x.dim());
  check_within(index, x, "the input", dim);
  const Tensor positions = checked_index(index, extent_of(x, dim));
  if (x.dim() == 0) return {.sizes = index.sizes()};
  Dims axes = dim_range(0, x.dim());
  axes[dim] = Selection::looked_up;
  return {.sizes = index.sizes(), .axes = axes, .positions = {positions}};
}

/// The values of `x`, with a gradient that is divided by `counts`.
struct DivideGradient {
  static constexpr std::string_view schema =
      "prims::divide_gradient(Tensor self, Tensor counts) -> Tensor";
  static Tensor body(const Tensor& x, const Tensor& /*counts*/) { return clone(x); }
  static void vjp(Tape& tape, const Tensor& x, const Tensor& counts) {
    tape.gradient(x, [](const Tensor& grad, const Tensor& n) { return grad / n; }, counts);
  }
};

struct Embedding {
  static constexpr std::string_view schema =
      "aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, "
      "bool scale_grad_by_freq=False, bool sparse=False) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Embedding};

  static Tensor body(const Tensor& weight, const Tensor& indices, int64_t padding_idx,
                     bool scale_grad_by_freq, bool /*sparse*/) {
    if (weight.dim() != 2) {
      fail<ShapeError>("the weight {} must be a matrix. It comes before the indices.",
                       weight.sizes());
    }
    Tensor rows = take(weight, select_by_indices(weight, {indices}, IndexKind::Position));
    if (scale_grad_by_freq) {
      const Tensor at = flatten(indices);
      const Tensor counts = index_add(zeros({weight.size(0)}, at.dtype()), 0, at, ones_like(at));
      rows = call<DivideGradient>(rows, unsqueeze(index(counts, {indices}), -1));
    }
    if (padding_idx < 0) return rows;
    return where(unsqueeze(indices == padding_idx, -1), detach(rows), rows);
  }
};

struct IndexSelect {
  static constexpr std::string_view schema =
      "aten::index_select(Tensor self, int dim, Tensor index) -> Tensor";
  static Tensor body(const Tensor& x, int64_t dim, const Tensor& index) {
    return take(x, select_slices(x, dim, index));
  }
};

struct Gather {
  static constexpr std::string_view schema =
      "aten::gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor";
  static Tensor body(const Tensor& x, int64_t dim, const Tensor& index, bool /*sparse_grad*/) {
    return take(x, select_elements(x, dim, index));
  }
};

struct IndexByTensors {
  static constexpr std::string_view schema =
      "aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor";
  static Tensor body(const Tensor& x, const Tensors& indices) {
    return take(x, select_by_indices(x, without_masks(x, indices), IndexKind::FromEitherEnd));
  }
};

// Each writing operator is a function that checks its arguments and describes the update.

Update index_put_update(const Tensor& x, const Tensors& indices, const Tensor& values,
                        bool accumulate) {
  check_same_dtype(x, "the input", values, "the tensor of values");
  const Selection selection =
      select_by_indices(x, without_masks(x, indices), IndexKind::FromEitherEnd);
  Tensor block = values;
  while (block.dim() > std::ssize(selection.sizes) && block.size(0) == 1) block = squeeze(block, 0);
  check_broadcasts_to(block, "the tensor of values", selection.sizes);
  return {.selection = selection, .values = block, .accumulate = accumulate};
}

Update index_copy_update(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  check_same_dtype(x, "the input", source, "the source");
  const Selection selection = select_slices(x, dim, index);
  const bool is_single = source.dim() == 0 && x.dim() == 1 && index.numel() == 1;
  if (!is_single && !expect_equal(source.sizes(), selection.sizes)) {
    fail<ShapeError>("the source is {}, but index {} selects {} along dimension {} of {}.",
                     source.sizes(), index.sizes(), selection.sizes, dim, x.sizes());
  }
  return {.selection = selection, .values = source};
}

Update index_add_update(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                        const Scalar& alpha) {
  check_factor(alpha, "alpha", x.dtype());
  Update update = index_copy_update(x, dim, index, source);
  if (!is_constant(alpha, 1)) update.values = to(source * alpha, x.dtype());
  update.accumulate = true;
  return update;
}

Update scatter_update(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source) {
  const Selection selection = select_elements(x, dim, index);
  if (!source.is_tensor()) {
    check_fits(source.scalar(), x.dtype());
    return {.selection = selection, .values = source};
  }
  Tensor block = source.tensor();
  check_same_dtype(x, "the input", block, "the source");
  check_within(index, block, "the source");
  for (int64_t d = 0; d < block.dim(); ++d) {
    const SymInt used = extent_of(index, d);
    if (!always(block.size(d) == used)) block = narrow(block, d, 0, used);
  }
  return {.selection = selection, .values = block.dim() > index.dim() ? squeeze(block, 0) : block};
}

Update scatter_add_update(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  Update update = scatter_update(x, dim, index, source);
  update.accumulate = true;
  return update;
}

/// The in-place forms are not derived from the functional ones, which would copy all of `x`.
template <auto describe>
struct Forms;

template <class... Parameters, Update (*describe)(const Tensor&, Parameters...)>
struct Forms<describe> {
  struct Copying {
    static Tensor body(const Tensor& x, Parameters... rest) {
      return put(contiguous(x), describe(x, rest...));
    }
  };
  struct InPlace {
    static Tensor body(const Tensor& x, Parameters... rest) {
      return put_(x, describe(x, rest...));
    }
  };
};

/// `x[mask] = number` needs no positions, so a compiled program need not stop to count them. Gives
/// the mask that broadcasts to `x`, or nothing for any other write.
std::optional<Tensor> mask_to_fill(const Tensor& x, const Tensors& indices, const Tensor& values,
                                   bool accumulate) {
  if (accumulate || values.dim() != 0 || indices.size() != 1 || !is_mask(indices[0])) return {};
  check_same_dtype(x, "the input", values, "the tensor of values");
  check_mask(indices[0], x, 0);
  return with_trailing_dims(to(indices[0], DType::Bool), x.dim() - indices[0].dim());
}

struct IndexPut {
  static constexpr std::string_view schema =
      "aten::index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) "
      "-> Tensor";

  // Unlike the others, it keeps the layout of `x`.
  static Tensor body(const Tensor& x, const Tensors& indices, const Tensor& values,
                     bool accumulate) {
    if (const std::optional<Tensor> mask = mask_to_fill(x, indices, values, accumulate))
      return laid_out_like(masked_fill(x, *mask, values), x);
    return put(x, index_put_update(x, indices, values, accumulate));
  }
};

struct IndexPutInPlace {
  static constexpr std::string_view schema =
      "aten::index_put_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False) "
      "-> Tensor(a!)";

  static Tensor body(const Tensor& x, const Tensors& indices, const Tensor& values,
                     bool accumulate) {
    if (const std::optional<Tensor> mask = mask_to_fill(x, indices, values, accumulate))
      return masked_fill_(x, *mask, values);
    return put_(x, index_put_update(x, indices, values, accumulate));
  }
};

struct IndexCopy : Forms<index_copy_update>::Copying {
  static constexpr std::string_view schema =
      "aten::index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Promote};
};

struct IndexCopyInPlace : Forms<index_copy_update>::InPlace {
  static constexpr std::string_view schema =
      "aten::index_copy_(Tensor(a!) self, int dim, Tensor index, Tensor source) -> Tensor(a!)";
};

struct IndexAdd : Forms<index_add_update>::Copying {
  static constexpr std::string_view schema =
      "aten::index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) "
      "-> Tensor";
};

struct IndexAddInPlace : Forms<index_add_update>::InPlace {
  static constexpr std::string_view schema =
      "aten::index_add_(Tensor(a!) self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) "
      "-> Tensor(a!)";
};

struct Scatter : Forms<scatter_update>::Copying {
  static constexpr std::string_view schema =
      "aten::scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor";
};

struct ScatterInPlace : Forms<scatter_update>::InPlace {
  static constexpr std::string_view schema =
      "aten::scatter_.src(Tensor(a!) self, int dim, Tensor index, Tensor src) -> Tensor(a!)";
};

struct ScatterAdd : Forms<scatter_add_update>::Copying {
  static constexpr std::string_view schema =
      "aten::scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor";
};

struct ScatterAddInPlace : Forms<scatter_add_update>::InPlace {
  static constexpr std::string_view schema =
      "aten::scatter_add_(Tensor(a!) self, int dim, Tensor index, Tensor src) -> Tensor(a!)";
};

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  check_same_dtype(x, "the input", source, "the source");
  const Tensors both = broadcast_tensors({x, mask});
  // Counting from 1 leaves a spare element for the positions that take none.
  const Tensor taken = where(both[1], view(cumsum(flatten(both[1]), 0), both[1].sizes()), 0);
  return contiguous(where(both[1], index(pad(flatten(source), {1, 0}), {taken}), both[0]));
}

Tensor take_flat(const Tensor& x, const Tensor& at) {
  return view(index(flatten(x), {checked_index(flatten(at), x.numel(), IndexKind::FromEitherEnd)}),
              at.sizes());
}

Tensor put_flat(const Tensor& x, const Tensor& at, const Tensor& source, bool accumulate) {
  const Tensor positions = checked_index(flatten(at), x.numel(), IndexKind::FromEitherEnd);
  return reshape(index_put(flatten(x), {positions}, reshape(source, positions.sizes()), accumulate),
                 x.sizes());
}

Tensor take_along_dim(const Tensor& x, const Tensor& at, OptionalDim along) {
  if (!along) return take_flat(x, flatten(at));
  check_rank(at, "the index", x.dim(), x.dim());
  const int64_t dim = wrap_dim(*along, x.dim());
  const Tensor positions = checked_index(at, extent_of(x, dim), IndexKind::FromEitherEnd);
  if (x.dim() == 0) return gather(x, 0, positions);
  Shape sizes = x.sizes();
  sizes[dim] = at.size(dim);
  sizes = broadcast_shapes(sizes, at.sizes());
  const Tensor spread = expand(positions, sizes);
  sizes[dim] = x.size(dim);
  return gather(expand(x, sizes), dim, spread);
}

}  // namespace

Tensor embedding(const Tensor& weight, const Tensor& indices, std::optional<int64_t> padding_idx) {
  int64_t padding_row = -1;
  if (padding_idx) {
    const SymInt rows = weight.size(0);
    if (!expect((*padding_idx >= -rows) & (*padding_idx < rows), Fault::Index)) {
      fail<IndexError>("embedding: padding_idx {} is not one of the {} rows.", *padding_idx, rows);
    }
    padding_row = *padding_idx < 0 ? (rows + *padding_idx).value() : *padding_idx;
  }
  return call<Embedding>(weight, indices, padding_row, false, false);
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  return call<IndexSelect>(x, dim, index);
}
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  return call<Gather>(x, dim, index, false);
}
Tensor index(const Tensor& x, const Tensors& indices) { return call<IndexByTensors>(x, indices); }

Tensor index_put(const Tensor& x, const Tensors& indices, const Tensor& values, bool accumulate) {
  return call<IndexPut>(x, indices, values, accumulate);
}
Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                 const Scalar& alpha) {
  return call<IndexAdd>(x, dim, index, source, alpha);
}
Tensor index_copy(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  return call<IndexCopy>(x, dim, index, source);
}
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source) {
  return call<Scatter>(x, dim, index, source);
}
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  return call<ScatterAdd>(x, dim, index, source);
}

const Tensor& index_put_(const Tensor& x, const Tensors& indices, const Tensor& values,
                         bool accumulate) {
  call<IndexPutInPlace>(x, indices, values, accumulate);
  return x;
}
const Tensor& index_add_(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                         const Scalar& alpha) {
  call<IndexAddInPlace>(x, dim, index, source, alpha);
  return x;
}
const Tensor& index_copy_(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  call<IndexCopyInPlace>(x, dim, index, source);
  return x;
}
const Tensor& scatter_(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source) {
  call<ScatterInPlace>(x, dim, index, source);
  return x;
}
const Tensor& scatter_add_(const Tensor& x, int64_t dim, const Tensor& index,
                           const Tensor& source) {
  call<ScatterAddInPlace>(x, dim, index, source);
  return x;
}

void detail::register_indexing(Registry& registry) {
  registry.add<DivideGradient>();
  registry.add<Embedding, IndexSelect, Gather, IndexByTensors, IndexPut, IndexCopy, IndexAdd,
               Scatter, ScatterAdd>();
  registry
      .add<IndexPutInPlace, IndexCopyInPlace, IndexAddInPlace, ScatterInPlace, ScatterAddInPlace>();

  Catalog catalog(registry);
  constexpr InPlace too = InPlace::Too;
  catalog.add("aten::scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
              scatter, too);
  catalog.add("aten::masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor",
              masked_scatter, too);
  catalog.add("aten::take(Tensor self, Tensor index) -> Tensor", take_flat);
  catalog.add(
      "aten::put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor",
      put_flat, too);
  catalog.add("aten::take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor",
              take_along_dim);
}

}  // namespace taper

// Views, and the operators that change a tensor's own layout.

#include "taper/core/tensor/tensor_impl.h"
#include "tests/compiler/programs/draft.h"
#include "tests/compiler/programs/vocabulary.h"

namespace taper::test {
namespace {

/// Other sizes for the elements of `x`.
Extents regrouped(Draft& d, Var x) {
  Extents sizes = d.sizes_of(x);
  const int64_t at = d.dice.below(std::ssize(sizes));
  if (sizes.empty() || d.dice.percent(30)) return {-1};
  if (sizes.size() > 1 && d.dice.percent(40)) {
    sizes.erase(sizes.begin() + at);
    sizes[d.dice.below(std::ssize(sizes))] = -1;
  } else if (d.dice.percent(30)) {
    std::swap(sizes[at], sizes.back());
  } else {
    sizes[at] = -1;
    const int64_t factor = d.size(x, at) % 2 == 0 ? 2 : d.size(x, at) % 3 == 0 ? 3 : 1;
    sizes.insert(sizes.begin() + at + d.dice.below(2), factor);
  }
  return sizes;
}

/// Anywhere in the storage of `x`, mostly among its own elements.
detail::TensorType layout_in_storage(Draft& d, Var x) {
  const detail::TensorType& own = detail::type_of(d[x]);
  detail::TensorType layout{own.dtype};
  for (int64_t rank = d.dice.between(0, 3); rank > 0; --rank) {
    layout.sizes.push_back(d.dice.among({1, 2, 2, 3, 3, 4}));
    layout.strides.push_back(d.dice.among({0, 1, 1, 2, 2, 3, 4, 6}));
  }
  const SymInt available = d[x].impl().storage->bytes / itemsize(own.dtype);
  layout.offset = d.dice.between(0, (available - span(layout)).value());
  return layout;
}

void take_slice(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dim_of(x);
  const int64_t size = d.size(x, dim);
  const int64_t start = d.dice.below(size);
  const int64_t end = d.dice.percent(4) ? start : d.dice.between(start + 1, size + 1);
  if (d.dice.percent(25)) {
    d.add(STEP(narrow, x, dim, start, std::min(end, size) - start));
  } else {
    d.add(STEP(slice, x, dim, d.dice.percent(25) ? start - size : start,
               d.dice.percent(25) && end < size ? end - size : end, d.dice.among({1, 1, 2, 3})));
  }
}

void take_select(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dim_of(x);
  d.add(STEP(select, x, dim, d.dice.between(-d.size(x, dim), d.size(x, dim) - 1)));
}

void take_permutation(Draft& d) {
  const Var x = d.pick(2);
  const std::vector<int64_t> order = d.dice.permutation(d[x].dim());
  d.add(d.dice.percent(50) ? STEP(permute, x, Dims(order.begin(), order.end()))
                           : STEP(transpose, x, 0, -1));
}

void take_reshape(Draft& d) {
  const Var x = d.pick();
  const Extents sizes = regrouped(d, x);
  d.add(d.dice.percent(50) ? STEP(view, x, sizes) : STEP(reshape, x, sizes));
}

void take_expansion(Draft& d) {
  const Var x = d.pick();
  Extents sizes;
  if (d.dice.percent(50)) sizes.emplace_back(d.dice.between(1, 3));
  for (const SymInt& size : d[x].sizes()) sizes.emplace_back(size == 1 ? d.dice.between(1, 3) : -1);
  d.add(STEP(expand, x, sizes));
}

void take_unit_dimension(Draft& d) {
  const Var x = d.pick();
  switch (d.dice.below(4)) {
    case 0: d.add(STEP(squeeze, x)); break;
    case 1: d.add(STEP(squeeze, x, Dims(d.dim_of(x)))); break;
    default: d.add(STEP(unsqueeze, x, d.dice.between(-1, d[x].dim())));
  }
}

void take_windows(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dim_of(x);
  d.add(STEP(unfold, x, dim, d.dice.between(1, std::min<int64_t>(3, d.size(x, dim))),
             d.dice.between(1, 4)));
}

void take_diagonal(Draft& d) {
  const Var x = d.pick(2);
  const std::vector<int64_t> dims = d.dice.permutation(d[x].dim());
  d.add(STEP(diagonal, x, d.dice.among({0, 0, 1, -1, 2}), dims[0], dims[1]));
}

void take_piece(Draft& d) {
  const Var x = d.pick(1);
  const int64_t dim = d.dim_of(x);
  // The others would make a tensor for every few elements.
  constexpr int64_t longest_split = 500;
  switch (d.size(x, dim) > longest_split ? 2 : d.dice.below(4)) {
    case 0: d.add(STEP_PART(split, front(), x, d.dice.between(1, 3), dim)); break;
    case 1: d.add(STEP_PART(split, back(), x, d.dice.between(1, 3), dim)); break;
    case 2: d.add(STEP_PART(chunk, back(), x, d.dice.between(1, 3), dim)); break;
    default: d.add(STEP(last_unbound, x, dim));
  }
}

void take_bits(Draft& d) {
  if (!d.theme.has_dtype_views) throw Rejected();
  // Bytes other than 0 and 1 are not valid bools.
  const Var x = d.pick([](const Tensor& x) { return x.dtype() != DType::Bool; });
  d.add(STEP(
      view, x,
      taper::detail::native_dtypes.at(d.dice.between(1, taper::detail::native_dtypes.size() - 1))));
}

void take_strided(Draft& d) {
  const Var x = d.pick();
  const detail::TensorType layout = layout_in_storage(d, x);
  d.add(d.dice.percent(50)
            ? STEP(as_strided, x, layout.sizes, layout.strides)
            : STEP(as_strided, x, layout.sizes, layout.strides, layout.offset.value()));
}

void take_whole(Draft& d) {
  const Var x = d.pick();
  switch (d.dice.below(4)) {
    case 0: d.add(STEP(alias, x)); break;
    case 1: d.add(STEP(contiguous, x)); break;
    default: d.add(STEP(detach, x));
  }
}

}  // namespace

void add_view(Draft& d) {
  d.dice.among<Move>({take_slice,    take_slice,       take_slice,          take_select,
                      take_select,   take_permutation, take_permutation,    take_reshape,
                      take_reshape,  take_expansion,   take_unit_dimension, take_windows,
                      take_diagonal, take_piece,       take_bits,           take_bits,
                      take_bits,     take_strided,     take_whole,          take_whole})(d);
}

void add_layout_change(Draft& d) {
  const Var x = d.pick();
  const detail::TensorType layout = layout_in_storage(d, x);
  switch (d.dice.below(7)) {
    case 0: d.add(STEP(t_, x)); break;
    case 1: d.add(STEP(transpose_, x, d.dim_of(x), d.dim_of(x))); break;
    case 2: d.add(STEP(unsqueeze_, x, d.dice.between(0, d[x].dim()))); break;
    case 3: d.add(STEP(squeeze_, x, Dims(d.dim_of(x)))); break;
    case 4: d.add(STEP(as_strided_, x, layout.sizes, layout.strides)); break;
    case 5: d.add(STEP(as_strided_, x, layout.sizes, layout.strides, layout.offset.value())); break;
    default: d.add(STEP(resize_, x, layout.sizes));
  }
}

}  // namespace taper::test

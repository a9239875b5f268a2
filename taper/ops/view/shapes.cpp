// Further views, and the `_copy` forms of views.

#include <algorithm>

#include "taper/ops/catalog.h"
#include "taper/ops/preconditions.h"

namespace taper::detail::by_name {
namespace {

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

Tensors split_at(const Tensor& x, const Shape& positions, int64_t dim) {
  Tensors pieces;
  SymInt start = 0;
  for (const SymInt& end : positions)
    pieces.push_back(slice(x, dim, std::exchange(start, end), end));
  pieces.push_back(slice(x, dim, start));
  return pieces;
}

Tensors split_into(const Tensor& x, int64_t sections, int64_t dim) {
  if (sections < 1) fail<ValueError>("there are {} sections, but must be at least 1.", sections);
  limit_pieces(sections);
  const SymInt size = x.size(dim);
  Shape lengths;
  for (int64_t i = 0; i < sections; ++i) lengths.push_back((size + (sections - 1 - i)) / sections);
  return split_with_sizes(x, lengths, dim);
}

/// The dimension that vsplit (0), hsplit (1) or dsplit (2) cuts.
template <int dim>
int64_t dim_to_split(const Tensor& x) {
  check_rank(x, "the input", dim == 1 ? 1 : std::max(dim + 1, 2));
  return x.dim() == 1 ? 0 : dim;
}

template <int dim>
void add_directed_split(Catalog& catalog, std::string_view name) {
  catalog.add(fmt::format("aten::{}.int(Tensor(a) self, int sections) -> Tensor(a)[]", name),
              [](const Tensor& x, int64_t sections) {
                const int64_t cut = dim_to_split<dim>(x);
                if (sections < 1 || !expect(x.size(cut) % sections == 0)) {
                  fail<ShapeError>("dimension {} of {} does not split into {} equal sections.", cut,
                                   x.sizes(), sections);
                }
                return split_into(x, sections, cut);
              });
  catalog.add(
      fmt::format("aten::{}.array(Tensor(a) self, int[] indices) -> Tensor(a)[]", name),
      [](const Tensor& x, const Shape& at) { return split_at(x, at, dim_to_split<dim>(x)); });
}

Tensors meshgrid(const Tensors& vectors, std::string_view indexing) {
  if (indexing != "ij" && indexing != "xy") {
    fail<ValueError>("indexing is '{}', but must be 'ij' or 'xy'.", indexing);
  }
  const size_t rank = vectors.size();
  Tensors grids;
  for (size_t i = 0; i < rank; ++i) {
    check_rank(vectors[i], "each tensor", 0, 1);
    check_same_dtype(vectors.front(), "one tensor", vectors[i], "another");
    Shape sizes(rank, 1);
    sizes[indexing == "xy" && i < 2 && rank > 1 ? 1 - i : i] = vectors[i].numel();
    grids.push_back(view(vectors[i], sizes));
  }
  return broadcast_tensors(grids);
}

Tensor at_least(const Tensor& x, int64_t rank) {
  if (rank < 3 || x.dim() >= 3) return with_rank(x, rank);
  return unsqueeze(with_rank(x, 2), -1);
}

template <int rank>
Tensors each_at_least(const Tensors& tensors) {
  Tensors results;
  for (const Tensor& x : tensors) results.push_back(at_least(x, rank));
  return results;
}

template <int rank>
void add_at_least(Catalog& catalog) {
  catalog.add(fmt::format("aten::atleast_{}d(Tensor self) -> Tensor", rank),
              [](const Tensor& x) { return at_least(x, rank); });
  catalog.add(fmt::format("aten::atleast_{}d.Sequence(Tensor[] tensors) -> Tensor[]", rank),
              each_at_least<rank>);
}

void add_stacks(Catalog& catalog) {
  add_at_least<1>(catalog);
  add_at_least<2>(catalog);
  add_at_least<3>(catalog);
  catalog.add("aten::hstack(Tensor[] tensors) -> Tensor", [](const Tensors& tensors) {
    return cat(each_at_least<1>(tensors), !tensors.empty() && tensors.front().dim() > 1 ? 1 : 0);
  });
  catalog.add("aten::vstack(Tensor[] tensors) -> Tensor",
              [](const Tensors& tensors) { return cat(each_at_least<2>(tensors), 0); });
  catalog.add("aten::dstack(Tensor[] tensors) -> Tensor",
              [](const Tensors& tensors) { return cat(each_at_least<3>(tensors), 2); });
  catalog.add("aten::column_stack(Tensor[] tensors) -> Tensor", [](Tensors tensors) {
    for (Tensor& x : tensors) x = x.dim() < 2 ? reshape(x, {x.numel(), 1}) : x;
    return cat(tensors, 1);
  });
  catalog.add("aten::cartesian_prod(Tensor[] tensors) -> Tensor", [](const Tensors& vectors) {
    if (vectors.size() == 1) return vectors.front();
    return flatten(stack(meshgrid(vectors, "ij"), -1), 0, -2);
  });
}

/// `name_copy`: what the view `name` gives, in memory of its own.
void add_copy_form(Registry& registry, std::string_view name) {
  const Operator& viewing = *registry.find(fmt::format("aten::{}", name));
  auto schema = viewing.schema;
  schema.name += "_copy";
  schema.returns = schema.returns.ends_with("[]") ? "Tensor[]" : "Tensor";
  Operator& op = new_operator(std::move(schema));
  op.body = [&viewing](Arguments arguments) {
    Results results = viewing.view_or_copy != nullptr ? Results{viewing.view_or_copy(arguments)}
                                                      : dispatch(viewing, arguments);
    for (Tensor& result : results) result = fresh(result);
    return results;
  };
  registry.insert(op);
}

}  // namespace

void add_shapes(Catalog& catalog) {
  Registry& registry = catalog.registry();
  catalog.add("aten::squeeze(Tensor(a) self) -> Tensor(a)",
              [](const Tensor& x) { return squeeze(x); });
  catalog.add("aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)",
              [](const Tensor& x, int64_t dim) { return squeeze(x, dim); });
  catalog.add("aten::squeeze_(Tensor(a!) self) -> Tensor(a!)",
              [](const Tensor& x) { return squeeze_(x); });
  catalog.add("aten::squeeze_.dim(Tensor(a!) self, int dim) -> Tensor(a!)",
              [](const Tensor& x, int64_t dim) { return squeeze_(x, dim); });
  catalog.add("aten::_unsafe_view(Tensor self, SymInt[] size) -> Tensor", reshape);
  catalog.add("aten::ravel(Tensor(a) self) -> Tensor(a)",
              [](const Tensor& x) { return view(contiguous(x), {x.numel()}); });
  catalog.add("aten::reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)",
              [](const Tensor& x, const Tensor& other) { return reshape(x, other.sizes()); });
  catalog.add("aten::expand_as(Tensor(a) self, Tensor other) -> Tensor(a)",
              [](const Tensor& x, const Tensor& other) { return expand(x, other.sizes()); });
  catalog.add("aten::broadcast_tensors(Tensor[] tensors) -> Tensor[]", broadcast_tensors);
  catalog.add("aten::meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]", meshgrid);
  catalog.add("aten::meshgrid(Tensor[] tensors) -> Tensor[]",
              [](const Tensors& vectors) { return meshgrid(vectors, "ij"); });

  catalog.add("aten::movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)",
              move_dims);
  catalog.add("aten::swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)", transpose);
  catalog.add("aten::swapaxes_(Tensor(a!) self, int axis0, int axis1) -> Tensor(a!)",
              [](const Tensor& x, int64_t a, int64_t b) { return transpose_(x, a, b); });
  catalog.add("aten::numpy_T(Tensor(a) self) -> Tensor(a)", reverse_dims);
  catalog.add("aten::mT(Tensor(a) self) -> Tensor(a)", transpose_matrices);
  registry.add_synonym("aten::mH", "aten::mT");
  registry.add_synonym("aten::adjoint", "aten::mT");
  registry.add_synonym("aten::matrix_H", "aten::t");
  catalog.add(
      "aten::linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)",
      diagonal);

  catalog.add("aten::split.sizes(Tensor(a) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]",
              split_with_sizes);
  catalog.add(
      "aten::tensor_split.sections(Tensor(a) self, SymInt sections, int dim=0) -> Tensor(a)[]",
      split_into);
  catalog.add(
      "aten::tensor_split.indices(Tensor(a) self, SymInt[] indices, int dim=0) -> Tensor(a)[]",
      split_at);
  add_directed_split<0>(catalog, "vsplit");
  add_directed_split<1>(catalog, "hsplit");
  add_directed_split<2>(catalog, "dsplit");
  catalog.add(
      "aten::narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length) -> Tensor(a)",
      [](const Tensor& x, int64_t dim, const Tensor& start, const SymInt& length) {
        return narrow(x, dim, item(start).to_int(), length);
      });
  add_stacks(catalog);

  for (const std::string_view name :
       {"alias", "as_strided", "detach", "diagonal", "expand", "narrow", "permute", "select.int",
        "slice.Tensor", "split_with_sizes", "squeeze", "squeeze.dim", "squeeze.dims", "t",
        "transpose.int", "unbind.int", "unfold", "unsqueeze", "view"}) {
    add_copy_form(registry, name);
  }
}

}  // namespace taper::detail::by_name

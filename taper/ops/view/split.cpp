// Tensors cut at given places, or into a given number of parts.

#include <algorithm>
#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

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

}  // namespace

void detail::register_split(Registry& registry) {
  Catalog catalog(registry);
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
}

}  // namespace taper

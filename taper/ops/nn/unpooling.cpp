#include "taper/ops/nn/unpooling.h"

#include "taper/ops/catalog.h"
#include "taper/ops/named_call.h"
#include "taper/ops/nn/spatial.h"

namespace taper {
using namespace detail;
namespace {

Tensor unpooled(const Tensor& x, const Tensor& indices, const Shape& sizes, int64_t rank) {
  check_spatial(x, rank);
  check_sizes(sizes);
  if (std::ssize(sizes) != rank) fail<ValueError>("output_size {} must be {} sizes.", sizes, rank);
  if (!expect_equal(indices.sizes(), x.sizes())) {
    fail<ShapeError>("the indices {} must have the sizes of the input {}.", indices.sizes(),
                     x.sizes());
  }
  const Shape planes = sizes_between(x, 0, x.dim() - rank);
  const Tensor flat = scatter(zeros(joined(planes, {numel(sizes)}), x.dtype()), -1,
                              flatten(indices, -rank), flatten(x, -rank));
  return contiguous(view(flat, joined(planes, sizes)), pooled_format(x, rank));
}

/// The spatial sizes of the result.
Shape unpooled_sizes(const Tensor& x, int64_t rank, const Dims& kernel, const Dims& stride,
                     const Dims& padding, const Shape& wanted) {
  check_spatial(x, rank);
  const Dims reach = per_dimension(kernel, rank, "kernel", 1);
  const Dims steps = stride.empty() ? reach : per_dimension(stride, rank, "stride", 1);
  const Dims margins = per_dimension(padding.empty() ? Dims(0) : padding, rank, "padding", 0);
  if (!wanted.empty() && std::ssize(wanted) != rank && std::ssize(wanted) != x.dim()) {
    fail<ValueError>("output_size {} must be {} or {} sizes.", wanted, rank, x.dim());
  }
  Shape sizes;
  for (int64_t d = 0; d < rank; ++d) {
    const SymInt least = ((x.size(d - rank) - 1) * steps[d]) + reach[d] - (2 * SymInt(margins[d]));
    const SymInt size = wanted.empty() ? least : wanted.end()[d - rank];
    if (!expect((size > least - steps[d]) & (size < least + steps[d]))) {
      fail<ShapeError>("output_size {} does not pool to the input {}.", wanted, x.sizes());
    }
    sizes.push_back(size);
  }
  return sizes;
}

}  // namespace

Tensor max_unpool1d(const Tensor& x, const Tensor& indices, const Dims& kernel, const Dims& stride,
                    const Dims& padding, const Shape& output_size) {
  const Shape sizes = joined(unpooled_sizes(x, 1, kernel, stride, padding, output_size), {1});
  return squeeze(call_aten("max_unpool2d", {unsqueeze(x, -1), unsqueeze(indices, -1), sizes})[0],
                 -1);
}

Tensor max_unpool2d(const Tensor& x, const Tensor& indices, const Dims& kernel, const Dims& stride,
                    const Dims& padding, const Shape& output_size) {
  const Shape sizes = unpooled_sizes(x, 2, kernel, stride, padding, output_size);
  return call_aten("max_unpool2d", {x, indices, sizes})[0];
}

Tensor max_unpool3d(const Tensor& x, const Tensor& indices, const Dims& kernel, const Dims& stride,
                    const Dims& padding, const Shape& output_size) {
  const Shape sizes = unpooled_sizes(x, 3, kernel, stride, padding, output_size);
  return call_aten("max_unpool3d", {x, indices, sizes, stride, padding})[0];
}

void detail::register_unpooling(Registry& registry) {
  Catalog catalog(registry);
  catalog.add("aten::max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor",
              [](const Tensor& x, const Tensor& indices, const Shape& sizes) {
                return unpooled(x, indices, sizes, 2);
              },
              {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] stride, "
      "int[3] padding) -> Tensor",
      [](const Tensor& x, const Tensor& indices, const Shape& sizes, const Dims&, const Dims&) {
        return unpooled(x, indices, sizes, 3);
      },
      {.autocast = CastPolicy::Widen});
}

}  // namespace taper

// Rearrangements of [batch, channels, height, width].

#include "taper/ops/catalog.h"
#include "taper/ops/nn/spatial.h"

namespace taper::detail::by_name {
namespace {

/// Replaces the last three dimensions by five of the sizes `parts`, orders those, and merges them
/// into three again.
Tensor regrouped(const Tensor& x, const Shape& parts, const Dims& order, const Shape& merged) {
  const int64_t first = x.dim() - 3;
  const Shape batch = sizes_between(x, 0, first);
  Dims dims = dim_range(0, first);
  for (const int64_t dim : order) dims.push_back(first + dim);
  const Tensor moved = fresh(permute(reshape(x, joined(batch, parts)), dims));
  return contiguous(view(moved, joined(batch, merged)), nearest_format(x));
}

SymInt part_of(const Tensor& x, int64_t dim, const SymInt& parts) {
  if (!expect(parts > 0) || !expect(x.size(dim) % parts == 0)) {
    fail<ShapeError>("dimension {} of {} does not split into {} parts.", dim, x.sizes(), parts);
  }
  return x.size(dim) / parts;
}

Tensor pixel_shuffle(const Tensor& x, const SymInt& factor) {
  check_rank(x, "the input", 3);
  const SymInt channels = part_of(x, -3, factor * factor);
  return regrouped(x, {channels, factor, factor, x.size(-2), x.size(-1)}, {0, 3, 1, 4, 2},
                   {channels, x.size(-2) * factor, x.size(-1) * factor});
}

Tensor pixel_unshuffle(const Tensor& x, const SymInt& factor) {
  check_rank(x, "the input", 3);
  const SymInt height = part_of(x, -2, factor);
  const SymInt width = part_of(x, -1, factor);
  return regrouped(x, {x.size(-3), height, factor, width, factor}, {0, 2, 4, 1, 3},
                   {x.size(-3) * factor * factor, height, width});
}

Tensor channel_shuffle(const Tensor& x, const SymInt& groups) {
  check_rank(x, "the input", 3);
  const Tensor moved = fresh(transpose(unflatten(x, 1, {groups, part_of(x, 1, groups)}), 1, 2));
  return contiguous(view(moved, x.sizes()), nearest_format(x));
}

struct Patches {
  Shape kernel;
  Sliding sliding;

  Patches(const Dims& kernel_size, const Dims& dilation, const Dims& padding, const Dims& stride) {
    for (const int64_t size : per_dimension(kernel_size, 2, "kernel_size", 1))
      kernel.push_back(size);
    sliding.stride = per_dimension(stride, 2, "stride", 1);
    sliding.before = sliding.after = per_dimension(padding, 2, "padding", 0);
    sliding.dilation = per_dimension(dilation, 2, "dilation", 1);
  }

  /// Exchanges the last two dimensions with the two before them.
  static Tensor exchanged(const Tensor& x) { return transpose(transpose(x, -1, -3), -2, -4); }
};

Tensor im2col(const Tensor& x, const Dims& kernel_size, const Dims& dilation, const Dims& padding,
              const Dims& stride) {
  check_spatial(x, 2);
  const Patches patches(kernel_size, dilation, padding, stride);
  patches.sliding.places(spatial_sizes(x, 2), patches.kernel);
  const Tensor columns = fresh(Patches::exchanged(patches.sliding.windows(x, patches.kernel, 0)));
  return flatten(flatten(columns, -2), -4, -2);
}

Tensor col2im(const Tensor& x, const Shape& output_size, const Dims& kernel_size,
              const Dims& dilation, const Dims& padding, const Dims& stride) {
  check_rank(x, "the input", 2, 3);
  if (output_size.size() != 2) fail<ValueError>("output_size {} must be two sizes.", output_size);
  const Patches patches(kernel_size, dilation, padding, stride);
  const Shape blocks = joined({part_of(x, -2, numel(patches.kernel))}, patches.kernel);
  const Tensor columns = unflatten(unflatten(widen(x), -2, blocks), -1,
                                   patches.sliding.places(output_size, patches.kernel));
  return converted(patches.sliding.add_windows(Patches::exchanged(columns), output_size), x.dtype(),
                   true, MemoryFormat::Contiguous);
}

}  // namespace

void add_images(Catalog& catalog) {
  catalog.add("aten::pixel_shuffle(Tensor self, int upscale_factor) -> Tensor", pixel_shuffle);
  catalog.add("aten::pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor",
              pixel_unshuffle);
  // No synonym, since autocast widens only the other name.
  catalog.add("aten::_adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor",
              adaptive_avg_pool3d);
  catalog.add("aten::channel_shuffle(Tensor self, SymInt groups) -> Tensor", channel_shuffle);
  catalog.add(
      "aten::im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, "
      "int[2] stride) -> Tensor",
      im2col);
  catalog.add(
      "aten::col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, "
      "int[2] padding, int[2] stride) -> Tensor",
      col2im);
}

}  // namespace taper::detail::by_name

// Exchanges among the channels and pixels of [batch, channels, height, width].

#include "taper/ops/catalog.h"
#include "taper/ops/nn/spatial.h"

namespace taper {
using namespace detail;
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

}  // namespace

void detail::register_pixel_shuffle(Registry& registry) {
  Catalog catalog(registry);
  catalog.add("aten::pixel_shuffle(Tensor self, int upscale_factor) -> Tensor", pixel_shuffle);
  catalog.add("aten::pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor",
              pixel_unshuffle);
  catalog.add("aten::channel_shuffle(Tensor self, SymInt groups) -> Tensor", channel_shuffle);
}

}  // namespace taper

// Images at the positions that a grid gives.

#include "taper/ops/catalog.h"
#include "taper/ops/nn/interpolation.h"
#include "taper/ops/nn/spatial.h"

namespace taper {
using namespace detail;
using namespace interpolation;
namespace {

/// What a grid finds outside the image.
enum class Outside : uint8_t { Zeros, Border, Reflection };

Tensor brought_inside(Tensor coordinate, const SymInt& size, Outside outside, bool align_corners) {
  if (outside == Outside::Zeros) return coordinate;
  if (outside == Outside::Reflection) {
    const double edge = align_corners ? 0 : -0.5;
    const SymInt length = align_corners ? max(size - 1, 1) : size;
    // Folding is exact, so that no coordinate moves across a pixel's edge.
    const Tensor in_period = fmod(abs(coordinate - edge), 2 * length);
    coordinate = edge + where(in_period < length, in_period, (2 * length) - in_period);
  }
  return clamp(coordinate, 0, size - 1);
}

/// A tap of the whole image: a row-major position, if it is inside.
struct Corner {
  Tensor position;
  Tensor is_inside;
  Tensor weight;
};

std::vector<Tap> grid_taps(const Tensor& normalized, const SymInt& size, Filter filter,
                           Outside outside, bool align_corners) {
  const Tensor coordinate =
      align_corners ? (normalized + 1) / 2 * (size - 1) : (((normalized + 1) * size) - 1) / 2;
  if (filter == Filter::Cubic) {
    std::vector<Tap> taps = taps_around(coordinate, filter);
    for (Tap& tap : taps)
      tap.coordinate = brought_inside(tap.coordinate, size, outside, align_corners);
    return taps;
  }
  const Tensor inside = brought_inside(coordinate, size, outside, align_corners);
  if (filter == Filter::Linear) return taps_around(inside, filter);
  return {{round(detach(inside)), flat_in(inside, 1)}};
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, Filter filter, Outside outside,
                   bool align_corners) {
  check_floating(x);
  check_same_dtype(x, "the input", grid, "the grid");
  check_rank(x, "the input", 4, 5);
  const int64_t rank = x.dim() - 2;
  check_spatial(x, rank);
  if (grid.dim() != x.dim() || !expect((grid.size(0) == x.size(0)) & (grid.size(-1) == rank))) {
    fail<ShapeError>("the grid {} must be [batch, places..., {}] for the input {}.", grid.sizes(),
                     rank, x.sizes());
  }
  if (filter > Filter::Cubic || outside > Outside::Reflection) {
    fail<ValueError>("interpolation_mode and padding_mode must each be 0, 1 or 2.");
  }
  const Tensor points = unsqueeze(flatten(widen(grid), 1, rank), 1);
  std::vector<Corner> corners = {{scalar_tensor(0), scalar_tensor(true), scalar_tensor(1)}};
  for (int64_t d = 0; d < rank; ++d) {
    const SymInt size = x.size(2 + d);
    std::vector<Corner> more;
    for (const auto& [coordinate, weight] :
         grid_taps(select(points, -1, rank - 1 - d), size, filter, outside, align_corners)) {
      const Tensor is_inside = (coordinate >= 0) & (coordinate < size);
      const Tensor position = to(where(is_inside, coordinate, 0), DType::Int64);
      for (const Corner& corner : corners) {
        more.push_back({(corner.position * size) + position, corner.is_inside & is_inside,
                        corner.weight * weight});
      }
    }
    corners = std::move(more);
  }
  const Tensor pixels = flatten(widen(x), 2);
  Tensor total;
  for (const auto& [position, is_inside, weight] : corners) {
    const Tensor term =
        where(is_inside, gather(pixels, 2, expand_dim(position, 1, x.size(1))), 0) * weight;
    total = total.defined() ? total + term : term;
  }
  return unflatten(contiguous(to(total, x.dtype())), 2, sizes_between(grid, 1, rank + 1));
}

Tensor affine_grid(const Tensor& theta, const Shape& sizes, bool align_corners) {
  const int64_t rank = std::ssize(sizes) - 2;
  if (rank < 2 || rank > 3 || !expect_equal(theta.sizes(), {sizes[0], rank, rank + 1})) {
    fail<ShapeError>("theta {} does not map the positions of images {}.", theta.sizes(), sizes);
  }
  check_floating(theta);
  const Tensor maps =
      reshape(widen(theta), joined(joined({sizes[0]}, Shape(rank, 1)), {rank, rank + 1}));
  Tensor grid = select(maps, -1, rank);
  for (int64_t d = 0; d < rank; ++d) {
    const SymInt& size = sizes[rank + 1 - d];
    const Tensor line =
        ((2 * arange(size, maps.dtype())) + 1 - size) / (align_corners ? max(size - 1, 1) : size);
    grid = grid + (select(maps, -1, d) * view(line, joined({size}, Shape(d + 1, 1))));
  }
  return contiguous(to(grid, theta.dtype()));
}

}  // namespace

void detail::register_grid_sampler(Registry& registry) {
  Catalog catalog(registry);
  catalog.add(
      "aten::grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, "
      "bool align_corners) -> Tensor",
      grid_sample, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor",
      affine_grid, {.autocast = CastPolicy::Narrow});
}

}  // namespace taper

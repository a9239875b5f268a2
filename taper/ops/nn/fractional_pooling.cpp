#include "taper/ops/nn/fractional_pooling.h"

#include "taper/ops/catalog.h"
#include "taper/ops/named_call.h"
#include "taper/ops/nn/spatial.h"

namespace taper {
using namespace detail;
namespace {

/// Where each of `count` windows starts, along a new last dimension. The last one is at `room`.
Tensor fractional_starts(const Tensor& fractions, const SymInt& room, int64_t count) {
  const Tensor shift = unsqueeze(fractions, -1);
  const Tensor step = scalar_tensor(room, shift.dtype()) / std::max<int64_t>(count - 1, 1);
  const Tensor windows = arange(count);
  const Tensor starts = to((windows + shift) * step, DType::Int64) - to(shift * step, DType::Int64);
  return where(windows == count - 1, room, clamp(starts, 0, room));
}

template <int rank>
Tensors fractional_pool(const Tensor& x, const Dims& kernel_size, const Dims& output_size,
                        const Tensor& samples) {
  check_spatial(x, rank);
  check_floating(x);
  check_floating(samples, "random_samples");
  const Dims kernel = per_dimension(kernel_size, rank, "kernel_size", 1);
  const Dims counts = per_dimension(output_size, rank, "output_size", 1);
  const Tensor images = with_rank(x, rank + 2);
  if (samples.dim() != 3 ||
      !expect((samples.size(0) >= images.size(0)) & (samples.size(1) == images.size(1)) &
              (samples.size(2) == rank))) {
    fail<ShapeError>("random_samples {} must be [batch, channels, {}].", samples.sizes(), rank);
  }
  const Tensor fractions = narrow(widen(detach(samples)), 0, 0, images.size(0));
  const Shape planes = sizes_between(images, 0, 2);

  // [batch, channels, windows..., kernel...] of row-major positions.
  Tensor positions = scalar_tensor(0);
  for (int64_t d = 0; d < rank; ++d) {
    const SymInt size = images.size(2 + d);
    if (!expect(size - kernel[d] >= counts[d] - 1)) {
      fail<ShapeError>("{} windows of {} do not fit into {} elements.", counts[d], kernel[d], size);
    }
    Shape along_windows(2 * size_t{rank}, 1);
    along_windows[d] = counts[d];
    Shape along_kernel(rank - d, 1);
    along_kernel[0] = kernel[d];
    // For two dimensions, PyTorch gives the first fraction to the width.
    const Tensor starts =
        fractional_starts(select(fractions, 2, rank == 2 ? 1 - d : d), size - kernel[d], counts[d]);
    positions = (positions * size) + reshape(starts, joined(planes, along_windows)) +
                view(arange(kernel[d]), along_kernel);
  }
  const Tensor pixels = flatten(images, 2);
  const auto at = [&](const Tensor& places) {
    return reshape(gather(pixels, 2, flatten(places, 2)), places.sizes());
  };
  const Tensor chosen =
      position_of_largest(detach(at(positions)), positions, dim_range(-rank, 0), pixels.size(2));
  if (x.dim() == images.dim()) return {at(chosen), chosen};
  return {squeeze(at(chosen), 0), squeeze(chosen, 0)};
}

Tensor call_fractional_pool(int64_t rank, const Tensor& x, const Dims& kernel_size,
                            const Dims& output_size, Tensor samples) {
  if (!samples.defined()) {
    const DefaultDevice device(x.device());
    samples = rand(joined(sizes_between(with_rank(x, rank + 2), 0, 2), {rank}), floating_dtype(x));
  }
  return call_aten(fmt::format("fractional_max_pool{}d", rank),
                   {x, kernel_size, output_size, samples})[0];
}

}  // namespace

Tensor fractional_max_pool2d(const Tensor& x, const Dims& kernel_size, const Dims& output_size,
                             const Tensor& random_samples) {
  return call_fractional_pool(2, x, kernel_size, output_size, random_samples);
}

Tensor fractional_max_pool3d(const Tensor& x, const Dims& kernel_size, const Dims& output_size,
                             const Tensor& random_samples) {
  return call_fractional_pool(3, x, kernel_size, output_size, random_samples);
}

void detail::register_fractional_pooling(Registry& registry) {
  for (const int rank : {2, 3}) {
    Catalog(registry).add(
        fmt::format("aten::fractional_max_pool{0}d(Tensor self, int[{0}] kernel_size, "
                    "int[{0}] output_size, Tensor random_samples) -> (Tensor, Tensor)",
                    rank),
        rank == 2 ? fractional_pool<2> : fractional_pool<3>, {.autocast = CastPolicy::Widen});
  }
}

}  // namespace taper

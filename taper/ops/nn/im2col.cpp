// The patches of images as columns, and back: PyTorch's `unfold` and `fold`.

#include "taper/ops/catalog.h"
#include "taper/ops/nn/spatial.h"

namespace taper {
using namespace detail;
namespace {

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

void detail::register_im2col(Registry& registry) {
  Catalog catalog(registry);
  catalog.add(
      "aten::im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, "
      "int[2] stride) -> Tensor",
      im2col);
  catalog.add(
      "aten::col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, "
      "int[2] padding, int[2] stride) -> Tensor",
      col2im);
}

}  // namespace taper

// What a gradient scaler does to the gradients.

#include "taper/ops/amp.h"

#include "taper/ops/composite.h"

namespace taper {
using namespace detail;
namespace {

void check_flag(const Tensor& flag, std::string_view name) {
  if (flag.dtype() != DType::Float32)
    fail<DTypeError>("{} must be a float tensor, but is {}.", name, flag.dtype());
  if (!expect(flag.numel() == 1))
    fail<ShapeError>("{} must be a 1-element tensor, but has sizes {}.", name, flag.sizes());
}

struct CheckAndUnscale {
  static constexpr std::string_view schema =
      "aten::_amp_foreach_non_finite_check_and_unscale_(Tensor(a!)[] self, Tensor(b!) found_inf, "
      "Tensor inv_scale) -> ()";

  static void body(const Tensors& grads, const Tensor& found_inf, const Tensor& inv_scale) {
    check_flag(found_inf, "found_inf");
    check_flag(inv_scale, "inv_scale");
    for (const Tensor& grad : grads) check_floating(grad, "a gradient");
    const Tensor factor = reshape(inv_scale, {});
    Tensor is_finite = scalar_tensor(true);
    for (const Tensor& grad : grads) {
      is_finite = is_finite & all(isfinite(grad));
      mul_(grad, factor);
    }
    copy_(found_inf, where(is_finite, found_inf, 1));
  }
};

}  // namespace

void detail::check_and_unscale_(const Tensors& grads, const Tensor& found_inf,
                                const Tensor& inv_scale) {
  call<CheckAndUnscale>(grads, found_inf, inv_scale);
}

void detail::register_amp(Registry& registry) { registry.add<CheckAndUnscale>(); }

}  // namespace taper

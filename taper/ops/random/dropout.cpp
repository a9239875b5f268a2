// Dropout of elements and of channels.

#include <cmath>
#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

struct Dropout {
  static constexpr std::string_view schema =
      "aten::dropout(Tensor input, float p, bool train) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Dropout};

  static Tensor body(const Tensor& x, double p, bool training) {
    if (!(p >= 0 && p <= 1)) fail<ValueError>("the probability {} is outside [0, 1].", p);
    if (!training || p == 0) return x;
    check_floating(x);
    const Tensor kept = rand(x.sizes()) >= p;
    return x * kept * (p == 1 ? 0 : 1 / (1 - p));
  }
};

Tensors native_dropout(const Tensor& x, double p, std::optional<bool> train) {
  if (!(p >= 0 && p <= 1)) fail<ValueError>("the probability {} is outside [0, 1].", p);
  if (!train.value_or(true)) return {clone(x), ones_like(x, DType::Bool)};
  check_floating(x);
  const Tensor kept = rand(x.sizes()) >= p;
  return {x * kept * (p == 1 ? 0 : 1 / (1 - p)), kept};
}

/// The sizes of a mask that drops whole channels.
Shape channel_mask_sizes(const Tensor& x) {
  check_rank(x, "the input", 2);
  return joined(sizes_between(x, 0, 2), Shape(x.dim() - 2, 1));
}

Tensor feature_dropout(const Tensor& x, double p, bool train) {
  if (!train || p == 0) return dropout(x, p, train);
  return x * dropout(ones(channel_mask_sizes(x), x.dtype()), p, train);
}

/// Drops to the lower limit of SELU, and then restores a mean of 0 and a variance of 1.
template <bool drops_channels>
Tensor alpha_dropout(const Tensor& x, double p, bool train) {
  if (!train || !(p > 0 && p < 1)) return dropout(x, p, train);
  check_floating(x);
  constexpr double limit = -1.7580993408473766;
  const Tensor kept = rand(drops_channels ? channel_mask_sizes(x) : x.sizes(), DType::Float32) >= p;
  const double scale = 1 / std::sqrt((1 - p) * (1 + (p * limit * limit)));
  return to((where(kept, widen(x), limit) - (p * limit)) * scale, x.dtype());
}

}  // namespace

Tensor dropout(const Tensor& x, double p, bool training) { return call<Dropout>(x, p, training); }

const Tensor& dropout_(const Tensor& x, double p, bool training) {
  return call_in_place<Dropout>(x, p, training);
}

void detail::register_dropout(Registry& registry) {
  registry.add_with_in_place<Dropout>();

  Catalog catalog(registry);
  catalog.add("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)",
              native_dropout);
  catalog.add("aten::feature_dropout(Tensor input, float p, bool train) -> Tensor", feature_dropout,
              InPlace::Too);
  catalog.add("aten::alpha_dropout(Tensor input, float p, bool train) -> Tensor",
              alpha_dropout<false>, InPlace::Too);
  catalog.add("aten::feature_alpha_dropout(Tensor input, float p, bool train) -> Tensor",
              alpha_dropout<true>, InPlace::Too);
}

}  // namespace taper

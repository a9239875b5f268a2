// The functions of complex numbers, as they act on real ones.

#include <numbers>
#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;

void detail::register_complex(Registry& registry) {
  Catalog catalog(registry);
  catalog.add("aten::angle(Tensor self) -> Tensor", [](const Tensor& x) {
    return where(isnan(x), x, to(x < 0, floating_dtype(x)) * std::numbers::pi);
  });
  catalog.add("aten::isreal(Tensor self) -> Tensor",
              [](const Tensor& x) { return ones_like(x, DType::Bool); });
  // No tensor is complex, so these do nothing.
  const auto unchanged = [](const Tensor& x) { return x; };
  catalog.add("aten::conj_physical(Tensor(a) self) -> Tensor(a)", unchanged, InPlace::Too);
  for (const std::string_view name : {"conj", "real", "resolve_conj", "resolve_neg"}) {
    catalog.add(fmt::format("aten::{}(Tensor(a) self) -> Tensor(a)", name), unchanged);
  }
}

}  // namespace taper

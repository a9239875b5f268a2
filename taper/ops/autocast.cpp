#include "taper/ops/autocast.h"

#include "taper/core/base/fail.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/operator.h"
#include "taper/ops/view/copy.h"

namespace taper {
namespace detail {
namespace {

class Autocaster final : public Interceptor {
 public:
  explicit Autocaster(DType narrow) : narrow(narrow) {}

  bool keeps(const Operator& /*op*/, Arguments /*arguments*/) const override { return true; }

  Results intercept(const Operator& op, Arguments arguments) override {
    const OperatorTraits& traits = op.traits;
    const CastPolicy policy =
        traits.choose_autocast != nullptr ? traits.choose_autocast(arguments) : traits.autocast;
    if (policy == CastPolicy::Keep) return redispatch(Slot::Autocast, op, arguments);
    if (policy == CastPolicy::Enter) return op.body(arguments);
    DType dtype = policy == CastPolicy::Widen ? DType::Float32 : narrow;
    for_each_tensor(arguments, [&](const Tensor& x) {
      if (policy == CastPolicy::Promote && x.dtype() == DType::Float32) dtype = DType::Float32;
    });
    return redispatch(Slot::Autocast, op, map_tensors(arguments, [&](const Tensor& x) {
                        const bool is_cast = is_floating(x.dtype()) && x.dtype() != DType::Float64;
                        return is_cast ? to(x, dtype) : x;
                      }));
  }

  DType narrow;
};

void set_autocast(std::optional<DType> dtype) {
  static Autocaster to_bfloat16(DType::BFloat16);
  static Autocaster to_float16(DType::Float16);
  dispatch_state().autocast = !dtype                    ? nullptr
                              : dtype == DType::Float16 ? &to_float16
                                                        : &to_bfloat16;
}

}  // namespace
}  // namespace detail

Autocast::Autocast(std::optional<DType> dtype) : previous_(autocast_dtype()) {
  if (dtype && dtype != DType::BFloat16 && dtype != DType::Float16)
    detail::fail<DTypeError>("autocast: the dtype is {}, but must be bfloat16 or float16.", *dtype);
  detail::set_autocast(dtype);
}

Autocast::~Autocast() { detail::set_autocast(previous_); }

std::optional<DType> autocast_dtype() {
  const auto* caster = static_cast<const detail::Autocaster*>(detail::dispatch_state().autocast);
  return caster != nullptr ? std::optional(caster->narrow) : std::nullopt;
}

}  // namespace taper

#include "taper/subclasses/int8.h"

#include "taper/core/base/fail.h"
#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/nn/state_dict.h"
#include "taper/ops/ops.h"

namespace taper {
namespace detail {
namespace {

constexpr int largest_level = 127;

bool is_quantized(const Tensor& x) { return wrapper_of(x) == int8_subclass(); }

/// In float32 at least, as sums and quotients need.
Tensor at_least_float32(const Tensor& x) {
  return x.dtype() == DType::Float64 ? x : x.to(DType::Float32);
}

/// The int8 values and their scales, of which each serves all elements along `within_channel`.
std::pair<Tensor, Tensor> encode_int8(const Tensor& weight, const Dims& within_channel,
                                      DType dtype) {
  const Tensor source = weight.detach();
  const Tensor wide = at_least_float32(is_quantized(source) ? dequantize_int8(source) : source);
  // No dimensions would mean all of them.
  const Tensor peaks =
      within_channel.empty() ? abs(wide) : amax(abs(wide), within_channel, KeepDim::Yes);
  check(item(all(isfinite(peaks))).to_bool(), "quantize_int8: the weight has a NaN or an infinity");

  // Dividing by the scales as they are kept makes up for their rounding.
  const Tensor scales = (peaks / largest_level).to(dtype);
  const Tensor levels = round(wide / where(scales > 0, scales, 1));
  return {clamp(levels, -largest_level, largest_level).to(DType::Int8), scales};
}

/// Each scale once.
Tensor unexpanded(Tensor scales) {
  for (int64_t d = 0; d < scales.dim(); ++d) {
    if (scales.stride(d) == 0) scales = scales.slice(d, 0, 1);
  }
  return scales;
}

/// The scales are expanded to the sizes of the values, so that every view applies to both.
class Int8Weight final : public WrapperSubclass, public Reloadable {
 public:
  std::string name() const override { return "Int8Weight"; }
  std::vector<std::string> inner_names() const override { return {"values", "scales"}; }

  std::optional<Tensors> dispatch(const OperatorCall& call) const override {
    const Operator& op = call.op();
    if (op.traits.kind == OpKind::Write || op.traits.kind == OpKind::GrowStorage) return {};
    if (call.is_view()) return view_of(call);
    if (&op == &convert_operator() && is_floating(call.result_type().dtype)) return copy_of(call);

    const OperatorCall plain =
        call.map([](const Tensor& x) { return is_quantized(x) ? dequantize_int8(x) : x; });
    if (&op != &matmul_operator()) return plain.run();
    const auto a = plain.get<Tensor>("a");
    if (!a.size(-2).is_constant() || a.size(-2) != 1) return plain.run();
    // One row is bound by memory. As a sum it fuses with the conversion, and reads only bytes.
    const Tensor terms = at_least_float32(a.transpose(-2, -1)) * plain.get<Tensor>("b");
    return Tensors{terms.sum(-2, KeepDim::Yes).to(a.dtype())};
  }

  Tensor plain_values(const Tensor& x) const override { return dequantize_int8(x); }
  Tensor traced_tangent(const Tensor& output) const override { return dequantize_int8(output); }

  std::function<void()> prepare_load(const Tensor& target, const Tensor& source) const override {
    const Tensors inner = inner_tensors(target);
    const Tensor scales = unexpanded(inner[1]);
    const auto stored = [](const Tensor& x) {
      return x.impl().storage->bytes / itemsize(x.dtype());
    };
    if (target.numel() * stored(scales) != scales.numel() * stored(inner[0])) {
      fail<ValueError>(
          "cannot load into a part of an int8 weight that shares its scales with the rest. Load "
          "the weights first, and quantize them afterwards");
    }
    Dims within_channel;
    for (int64_t d = 0; d < scales.dim(); ++d) {
      if (scales.size(d) != target.size(d)) within_channel.push_back(d);
    }
    const auto encoded = encode_int8(source, within_channel, target.dtype());
    return [=] {
      inner[0].copy_(encoded.first);
      scales.copy_(encoded.second);
      ++target.impl().storage->version;
    };
  }

 private:
  std::optional<Tensors> view_of(const OperatorCall& call) const {
    const Tensor x = call.tensors().front();
    const OuterType type = call.result_type();
    if (call.op().addresses_storage || type.dtype != x.dtype()) return {};
    Tensors inner = inner_tensors(x);
    try {
      for (Tensor& part : inner) part = call.map([&](const Tensor&) { return part; }).run().front();
    } catch (const ShapeError&) {
      return {};  // It merges elements that have different scales.
    }
    return Tensors{wrap(shared_from_this(), inner, type)};
  }

  Tensors copy_of(const OperatorCall& call) const {
    const OuterType type = call.result_type();
    const Tensors inner = inner_tensors(call.tensors().front());
    const Tensor scales = unexpanded(inner[1]);
    const Tensor values = call.with("self", inner[0]).with("dtype", DType::Int8).run().front();
    return {wrap(shared_from_this(), {values, scales.to(type.dtype).expand(type.sizes)}, type)};
  }
};

}  // namespace

const std::shared_ptr<const WrapperSubclass>& int8_subclass() {
  static const std::shared_ptr<const WrapperSubclass> subclass = std::make_shared<Int8Weight>();
  return subclass;
}

}  // namespace detail

Tensor quantize_int8(const Tensor& weight) {
  using detail::fail;
  if (!is_floating(weight.dtype()))
    fail<DTypeError>("quantize_int8: takes a floating weight, not {}", weight.dtype());
  if (weight.dim() < 2 || weight.numel() == 0) {
    fail<ShapeError>("quantize_int8: the weight {} must have elements, and at least 2 dimensions",
                     weight.sizes());
  }
  Dims within_channel;
  for (int64_t d = 1; d < weight.dim(); ++d) within_channel.push_back(d);
  const auto [values, scales] = detail::encode_int8(weight, within_channel, weight.dtype());
  return wrap(detail::int8_subclass(), {values, scales.expand(values.sizes())},
              {weight.dtype(), values.sizes(), values.strides()});
}

Tensor dequantize_int8(const Tensor& x) {
  if (!detail::is_quantized(x))
    detail::fail<ValueError>("dequantize_int8: the tensor with sizes {} is not quantized",
                             x.sizes());
  const Tensors inner = inner_tensors(x);
  return inner[0] * inner[1];
}

}  // namespace taper

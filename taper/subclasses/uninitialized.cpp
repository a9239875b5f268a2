#include "taper/subclasses/uninitialized.h"

#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/subclass.h"
#include "taper/ops/ops.h"

namespace taper::nn {
namespace {

using detail::fail;

class Uninitialized final : public FunctionOverride {
 public:
  std::string name() const override { return "Uninitialized"; }
  bool accepts(const Subclass& /*other*/) const override { return true; }

  Tensors intercept(const OperatorCall& call) const override {
    if (call.op().traits.keeps_values) return call.run();
    fail<ValueError>(
        "cannot compute with an uninitialized parameter. Call its lazy layer once first, so that "
        "it learns its sizes.");
  }
};

Tensor optional_bias(bool is_wanted, DType dtype) {
  return is_wanted ? uninitialized_parameter(dtype) : Tensor();
}

/// Whether the layer has yet to learn its sizes, which it then may.
bool needs_sizes(const Tensor& weight, const Tensor& bias) {
  if (!is_uninitialized(weight) && !(bias.defined() && is_uninitialized(bias))) return false;
  detail::refuse_while_tracing("giving sizes to a lazy layer's uninitialized parameters");
  return true;
}

/// Fills those that are still uninitialized from an ordinary layer's.
template <class Model>
void take_parameters(const Tensor& weight, const Tensor& bias, const Model& model) {
  if (is_uninitialized(weight)) weight.set_data(model.weight);
  if (bias.defined() && is_uninitialized(bias)) bias.set_data(model.bias);
}

}  // namespace

Tensor uninitialized_parameter(DType dtype) {
  return with_override(empty({0}, dtype), std::make_shared<Uninitialized>());
}

bool is_uninitialized(const Tensor& x) { return subclass_of<Uninitialized>(x) != nullptr; }

LazyLinear::LazyLinear(int64_t out_features, const LinearOptions& options)
    : weight(register_parameter("weight", uninitialized_parameter(options.dtype))),
      bias(register_parameter("bias", optional_bias(options.bias, options.dtype))),
      out_features_(out_features) {}

Tensor LazyLinear::operator()(const Tensor& x) const {
  if (needs_sizes(weight, bias)) {
    const LinearOptions options{.bias = bias->defined(), .dtype = weight->dtype()};
    take_parameters(weight, bias, Linear(x.size(-1).value(), out_features_, options));
  }
  return linear(x, weight, bias);
}

template <int rank>
LazyConv<rank>::LazyConv(int64_t out_channels, Dims kernel_size, const ConvOptions& options)
    : weight(register_parameter("weight", uninitialized_parameter(options.dtype))),
      bias(register_parameter("bias", optional_bias(options.bias, options.dtype))),
      out_channels_(out_channels),
      kernel_size_(std::move(kernel_size)),
      options_(options) {}

template <int rank>
Tensor LazyConv<rank>::operator()(const Tensor& x) const {
  if (needs_sizes(weight, bias)) {
    if (x.dim() != rank + 1 && x.dim() != rank + 2) {
      fail<ShapeError>("LazyConv{}d: the input {} must have {} or {} dimensions", rank, x.sizes(),
                       rank + 1, rank + 2);
    }
    ConvOptions options = options_;
    options.bias = bias->defined();
    options.dtype = weight->dtype();
    const int64_t in_channels = x.size(-rank - 1).value();
    take_parameters(weight, bias, Conv<rank>(in_channels, out_channels_, kernel_size_, options));
  }
  return detail::convolve_as_layer(rank, x, weight, bias, options_);
}

template class LazyConv<1>;
template class LazyConv<2>;
template class LazyConv<3>;

}  // namespace taper::nn

#include "taper/ops/nn/channel_norm.h"

#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/nn/row_norm.h"
#include "taper/ops/nn/spatial.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"

namespace taper {
using namespace detail;
namespace {

/// Normalizes over `dims`, with a weight and a bias that broadcast. It also gives the statistics,
/// through which no gradient flows.
struct Standardize {
  static constexpr std::string_view schema =
      "prims::standardize(Tensor self, int[] dims, Tensor? weight, Tensor? bias, float eps) -> "
      "(Tensor result, Tensor mean, Tensor variance)";

  static std::array<Tensor, 3> body(const Tensor& x, const Dims& dims, const Tensor& weight,
                                    const Tensor& bias, double eps) {
    const RowNorm::Rows rows = RowNorm{.dims = dims, .eps = eps, .centers = true}.normalize(x);
    return {to(affine(rows.normalized, weight, bias), x.dtype()), rows.mean, rows.variance};
  }

  static void vjp(Tape& tape, const Tensor& x, const Dims& dims, const Tensor& weight,
                  const Tensor& bias, double eps) {
    RowNorm{.dims = dims, .eps = eps, .centers = true}.record(tape, x, weight, bias);
  }
};

void check_input(const Tensor& x) {
  check_floating(x);
  if (x.dim() < 2) fail<ShapeError>("the input {} must be [batch, channels, ...].", x.sizes());
}

void check_per_channel(const Tensor& values, std::string_view role, const Tensor& x) {
  if (!values.defined()) return;
  if (values.dim() != 1 || !expect(values.size(0) == x.size(1))) {
    fail<ShapeError>("{} {} must have one element for each of the {} channels of the input {}.",
                     role, values.sizes(), x.size(1), x.sizes());
  }
  check_parameter_dtype(values, role, x);
}

struct BatchNorm {
  static constexpr std::string_view schema =
      "aten::batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
      "Tensor? running_var, bool training, float momentum, float eps, bool cudnn_enabled) -> "
      "Tensor";

  struct Statistics {
    Tensor mean;
    Tensor variance;
  };

  static void check(const Tensor& x, const Statistics& running, bool training, double eps) {
    check_per_channel(running.mean, "running_mean", x);
    check_per_channel(running.variance, "running_var", x);
    if (running.mean.defined() != running.variance.defined()) {
      fail<ValueError>("needs both running_mean and running_var, or neither.");
    }
    if (!training && !running.mean.defined()) {
      fail<ValueError>("needs running_mean and running_var unless it is training.");
    }
    if (!(training ? eps > 0 : eps >= 0)) {
      fail<ValueError>("eps is {}, but must be positive, or zero outside training.", eps);
    }
  }

  static void update(const Tensor& running, const Tensor& batch, double momentum,
                     const SymInt& count) {
    // A traced graph does not record NoGrad.
    const Tensor moved = lerp(widen(running), view(detach(batch), running.sizes()), momentum);
    // An empty batch has no statistics.
    copy_(running, always(count != 0) ? moved : where(scalar_tensor(count != 0), moved, running));
  }

  static Tensor train(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const Statistics& running, double momentum, double eps) {
    Dims dims = dim_range(1, x.dim());
    dims.front() = 0;
    const SymInt count = x.size(0) * numel(spatial_sizes(x, x.dim() - 2));
    if (!expect(count != 1, Fault::Value)) {
      fail<ValueError>(
          "training needs more than one value for each channel, but the input is {}. "
          "Use a larger batch, or eval().",
          x.sizes());
    }
    const auto [y, mean, variance] = call<Standardize>(x, dims, weight, bias, eps);
    if (running.mean.defined() && !always(count == 0)) {
      const NoGrad no_grad;
      update(running.mean, mean, momentum, count);
      update(running.variance, variance * (SymFloat(count) / SymFloat(count - 1)), momentum, count);
    }
    return y;
  }

  static Tensor evaluate(const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Statistics& running, double eps) {
    const Tensor mean = along_channels(detach(running.mean), x);
    const Tensor variance = along_channels(widen(detach(running.variance)), x);
    const Tensor scale = affine(rsqrt(variance + eps), weight, {});
    return to(affine(widen(x) - mean, scale, bias), x.dtype());
  }

  static Tensor body(const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const Tensor& running_mean, const Tensor& running_var, bool training,
                     double momentum, double eps, bool /*cudnn_enabled*/) {
    const Statistics running = {.mean = running_mean, .variance = running_var};
    check_input(x);
    check_per_channel(weight, "the weight", x);
    check_per_channel(bias, "the bias", x);
    check(x, running, training, eps);
    const Tensor input = contiguous(x, nearest_format(x));
    const Tensor scale = along_channels(weight, x);
    const Tensor shift = along_channels(bias, x);
    return training ? train(input, scale, shift, running, momentum, eps)
                    : evaluate(input, scale, shift, running, eps);
  }
};

struct GroupNorm {
  static constexpr std::string_view schema =
      "aten::group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, "
      "float eps=1e-05, bool cudnn_enabled=True) -> Tensor";

  static Tensor body(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                     double eps, bool /*cudnn_enabled*/) {
    check_input(x);
    if (groups < 1 || !expect(x.size(1) % groups == 0)) {
      fail<ShapeError>("the {} channels of the input {} do not split into {} equal groups.",
                       x.size(1), x.sizes(), groups);
    }
    check_per_channel(weight, "the weight", x);
    check_per_channel(bias, "the bias", x);
    const auto grouped = [&](const Tensor& values) {
      return values.defined() ? unflatten(values, 1 - x.dim(), {groups, x.size(1) / groups})
                              : values;
    };
    const Tensor input = grouped(contiguous(x, nearest_format(x)));
    const Tensor scale = grouped(along_channels(weight, x));
    const Tensor shift = grouped(along_channels(bias, x));
    return flatten(call<Standardize>(input, dim_range(2, input.dim()), scale, shift, eps)[0], 1, 2);
  }
};

}  // namespace

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  return call<BatchNorm>(x, weight, bias, running_mean, running_var, options.training,
                         options.momentum, options.eps, true);
}
Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  return call<GroupNorm>(x, num_groups, weight, bias, eps, true);
}

void detail::register_channel_norm(Registry& registry) {
  registry.add<Standardize, BatchNorm, GroupNorm>();
}

}  // namespace taper

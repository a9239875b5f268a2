#include "taper/ops/nn/channel_norm.h"

#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/catalog.h"
#include "taper/ops/nn/row_norm.h"
#include "taper/ops/nn/spatial.h"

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

/// [batch, groups, channels of a group, places].
Tensor in_groups(const Tensor& x, int64_t groups) {
  check_rank(x, "the input", 2);
  if (groups < 1) fail<ValueError>("there are {} groups, but must be at least 1.", groups);
  return reshape(x, {x.size(0), groups, x.size(1) / groups, numel(sizes_between(x, 2, x.dim()))});
}

Tensors native_group_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                          const SymInt& /*batch*/, const SymInt& /*channels*/,
                          const SymInt& /*places*/, int64_t groups, double eps) {
  const Tensor y = group_norm(x, groups, weight, bias, eps);
  return with_statistics(y, in_groups(x, groups), {2, 3}, eps, weight, {x.size(0), groups});
}

Tensors native_batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                          const Tensor& running_mean, const Tensor& running_var, bool training,
                          double momentum, double eps) {
  const Tensor y =
      batch_norm(x, running_mean, running_var, weight, bias, {training, momentum, eps});
  const Tensor& parameter = weight.defined() ? weight : running_mean;
  if (!training) return {y, empty({0}, parameter.dtype()), empty({0}, parameter.dtype())};
  Dims dims = dim_range(1, x.dim());
  dims.front() = 0;
  return with_statistics(y, contiguous(detach(x), nearest_format(x)), dims, eps, parameter,
                         {x.size(1)});
}

Tensors group_norm_backward(const Tensor& grad, const Tensor& x, const Tensor& row_mean,
                            const Tensor& scale, const Tensor& weight, const SymInt& /*batch*/,
                            const SymInt& /*channels*/, const SymInt& /*places*/, int64_t groups,
                            const Dims& wanted) {
  const Tensor input = in_groups(x, groups);
  const Shape sizes = {x.size(0), groups, 1, 1};
  const Tensor factors = weight.defined() ? reshape(weight, {groups, input.size(2), 1}) : weight;
  Tensors grads = norm_gradients(in_groups(grad, groups), input, reshape(row_mean, sizes),
                                 reshape(scale, sizes), factors, {2, 3}, {0, 3}, wanted);
  for (size_t i = 0; i < grads.size(); ++i) {
    if (grads[i].defined()) grads[i] = reshape(grads[i], i == 0 ? x.sizes() : Shape{x.size(1)});
  }
  return grads;
}

/// Batch normalization of one sample whose channels are those of the whole batch.
Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const Tensor& running_mean, const Tensor& running_var, bool use_input_stats,
                     double momentum, double eps, bool /*cudnn_enabled*/) {
  check_rank(x, "the input", 3);
  const BatchNormOptions options = {use_input_stats, momentum, eps};
  if (!use_input_stats) return batch_norm(x, running_mean, running_var, weight, bias, options);
  const auto for_each_sample = [&](const Tensor& values) {
    return values.defined() ? repeat(values, {x.size(0)}) : values;
  };
  const Tensor means = for_each_sample(running_mean);
  const Tensor variances = for_each_sample(running_var);
  const Tensor y = batch_norm(unsqueeze(flatten(contiguous(x), 0, 1), 0), means, variances,
                              for_each_sample(weight), for_each_sample(bias), options);
  if (means.defined()) {
    const NoGrad no_grad;
    copy_(running_mean, mean(view(means, sizes_between(x, 0, 2)), 0));
    copy_(running_var, mean(view(variances, sizes_between(x, 0, 2)), 0));
  }
  return view(y, x.sizes());
}

void add_batch_norms(Catalog& catalog) {
  const auto add = [&](std::string_view name, std::string_view rest, auto body) {
    catalog.add(fmt::format("aten::{}(Tensor input, Tensor? weight, Tensor? bias, {}", name, rest),
                body);
  };
  add("native_batch_norm",
      "Tensor? running_mean, Tensor? running_var, bool training, float momentum, float eps) "
      "-> (Tensor, Tensor, Tensor)",
      native_batch_norm);
  add("_native_batch_norm_legit",
      "Tensor(a!) running_mean, Tensor(b!) running_var, bool training, float momentum, float eps) "
      "-> (Tensor, Tensor, Tensor)",
      native_batch_norm);
  add("_native_batch_norm_legit.no_stats",
      "bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, bool training, double momentum,
         double eps) {
        return native_batch_norm(x, weight, bias, {}, {}, training, momentum, eps);
      });
  add("_native_batch_norm_legit_no_training",
      "Tensor running_mean, Tensor running_var, float momentum, float eps) "
      "-> (Tensor, Tensor, Tensor)",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& means,
         const Tensor& variances, double momentum, double eps) {
        return native_batch_norm(x, weight, bias, means, variances, false, momentum, eps);
      });
  add("_native_batch_norm_legit_functional",
      "Tensor running_mean, Tensor running_var, bool training, float momentum, float eps) "
      "-> (Tensor, Tensor, Tensor, Tensor running_mean_out, Tensor running_var_out)",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& old_means,
         const Tensor& old_variances, bool training, double momentum, double eps) {
        const Tensor means = clone(detach(old_means));
        const Tensor variances = clone(detach(old_variances));
        Tensors results =
            native_batch_norm(x, weight, bias, means, variances, training, momentum, eps);
        results.insert(results.end(), {means, variances});
        return results;
      });
  add("instance_norm",
      "Tensor? running_mean, Tensor? running_var, bool use_input_stats, float momentum, float eps, "
      "bool cudnn_enabled) -> Tensor",
      instance_norm);
}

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

  Catalog catalog(registry);
  catalog.add(
      "aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, "
      "SymInt HxW, int group, float eps) -> (Tensor, Tensor, Tensor)",
      native_group_norm);
  catalog.add(
      "aten::native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, "
      "Tensor? weight, SymInt N, SymInt C, SymInt HxW, int group, bool[3] output_mask) "
      "-> (Tensor, Tensor, Tensor)",
      group_norm_backward);
  add_batch_norms(catalog);
}

}  // namespace taper

// The normalizations as Core ATen has them, which also give their statistics, and a few others.
//
// Each computes the statistics again beside the plain operator. A compiler merges the two.

#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/catalog.h"
#include "taper/ops/nn/row_norm.h"
#include "taper/ops/nn/spatial.h"

namespace taper::detail::by_name {
namespace {

/// `y`, then the mean and the inverse deviation of `x` over `dims`. As in PyTorch, only those of a
/// group normalization have a gradient: the other callers detach `x`.
Tensors with_statistics(const Tensor& y, const Tensor& x, const Dims& dims, double eps,
                        const Tensor& weight, const Shape& sizes) {
  const RowNorm::Rows rows = RowNorm{.dims = dims, .eps = eps, .centers = true}.normalize(x);
  const DType dtype = weight.defined() ? weight.dtype() : x.dtype();
  return {y, reshape(to(rows.mean, dtype), sizes), reshape(to(rows.scale, dtype), sizes)};
}

Tensors native_layer_norm(const Tensor& x, const Shape& shape, const Tensor& weight,
                          const Tensor& bias, double eps) {
  const Tensor y = layer_norm(x, shape, weight, bias, eps);
  const int64_t first = x.dim() - std::ssize(shape);
  return with_statistics(y, contiguous(detach(x)), dim_range(first, x.dim()), eps, weight,
                         joined(sizes_between(x, 0, first), Shape(shape.size(), 1)));
}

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

/// The gradients of the input, weight and bias that `wanted` asks for. The statistics and the
/// weight broadcast against `x`; the rows run along `dims`, and the parameters along all but
/// `rest`.
Tensors norm_gradients(const Tensor& grad, const Tensor& x, const Tensor& row_mean,
                       const Tensor& scale, const Tensor& weight, const Dims& dims,
                       const Dims& rest, const Dims& wanted) {
  if (wanted.size() != 3) fail<ValueError>("output_mask must have three flags.");
  const Tensor wide = widen(grad);
  const Tensor normalized = (widen(x) - row_mean) * scale;
  const auto of_parameter = [&](const Tensor& terms) {
    return converted(rest.empty() ? terms : sum(terms, rest),
                     weight.defined() ? weight.dtype() : x.dtype(), true, {});
  };
  Tensors grads(3);
  if (wanted[0] != 0) {
    const Tensor inner = affine(wide, weight, {});
    const Tensor along = normalized * mean(inner * normalized, dims, KeepDim::Yes);
    grads[0] = to((inner - mean(inner, dims, KeepDim::Yes) - along) * scale, x.dtype());
  }
  if (wanted[1] != 0) grads[1] = of_parameter(wide * normalized);
  if (wanted[2] != 0) grads[2] = of_parameter(wide);
  return grads;
}

Tensors layer_norm_backward(const Tensor& grad, const Tensor& x, const Shape& shape,
                            const Tensor& row_mean, const Tensor& scale, const Tensor& weight,
                            const Tensor& /*bias*/, const Dims& wanted) {
  check_rank(x, "the input", std::ssize(shape));
  const int64_t first = x.dim() - std::ssize(shape);
  const Shape sizes = joined(sizes_between(x, 0, first), Shape(shape.size(), 1));
  return norm_gradients(grad, x, reshape(row_mean, sizes), reshape(scale, sizes), weight,
                        dim_range(first, x.dim()), dim_range(0, first), wanted);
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

/// `direction`, scaled to the norm `length` in each slice along `dim`, or as a whole for -1.
Tensor weight_norm(const Tensor& direction, const Tensor& length, int64_t dim) {
  Dims others = dim_range(0, direction.dim());
  if (dim != -1 && !others.empty()) others.erase(others.begin() + wrap_dim(dim, direction.dim()));
  const Tensor wide = widen(direction);
  const Tensor norms = others.empty() ? abs(wide) : vector_norm(wide, 2, others, KeepDim::Yes);
  return to(wide * (length / norms), direction.dtype());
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

void add_norm_forms(Catalog& catalog) {
  catalog.add(
      "aten::native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, "
      "Tensor? bias, float eps) -> (Tensor, Tensor, Tensor)",
      native_layer_norm);
  catalog.add(
      "aten::native_layer_norm_backward(Tensor grad_out, Tensor input, SymInt[] normalized_shape, "
      "Tensor mean, Tensor rstd, Tensor? weight, Tensor? bias, bool[3] output_mask) "
      "-> (Tensor, Tensor, Tensor)",
      layer_norm_backward);
  catalog.add(
      "aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, "
      "SymInt HxW, int group, float eps) -> (Tensor, Tensor, Tensor)",
      native_group_norm);
  catalog.add(
      "aten::native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, "
      "Tensor? weight, SymInt N, SymInt C, SymInt HxW, int group, bool[3] output_mask) "
      "-> (Tensor, Tensor, Tensor)",
      group_norm_backward);
  catalog.add("aten::_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor", weight_norm);
  add_batch_norms(catalog);
}

}  // namespace taper::detail::by_name

// The `out=` forms, which are derived from the functional operators. Only their names need listing.

#include <algorithm>

#include "taper/ops/support.h"
#include "taper/ops/view/mutation.h"

namespace taper::detail {
namespace {

struct OutForm {
  std::string_view functional;
  std::string_view overload;
  /// The parameters that take the results, with spaces between them.
  std::string_view outs = "out";
  /// A factory's form has no `dtype`, as `out` gives it.
  bool is_factory = false;
};

// clang-format off
/// The form of `name` is `name.out`, and that of `name.overload` is `name.overload_out`.
constexpr auto regular_out_forms = std::to_array<std::string_view>({
    "gcd", "histc", "igamma", "igammac", "lcm", "max_unpool2d", "max_unpool3d",
    "multilabel_margin_loss", "nextafter", "nonzero_static", "normal.Tensor_Tensor",
    "normal.Tensor_float", "normal.float_Tensor", "special_airy_ai", "special_bessel_j0",
    "special_bessel_j1", "special_bessel_y0", "special_bessel_y1", "special_chebyshev_polynomial_t",
    "special_chebyshev_polynomial_t.n_scalar", "special_chebyshev_polynomial_t.x_scalar",
    "special_chebyshev_polynomial_u", "special_chebyshev_polynomial_u.n_scalar",
    "special_chebyshev_polynomial_u.x_scalar", "special_chebyshev_polynomial_v",
    "special_chebyshev_polynomial_v.n_scalar", "special_chebyshev_polynomial_v.x_scalar",
    "special_chebyshev_polynomial_w", "special_chebyshev_polynomial_w.n_scalar",
    "special_chebyshev_polynomial_w.x_scalar", "special_gammainc", "special_gammaincc",
    "special_hermite_polynomial_h", "special_hermite_polynomial_h.n_scalar",
    "special_hermite_polynomial_h.x_scalar", "special_hermite_polynomial_he",
    "special_hermite_polynomial_he.n_scalar", "special_hermite_polynomial_he.x_scalar",
    "special_laguerre_polynomial_l", "special_laguerre_polynomial_l.n_scalar",
    "special_laguerre_polynomial_l.x_scalar", "special_legendre_polynomial_p",
    "special_legendre_polynomial_p.n_scalar", "special_legendre_polynomial_p.x_scalar",
    "special_modified_bessel_k0", "special_modified_bessel_k1", "special_scaled_modified_bessel_k0",
    "special_scaled_modified_bessel_k1", "special_shifted_chebyshev_polynomial_t",
    "special_shifted_chebyshev_polynomial_t.n_scalar",
    "special_shifted_chebyshev_polynomial_t.x_scalar", "special_shifted_chebyshev_polynomial_u",
    "special_shifted_chebyshev_polynomial_u.n_scalar",
    "special_shifted_chebyshev_polynomial_u.x_scalar", "special_shifted_chebyshev_polynomial_v",
    "special_shifted_chebyshev_polynomial_v.n_scalar",
    "special_shifted_chebyshev_polynomial_v.x_scalar", "special_shifted_chebyshev_polynomial_w",
    "special_shifted_chebyshev_polynomial_w.n_scalar",
    "special_shifted_chebyshev_polynomial_w.x_scalar", "special_spherical_bessel_j0",
    "special_zeta", "special_zeta.other_scalar", "special_zeta.self_scalar",

    "_log_softmax", "_softmax", "_upsample_bicubic2d_aa", "_upsample_bilinear2d_aa",
    "_upsample_nearest_exact1d", "_upsample_nearest_exact2d", "_upsample_nearest_exact3d", "abs",
    "absolute", "acos", "acosh", "adaptive_avg_pool1d", "adaptive_avg_pool2d",
    "adaptive_avg_pool3d", "addbmm", "addcdiv", "addcmul", "addmm", "addmv", "addr", "all.dims",
    "amax", "amin", "angle", "any.dims", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "argmax", "argmin", "argsort.stable", "as_strided_scatter", "asin",
    "asinh", "atan", "atan2", "atanh", "avg_pool1d", "avg_pool2d", "avg_pool3d", "baddbmm",
    "bernoulli", "binary_cross_entropy", "bitwise_and.Scalar", "bitwise_and.Tensor",
    "bitwise_left_shift.Tensor", "bitwise_left_shift.Tensor_Scalar", "bitwise_not",
    "bitwise_or.Scalar", "bitwise_or.Tensor", "bitwise_right_shift.Tensor",
    "bitwise_right_shift.Tensor_Scalar", "bitwise_xor.Scalar", "bitwise_xor.Tensor", "bmm",
    "bucketize.Tensor", "cat", "ceil", "clamp", "clamp.Tensor", "clamp_max", "clamp_max.Tensor",
    "clamp_min", "clamp_min.Tensor", "clip", "clip.Tensor", "clone", "col2im", "column_stack",
    "concat", "concatenate", "conj_physical", "constant_pad_nd", "copysign.Scalar", "cos", "cosh",
    "cross", "cumprod", "cumsum", "deg2rad", "diag", "diagonal_scatter", "diff", "digamma", "dot",
    "dstack", "elu", "embedding", "eq.Scalar", "eq.Tensor", "erf", "erfc", "erfinv", "exp", "exp2",
    "expm1", "fix", "flip", "float_power.Scalar", "float_power.Tensor_Scalar",
    "float_power.Tensor_Tensor", "floor", "floor_divide", "fmax", "fmin", "fmod.Scalar",
    "fmod.Tensor", "frac", "gather", "ge.Scalar", "ge.Tensor", "gelu", "ger", "glu",
    "greater.Scalar", "greater.Tensor", "greater_equal.Scalar", "greater_equal.Tensor", "gt.Scalar",
    "gt.Tensor", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "heaviside", "hstack",
    "huber_loss", "hypot", "i0", "im2col", "index.Tensor", "index_add", "index_copy", "index_put",
    "index_reduce", "index_select", "inner", "inverse", "isin.Scalar_Tensor", "isin.Tensor_Scalar",
    "isin.Tensor_Tensor", "isinf", "isnan", "isneginf", "isposinf", "kron", "le.Scalar",
    "le.Tensor", "leaky_relu", "lerp.Scalar", "lerp.Tensor", "less.Scalar", "less.Tensor",
    "less_equal.Scalar", "less_equal.Tensor", "lgamma", "linalg_cholesky", "linalg_cross",
    "linalg_det", "linalg_inv", "linalg_matmul", "linalg_matrix_norm", "linalg_matrix_norm.str_ord",
    "linalg_matrix_power", "linalg_multi_dot", "linalg_norm", "linalg_norm.ord_str", "linalg_solve",
    "linalg_solve_triangular", "linalg_vecdot", "linalg_vector_norm", "linear", "log", "log10",
    "log1p", "log2", "log_sigmoid", "log_softmax.int", "logaddexp", "logaddexp2", "logcumsumexp",
    "logical_and", "logical_not", "logical_or", "logical_xor", "logit", "logsumexp", "lt.Scalar",
    "lt.Tensor", "masked_fill.Tensor", "masked_select", "matmul", "matrix_power", "maximum",
    "minimum", "mish", "mm", "mse_loss", "msort", "multi_margin_loss", "multinomial", "mv",
    "mvlgamma", "nan_to_num", "nanmean", "nanquantile", "nanquantile.scalar", "nansum",
    "narrow_copy", "ne.Scalar", "ne.Tensor", "neg", "negative", "nll_loss", "nll_loss2d", "nonzero",
    "not_equal.Scalar", "not_equal.Tensor", "outer", "polygamma", "pow.Scalar", "pow.Tensor_Scalar",
    "pow.Tensor_Tensor", "prod", "quantile", "quantile.scalar", "rad2deg", "reciprocal",
    "reflection_pad1d", "reflection_pad2d", "reflection_pad3d", "relu", "remainder.Scalar",
    "remainder.Tensor", "renorm", "repeat", "replication_pad1d", "replication_pad2d",
    "replication_pad3d", "round", "round.decimals", "row_stack", "rsqrt", "scatter.reduce",
    "scatter.src", "scatter.value", "scatter.value_reduce", "scatter_add", "scatter_reduce.two",
    "searchsorted.Scalar", "searchsorted.Tensor", "select_scatter", "sgn", "sigmoid", "sign",
    "signbit", "silu", "sin", "sinc", "sinh", "slice_scatter", "smooth_l1_loss", "soft_margin_loss",
    "softmax.int", "softplus", "softshrink", "special_digamma", "special_entr", "special_erf",
    "special_erfc", "special_erfcx", "special_erfinv", "special_exp2", "special_expit",
    "special_expm1", "special_gammaln", "special_i0", "special_i0e", "special_i1", "special_i1e",
    "special_log1p", "special_log_ndtr", "special_logit", "special_logsumexp",
    "special_modified_bessel_i0", "special_modified_bessel_i1", "special_multigammaln",
    "special_ndtr", "special_ndtri", "special_polygamma", "special_psi", "special_sinc",
    "special_xlog1py", "special_xlog1py.other_scalar", "special_xlog1py.self_scalar",
    "special_xlogy", "special_xlogy.other_scalar", "special_xlogy.self_scalar", "split_copy.Tensor",
    "split_with_sizes_copy", "sqrt", "square", "stack", "std.correction", "take", "take_along_dim",
    "tan", "tanh", "tensordot", "threshold", "tril", "triu", "trunc", "unbind_copy.int",
    "upsample_bicubic2d", "upsample_bilinear2d", "upsample_linear1d", "upsample_nearest1d",
    "upsample_nearest2d", "upsample_nearest3d", "upsample_trilinear3d", "var.correction", "vdot",
    "vstack", "where.self",
    "_fft_c2c", "_fft_c2r", "_fft_r2c", "complex", "polar",
    "fft_fft", "fft_fft2", "fft_fftn", "fft_ifft", "fft_ifft2", "fft_ifftn",
    "fft_rfft", "fft_rfft2", "fft_rfftn", "fft_irfft", "fft_irfft2", "fft_irfftn",
    "fft_hfft", "fft_hfft2", "fft_hfftn", "fft_ihfft", "fft_ihfft2", "fft_ihfftn",
});

constexpr auto irregular_out_forms = std::to_array<OutForm>({
    {"fractional_max_pool2d", "output", "output indices"},
    {"fractional_max_pool3d", "output", "output indices"},
    {"histogram.bin_ct", "bin_ct_out", "hist bin_edges"},
    {"histogram.bins_tensor", "bins_tensor_out", "hist bin_edges"},
    {"mode", "values", "values indices"},
    {"multilabel_margin_loss_forward", "output", "output is_target"},

    {"_native_batch_norm_legit", "out", "out save_mean save_invstd"},
    {"_native_batch_norm_legit.no_stats", "no_stats_out", "out save_mean save_invstd"},
    {"adaptive_max_pool2d", "out", "out indices"}, {"adaptive_max_pool3d", "out", "out indices"},
    {"add.Tensor", "out"}, {"all", "all_out"}, {"all.dim", "out"}, {"aminmax", "out", "min max"},
    {"any", "all_out"}, {"any.dim", "out"}, {"avg_pool2d_backward", "grad_input", "grad_input"},
    {"copysign.Tensor", "out"}, {"cummax", "out", "values indices"},
    {"cummin", "out", "values indices"}, {"div.Tensor", "out"}, {"div.Tensor_mode", "out_mode"},
    {"divide.Tensor", "out"}, {"divide.Tensor_mode", "out_mode"},
    {"frexp.Tensor", "Tensor_out", "mantissa exponent"},
    {"gelu_backward", "grad_input", "grad_input"}, {"kthvalue", "values", "values indices"},
    {"ldexp.Tensor", "out"}, {"linalg_slogdet", "out", "sign logabsdet"}, {"max", "unary_out"},
    {"max.dim", "dim_max", "max max_values"}, {"max.other", "out"},
    {"max_pool2d_with_indices", "out", "out indices"},
    {"max_pool2d_with_indices_backward", "grad_input", "grad_input"},
    {"max_pool3d_with_indices", "out", "out indices"}, {"mean", "dtype_out"}, {"mean.dim", "out"},
    {"median.dim", "dim_values", "values indices"}, {"min", "unary_out"},
    {"min.dim", "dim_min", "min min_indices"}, {"min.other", "out"}, {"mul.Tensor", "out"},
    {"multiply.Tensor", "out"}, {"nanmedian.dim", "dim_values", "values indices"},
    {"native_batch_norm", "out", "out save_mean save_invstd"}, {"norm.ScalarOpt_dim", "out"},
    {"norm.ScalarOpt_dim_dtype", "dtype_out"}, {"prod.dim_int", "int_out"},
    {"sort", "values", "values indices"}, {"sort.stable", "values_stable", "values indices"},
    {"std.dim", "out"}, {"sub.Tensor", "out"}, {"subtract.Tensor", "out"},
    {"sum.dim_IntList", "IntList_out"}, {"topk", "values", "values indices"},
    {"true_divide.Tensor", "out"}, {"var.dim", "out"}, {"xlogy.Scalar_Other", "OutScalar_Other"},
    {"xlogy.Scalar_Self", "OutScalar_Self"}, {"xlogy.Tensor", "OutTensor"},
});

constexpr auto factorization_out_forms = std::to_array<OutForm>({
    {"_linalg_det", "result", "result LU pivots"},
    {"_linalg_eigh", "eigenvalues", "eigenvalues eigenvectors"},
    {"_linalg_slogdet", "sign", "sign logabsdet LU pivots"},
    {"_linalg_solve_ex", "result", "result LU pivots info"}, {"_linalg_svd", "U", "U S Vh"},
    {"chain_matmul", "out"}, {"cholesky_inverse", "out"}, {"cholesky_solve", "out"},
    {"frobenius_norm.dim", "out"}, {"geqrf", "a", "a tau"}, {"linalg_cholesky_ex", "L", "L info"},
    {"linalg_cond", "out"}, {"linalg_cond.p_str", "p_str_out"},
    {"linalg_eig", "out", "eigenvalues eigenvectors"}, {"linalg_eigvals", "out"},
    {"linalg_eigh", "eigvals", "eigvals eigvecs"}, {"linalg_eigvalsh", "out"},
    {"linalg_householder_product", "out"}, {"linalg_inv_ex", "inverse", "inverse info"},
    {"linalg_ldl_factor", "out", "LD pivots"}, {"linalg_ldl_factor_ex", "out", "LD pivots info"},
    {"linalg_ldl_solve", "out"}, {"linalg_lstsq", "out", "solution residuals rank singular_values"},
    {"linalg_lu", "out", "P L U"}, {"linalg_lu_factor", "out", "LU pivots"},
    {"linalg_lu_factor_ex", "out", "LU pivots info"}, {"linalg_lu_solve", "out"},
    {"linalg_matrix_rank", "out"}, {"linalg_matrix_rank.atol_rtol_float", "atol_rtol_float_out"},
    {"linalg_matrix_rank.atol_rtol_tensor", "atol_rtol_tensor_out"},
    {"linalg_matrix_rank.tol_tensor", "out_tol_tensor"}, {"linalg_pinv", "out"},
    {"linalg_pinv.atol_rtol_float", "atol_rtol_float_out"},
    {"linalg_pinv.atol_rtol_tensor", "atol_rtol_tensor_out"},
    {"linalg_pinv.rcond_tensor", "out_rcond_tensor"}, {"linalg_polar", "out", "U H"},
    {"linalg_qr", "out", "Q R"}, {"linalg_solve_ex", "out", "result info"},
    {"linalg_svd", "U", "U S Vh"}, {"linalg_svdvals", "out"}, {"linalg_tensorinv", "out"},
    {"linalg_tensorsolve", "out"}, {"lu_solve", "out"}, {"lu_unpack", "out", "P L U"},
    {"nuclear_norm", "out"}, {"nuclear_norm.dim", "dim_out"}, {"orgqr", "out"}, {"ormqr", "out"},
    {"slogdet", "out", "sign logabsdet"}, {"svd", "U", "U S V"}, {"triangular_solve", "X", "X M"},
});

constexpr auto factory_out_forms = std::to_array<OutForm>({
    {"arange", "out"}, {"arange.start_step", "start_out"}, {"empty.memory_format", "out"},
    {"eye", "out"}, {"eye.m", "m_out"}, {"full", "out"}, {"linspace", "out"},
    {"linspace.Scalar_Tensor", "Scalar_Tensor_out"},
    {"linspace.Tensor_Scalar", "Tensor_Scalar_out"},
    {"linspace.Tensor_Tensor", "Tensor_Tensor_out"}, {"logspace", "out"},
    {"logspace.Scalar_Tensor", "Scalar_Tensor_out"},
    {"logspace.Tensor_Scalar", "Tensor_Scalar_out"},
    {"logspace.Tensor_Tensor", "Tensor_Tensor_out"}, {"ones", "out"}, {"rand", "out"},
    {"randint", "out"}, {"randint.low", "low_out"}, {"randn", "out"}, {"randperm", "out"},
    {"zeros", "out"}, {"normal.float_float", "float_float_out"}, {"fft_fftfreq", "out"},
    {"fft_rfftfreq", "out"},
});
// clang-format on

bool is_dtype(const Schema::Parameter& parameter) { return parameter.type.is(Schema::Kind::DType); }

size_t dtype_position(const Schema& schema) {
  const auto& parameters = schema.parameters;
  return std::ranges::find_if(parameters, is_dtype) - parameters.begin();
}

/// Takes all but the name from the functional operator's `schema`.
Schema out_schema(Schema schema, const OutForm& form) {
  schema.name = form.functional.substr(0, form.functional.find('.'));
  schema.overload = form.overload;
  if (form.is_factory) std::erase_if(schema.parameters, is_dtype);
  const bool is_list = !schema.result_count();
  schema.returns.clear();
  for (std::string_view rest = form.outs; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    schema.parameters.push_back({.name = std::string(name),
                                 .type = {.kind = Schema::Kind::Tensor, .is_list = is_list},
                                 .is_keyword_only = true,
                                 .is_written = true});
    if (!is_list)
      schema.returns.push_back({.alias = fmt::format("{:c}!", 'a' + schema.returns.size())});
  }
  return schema;
}

/// Computes `functional`, and writes its results to the last `count` arguments.
Results run_into(const Operator& functional, Arguments arguments, size_t count) {
  Tensors outs;
  for_each_tensor(arguments.last(count), [&](const Tensor& out) { outs.push_back(out); });
  ArgumentList inputs(arguments.begin(), arguments.end() - static_cast<ptrdiff_t>(count));
  const size_t dtype = dtype_position(functional.schema);
  if (inputs.size() < functional.schema.parameters.size())
    inputs.insert(inputs.begin() + dtype, Argument());
  if (dtype < inputs.size() && inputs[dtype].is_none() && !outs.empty())
    inputs[dtype] = outs.front().dtype();
  const Results results = dispatch(functional, inputs);
  write_out(outs, Tensors(results.begin(), results.end()));
  return functional.schema.result_count() ? Results(outs.begin(), outs.end()) : Results();
}

const Operator& functional_of(const Registry& registry, const OutForm& form) {
  const Operator* op = registry.find(fmt::format("aten::{}", form.functional));
  ensure(op != nullptr, "an out= form is that of a known operator");
  return *op;
}

void add_out_form(Registry& registry, const OutForm& form) {
  const Operator& functional = functional_of(registry, form);
  Schema schema = out_schema(functional.schema, form);
  if (const Operator* known = registry.out_form_of(functional)) {
    registry.add_synonym(schema.qualified_name(), known->schema.qualified_name());
    return;
  }
  Operator& op = new_operator(std::move(schema));
  op.traits = functional.traits.of_derived_form();
  const auto count = static_cast<size_t>(std::ranges::count(form.outs, ' ') + 1);
  op.body = [&functional, count](Arguments arguments) {
    return run_into(functional, arguments, count);
  };
  registry.add_out_form(functional, op);
}

}  // namespace

void register_out_forms(Registry& registry) {
  // The operators' own names come first, so that it is their synonyms that get further names.
  for (const bool takes_synonyms : {false, true}) {
    const auto add = [&](const OutForm& form) {
      const std::string own_name = functional_of(registry, form).schema.qualified_name();
      const bool is_synonym = own_name != fmt::format("aten::{}", form.functional);
      if (is_synonym == takes_synonyms) add_out_form(registry, form);
    };
    for (const std::string_view name : regular_out_forms) {
      const size_t dot = name.find('.');
      add({name,
           dot == std::string_view::npos ? "out" : fmt::format("{}_out", name.substr(dot + 1))});
    }
    for (const OutForm& form : irregular_out_forms) add(form);
    for (const OutForm& form : factorization_out_forms) add(form);
    for (const OutForm& form : factory_out_forms)
      add({.functional = form.functional, .overload = form.overload, .is_factory = true});
  }
}

}  // namespace taper::detail

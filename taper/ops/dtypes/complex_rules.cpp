// What each operator does with complex numbers.

#include <algorithm>
#include <numbers>

#include "taper/core/tensor/device_runtime.h"
#include "taper/ops/composite.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/dtypes/complex_arithmetic.h"
#include "taper/ops/dtypes/partwise.h"
#include "taper/ops/dtypes/rule_table.h"
#include "taper/ops/linalg/factorizations/on_pairs.h"
#include "taper/ops/pointwise/pointwise.h"

namespace taper::detail {
namespace {

/// Their bodies reach only operators that have rules, in formulas that hold for complex numbers.
constexpr std::string_view composites_for_complex =
    "_conj_copy _conj_physical addbmm addmm addmv addr all angle any as_strided_scatter baddbmm "
    "block_diag bmm cartesian_prod channel_shuffle col2im complex constant_pad_nd conv1d conv2d "
    "conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution count_nonzero cross "
    "cumulative_trapezoid diag diag_embed diagflat diff dist div.Tensor_mode dot einsum eye im2col "
    "index_add index_add_ index_copy index_copy_ index_fill index_put index_put_ inner isclose "
    "isreal kron linalg_cross linalg_matrix_norm linalg_multi_dot linalg_norm linear "
    "masked_scatter "
    "matmul meshgrid mm mv nonzero nonzero_numpy norm outer pad pairwise_distance pixel_shuffle "
    "pixel_unshuffle polar put rand rand_like randn randn_like reflection_pad1d reflection_pad2d "
    "reflection_pad3d renorm repeat_interleave.self_Tensor replication_pad1d replication_pad2d "
    "replication_pad3d rot90 rsub scatter.src scatter.value scatter_.src scatter_.value "
    "scatter_add "
    "scatter_add_ sgn sinc square std_mean sum_to_size take take_along_dim tensordot trace "
    "trapezoid var_mean view_as_complex_copy view_as_real_copy prims::holomorphic "
    "combinations nonzero_static "
    "l1_loss linalg_vander log_softmax logsumexp softmax triplet_margin_loss "
    "_fft_c2c _fft_c2r _fft_r2c fft_fft fft_fft2 fft_fftn fft_fftshift fft_hfft fft_hfft2 "
    "fft_hfftn "
    "fft_ifft fft_ifft2 fft_ifftn fft_ifftshift fft_ihfft fft_ihfft2 fft_ihfftn fft_irfft "
    "fft_irfft2 fft_irfftn fft_rfft fft_rfft2 fft_rfftn istft stft";

template <class... Values>
DType common_complex(const Values&... values) {
  return Operands(values...).common_dtype();
}

Tensor as_tensor_of(DType dtype, const Operand& x) {
  return x.is_tensor() ? to(x.tensor(), dtype) : scalar_tensor(x.scalar(), dtype);
}

Tensor convert_complex(const Tensor& x, DType dtype, const Shape& strides) {
  const Parts parts = parts_of(x);
  if (is_complex(dtype)) {
    const DType part = real_dtype(dtype);
    return from_parts(
        {to(parts.real, part), parts.imag.defined() ? to(parts.imag, part) : Tensor()}, strides);
  }
  return convert(dtype == DType::Bool ? (parts.real != 0) | (parts.imag != 0) : parts.real, dtype,
                 strides);
}

// Arithmetic.

Tensor multiply_complex(const Operand& a, const Operand& b) {
  const DType dtype = common_complex(a, b);
  return from_parts(product_of_parts(parts_in(dtype, a), parts_in(dtype, b)));
}

Tensor divide_complex(const Operand& a, const Operand& b) {
  const DType dtype = common_complex(a, b);
  return from_parts(quotient_of_parts(parts_in(dtype, a), parts_in(dtype, b)));
}

template <Tensor (*combine)(const Operand&, const Operand&, const Scalar&)>
Tensor add_complex(const Operand& a, const Operand& b, const Scalar& alpha) {
  const DType dtype = common_complex(a, b);
  check_factor(alpha, "alpha", dtype);
  const Parts first = parts_in(dtype, a);
  Parts second = parts_in(dtype, b);
  if (!is_constant(alpha, 1)) second = product_of_parts(second, parts_in(dtype, alpha));
  const Operand first_imag = first.imag.defined() ? Operand(first.imag) : Operand(0);
  return from_parts({combine(first.real, second.real, 1),
                     second.imag.defined() ? combine(first_imag, second.imag, 1) : first.imag});
}

/// As in PyTorch, the gradient at zero is zero.
Tensor abs_complex(const Tensor& z) {
  const auto [x, y] = parts_of(z);
  const Tensor is_zero = (x == 0) & (y == 0);
  return where(is_zero, 0, length_of({where(is_zero, 1, x), y}));
}

Tensor pow_complex(const Operand& base, const Operand& exponent) {
  const DType dtype = common_complex(base, exponent);
  const Tensor z = as_tensor_of(dtype, base);
  if (!exponent.is_tensor()) {
    const auto is = [&](double value) { return is_constant(exponent.scalar(), value); };
    if (is(0)) return flat_in(z, scalar_tensor(1, dtype));
    if (is(1)) return clone(z);
    if (is(2)) return z * z;
    if (is(3)) return z * z * z;
    if (is(0.5)) return sqrt(z);
    if (is(-0.5)) return rsqrt(z);
    if (is(-1)) return reciprocal(z);
    if (is(-2)) return reciprocal(z * z);
  }
  // The exponential magnifies the logarithm's rounding.
  const Tensor e = to(as_tensor_of(dtype, exponent), DType::Complex128);
  const Tensor wide = to(z, DType::Complex128);
  const Tensor is_zero = (wide == 0) & (real(e) > 0);
  return to(where(is_zero, 0, exp(e * log(where(is_zero, 1, wide)))), dtype);
}

Tensor float_power_complex(const Operand& base, const Operand& exponent) {
  const auto widened = [](const Operand& x) -> Operand {
    return x.is_tensor() ? to(x.tensor(), DType::Complex128) : x;
  };
  return pow(widened(base), widened(exponent));
}

Tensor lerp_complex(const Tensor& start, const Tensor& end, const Operand& weight) {
  check_same_dtype(start, "the start", end, "the end");
  const Tensor share = as_tensor_of(common_complex(start, end, weight), weight);
  const Tensor near_start = abs(detach(share)) < 0.5;
  return where(near_start, start, end) + (where(near_start, share, share - 1) * (end - start));
}

template <bool divides>
Tensor add_term_complex(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value) {
  const DType dtype = common_complex(x, a, b);
  check_factor(value, "value", dtype);
  const Tensor scaled = is_constant(value, 1) ? to(a, dtype) : to(a, dtype) * value;
  return to(x + (divides ? scaled / b : scaled * b), dtype);
}

Tensor logaddexp_complex(const Tensor& a, const Tensor& b) {
  const Tensor is_less = real(a) < real(b);
  const Tensor larger = where(is_less, b, a);
  return larger + log1p(exp(where(is_less, a, b) - larger));
}

Tensor reciprocal_complex(const Tensor& z) { return 1 / z; }
Tensor rsqrt_complex(const Tensor& z) { return 1 / sqrt(z); }
Tensor exp2_complex(const Tensor& z) { return exp(z * std::numbers::ln2); }
Tensor log2_complex(const Tensor& z) { return log(z) / std::numbers::ln2; }
Tensor log10_complex(const Tensor& z) { return log(z) / std::numbers::ln10; }
Tensor silu_complex(const Tensor& z) { return z * sigmoid(z); }

Tensor ldexp_complex(const Tensor& x, const Tensor& exponent) {
  return x * pow(2, to(exponent, promote_types(exponent.dtype(), real_dtype(x.dtype()))));
}

// Comparisons and choices.

Tensor equal_complex(const Operand& a, const Operand& b) {
  const DType dtype = common_complex(a, b);
  const Parts first = parts_in(dtype, a);
  const Parts second = parts_in(dtype, b);
  const auto imag_of = [](const Parts& z) { return z.imag.defined() ? Operand(z.imag) : 0; };
  return (first.real == second.real) & eq(imag_of(first), imag_of(second));
}

Tensor unequal_complex(const Operand& a, const Operand& b) { return ~equal_complex(a, b); }

template <Tensor (*test)(const Tensor&), Tensor (*combine)(const Operand&, const Operand&)>
Tensor test_parts(const Tensor& z) {
  const auto [x, y] = parts_of(z);
  return combine(test(x), test(y));
}

Results on_truth_values(const Operator& op, Arguments arguments) {
  ArgumentList truths;
  for (const Argument& argument : arguments)
    truths.push_back(as_tensor_of(DType::Bool, unbox<Operand>(argument)));
  return dispatch(op, truths);
}

Tensor where_complex(const Tensor& condition, const Operand& a, const Operand& b) {
  if (is_complex(condition.dtype())) refuse_dtype(condition.dtype());
  const DType dtype = common_complex(condition, a, b);
  const Parts first = parts_in(dtype, a);
  const Parts second = parts_in(dtype, b);
  const auto imag_of = [](const Parts& z) { return z.imag.defined() ? Operand(z.imag) : 0; };
  return from_parts({where(condition, first.real, second.real),
                     where(condition, imag_of(first), imag_of(second))});
}

/// The value may be an integer, which is no position here.
Results masked_fill_complex(const Operator& op, Arguments arguments) {
  ArgumentList alike(arguments.begin(), arguments.end());
  if (const auto* value = arguments[2].get_if<Tensor>())
    alike[2] = to(*value, arguments[0].tensor().dtype());
  return apply_to_each_part(op, alike);
}

Tensor cat_complex(const Tensors& tensors, int64_t dim) {
  DType dtype = DType::Complex64;
  for (const Tensor& x : tensors) dtype = promote_types(dtype, x.dtype());
  Tensors reals;
  Tensors imags;
  for (const Tensor& x : tensors) {
    const auto [real, imag] = parts_in(dtype, x);
    reals.push_back(real);
    imags.push_back(imag.defined() ? imag : zeros_like(real));
  }
  return from_parts({cat(reals, dim), cat(imags, dim)});
}

// Reductions.

/// One real product of the stacked parts gives all four products of parts, and copies each once.
Results matmul_complex(const Operator& op, Arguments arguments) {
  const Tensor& a = arguments[0].tensor();
  const Tensor& b = arguments[1].tensor();
  const TensorType type = op.infer(arguments).front();
  const auto stacked = [](const Tensor& z, int64_t dim) {
    const auto [real, imag] = parts_of(z);
    return cat({real, imag}, dim);
  };
  const auto halves = [](const Tensor& x, const SymInt& size, int64_t dim) {
    return split_with_sizes(x, {size, size}, dim);
  };
  const Tensor products = dispatch(op, ArgumentList{stacked(a, -2), stacked(b, -1)}).front();
  const Tensors rows = halves(products, a.size(-2), -2);
  const Tensors of_real = halves(rows[0], b.size(-1), -1);
  const Tensors of_imag = halves(rows[1], b.size(-1), -1);
  return {from_parts({of_real[0] - of_imag[1], of_real[1] + of_imag[0]}, type.strides)};
}

Tensor vdot_complex(const Tensor& a, const Tensor& b) {
  check_rank(a, "each factor", 1, 1);
  check_rank(b, "each factor", 1, 1);
  return matmul(conj(a), b);
}

Tensor vecdot_complex(const Tensor& a, const Tensor& b, int64_t dim) {
  check_same_dtype(a, "the first factor", b, "the second");
  return sum(conj(a) * b, dim);
}

Tensor var_complex(const Tensor& z, const OptionalDims& listed, const OptionalScalar& correction,
                   KeepDim keepdim) {
  if (!is_complex(z.dtype())) refuse_dtype(correction->dtype());
  const auto of = [&](const Tensor& part) {
    return var(part, listed.value_or(Dims()), correction.value_or(1), keepdim);
  };
  const auto [x, y] = parts_of(z);
  return of(x) + of(y);
}

Tensor std_complex(const Tensor& z, const OptionalDims& dims, const OptionalScalar& correction,
                   KeepDim keepdim) {
  const Tensor variance = var_complex(z, dims, correction, keepdim);
  const Tensor is_zero = variance == 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, variance)));
}

Tensor vector_norm_complex(const Tensor& z, double order, const OptionalDims& dims, KeepDim keepdim,
                           OptionalDType dtype) {
  if (dtype && is_complex(*dtype) != is_complex(z.dtype()))
    fail<DTypeError>("the input is {}, but dtype is {}. Both must be complex.", z.dtype(), *dtype);
  return vector_norm(abs(to(z, dtype.value_or(z.dtype()))), order, dims.value_or(Dims()), keepdim);
}

/// Multiplies the two halves of each row until one element is left.
Tensor prod_complex(const Tensor& z, int64_t dim, KeepDim keepdim, OptionalDType requested) {
  const DType dtype = requested.value_or(z.dtype());
  if (!is_complex(dtype)) return prod(to(z, dtype), dim, keepdim, dtype);
  dim = wrap_dim(dim, z.dim());
  if (z.dim() == 0) return clone(to(z, dtype));
  Tensor rows = movedim(to(z, dtype), dim, -1);
  do {
    const SymInt half = max((rows.size(-1) + 1) / 2, 1);
    rows = pad(rows, {0, (2 * half) - rows.size(-1)}, 1);
    rows = narrow(rows, -1, 0, half) * narrow(rows, -1, half, half);
  } while (rows.size(-1) > 1);
  return fresh(keepdim == KeepDim::Yes ? movedim(rows, -1, dim) : squeeze(rows, -1));
}

/// Each step doubles the number of factors that an element has taken in.
Tensor cumprod_complex(const Tensor& z, int64_t dim, OptionalDType requested) {
  const DType dtype = requested.value_or(z.dtype());
  if (!is_complex(dtype)) return cumprod(to(z, dtype), dim, dtype);
  dim = wrap_dim(dim, z.dim());
  Tensor y = to(z, dtype);
  for (int64_t step = 1; extent_of(y, dim) > step; step *= 2) {
    y = cat({narrow(y, dim, 0, step), slice(y, dim, step) * slice(y, dim, 0, -step)}, dim);
  }
  return fresh(y);
}

// New tensors.

/// The two parts of a normal number share its variance.
Results random_complex(const Operator& op, Arguments arguments) {
  constexpr int64_t normal = 1;
  ArgumentList pairs(arguments.begin(), arguments.end());
  pairs[0] = joined(arguments[0].list(), {2});
  pairs[2] = real_dtype(arguments[2].dtype());
  const Tensor drawn = dispatch(op, pairs).front();
  return {from_pairs(unbox<int64_t>(arguments[1]) == normal ? drawn / std::numbers::sqrt2 : drawn)};
}

Tensor uniform_complex(const Tensor& z, double low, double high) {
  const Tensor pairs = empty(joined(z.sizes(), {2}), real_dtype(z.dtype()));
  return copy_(z, from_pairs(uniform_(pairs, low, high)));
}

Tensor normal_complex(const Tensor& z, double mean, double deviation) {
  const Tensor pairs = empty(joined(z.sizes(), {2}), real_dtype(z.dtype()));
  return copy_(z, from_pairs(normal_(pairs, mean, deviation / std::numbers::sqrt2)));
}

Tensor linspace_complex(const Operand& start, const Operand& end, const SymInt& steps,
                        OptionalDType requested) {
  const DType dtype = requested.value_or(DType::Complex64);
  if (!is_complex(dtype))
    fail<DTypeError>("an end is complex, but dtype is {}. It must be complex too.", dtype);
  const Tensor first = as_tensor_of(DType::Complex128, start);
  const Tensor last = as_tensor_of(DType::Complex128, end);
  check_rank(first, "an end of the range", 0, 0);
  check_rank(last, "an end of the range", 0, 0);
  return to(lerp(first, last, linspace(0, 1, steps, DType::Float64)), dtype);
}

Tensor logspace_complex(const Operand& start, const Operand& end, const SymInt& steps, double base,
                        OptionalDType requested) {
  const DType dtype = requested.value_or(DType::Complex64);
  const DType wide = is_complex(dtype) ? DType::Complex128 : dtype;
  return to(pow(base, linspace_complex(start, end, steps, wide)), dtype);
}

void add_holomorphic_rules(RuleTable& rules) {
  using enum Holomorphic;
  for (const auto& [name, function] :
       std::to_array<std::pair<std::string_view, Holomorphic>>({{"exp", Exp},
                                                                {"expm1", Expm1},
                                                                {"log", Log},
                                                                {"log1p", Log1p},
                                                                {"sqrt", Sqrt},
                                                                {"sin", Sin},
                                                                {"cos", Cos},
                                                                {"tan", Tan},
                                                                {"sinh", Sinh},
                                                                {"cosh", Cosh},
                                                                {"tanh", Tanh},
                                                                {"asin", Asin},
                                                                {"acos", Acos},
                                                                {"atan", Atan},
                                                                {"asinh", Asinh},
                                                                {"acosh", Acosh},
                                                                {"atanh", Atanh},
                                                                {"sigmoid", Sigmoid}})) {
    rules.add(name, [function](const Operator&, Arguments arguments) {
      return Results{holomorphic(arguments[0].tensor(), function)};
    });
  }
}

RuleTable make_complex_rules() {
  RuleTable rules;
  // A primitive's linearity is a rule by itself, unless a line below has a better one.
  for (const auto& [name, op] : Registry::instance().operators()) {
    if (op->form == Form::View || op == &interleave_operator()) continue;
    if (op->traits.linearity == Linearity::Linear) rules.add(*op, apply_to_each_part);
    if (op->traits.linearity == Linearity::Bilinear) rules.add(*op, apply_to_each_pair_of_parts);
  }
  for (const std::string_view name :
       {"full", "mean.dim", "nan_to_num", "neg", "tril", "triu", "_chunk_cat", "diagonal_scatter",
        "prims::chunk_cat_like", "prims::put_range", "prims::sum_windows",
        "prims::write_strided"}) {
    rules.add(name, apply_to_each_part);
  }
  for (const std::string_view name : {"logical_and", "logical_not", "logical_or", "logical_xor"})
    rules.add(name, on_truth_values);
  rules.add(transfer_operator(), apply_to_each_part);
  add_holomorphic_rules(rules);
  add_factorization_rules(rules);

  rules.add<abs_complex>("abs");
  rules.add<add_complex<add>>("add.Tensor");
  rules.add<add_term_complex<true>>("addcdiv");
  rules.add<add_term_complex<false>>("addcmul");
  rules.add<cat_complex>("cat");
  rules.add<convert_complex>("prims::convert");
  rules.add<cumprod_complex>("cumprod");
  rules.add<divide_complex>("div.Tensor");
  rules.add<equal_complex>("eq.Tensor");
  rules.add<exp2_complex>("exp2");
  rules.add<float_power_complex>("float_power.Tensor_Tensor");
  rules.add<test_parts<isfinite, logical_and>>("isfinite");
  rules.add<test_parts<isinf, logical_or>>("isinf");
  rules.add<test_parts<isnan, logical_or>>("isnan");
  rules.add<ldexp_complex>("ldexp.Tensor");
  rules.add<lerp_complex>("lerp.Tensor");
  rules.add<vecdot_complex>("linalg_vecdot");
  rules.add<vector_norm_complex>("linalg_vector_norm");
  rules.add<linspace_complex>("linspace");
  rules.add<linspace_complex>("linspace.Tensor_Tensor");
  rules.add<log10_complex>("log10");
  rules.add<log2_complex>("log2");
  rules.add<logaddexp_complex>("logaddexp");
  rules.add<logspace_complex>("logspace.Tensor_Tensor");
  rules.add("masked_fill.Tensor", masked_fill_complex);
  rules.add(matmul_operator(), matmul_complex);
  rules.add<multiply_complex>("mul.Tensor");
  rules.add<unequal_complex>("ne.Tensor");
  rules.add<normal_complex>("normal_");
  rules.add<pow_complex>("pow.Tensor_Tensor");
  rules.add<prod_complex>("prod.dim_int");
  rules.add("prims::random", random_complex);
  rules.add<reciprocal_complex>("reciprocal");
  rules.add<rsqrt_complex>("rsqrt");
  rules.add<silu_complex>("silu");
  rules.add<std_complex>("std.correction");
  rules.add<add_complex<sub>>("sub.Tensor");
  rules.add<uniform_complex>("uniform_");
  rules.add<var_complex>("var.correction");
  rules.add<vdot_complex>("vdot");
  rules.add<where_complex>("where.self");

  rules.keep(composites_for_complex);
  // Their other overloads come down to those above.
  rules.keep("mean prod std sum var where");
  return rules;
}

}  // namespace

const RuleTable& complex_rules() {
  static const RuleTable table = make_complex_rules();
  return table;
}

}  // namespace taper::detail

// Further ways to make a tensor from numbers, or at random.

#include <cmath>

#include "taper/ops/catalog.h"

namespace taper::detail::by_name {
namespace {

template <int value>
Tensor new_filled(const Tensor& x, const Shape& sizes, OptionalDType dtype) {
  return full(sizes, value, dtype.value_or(x.dtype()));
}

Tensor empty_strided(const Shape& sizes, const Shape& strides, OptionalDType requested) {
  check_sizes(sizes);
  if (sizes.size() != strides.size()) {
    fail<ShapeError>("sizes {} and strides {} differ in length.", sizes, strides);
  }
  const DType dtype = requested.value_or(DType::Float32);
  return detach(as_strided(empty({span({dtype, sizes, strides})}, dtype), sizes, strides));
}

Tensor empty_permuted(const Shape& sizes, const Dims& order, OptionalDType dtype) {
  if (order.size() != sizes.size()) {
    fail<ValueError>("{} does not name each dimension of {} once.", order, sizes);
  }
  const Dims wrapped = wrap_dims(order, std::ssize(sizes));
  return empty_strided(sizes, dense_type(DType::Bool, sizes, wrapped).strides, dtype);
}

Scalar number_in(const Operand& end) {
  if (!end.is_tensor()) return end.scalar();
  check_rank(end.tensor(), "an end of the range", 0, 0);
  return item(end.tensor());
}

Tensor linspace_between(const Operand& start, const Operand& end, const SymInt& steps,
                        OptionalDType dtype) {
  const Scalar first = number_in(start);
  Tensor line = linspace(first, number_in(end), steps, dtype.value_or(DType::Float32));
  // The values come from numbers, so an end that is a tensor adds a zero that has its history.
  const auto follow = [&](const Operand& x, int first_share) {
    if (!x.is_tensor() || !is_floating(x.tensor().dtype()) || !is_floating(line.dtype())) return;
    const Tensor shares = linspace(first_share, 1 - first_share, steps, line.dtype());
    line = line + (shares * (x.tensor() - detach(x.tensor())));
  };
  follow(start, 1);
  follow(end, 0);
  return line;
}

Tensor logspace(const Operand& start, const Operand& end, const SymInt& steps, double base,
                OptionalDType dtype) {
  // As in PyTorch, the ends of a range of integers are whole too.
  const auto exponent = [&](const Operand& operand) -> Operand {
    if (!dtype || is_floating(*dtype)) return operand;
    return trunc(full({}, number_in(operand), DType::Float64));
  };
  const Operand first = exponent(start);
  return to(pow(base, linspace_between(first, exponent(end), steps, DType::Float64)),
            dtype.value_or(DType::Float32));
}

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

void add_factories(Catalog& catalog) {
  Registry& registry = catalog.registry();
  catalog.add("aten::arange(Scalar end, *, ScalarType? dtype=None) -> Tensor",
              [](const Scalar& end, OptionalDType dtype) { return arange(end, dtype); });
  catalog.add("aten::eye(SymInt n, *, ScalarType? dtype=None) -> Tensor",
              [](const SymInt& size, OptionalDType dtype) {
                return eye(size, size, dtype.value_or(DType::Float32));
              });
  catalog.add("aten::new_zeros(Tensor self, SymInt[] size, *, ScalarType? dtype=None) -> Tensor",
              new_filled<0>);
  catalog.add("aten::new_ones(Tensor self, SymInt[] size, *, ScalarType? dtype=None) -> Tensor",
              new_filled<1>);
  registry.add_synonym("aten::new_empty", "aten::new_zeros");
  catalog.add(
      "aten::new_full(Tensor self, SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None) "
      "-> Tensor",
      [](const Tensor& x, const Shape& sizes, const Scalar& value, OptionalDType dtype) {
        return full(sizes, value, dtype.value_or(x.dtype()));
      });
  catalog.add(
      "aten::empty_strided(SymInt[] size, SymInt[] stride, *, ScalarType? dtype=None) -> Tensor",
      empty_strided);
  catalog.add(
      "aten::empty_permuted(SymInt[] size, int[] physical_layout, *, ScalarType? dtype=None) "
      "-> Tensor",
      empty_permuted);
  catalog.add(
      "aten::new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride, *, "
      "ScalarType? dtype=None) -> Tensor",
      [](const Tensor& x, const Shape& sizes, const Shape& strides, OptionalDType dtype) {
        return empty_strided(sizes, strides, dtype.value_or(x.dtype()));
      });

  catalog.add(
      "aten::linspace.Tensor_Tensor(Tensor start, Tensor end, int steps, *, "
      "ScalarType? dtype=None) -> Tensor",
      linspace_between);
  catalog.add(
      "aten::logspace.Tensor_Tensor(Tensor start, Tensor end, int steps, float base=10., *, "
      "ScalarType? dtype=None) -> Tensor",
      logspace);
  registry.add_synonym("aten::linspace.Tensor_Scalar", "aten::linspace.Tensor_Tensor");
  registry.add_synonym("aten::linspace.Scalar_Tensor", "aten::linspace.Tensor_Tensor");
  registry.add_synonym("aten::logspace.Tensor_Scalar", "aten::logspace.Tensor_Tensor");
  registry.add_synonym("aten::logspace.Scalar_Tensor", "aten::logspace.Tensor_Tensor");
  registry.add_synonym("aten::logspace", "aten::logspace.Tensor_Tensor");

  catalog.add("aten::randint(SymInt high, SymInt[] size, *, ScalarType? dtype=4) -> Tensor",
              [](const SymInt& high, const Shape& sizes, OptionalDType dtype) {
                return randint(high, sizes, dtype.value_or(DType::Int64));
              });
  catalog.add("aten::randint_like(Tensor self, SymInt high, *, ScalarType? dtype=None) -> Tensor",
              [](const Tensor& x, const SymInt& high, OptionalDType dtype) {
                return randint_like(x, 0, high, dtype);
              });
  catalog.add("aten::bernoulli.p(Tensor self, float p) -> Tensor",
              [](const Tensor& x, double p) { return bernoulli_(clone(x), p); });
  catalog.add("aten::bernoulli.Tensor(Tensor self, Tensor p) -> Tensor",
              [](const Tensor& x, const Tensor& p) { return bernoulli_(clone(x), p); });
  registry.add_synonym("aten::bernoulli_.float", "aten::bernoulli_.Tensor");
  catalog.add("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)",
              native_dropout);
  catalog.add("aten::feature_dropout(Tensor input, float p, bool train) -> Tensor", feature_dropout,
              InPlace::Too);
  catalog.add("aten::alpha_dropout(Tensor input, float p, bool train) -> Tensor",
              alpha_dropout<false>, InPlace::Too);
  catalog.add("aten::feature_alpha_dropout(Tensor input, float p, bool train) -> Tensor",
              alpha_dropout<true>, InPlace::Too);
}

}  // namespace taper::detail::by_name

// Evenly spaced numbers, and grids of coordinates.

#include <cmath>
#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

struct Arange {
  static constexpr std::string_view schema =
      "aten::arange.start_step(Scalar start, Scalar end, Scalar step=1, *, "
      "ScalarType? dtype=None) -> Tensor";
  static constexpr Form form = Form::Map;
  static constexpr bool differentiable = false;

  static bool has_float(const Scalar& start, const Scalar& end, const Scalar& step) {
    return is_floating(start.dtype()) || is_floating(end.dtype()) || is_floating(step.dtype());
  }

  /// Nothing if the steps never reach the end.
  static std::optional<SymInt> count(const Scalar& start, const Scalar& end, const Scalar& step) {
    if (has_float(start, end, step)) {
      const double steps = ((end.to_float() - start.to_float()) / step.to_float()).value();
      if (steps >= 0 && steps < 0x1p62) return static_cast<int64_t>(std::ceil(steps));
      return {};
    }
    const SymInt distance = end.to_int() - start.to_int();
    const SymInt stride = step.to_int();
    if (stride > 0 && expect(distance >= 0, Fault::Value)) return (distance + stride - 1) / stride;
    if (stride < 0 && expect(distance <= 0, Fault::Value)) return (distance + stride + 1) / stride;
    return {};
  }

  static TensorType infer(const Scalar& start, const Scalar& end, const Scalar& step,
                          OptionalDType dtype) {
    if (dtype == DType::Bool) fail<DTypeError>("cannot count in bools.");
    const std::optional<SymInt> size = count(start, end, step);
    if (!size) fail<ValueError>("steps of {} do not lead from {} to {}.", step, start, end);
    const DType inferred = has_float(start, end, step) ? DType::Float32 : DType::Int64;
    return contiguous_type(dtype.value_or(inferred), {*size});
  }

  static Expr lower(Lowering& loop, const Index& at, const Scalar& start, const Scalar& end,
                    const Scalar& step, OptionalDType /*dtype*/) {
    const DType dtype = loop.result_type().dtype;
    const bool is_exact = dtype == DType::Int64 || !has_float(start, end, step);
    const Expr first = loop.builder().value(start, is_exact ? DType::Int64 : DType::Float64);
    const Expr stride = like(first, step);
    return cast(first + stride * like(first, at[0]), dtype);
  }
};

struct Linspace {
  static constexpr std::string_view schema =
      "aten::linspace(Scalar start, Scalar end, SymInt steps, *, ScalarType? dtype=None) -> Tensor";
  static constexpr OperatorTraits traits = {.default_dtype = DefaultDType::Always};
  static constexpr Form form = Form::Map;
  static constexpr bool differentiable = false;

  static TensorType infer(const Scalar& /*start*/, const Scalar& /*end*/, const SymInt& steps,
                          OptionalDType dtype) {
    if (!expect(steps >= 0, Fault::Value))
      fail<ValueError>("the number of steps is {}, but must not be negative.", steps);
    return contiguous_type(dtype.value_or(DType::Float32), {steps});
  }

  // Each half counts from its own end, so that both ends are exact.
  static Expr lower(Lowering& loop, const Index& at, const Scalar& start, const Scalar& end,
                    const SymInt& steps, OptionalDType /*dtype*/) {
    const DType dtype = loop.result_type().dtype;
    const DType ends = is_integer(dtype) ? dtype : DType::Float64;
    const Expr first = cast(loop.builder().value(start, ends), DType::Float64);
    const Expr last = cast(loop.builder().value(end, ends), DType::Float64);
    const Expr done = like(first, at[0]);
    const Expr gaps = like(first, max(steps - 1, 1));
    const Expr stride = (last - first) / gaps;
    const Expr left = gaps - done;
    const Expr value = select(done < left, first + stride * done, last - stride * left);
    return cast(value, dtype);
  }
};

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

Tensors meshgrid(const Tensors& vectors, std::string_view indexing) {
  if (indexing != "ij" && indexing != "xy") {
    fail<ValueError>("indexing is '{}', but must be 'ij' or 'xy'.", indexing);
  }
  const size_t rank = vectors.size();
  Tensors grids;
  for (size_t i = 0; i < rank; ++i) {
    check_rank(vectors[i], "each tensor", 0, 1);
    check_same_dtype(vectors.front(), "one tensor", vectors[i], "another");
    Shape sizes(rank, 1);
    sizes[indexing == "xy" && i < 2 && rank > 1 ? 1 - i : i] = vectors[i].numel();
    grids.push_back(view(vectors[i], sizes));
  }
  return broadcast_tensors(grids);
}

}  // namespace

Tensor arange(const Scalar& end, OptionalDType dtype) { return arange(0, end, 1, dtype); }

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, OptionalDType dtype) {
  return call<Arange>(start, end, step, dtype);
}

Tensor linspace(const Scalar& start, const Scalar& end, const SymInt& steps, DType dtype) {
  return call<Linspace>(start, end, steps, dtype);
}

void detail::register_ranges(Registry& registry) {
  registry.add<Arange, Linspace>();

  Catalog catalog(registry);
  catalog.add("aten::arange(Scalar end, *, ScalarType? dtype=None) -> Tensor",
              [](const Scalar& end, OptionalDType dtype) { return arange(end, dtype); });
  catalog.add(
      "aten::linspace.Tensor_Tensor(Tensor start, Tensor end, int steps, *, "
      "ScalarType? dtype=None) -> Tensor",
      linspace_between, {.default_dtype = DefaultDType::Always});
  catalog.add(
      "aten::logspace.Tensor_Tensor(Tensor start, Tensor end, int steps, float base=10., *, "
      "ScalarType? dtype=None) -> Tensor",
      logspace, {.default_dtype = DefaultDType::Always});
  registry.add_synonym("aten::linspace.Tensor_Scalar", "aten::linspace.Tensor_Tensor");
  registry.add_synonym("aten::linspace.Scalar_Tensor", "aten::linspace.Tensor_Tensor");
  registry.add_synonym("aten::logspace.Tensor_Scalar", "aten::logspace.Tensor_Tensor");
  registry.add_synonym("aten::logspace.Scalar_Tensor", "aten::logspace.Tensor_Tensor");
  registry.add_synonym("aten::logspace", "aten::logspace.Tensor_Tensor");
  catalog.add("aten::meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]", meshgrid);
  catalog.add("aten::meshgrid(Tensor[] tensors) -> Tensor[]",
              [](const Tensors& vectors) { return meshgrid(vectors, "ij"); });
  catalog.add("aten::cartesian_prod(Tensor[] tensors) -> Tensor", [](const Tensors& vectors) {
    if (vectors.size() == 1) return vectors.front();
    return flatten(stack(meshgrid(vectors, "ij"), -1), 0, -2);
  });
}

}  // namespace taper

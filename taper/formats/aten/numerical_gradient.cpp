// `torch.gradient`, which estimates derivatives by finite differences. It is with the importer
// since no argument of a registered operator holds a list of Scalars.

#include "taper/formats/aten/inner_operators.h"
#include "taper/ops/catalog.h"

namespace taper::detail::aten {
namespace {

Tensor differences(const Tensor& x, int64_t distance) {
  return slice(x, -1, distance) - slice(x, -1, 0, -distance);
}

/// Along the last dimension. `spacing` is the distance between samples, or their coordinates.
Tensor estimated_slopes(const Tensor& samples, const Operand& spacing, int64_t edge_order) {
  const SymInt count = samples.size(-1);
  if (!expect(count > edge_order)) {
    fail<ShapeError>("edges of order {} need more than {} samples.", edge_order, count);
  }
  if (spacing.is_tensor() && !expect_equal(spacing.tensor().sizes(), {count})) {
    fail<ShapeError>("{} samples cannot have the coordinates {}.", count, spacing.tensor().sizes());
  }
  const Tensor gaps = spacing.is_tensor() ? differences(widen(spacing.tensor()), 1)
                                          : full({count - 1}, spacing.scalar(), samples.dtype());
  const Tensor slopes = differences(samples, 1) / gaps;
  const Tensor before = slice(gaps, 0, 0, -1);
  const Tensor after = slice(gaps, 0, 1);
  // Of the parabola through each three neighbours.
  const Tensor bends = differences(slopes, 1) / (before + after);
  const Tensor inner = spacing.is_tensor() ? slice(slopes, -1, 0, -1) + (before * bends)
                                           : differences(samples, 2) / (before + after);
  const auto edge = [&](int64_t at, int sign) {
    const Tensor slope = narrow(slopes, -1, at, 1);
    return edge_order == 1 ? slope : slope + (sign * gaps[at] * narrow(bends, -1, at, 1));
  };
  return cat({edge(0, -1), inner, edge(-1, 1)}, -1);
}

/// The arguments are the input, a spacing in most overloads, the dimensions and the edges' order.
Results numerical_gradient(Arguments arguments) {
  const Tensor& x = arguments[0].tensor();
  const auto edge_order = unbox<int64_t>(arguments.back());
  if (edge_order != 1 && edge_order != 2) fail<ValueError>("edge_order must be 1 or 2.");
  const Argument& given = arguments[arguments.size() - 2];
  const Dims dims = given.is_none()                    ? dim_range(0, x.dim())
                    : given.get_if<Shape>() != nullptr ? unbox<Dims>(given)
                                                       : Dims(unbox<int64_t>(given));
  const Argument spacing = arguments.size() == 4 ? arguments[1] : Argument();
  std::vector<Operand> spacings;
  if (const auto* numbers = spacing.get_if<Floats>()) {
    spacings.assign(numbers->begin(), numbers->end());
  } else if (const auto* coordinates = spacing.get_if<Tensors>()) {
    spacings.assign(coordinates->begin(), coordinates->end());
  } else {
    spacings.assign(dims.size(), unbox<OptionalScalar>(spacing).value_or(1));
  }
  if (spacings.size() != dims.size()) fail<ValueError>("needs a spacing for each dimension.");
  const DType dtype = is_integer(x.dtype()) ? DType::Float32 : x.dtype();
  const Tensor samples = widen_to(x, dtype);
  Results results;
  for (size_t i = 0; i < dims.size(); ++i) {
    const Tensor slopes = estimated_slopes(movedim(samples, dims[i], -1), spacings[i], edge_order);
    const DType wanted =
        spacings[i].is_tensor() ? promote_types(dtype, spacings[i].dtype()) : dtype;
    results.push_back(fresh(to(movedim(slopes, -1, dims[i]), wanted)));
  }
  return results;
}

}  // namespace

void register_numerical_gradient(Registry& registry) {
  constexpr auto overloads = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"array", "int[] dim"},
       {"scalarint", "Scalar? spacing=None, int? dim=None"},
       {"scalararray", "Scalar spacing, int[] dim"},
       {"scalarrayint", "float[] spacing, int? dim=None"},
       {"scalarrayarray", "float[] spacing, int[] dim"},
       {"tensorarrayint", "Tensor[] spacing, int? dim=None"},
       {"tensorarray", "Tensor[] spacing, int[] dim"}});
  for (const auto& [overload, parameters] : overloads) {
    Operator& op = new_operator(Schema::parse(
        fmt::format("aten::gradient.{}(Tensor self, *, {}, int edge_order=1) -> Tensor[]", overload,
                    parameters)));
    op.body = numerical_gradient;
    registry.insert(op);
  }
}

}  // namespace taper::detail::aten

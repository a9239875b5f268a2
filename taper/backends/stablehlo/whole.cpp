#include <fmt/ranges.h>

#include "taper/backends/stablehlo/primitives.h"
#include "taper/ops/linalg/matmul.h"
#include "taper/ops/nn/convolution_primitives.h"

namespace taper::detail::stablehlo {
namespace {

// By default, GPUs and TPUs would multiply float32 with fewer bits.
constexpr std::string_view full_precision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

Value product(Writer& out, const Value& a, const Value& b, const Value& result) {
  const int64_t batch = a.rank() - 2;
  const std::string batches =
      batch == 0 ? ""
                 : fmt::format("lhs_batching_dimensions = {0}, rhs_batching_dimensions = {0}, ",
                               list_text(dim_range(0, batch)));
  return out.emit_one(
      "dot_general", {a, b}, result.dtype, result.sizes,
      fmt::format("dot_dimension_numbers = #stablehlo.dot<{}lhs_contracting_dimensions = [{}], "
                  "rhs_contracting_dimensions = [{}]>, {}",
                  batches, batch + 1, batch, full_precision));
}

/// StableHLO's convolution, which can compute the output of Taper's and both its gradients.
struct GeneralConvolution {
  /// The roles of the first two dimensions of the operands and of the result.
  std::array<std::string_view, 3> roles;
  Dims strides;
  Dims first_dilation;
  Dims second_dilation;
  Dims before;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;

  /// The padding at the far ends is whatever gives the result its sizes.
  Value emit(Writer& out, const Value& a, const Value& b, const Value& result) const {
    Dims after;
    for (size_t d = 0; d < strides.size(); ++d) {
      after.push_back(((result.sizes[2 + d] - 1) * strides[d]) +
                      ((b.sizes[2 + d] - 1) * second_dilation[d]) -
                      ((a.sizes[2 + d] - 1) * first_dilation[d]) - before[d]);
    }
    const Dims spatial = dim_range(0, std::ssize(strides));
    return out.emit_one(
        "convolution", {a, b}, result.dtype, result.sizes,
        fmt::format("dimension_numbers = #stablehlo.conv<[{1}, {0}]x[{2}, {0}]->[{3}, {0}]>, "
                    "window_strides = {4}, {5}, lhs_dilation = {6}, rhs_dilation = {7}, "
                    "feature_group_count = {8} : i64, batch_group_count = {9} : i64, {10}",
                    fmt::join(spatial.begin(), spatial.end(), ", "), roles[0], roles[1], roles[2],
                    array_text(strides), padding_text(before, after), array_text(first_dilation),
                    array_text(second_dilation), feature_groups, batch_groups, full_precision));
  }
};

/// [groups * filters, channels, kernel...] becomes [filters, groups * channels, kernel...], with
/// the kernel turned around.
Value transposed_weight(Writer& out, const Value& weight, int64_t groups) {
  const int64_t filters = weight.sizes[0] / groups;
  const int64_t rest = element_count(weight.sizes) / weight.sizes[0];
  Dims sizes = weight.sizes;
  sizes[0] = filters;
  sizes[1] *= groups;
  const Value swapped = groups == 1 ? weight
                                    : out.broadcast(out.reshape(weight, {groups, filters, rest}),
                                                    {filters, groups, rest}, {1, 0, 2});
  return out.reverse(out.reshape(swapped, sizes), dim_range(2, weight.rank()));
}

Value convolution_part(Writer& out, ConvolutionPart part, const ConvolutionSpec& convolution,
                       const Value& a, const Value& b, const Value& result) {
  const auto& [stride, before, after, dilation] = convolution.sliding;
  const int64_t groups = convolution.groups;
  const Dims ones(stride.size(), 1);
  if (part == ConvolutionPart::Output) {
    return GeneralConvolution{{"b, f", "o, i", "b, f"}, stride, ones, dilation, before, groups}
        .emit(out, a, b, result);
  }
  if (part == ConvolutionPart::Weight) {
    return GeneralConvolution{{"f, b", "i, o", "f, b"}, dilation, ones, stride, before, 1, groups}
        .emit(out, a, b, result);
  }
  Dims overhang;
  for (size_t d = 0; d < stride.size(); ++d)
    overhang.push_back(((b.sizes[2 + d] - 1) * dilation[d]) - before[d]);
  return GeneralConvolution{{"b, f", "i, o", "b, f"}, ones, stride, dilation, overhang, groups}
      .emit(out, a, transposed_weight(out, b, groups), result);
}

/// Stable, and with NaN as the largest.
Value sorted_positions(Writer& out, const Value& rows, bool is_descending, const Value& result) {
  const Value positions = out.iota(rows.sizes, rows.rank() - 1);
  const Values parameters = {{rows.dtype}, {rows.dtype}, {DType::Int64}, {DType::Int64}};
  const std::string comes_first = out.region(parameters, [&](const Values& items) {
    const Value& low = items[is_descending ? 1 : 0];
    const Value& high = items[is_descending ? 0 : 1];
    const Value only_high_is_nan =
        out.map("and", {out.compare("EQ", low, low), out.compare("NE", high, high)});
    return Values{out.map("or", {out.compare("LT", low, high), only_high_is_nan})};
  });
  const Values sorted = out.emit(
      "sort", {rows, positions}, {rows, positions},
      fmt::format("dimension = {} : i64, is_stable = true", rows.rank() - 1), {comes_first});
  return out.slice(sorted[1], Dims(rows.rank(), 0), result.sizes, Dims(rows.rank(), 1));
}

std::optional<ConvolutionPart> part_computed_by(const Operator& op) {
  using enum ConvolutionPart;
  if (&op == &convolution_operator<Input>()) return Input;
  if (&op == &convolution_operator<Weight>()) return Weight;
  return &op == &convolution_operator<Output>() ? std::optional(Output) : std::nullopt;
}

}  // namespace

std::optional<Value> translate_whole(Writer& out, const Scope& scope, const Node& node) {
  const auto operand = [&](size_t i) -> const Value& { return scope[node.arguments[i].tensor()]; };
  const Value result = array_type(node.results.front());
  if (node.op->traits.kind == OpKind::SortOrder)
    return sorted_positions(out, operand(0), unbox<bool>(node.arguments[2]), result);
  const std::optional<ConvolutionPart> part = part_computed_by(*node.op);
  if (!part && node.op != &matmul_operator()) return std::nullopt;
  if (element_count(operand(0).sizes) == 0 || element_count(operand(1).sizes) == 0)
    return out.constant(0, result.dtype, result.sizes);
  if (!part) return product(out, operand(0), operand(1), result);
  return convolution_part(out, *part, ConvolutionSpec::of(node.arguments), operand(0), operand(1),
                          result);
}

}  // namespace taper::detail::stablehlo

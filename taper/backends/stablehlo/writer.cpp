#include "taper/backends/stablehlo/writer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "taper/core/base/fail.h"
#include "taper/core/base/scoped_value.h"
#include "taper/core/loop/arithmetic.h"

namespace taper::detail::stablehlo {
namespace {

std::string names_text(const Values& values) {
  return fmt::to_string(fmt::join(values | std::views::transform(&Value::name), ", "));
}

std::string commas(const Dims& list) {
  return fmt::to_string(fmt::join(list.begin(), list.end(), ", "));
}

/// Floats are written as their bits, which is exact and covers NaN and the infinities.
std::string literal_text(const Scalar& number, DType dtype) {
  const Word bits = loop::convert(number.repr().bits(), number.dtype(), dtype);
  if (is_floating(dtype))
    return fmt::format("0x{:0{}X}", static_cast<uint64_t>(bits), 2 * itemsize(dtype));
  if (dtype == DType::Bool) return bits != 0 ? "true" : "false";
  return std::to_string(loop::convert(bits, dtype, DType::Int64));
}

}  // namespace

Dims static_sizes(const Shape& sizes) {
  Dims known;
  for (const SymInt& size : sizes) known.push_back(size.value());
  return known;
}

int64_t element_count(const Dims& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

std::string type_text(const Value& value) {
  constexpr std::array elements = {"i1",  "ui8", "i8",   "i16", "i32",
                                   "i64", "f16", "bf16", "f32", "f64"};
  static_assert(elements.size() == native_dtypes.size());
  if (!is_native(value.dtype)) refuse_dtype(value.dtype);
  std::string text = "tensor<";
  for (const int64_t size : value.sizes) text += fmt::format("{}x", size);
  return fmt::format("{}{}>", text, elements[static_cast<size_t>(value.dtype)]);
}

std::string types_text(const Values& values) {
  return fmt::to_string(fmt::join(values | std::views::transform(type_text), ", "));
}

std::string list_text(const Dims& list) { return fmt::format("[{}]", commas(list)); }

std::string array_text(const Dims& list) {
  return list.empty() ? "array<i64>" : fmt::format("array<i64: {}>", commas(list));
}

std::string padding_text(const Dims& before, const Dims& after) {
  std::vector<std::string> pairs;
  for (size_t d = 0; d < before.size(); ++d) pairs.push_back(list_text({before[d], after[d]}));
  return fmt::format("padding = dense<[{}]> : tensor<{}x2xi64>", fmt::join(pairs, ", "),
                     pairs.size());
}

std::string Writer::next_name() { return fmt::format("%{}", names_++); }

Values Writer::emit(std::string_view op, const Values& operands, Values results,
                    std::string_view attributes, const Regions& regions) {
  for (Value& result : results) result.name = next_name();
  text_ += indent_;
  if (!results.empty()) text_ += names_text(results) + " = ";
  text_ += fmt::format("\"{}{}\"({})", op.find('.') == std::string_view::npos ? "stablehlo." : "",
                       op, names_text(operands));
  if (!regions.empty()) text_ += fmt::format(" ({})", fmt::join(regions, ", "));
  if (!attributes.empty()) text_ += fmt::format(" {{{}}}", attributes);
  text_ += fmt::format(" : ({}) -> ({})\n", types_text(operands), types_text(results));
  return results;
}

Value Writer::emit_one(std::string_view op, const Values& operands, DType dtype, const Dims& sizes,
                       std::string_view attributes, const Regions& regions) {
  return emit(op, operands, {{dtype, sizes}}, attributes, regions).front();
}

std::string Writer::region(Values parameters, const std::function<Values(const Values&)>& body) {
  std::vector<std::string> declarations;
  for (Value& parameter : parameters) {
    parameter.name = next_name();
    declarations.push_back(fmt::format("{}: {}", parameter.name, type_text(parameter)));
  }
  const std::string outer = indent_;
  const ScopedValue inside(text_,
                           fmt::format("{{\n{}^bb0({}):\n", outer, fmt::join(declarations, ", ")));
  const ScopedValue deeper(indent_, outer + "  ");
  emit("return", body(parameters), {});
  return text_ + outer + "}";
}

Value Writer::map(std::string_view op, const Values& operands) {
  return emit_one(op, operands, operands.back().dtype, operands.back().sizes);
}

Value Writer::compare(std::string_view direction, const Value& a, const Value& b) {
  return emit_one(
      "compare", {a, b}, DType::Bool, a.sizes,
      fmt::format("comparison_direction = #stablehlo<comparison_direction {}>", direction));
}

Value Writer::cast(const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (dtype == DType::Bool) return compare("NE", x, constant(0, x.dtype, x.sizes));
  const DType step =
      is_integer(dtype) && is_floating(x.dtype) ? DType::Int64 : compute_dtype(dtype);
  return emit_one("convert", {step == dtype ? x : cast(x, step)}, dtype, x.sizes);
}

Value Writer::constant(const Scalar& number, DType dtype, const Dims& sizes) {
  const std::string value =
      fmt::format("value = dense<{}> : {}", literal_text(number, dtype), type_text({dtype}));
  return broadcast(emit_one("constant", {}, dtype, {}, value), sizes, {});
}

Value Writer::iota(const Dims& sizes, int64_t dim) {
  return emit_one("iota", {}, DType::Int64, sizes, fmt::format("iota_dimension = {} : i64", dim));
}

Value Writer::reshape(const Value& x, const Dims& sizes) {
  return x.sizes == sizes ? x : emit_one("reshape", {x}, x.dtype, sizes);
}

Value Writer::broadcast(const Value& x, const Dims& sizes, const Dims& dims) {
  if (x.sizes == sizes && std::ranges::is_sorted(dims)) return x;
  if (dims.size() < sizes.size()) {
    return emit_one("broadcast_in_dim", {x}, x.dtype, sizes,
                    "broadcast_dimensions = " + array_text(dims));
  }
  Dims sources = dims;
  for (int64_t d = 0; d < x.rank(); ++d) sources[dims[d]] = d;
  return emit_one("transpose", {x}, x.dtype, sizes, "permutation = " + array_text(sources));
}

Value Writer::slice(const Value& x, const Dims& starts, const Dims& counts, const Dims& steps) {
  if (x.sizes == counts) return x;
  Dims limits;
  for (int64_t d = 0; d < x.rank(); ++d)
    limits.push_back(starts[d] + ((counts[d] - 1) * steps[d]) + 1);
  return emit_one("slice", {x}, x.dtype, counts,
                  fmt::format("start_indices = {}, limit_indices = {}, strides = {}",
                              array_text(starts), array_text(limits), array_text(steps)));
}

Value Writer::reverse(const Value& x, const Dims& dims) {
  if (dims.empty()) return x;
  return emit_one("reverse", {x}, x.dtype, x.sizes, "dimensions = " + array_text(dims));
}

std::string Writer::combiner(loop::Reduction reduction, DType dtype) {
  constexpr std::array<std::string_view, 4> on_numbers = {"add", "multiply", "minimum", "maximum"};
  constexpr std::array<std::string_view, 4> on_bools = {"or", "and", "and", "or"};
  const auto& names = dtype == DType::Bool ? on_bools : on_numbers;
  return region({{dtype}, {dtype}}, [&](const Values& pair) {
    return Values{map(names[static_cast<size_t>(reduction)], pair)};
  });
}

}  // namespace taper::detail::stablehlo

#include "taper/formats/pt2/json_graph.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "taper/core/base/fail.h"
#include "taper/core/base/scoped_value.h"
#include "taper/core/tensor/tensor_type.h"
#include "taper/formats/aten/recorded_dtypes.h"
#include "taper/formats/aten/recorded_layouts.h"
#include "taper/formats/io/limits.h"
#include "taper/formats/pt2/damaged.h"

namespace taper::detail::pt2 {
namespace {

using aten::Foreign;
using aten::Value;
using aten::Values;

double float_of(const Json& json) {
  if (!json.is_string()) return json.get<double>();
  const std::string& text = text_of(json);
  if (text == "Infinity") return INFINITY;
  if (text == "-Infinity") return -INFINITY;
  if (text != "NaN") damaged(fmt::format("its graph has the number {:.200?}", text));
  return NAN;
}

Value memory_format_from(int64_t code) {
  constexpr std::array formats = {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast,
                                  MemoryFormat::ChannelsLast3d, MemoryFormat::Preserve};
  if (code < 1 || code > std::ssize(formats)) return {Foreign{"an unknown memory format"}};
  return {Scalar(static_cast<int>(formats[code - 1]))};
}

std::string_view note_of(const Json& metadata, const char* key) {
  return metadata.contains(key) ? std::string_view(text_of(metadata.at(key))) : "";
}

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  return text;
}

/// The innermost frame of a Python traceback that is not PyTorch's own, with its code.
std::string location_from(std::string_view trace) {
  constexpr std::string_view opening = "File \"";
  constexpr std::string_view middle = "\", line ";
  const auto take_line = [&] {
    const size_t end = std::min(trace.find('\n'), trace.size());
    const std::string_view line = trace.substr(0, end);
    trace.remove_prefix(std::min(end + 1, trace.size()));
    return trimmed(line);
  };
  std::string location;
  while (!trace.empty()) {
    const std::string_view frame = take_line();
    const size_t end = frame.rfind(middle);
    if (!frame.starts_with(opening) || end == std::string_view::npos || end < opening.size())
      continue;
    const std::string_view file = frame.substr(opening.size(), end - opening.size());
    const bool is_internal = file.starts_with("<eval") || file.find("/torch/") != std::string::npos;
    if (is_internal && !location.empty()) continue;
    const std::string_view line = frame.substr(end + middle.size());
    location = fmt::format("{:.100}:{:.10}", file.substr(file.find_last_of("/\\") + 1),
                           line.substr(0, line.find(',')));
    if (trace.empty() || trimmed(trace).starts_with(opening)) continue;
    if (const std::string_view code = take_line(); !code.empty()) {
      location += fmt::format(" `{:.80}`", code);
    }
  }
  return location;
}

/// The stack lists "key,path,class" for each module, with semicolons between them.
std::string module_path_from(std::string_view stack) {
  const std::string_view innermost = stack.substr(stack.rfind(';') + 1);
  const size_t first = innermost.find(',');
  const size_t last = innermost.rfind(',');
  if (first == last) return {};
  return fmt::format("{:.200}", innermost.substr(first + 1, last - first - 1));
}

std::string target_from(std::string_view target) {
  constexpr std::string_view prefix = "torch.ops.";
  if (target.starts_with(prefix)) target.remove_prefix(prefix.size());
  if (target.starts_with("_operator.")) target.remove_prefix(1);
  return std::string(target.substr(0, 200));
}

Value* keyword_of(aten::Call& call, std::string_view name) {
  const auto found = std::ranges::find(call.keywords, name, &std::pair<std::string, Value>::first);
  return found != call.keywords.end() ? &found->second : nullptr;
}

/// The number that a size or a stride had for the example, unless it came from data.
std::optional<int64_t> example_of(const Json& number) {
  const auto [kind, content] = union_of(number);
  if (kind == "as_int") return integer_of(content);
  const auto hint = content.find("hint");
  if (hint == content.end() || !hint->contains("as_int")) return std::nullopt;
  return integer_of(hint->at("as_int"));
}

/// See `Name::order`.
std::optional<Dims> order_of(const Json& type) {
  if (!type.contains("strides") || example_of(type.at("storage_offset")) != 0) return std::nullopt;
  const std::optional<TensorType> example = example_layout_of(type);
  return example ? aten::dense_order_of(*example) : std::nullopt;
}

/// An order of dimensions in which matrices are contiguous if, and only if, the example's were.
std::optional<Dims> equally_contiguous_order(const Json& type) {
  const std::optional<TensorType> example = example_layout_of(type);
  if (!example || example->dim() < 2) return std::nullopt;
  Dims order;
  for (int64_t d = 0; d < example->dim(); ++d) order.push_back(d);
  if (!is_contiguous(*example)) std::swap(order[order.size() - 2], order.back());
  return order;
}

/// An export asserts the dtype before each cast, since a Core ATen graph drops one that changed
/// nothing. Where the cast follows, a model that was converted may bring any dtype to it.
void relax_assertion(aten::Call& assertion, aten::Call& next) {
  if (assertion.target != "aten._assert_tensor_metadata.default") return;
  if (!next.target.starts_with("aten.to.") && next.target != "aten._to_copy.default") return;
  const auto name_in = [](const Value* value) {
    return value != nullptr ? value->get_if<aten::Name>() : nullptr;
  };
  const aten::Name* asserted = name_in(keyword_of(assertion, "a"));
  const aten::Name* cast = name_in(keyword_of(next, "self"));
  Value* dtype = keyword_of(assertion, "dtype");
  if (asserted != nullptr && cast != nullptr && asserted->text == cast->text && dtype != nullptr) {
    *dtype = {};
  }
}

/// PyTorch takes integers up to 2^64. Taper holds those as floats, which serve only among floats.
void refuse_huge_integer(aten::Call& call) {
  const std::vector<DType> dtypes = aten::argument_dtypes(call);
  const std::optional<DType> result = aten::result_dtype(call);
  if (std::ranges::any_of(dtypes, is_floating) ||
      (dtypes.empty() && result && is_floating(*result)))
    return;
  const Value foreign = {Foreign{"an integer of 2^63 or more"}};
  const auto replace = [&](Value& value) {
    const auto* number = value.get_if<Scalar>();
    if (value.get_if<Values>() != nullptr || (number != nullptr && is_floating(number->dtype())))
      value = foreign;
  };
  std::ranges::for_each(call.arguments, replace);
  for (auto& [name, value] : call.keywords) replace(value);
}

/// A node that orders an operator's side effect takes a token and the operator before the
/// arguments, and gives another token before the results. Calls run in order anyway, so this gives
/// the plain node, and one that passes the token on.
std::array<Json, 2> without_effect_token(const Json& node) {
  Json plain = node;
  Json handover = node;
  plain["target"] = node.at("inputs").at(1).at("arg").at("as_operator");
  plain.at("inputs").erase(1);
  plain.at("inputs").erase(0);
  plain.at("outputs").erase(0);
  handover["target"] = "torch.ops.aten.alias.default";
  handover["inputs"] = Json::array({node.at("inputs").at(0)});
  handover["outputs"] = Json::array({node.at("outputs").at(0)});
  return {std::move(plain), std::move(handover)};
}

}  // namespace

std::optional<TensorType> example_layout_of(const Json& type) {
  const Json::array_t& sizes = items_of(type.at("sizes"));
  limits::rank.check(sizes.size());
  TensorType example;
  for (size_t d = 0; d < sizes.size(); ++d) {
    const std::optional<int64_t> size = example_of(sizes[d]);
    const std::optional<int64_t> stride = example_of(type.at("strides").at(d));
    if (!size || !stride) return std::nullopt;
    example.sizes.push_back(*size);
    example.strides.push_back(*stride);
  }
  return example;
}

const std::string& text_of(const Json& json) { return json.get_ref<const std::string&>(); }
const Json::array_t& items_of(const Json& json) { return json.get_ref<const Json::array_t&>(); }

bool exceeds_int64(const Json& json) {
  return json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX;
}

int64_t integer_of(const Json& json) {
  if (exceeds_int64(json)) damaged("its graph has a size or a code of 2^63 or more");
  if (!json.is_number_integer()) damaged("its graph has something else in place of an integer");
  return json.get<int64_t>();
}

std::pair<const std::string&, const Json&> union_of(const Json& json) {
  const auto& fields = json.get_ref<const Json::object_t&>();
  if (fields.size() != 1) damaged("its graph has a value of no single kind");
  return {fields.begin()->first, fields.begin()->second};
}

Value dtype_from(const Json& code) {
  static const std::map<int64_t, DType> known = {
      {1, DType::UInt8},           {2, DType::Int8},
      {3, DType::Int16},           {4, DType::Int32},
      {5, DType::Int64},           {6, DType::Float16},
      {7, DType::Float32},         {8, DType::Float64},
      {12, DType::Bool},           {13, DType::BFloat16},
      {10, DType::Complex64},      {11, DType::Complex128},
      {28, DType::UInt16},         {29, DType::Float8E4M3FN},
      {30, DType::Float8E5M2},     {31, DType::Float8E4M3FNUZ},
      {32, DType::Float8E5M2FNUZ}, {33, DType::Float8E8M0FNU},
      {34, DType::UInt32},         {35, DType::UInt64}};
  const int64_t number = integer_of(code);
  if (const auto found = known.find(number); found != known.end()) return {found->second};
  return {Foreign{number == 9 ? "the dtype complex32" : "an unknown dtype"}};
}

const Json* GraphReader::type_of(const std::string& tensor) const {
  return types_ != nullptr && types_->contains(tensor) ? &types_->at(tensor) : nullptr;
}

Value GraphReader::argument(const Json& json) {
  const auto [kind, content] = union_of(json);
  return element(kind, content);
}

Value GraphReader::element(std::string_view kind, const Json& json) {
  const ScopedValue deeper(depth_, depth_ + 1);
  limits::nesting.check(depth_);
  static const std::map<std::string_view, std::string_view> lists = {
      {"as_tensors", "as_tensor"},         {"as_ints", "as_int"},
      {"as_floats", "as_float"},           {"as_bools", "as_bool"},
      {"as_strings", "as_string"},         {"as_sym_ints", "as_sym_int"},
      {"as_sym_bools", "as_sym_bool"},     {"as_sym_floats", "as_sym_float"},
      {"as_nested_tensors", "as_tensors"}, {"as_int_lists", "as_ints"},
      {"as_float_lists", "as_floats"},     {"as_optional_tensors", "as_optional_tensor"}};
  if (const auto list = lists.find(kind); list != lists.end()) {
    Values items;
    for (const Json& item : items_of(json)) items.push_back(element(list->second, item));
    return {std::move(items)};
  }
  if (kind == "as_none") return {};
  if (kind == "as_tensor") {
    aten::Name name{text_of(json.at("name"))};
    if (const Json* type = type_of(name.text)) {
      const Value dtype = dtype_from(type->at("dtype"));
      if (dtype.get_if<DType>() != nullptr) name.dtype = dtype.dtype();
      name.order = order_of(*type);
    }
    return {std::move(name)};
  }
  if (kind == "as_name") return {aten::Name{text_of(json)}};
  if (kind == "as_int" && exceeds_int64(json)) {
    has_read_huge_integer_ = true;
    return {Scalar(json.get<double>())};
  }
  if (kind == "as_int") return {Scalar(integer_of(json))};
  if (kind == "as_float") return {Scalar(float_of(json))};
  if (kind == "as_bool") return {Scalar(json.get<bool>())};
  if (kind == "as_string") return {text_of(json)};
  if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") return argument(json);
  if (kind == "as_scalar_type") return dtype_from(json);
  if (kind == "as_memory_format") return memory_format_from(integer_of(json));
  if (kind == "as_layout") return {integer_of(json) == 7 ? "strided" : "sparse"};
  // A model from any device runs on the CPU.
  if (kind == "as_device") return {"cpu"};
  if (kind == "as_graph") return {std::make_shared<const aten::Graph>(graph(json.at("graph")))};
  if (kind == "as_complex")
    return {Scalar::complex(float_of(json.at("real")), float_of(json.at("imag")))};
  return {Foreign{fmt::format("an argument of the kind {:.200?}", kind)}};
}

aten::Call GraphReader::call(const Json& node) {
  const std::string& target = text_of(node.at("target"));
  const Json& metadata = node.at("metadata");
  aten::Call call{.target = target_from(target),
                  .location = location_from(note_of(metadata, "stack_trace")),
                  .module_path = module_path_from(note_of(metadata, "nn_module_stack"))};
  const bool is_higher_order = call.target.starts_with("higher_order.");
  const ScopedValue fresh(has_read_huge_integer_, false);
  for (const Json& input : items_of(node.at("inputs"))) {
    const std::string& name = text_of(input.at("name"));
    Value value = argument(input.at("arg"));
    // The names that Python's functions give their parameters mean nothing.
    if (name.empty() || !target.starts_with("torch.ops.")) {
      call.arguments.push_back(std::move(value));
    } else {
      call.keywords.emplace_back(name, std::move(value));
    }
  }
  if (call.target == "higher_order.wrap_with_autocast" && !call.arguments.empty()) {
    // It acts only on tensors of its own device, and the model's are now the CPU's.
    Value& device = call.arguments.front();
    device = {device.text() == device_ ? "cpu" : ""};
  }

  Values results;
  for (const Json& output : items_of(node.at("outputs"))) results.push_back(argument(output));
  const bool is_one_name = results.size() == 1 && results[0].get_if<aten::Name>() != nullptr;
  if (results.size() > 1 || (is_higher_order && is_one_name)) {
    call.result = {std::move(results)};
  } else if (!results.empty()) {
    call.result = std::move(results.front());
  }
  if (has_read_huge_integer_) refuse_huge_integer(call);
  note_mode(call, metadata);
  return call;
}

/// Strides in a graph are those of PyTorch's layout, so the tensor that they address is given it.
void GraphReader::keep_layout(aten::Call& call, std::vector<aten::Call>& earlier) const {
  const bool reads_strides =
      call.target.starts_with("aten.as_strided") || call.target.starts_with("aten.sym_stride");
  // These factor the transpose of contiguous matrices, and the graph's gradients rely on that.
  const bool is_determinant =
      call.target == "aten._linalg_det.default" || call.target == "aten._linalg_slogdet.default";
  if (!(reads_strides || is_determinant) || call.target == "aten.as_strided_.default") return;
  Value* self = keyword_of(call, is_determinant ? "A" : "self");
  const auto* name = self != nullptr ? self->get_if<aten::Name>() : nullptr;
  if (name == nullptr) return;
  aten::Name source = *name;
  if (is_determinant) {
    const Json* type = type_of(source.text);
    source.order = type != nullptr ? equally_contiguous_order(*type) : std::nullopt;
  }
  if (!source.order) return;
  const aten::Name laid_out{source.text + " laid out", source.dtype};
  earlier.push_back(aten::call_with_order(source, laid_out, call));
  *self = {laid_out};
}

/// An export does not record the mode, but dropout and running statistics show it.
void GraphReader::note_mode(const aten::Call& call, const Json& metadata) {
  const auto find = [&](std::string_view name) -> const Value* {
    for (const auto& [key, value] : call.keywords) {
      if (key == name && !value.is_none()) return &value;
    }
    return nullptr;
  };
  const auto flag = [&](std::string_view name) -> std::optional<bool> {
    const Scalar* number = find(name) != nullptr ? find(name)->get_if<Scalar>() : nullptr;
    return number != nullptr ? std::optional(number->to_bool().value()) : std::nullopt;
  };
  std::optional<bool> shown;
  if (find("running_mean") != nullptr) {
    shown = flag("training").value_or(flag("use_input_stats").value_or(false));
  } else if (flag("p").value_or(flag("dropout").value_or(false))) {
    shown = flag("train");
  } else if (flag("dropout_p") == true) {
    shown = true;
  } else if (call.target == "aten.clone.default" &&
             note_of(metadata, "torch_fn").starts_with("dropout")) {
    // All that Core ATen leaves of a dropout in evaluation.
    shown = false;
  }
  if (shown) is_training_ = *shown || is_training_.value_or(false);
}

aten::Graph GraphReader::whole(const Json& json) {
  if (json.contains("tensor_values")) {
    for (const Json& type : json.at("tensor_values")) {
      if (device_ == "cpu" && type.contains("device"))
        device_ = text_of(type.at("device").at("type"));
    }
  }
  aten::Graph read = graph(json);
  read.settings.was_on_gpu = device_ != "cpu";
  return read;
}

aten::Graph GraphReader::graph(const Json& json) {
  const ScopedValue types(types_,
                          json.contains("tensor_values") ? &json.at("tensor_values") : nullptr);
  const Json::array_t& nodes = items_of(json.at("nodes"));
  node_count_ += nodes.size();
  limits::nodes.check(node_count_);
  aten::Graph graph;
  for (const Json& input : items_of(json.at("inputs"))) {
    const Value value = argument(input);
    const auto* name = value.get_if<aten::Name>();
    graph.inputs.push_back(name != nullptr ? name->text : "");
  }
  for (const Json& node : nodes) {
    if (node.at("target") == "torch.ops.higher_order.with_effects") {
      for (const Json& part : without_effect_token(node)) graph.calls.push_back(call(part));
      continue;
    }
    aten::Call next = call(node);
    if (!graph.calls.empty()) relax_assertion(graph.calls.back(), next);
    keep_layout(next, graph.calls);
    graph.calls.push_back(std::move(next));
  }
  for (const Json& output : items_of(json.at("outputs"))) graph.outputs.push_back(argument(output));
  return graph;
}

}  // namespace taper::detail::pt2

// Calls of the registry's operators.

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/float_list.h"
#include "taper/formats/aten/binding.h"
#include "taper/ops/registry.h"
#include "taper/ops/view/copy.h"

namespace taper::detail::aten {
namespace {

Tensors box_tensors(const Value& value, bool allows_none) {
  Tensors tensors;
  for (const Value& item : value.list()) {
    tensors.push_back(allows_none ? item.tensor() : item.defined_tensor());
  }
  return tensors;
}

/// One number serves for a list of fixed length, such as `int[2]`.
Shape box_integers(const Value& value, std::string_view type) {
  const char length = type[type.find('[') + 1];
  if (length != ']' && value.get_if<Values>() == nullptr) {
    return box_integers({Values(length - '0', value)}, type);
  }
  Shape integers;
  for (const Value& item : value.list()) integers.push_back(read_number(item).to_int());
  return integers;
}

Shape box_floats(const Value& value) {
  Shape items;
  for (const Value& item : value.list()) {
    items.push_back(to_float_list_item(read_number(item).to_float().value()));
  }
  return items;
}

/// Operators trust their arguments to be of the schema's types, and a graph may come from a file.
Argument box(const Value& value, std::string_view type) {
  if (type.ends_with('?')) {
    if (value.is_none()) return {};
    type.remove_suffix(1);
  }
  if (type == "Tensor") {
    const auto* number = value.get_if<Scalar>();
    return number != nullptr ? Argument(*number) : Argument(value.defined_tensor());
  }
  if (type.starts_with("Tensor")) return box_tensors(value, type == "Tensor?[]");
  if (type == "float[]") return box_floats(value);
  if (type.ends_with(']')) return box_integers(value, type);
  if (type == "ScalarType") return value.dtype();
  if (type == "MemoryFormat") return memory_format_of(value);
  if (type == "str" || type == "Device" || type == "Layout") return std::string_view(value.text());
  return read_number(value);
}

Value run_operator(const Operator& op, const Values& values) {
  const Schema& schema = op.schema;
  ArgumentList arguments;
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    const Schema::Parameter& parameter = schema.parameters[i];
    try {
      arguments.push_back(parameter.is_written && parameter.type == "Tensor"
                              ? values[i].defined_tensor()
                              : box(values[i], parameter.type));
    } catch (const ValueError& error) {
      fail<ValueError>("for the argument {:?}, {}", parameter.name, error.what());
    }
  }
  const Results results = dispatch(op, arguments);
  if (schema.returns == "()") return {};
  if (schema.returns.starts_with('(') || schema.returns.ends_with("[]")) {
    return {values_of({results.begin(), results.end()})};
  }
  return value_of(results.front());
}

}  // namespace

MemoryFormat memory_format_of(const Value& value) {
  const int64_t code = value.number().to_int().value();
  if (code < 0 || code > static_cast<int>(MemoryFormat::ChannelsLast3d)) {
    fail<ValueError>("{} is not a memory format", code);
  }
  return static_cast<MemoryFormat>(code);
}

std::optional<Binding> bind_operator(const Call& call) {
  const std::string name = schema_name(call.target);
  const Operator* op = Registry::instance().find(name);
  if (op == nullptr) return std::nullopt;
  const Schema& signature = Registry::instance().signature(name);

  // An operator that makes a tensor but takes no memory format leaves that to a copy.
  const auto format = std::ranges::find(call.keywords, "memory_format",
                                        &decltype(call.keywords)::value_type::first);
  const auto& parameters = op->schema.parameters;
  if (format == call.keywords.end() || format->second.is_none() || op->schema.returns != "Tensor" ||
      std::ranges::count(parameters, "memory_format", &Schema::Parameter::name) != 0 ||
      memory_format_of(format->second) == MemoryFormat::Preserve) {
    return Binding{match_arguments(signature, call),
                   [op](const Values& values, const Regions&) { return run_operator(*op, values); },
                   op};
  }
  Call rest = call;
  rest.keywords.erase(rest.keywords.begin() + (format - call.keywords.begin()));
  return Binding{match_arguments(signature, rest),
                 [op, to = memory_format_of(format->second)](const Values& values, const Regions&) {
                   return Value{contiguous(run_operator(*op, values).defined_tensor(), to)};
                 },
                 op};
}

}  // namespace taper::detail::aten

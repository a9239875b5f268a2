// Calls of the registry's operators.

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/number_list.h"
#include "taper/formats/aten/binding.h"
#include "taper/formats/aten/inner_operators.h"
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
Argument box_number_list(const Value& value, const Schema::Type& type) {
  std::vector<Scalar> numbers;
  if (type.length > 0 && value.get_if<Values>() == nullptr) {
    numbers.assign(type.length, read_number(value));
  } else {
    for (const Value& item : value.list()) numbers.push_back(read_number(item));
  }
  return box_numbers(numbers, item_dtype(type));
}

/// Operators trust their arguments to be of the schema's types, and a graph may come from a file.
Argument box(const Value& value, const Schema::Parameter& parameter) {
  using Kind = Schema::Kind;
  const Schema::Type& type = parameter.type;
  if (type.is_optional && value.is_none()) return {};
  if (type.is_list) {
    return type.kind == Kind::Tensor ? box_tensors(value, type.has_optional_items)
                                     : box_number_list(value, type);
  }
  switch (type.kind) {
    case Kind::Tensor: {
      const auto* number = parameter.is_written ? nullptr : value.get_if<Scalar>();
      return number != nullptr ? Argument(*number) : Argument(value.defined_tensor());
    }
    case Kind::DType: return value.dtype();
    case Kind::MemoryFormat: return memory_format_of(value);
    case Kind::Text:
    case Kind::Device:
    case Kind::Layout: return std::string_view(value.text());
    default: return read_number(value);
  }
}

/// Whether it returns just one tensor, which is new.
bool makes_tensor(const Schema& schema) {
  return schema.result_count() == 1 && schema.returns[0].type.is(Schema::Kind::Tensor) &&
         !schema.may_return_alias();
}

bool takes_memory_format(const Schema& schema) {
  return std::ranges::any_of(schema.parameters, [](const Schema::Parameter& parameter) {
    return parameter.type.is(Schema::Kind::MemoryFormat);
  });
}

/// Calls the body of one of the inner operators, on the device of its tensors.
Results run_above_dispatch(const Operator& op, Arguments arguments) {
  Device device = default_device();
  for_each_tensor(arguments, [&](const Tensor& x) {
    if (!accepts_dtype(op, x.dtype())) fail<DTypeError>("does not support {}.", x.dtype());
    if (x.device() != Device::Cpu) device = x.device();
  });
  const DefaultDevice scope(device);
  return op.body(arguments);
}

Value run_operator(const Operator& op, bool is_inner, const Values& values) {
  const Schema& schema = op.schema;
  ArgumentList arguments;
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    const Schema::Parameter& parameter = schema.parameters[i];
    try {
      arguments.push_back(box(values[i], parameter));
    } catch (const ValueError& error) {
      fail<ValueError>("for the argument {:?}, {}", parameter.name, error.what());
    }
  }
  const Results results = is_inner ? run_above_dispatch(op, arguments) : dispatch(op, arguments);
  if (schema.returns.empty()) return {};
  if (schema.returns.size() == 2 && !schema.returns[0].type.is_list && !schema.result_count()) {
    return {Values{value_of(results[0]), {values_of({results.begin() + 1, results.end()})}}};
  }
  if (schema.result_count() != 1) {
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
  const bool is_inner = Registry::instance().find(name) == nullptr;
  const Registry& registry = is_inner ? inner_operators() : Registry::instance();
  const Operator* op = registry.find(name);
  if (op == nullptr) return std::nullopt;
  const Schema& signature = registry.signature(name);
  const auto run = [op, is_inner](const Values& values, const Regions&) {
    return run_operator(*op, is_inner, values);
  };

  // An operator that makes a tensor but takes no memory format leaves that to a copy.
  const auto format = std::ranges::find(call.keywords, "memory_format",
                                        &decltype(call.keywords)::value_type::first);
  if (format == call.keywords.end() || format->second.is_none() || !makes_tensor(op->schema) ||
      takes_memory_format(op->schema) ||
      memory_format_of(format->second) == MemoryFormat::Preserve) {
    return Binding{match_arguments(signature, call), run, op};
  }
  Call rest = call;
  rest.keywords.erase(rest.keywords.begin() + (format - call.keywords.begin()));
  return Binding{
      match_arguments(signature, rest),
      [run, to = memory_format_of(format->second)](const Values& values, const Regions& none) {
        return Value{contiguous(run(values, none).defined_tensor(), to)};
      },
      op};
}

}  // namespace taper::detail::aten

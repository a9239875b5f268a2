#include "taper/compiler/fx/calls.h"

#include <algorithm>

#include "taper/compiler/fx/node.h"
#include "taper/compiler/fx/operators.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/indirect.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/join.h"
#include "taper/core/base/scanner.h"
#include "taper/core/tensor/number_list.h"
#include "taper/ops/registry.h"

namespace taper {
namespace detail {
namespace {

using ArgumentKind = fx::Argument::Kind;
using SchemaKind = Schema::Kind;

/// Fits arguments to parameters, counting the conversions that this takes.
class Fitter {
 public:
  std::optional<fx::Argument> fit(const Schema::Type& type, const fx::Argument& argument) {
    if (type.is_optional && argument.kind() == ArgumentKind::None) return argument;
    if (!type.is_list) return fit_item(type.kind, argument);
    if (type.kind == SchemaKind::Tensor &&
        may_be(argument, {fx::Type::Kind::List, fx::Type::Kind::Tuple}))
      return argument;
    if (argument.kind() != ArgumentKind::List) {
      ++conversions;
      const auto item = type.length > 0 ? fit_item(type.kind, argument) : std::nullopt;
      if (!item) return std::nullopt;
      return fx::Argument(fx::Arguments(type.length, *item));
    }
    fx::Arguments items;
    for (const fx::Argument& item : argument.list()) {
      if (type.kind == SchemaKind::Tensor && item.kind() == ArgumentKind::Number)
        return std::nullopt;
      const bool is_absent = type.has_optional_items && item.kind() == ArgumentKind::None;
      const auto fitted = is_absent ? item : fit_item(type.kind, item);
      if (!fitted) return std::nullopt;
      items.push_back(*fitted);
    }
    return fx::Argument(std::move(items));
  }

  int conversions = 0;

 private:
  static bool may_be(const fx::Argument& argument, std::initializer_list<fx::Type::Kind> kinds) {
    if (argument.kind() != ArgumentKind::Value) return false;
    const fx::Type::Kind kind = argument.value().type().kind();
    return kind == fx::Type::Kind::Any || std::ranges::count(kinds, kind) != 0;
  }

  std::optional<fx::Argument> fit_item(SchemaKind base, const fx::Argument& argument) {
    if (base == SchemaKind::Any) return argument;
    if (argument.kind() == ArgumentKind::Number) {
      const std::optional<Scalar> number = fit_number(base, argument.number());
      return number ? std::optional<fx::Argument>(*number) : std::nullopt;
    }
    // A Tensor parameter may be given a number, and so a value that is one.
    using enum fx::Type::Kind;
    const bool fits =
        (base == SchemaKind::Tensor && (argument.kind() == ArgumentKind::Tensor ||
                                        may_be(argument, {Tensor, Bool, Int, Float}))) ||
        (base == SchemaKind::DType && argument.kind() == ArgumentKind::DType) ||
        ((base == SchemaKind::Text || base == SchemaKind::Device || base == SchemaKind::Layout) &&
         argument.kind() == ArgumentKind::Text);
    return fits ? std::optional(argument) : std::nullopt;
  }

  std::optional<Scalar> fit_number(SchemaKind base, const Scalar& number) {
    const DType dtype = number.dtype();
    if (base == SchemaKind::Scalar || base == SchemaKind::Tensor) {
      conversions += base == SchemaKind::Tensor ? 1 : 0;
      return number;
    }
    if (base == SchemaKind::Float || base == SchemaKind::SymFloat) {
      conversions += is_floating(dtype) ? 0 : 1;
      return dtype != DType::Bool ? std::optional<Scalar>(number.to_float()) : std::nullopt;
    }
    const bool takes_bool = base == SchemaKind::Bool || base == SchemaKind::SymBool;
    const bool is_format =
        base == SchemaKind::MemoryFormat && dtype == DType::Int64 &&
        always((number.to_int() >= 0) &
               (number.to_int() <= static_cast<int>(MemoryFormat::ChannelsLast3d)));
    const bool takes_int = base == SchemaKind::Int || base == SchemaKind::SymInt || is_format;
    if (dtype == DType::Bool ? takes_bool : dtype == DType::Int64 && takes_int) return number;
    return std::nullopt;
  }
};

fx::Argument default_of(const Schema::Default& given) {
  if (const auto* number = std::get_if<Scalar>(&given.value)) return *number;
  if (const auto* dtype = std::get_if<DType>(&given.value)) return *dtype;
  if (const auto* text = std::get_if<std::string>(&given.value)) return *text;
  const auto* numbers = std::get_if<std::vector<Scalar>>(&given.value);
  if (numbers == nullptr) return {};
  return fx::Arguments(numbers->begin(), numbers->end());
}

struct Attempt {
  fx::Arguments arguments;
  /// Conversions, then defaults. The least wins.
  std::pair<int, int> cost;
  /// Empty if the arguments fit.
  std::string objection;
};

std::string mismatch_of(const Schema::Parameter& parameter, const fx::Argument& argument) {
  const std::string type =
      argument.kind() == ArgumentKind::Value ? ": " + to_string(argument.value().type()) : "";
  return fmt::format("{} takes {}, not {}{}", parameter.name, to_string(parameter.type),
                     to_string(argument), type);
}

Attempt attempt_call(const Schema& schema, const fx::Arguments& arguments,
                     const fx::Keywords& keywords) {
  const auto& parameters = schema.parameters;
  const auto positional = static_cast<size_t>(
      std::ranges::count(parameters, false, &Schema::Parameter::is_keyword_only));
  const bool takes_more = &schema == &call_operator().schema;
  if (arguments.size() > positional && !takes_more)
    return {.objection = fmt::format("it takes at most {} arguments by position", positional)};

  std::vector<const fx::Argument*> given(std::max(parameters.size(), arguments.size()));
  for (size_t i = 0; i < arguments.size(); ++i) given[i] = &arguments[i];
  for (const auto& [name, argument] : keywords) {
    const auto found = std::ranges::find(parameters, name, &Schema::Parameter::name);
    if (found == parameters.end()) return {.objection = "it has no parameter " + quote(name)};
    if (std::exchange(given[found - parameters.begin()], &argument) != nullptr)
      return {.objection = name + " is given twice"};
  }

  Attempt attempt;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Schema::Parameter& parameter = parameters[i];
    if (given[i] == nullptr && !parameter.default_value)
      return {.objection = parameter.name + " is missing"};
    const fx::Argument argument =
        given[i] != nullptr ? *given[i] : default_of(*parameter.default_value);
    Fitter fitter;
    const std::optional<fx::Argument> fitted = fitter.fit(parameter.type, argument);
    if (!fitted) return {.objection = mismatch_of(parameter, argument)};
    attempt.arguments.push_back(*fitted);
    if (given[i] != nullptr) attempt.cost.first += fitter.conversions;
    if (given[i] == nullptr) ++attempt.cost.second;
  }
  for (size_t i = parameters.size(); i < given.size(); ++i) attempt.arguments.push_back(*given[i]);
  return attempt;
}

/// The position of the best candidate, and its arguments.
std::pair<size_t, fx::Arguments> choose_overload(const std::vector<const Schema*>& candidates,
                                                 const fx::Arguments& arguments,
                                                 const fx::Keywords& keywords) {
  if (candidates.empty()) fail<ValueError>("there is no overload to choose from");
  std::vector<Attempt> attempts;
  std::vector<size_t> best;
  for (const Schema* schema : candidates) {
    const Attempt& attempt = attempts.emplace_back(attempt_call(*schema, arguments, keywords));
    if (!attempt.objection.empty()) continue;
    if (!best.empty() && attempt.cost < attempts[best[0]].cost) best.clear();
    if (best.empty() || attempt.cost == attempts[best[0]].cost) best.push_back(attempts.size() - 1);
  }
  if (best.size() == 1) return {best[0], std::move(attempts[best[0]].arguments)};

  std::string list;
  for (const size_t i : best) list += "\n  " + to_string(*candidates[i]);
  if (!best.empty()) {
    fail<ValueError>("the call of {} is ambiguous. Name one of these overloads:{}",
                     candidates[0]->name, list);
  }
  for (size_t i = 0; i < candidates.size(); ++i)
    list += fmt::format("\n  {}: {}", to_string(*candidates[i]), attempts[i].objection);
  fail<ValueError>("no overload of {} takes these arguments:{}", candidates[0]->name, list);
}

std::vector<const Operator*> operators_in(std::string_view space, std::string_view name) {
  constexpr std::string_view unnamed = ".default";
  const bool is_exact = name.find('.') != std::string_view::npos;
  if (name.ends_with(unnamed)) name.remove_suffix(unnamed.size());
  if (space == "prims") {
    for (const Operator* op : {&call_operator(), &check_operator(), &cond_operator(),
                               &draw_operator(), &getitem_operator(), &while_loop_operator()}) {
      if (op->schema.name == name) return {op};
    }
  }
  const std::string qualified = fmt::format("{}::{}", space, name);
  const Registry& registry = Registry::instance();
  std::vector<const Operator*> found;
  if (const Operator* op = registry.find(qualified)) found.push_back(op);
  if (is_exact) return found;
  for (const Operator* op : registry.named_overloads(qualified)) {
    // An overload may be a further name for another.
    if (std::ranges::count(found, op) == 0) found.push_back(op);
  }
  return found;
}

fx::NormalizedCall with_names(const Schema& schema, const fx::Arguments& arguments) {
  fx::NormalizedCall call{schema};
  for (size_t i = 0; i < arguments.size(); ++i) {
    call.arguments.emplace_back(i < schema.parameters.size() ? schema.parameters[i].name : "",
                                arguments[i]);
  }
  return call;
}

}  // namespace

std::vector<const Operator*> operators_named(std::string_view name) {
  if (const size_t colons = name.find("::"); colons != std::string_view::npos)
    return operators_in(name.substr(0, colons), name.substr(colons + 2));
  std::vector<const Operator*> found = operators_in("aten", name);
  return found.empty() ? operators_in("prims", name) : found;
}

std::vector<const Operator*> known_operators_named(std::string_view name) {
  std::vector<const Operator*> found = operators_named(name);
  if (!found.empty()) return found;
  std::vector<std::string> others;
  for (const Operator* op : operators_named(name.substr(0, name.find('.'))))
    others.push_back(op->schema.qualified_name());
  fail<ValueError>("there is no operator {}{}{}", quote(name), others.empty() ? "" : ", only ",
                   join(others));
}

Tensors as_tensors(const fx::Arguments& arguments) {
  Tensors tensors;
  for (const fx::Argument& argument : arguments) tensors.push_back(argument.tensor());
  return tensors;
}

fx::Arguments as_arguments(std::span<const Tensor> tensors) {
  return fx::Arguments(tensors.begin(), tensors.end());
}

ResolvedCall resolve_call(const std::vector<const Operator*>& candidates,
                          const fx::Arguments& arguments, const fx::Keywords& keywords) {
  std::vector<const Schema*> schemas;
  for (const Operator* op : candidates) schemas.push_back(&op->schema);
  auto [position, fitted] = choose_overload(schemas, arguments, keywords);
  return {candidates[position], std::move(fitted)};
}

fx::Argument fit_argument(const Schema::Parameter& parameter, const fx::Argument& argument) {
  const std::optional<fx::Argument> fitted = Fitter().fit(parameter.type, argument);
  if (!fitted) fail<ValueError>("{}", mismatch_of(parameter, argument));
  return *fitted;
}

Argument to_dispatch(const Schema& schema, size_t position, const fx::Argument& argument,
                     const std::function<Tensor(const fx::Argument&)>& tensor_for) {
  switch (argument.kind()) {
    case ArgumentKind::None: return {};
    case ArgumentKind::Number: return argument.number();
    case ArgumentKind::DType: return argument.dtype();
    case ArgumentKind::Text: return std::string_view(argument.text());
    case ArgumentKind::List: break;
    default: return tensor_for(argument);
  }
  const fx::Arguments& items = argument.list();
  const auto takes = [&](SchemaKind kind) {
    return position < schema.parameters.size() && schema.parameters[position].type.kind == kind;
  };
  const bool takes_tensors = takes(SchemaKind::Tensor) ||
                             (takes(SchemaKind::Any) && schema.parameters[position].type.is_list);
  const DType dtype = item_dtype(schema, position);
  const auto is_listed_number = [dtype](const fx::Argument& item) {
    return item.kind() == ArgumentKind::Number && item.number().dtype() == dtype;
  };
  if (!takes_tensors && std::ranges::all_of(items, is_listed_number)) {
    std::vector<Scalar> numbers;
    for (const fx::Argument& item : items) numbers.push_back(item.number());
    return box_numbers(numbers, dtype);
  }
  Tensors tensors;
  for (const fx::Argument& item : items) {
    const Argument inner = to_dispatch(schema, position, item, tensor_for);
    if (!inner.is_none() && inner.get_if<Tensor>() == nullptr)
      fail<ValueError>("a list holds only integers or only values, unlike {}", to_string(argument));
    tensors.push_back(inner.tensor());
  }
  return tensors;
}

ArgumentList to_dispatch(const Schema& schema, const fx::Arguments& arguments) {
  if (arguments.size() != schema.parameters.size()) {
    fail<ValueError>("there are {} arguments for {} parameters", arguments.size(),
                     schema.parameters.size());
  }
  ArgumentList converted;
  for (size_t i = 0; i < arguments.size(); ++i)
    converted.push_back(to_dispatch(schema, i, arguments[i], &fx::Argument::tensor));
  return converted;
}

fx::Argument to_toolkit(const Schema& schema, size_t position, const Argument& argument,
                        const ForTensor& for_tensor, const ForNumber& for_number) {
  if (const auto* tensor = argument.get_if<Tensor>()) return for_tensor(*tensor);
  if (const auto* number = argument.get_if<Scalar>()) return for_number(*number);
  if (const auto* dtype = argument.get_if<DType>()) return *dtype;
  if (const auto* text = argument.get_if<std::string>()) return *text;
  if (argument.is_none()) return {};
  fx::Arguments items;
  if (const auto numbers = unbox_numbers(argument, item_dtype(schema, position))) {
    for (const Scalar& number : *numbers) items.emplace_back(for_number(number));
  } else {
    for (const Tensor& tensor : argument.tensors())
      items.push_back(tensor.defined() ? for_tensor(tensor) : fx::Argument());
  }
  return items;
}

fx::Arguments to_toolkit(const Schema& schema, Arguments arguments, const ForTensor& for_tensor,
                         const ForNumber& for_number) {
  fx::Arguments converted;
  for (size_t i = 0; i < arguments.size(); ++i)
    converted.push_back(to_toolkit(schema, i, arguments[i], for_tensor, for_number));
  return converted;
}

}  // namespace detail

std::vector<Schema> fx::overloads(std::string_view op) {
  std::vector<Schema> schemas;
  for (const detail::Operator* found : detail::operators_named(op))
    schemas.push_back(found->schema);
  return schemas;
}

fx::NormalizedCall fx::normalize(std::string_view op, const Arguments& arguments,
                                 const Keywords& keywords) {
  const auto call = detail::resolve_call(detail::known_operators_named(op), arguments, keywords);
  return detail::with_names(call.op->schema, call.arguments);
}

fx::NormalizedCall fx::normalize(const std::vector<Schema>& candidates, const Arguments& arguments,
                                 const Keywords& keywords) {
  std::vector<const Schema*> schemas;
  for (const Schema& schema : candidates) schemas.push_back(&schema);
  const auto [position, fitted] = detail::choose_overload(schemas, arguments, keywords);
  return detail::with_names(candidates[position], fitted);
}

}  // namespace taper

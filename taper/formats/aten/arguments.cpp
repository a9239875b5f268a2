// Matches the arguments of a call with the parameters of a schema.

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/formats/aten/binding.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper::detail::aten {
namespace {

/// None for a parameter without a default.
Value default_of(const Schema::Parameter& parameter) {
  if (!parameter.default_value) return {};
  const auto& given = parameter.default_value->value;
  if (const auto* number = std::get_if<Scalar>(&given)) return {*number};
  if (const auto* dtype = std::get_if<DType>(&given)) return {*dtype};
  if (const auto* text = std::get_if<std::string>(&given)) return {*text};
  const auto* numbers = std::get_if<std::vector<Scalar>>(&given);
  if (numbers == nullptr) return {};
  Values items;
  for (const Scalar& number : *numbers) items.push_back({number});
  return {std::move(items)};
}

bool is_text(const Value& value, std::string_view text) {
  const auto* content = value.get_if<std::string>();
  return content != nullptr && *content == text;
}

bool is_number(const Value& value, int64_t number) {
  const auto* content = value.get_if<Scalar>();
  return content != nullptr && content->is_constant() && content->repr().bits() == number;
}

/// Whether a call means the same without this argument, for a parameter that Taper does not have.
bool changes_nothing(std::string_view name, const Value& value) {
  if (value.is_none()) return true;
  if (name == "device") return is_text(value, "cpu");
  if (name == "layout") return is_text(value, "strided");
  if (name == "memory_format") return is_number(value, static_cast<int>(MemoryFormat::Preserve));
  if (name == "copy" || name == "requires_grad") return is_number(value, 0);
  return name == "pin_memory" || name == "non_blocking" || name == "implicit";
}

[[noreturn]] void refuse_argument(std::string_view name, const Value& value) {
  const auto* text = value.get_if<std::string>();
  if (text != nullptr) fail<ValueError>("with {}={:?}", name, *text);
  fail<ValueError>("with the argument {:?}", name);
}

}  // namespace

std::string schema_name(std::string_view target) {
  constexpr std::string_view suffix = ".default";
  if (target.ends_with(suffix)) target.remove_suffix(suffix.size());
  const size_t dot = target.find('.');
  // Taper's primitives are not those that PyTorch has under this name.
  if (dot == std::string_view::npos || target.starts_with("prims.")) return {};
  return fmt::format("{}::{}", target.substr(0, dot), target.substr(dot + 1));
}

Values match_arguments(const Schema& schema, const Call& call) {
  const auto& parameters = schema.parameters;
  const auto positional =
      std::ranges::count(parameters, false, &Schema::Parameter::is_keyword_only);
  if (std::ssize(call.arguments) > positional) {
    fail<ValueError>("with {} positional arguments instead of {}", call.arguments.size(),
                     positional);
  }
  std::vector<const Value*> given(parameters.size());
  for (size_t i = 0; i < call.arguments.size(); ++i) given[i] = &call.arguments[i];
  for (const auto& [name, value] : call.keywords) {
    const auto found = std::ranges::find(parameters, name, &Schema::Parameter::name);
    if (found == parameters.end()) {
      if (!changes_nothing(name, value)) refuse_argument(name, value);
    } else if (std::exchange(given[found - parameters.begin()], &value) != nullptr) {
      fail<ValueError>("with the argument {:?} twice", name);
    }
  }

  Values arguments;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Schema::Parameter& parameter = parameters[i];
    if (given[i] == nullptr && !parameter.default_value && !parameter.type.is_optional) {
      fail<ValueError>("without the argument {:?}", parameter.name);
    }
    arguments.push_back(given[i] != nullptr ? *given[i] : default_of(parameter));
    const bool is_place =
        parameter.type.is(Schema::Kind::Device) || parameter.type.is(Schema::Kind::Layout);
    if (is_place && !changes_nothing(parameter.name, arguments.back())) {
      refuse_argument(parameter.name, arguments.back());
    }
  }
  return arguments;
}

Scalar read_number(const Value& value) {
  const auto* tensor = value.get_if<Tensor>();
  return tensor != nullptr ? item(*tensor) : value.number();
}

}  // namespace taper::detail::aten

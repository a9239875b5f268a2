// Matches the arguments of a call with the parameters of a schema.

#include <algorithm>
#include <charconv>
#include <map>

#include "taper/core/base/fail.h"
#include "taper/formats/aten/binding.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper::detail::aten {
namespace {

template <class Number>
std::optional<Number> parse_whole(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

Value parse_default(std::string_view text, std::string_view type) {
  static const std::map<std::string_view, Value> words = {
      {"None", {}},
      {"True", {Scalar(true)}},
      {"False", {Scalar(false)}},
      {"Mean", {Scalar(1)}},
      {"contiguous_format", {Scalar(static_cast<int>(MemoryFormat::Contiguous))}},
      {"strided", {"strided"}},
      {"long", {DType::Int64}},
  };
  while (text.starts_with(' ')) text.remove_prefix(1);
  if (type.starts_with("ScalarType") && text == "4") return {DType::Int64};
  if (const auto word = words.find(text); word != words.end()) return word->second;
  if (const auto integer = parse_whole<int64_t>(text)) return {Scalar(*integer)};
  if (const auto real = parse_whole<double>(text)) return {Scalar(*real)};
  ensure(text.find_first_of("[\"'") == 0, "a default is a number, a list or a string");
  std::string_view inside = text.substr(1, text.size() - 2);
  if (text.front() != '[') return {std::string(inside)};
  Values items;
  while (!inside.empty()) {
    const size_t end = std::min(inside.find(','), inside.size());
    items.push_back(parse_default(inside.substr(0, end), {}));
    inside.remove_prefix(std::min(end + 1, inside.size()));
  }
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
    if (given[i] == nullptr && !parameter.default_value && !parameter.type.ends_with('?')) {
      fail<ValueError>("without the argument {:?}", parameter.name);
    }
    arguments.push_back(
        given[i] != nullptr
            ? *given[i]
            : parse_default(parameter.default_value.value_or("None"), parameter.type));
    const bool is_place =
        parameter.type.starts_with("Device") || parameter.type.starts_with("Layout");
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

#include "taper/core/tensor/schema.h"

#include <utility>

#include "taper/core/base/fail.h"

namespace taper {
namespace {

using detail::fail;
using Text = std::string_view;

Text trim(Text text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

/// The text before and after the first `separator`; the second is empty if there is none.
std::pair<Text, Text> cut(Text text, Text separator) {
  const size_t at = text.find(separator);
  if (at == Text::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + separator.size())};
}

/// Splits at the commas outside brackets.
std::vector<Text> split_list(Text text) {
  std::vector<Text> items;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '(' || text[i] == '[') ++depth;
    if (text[i] == ')' || text[i] == ']') --depth;
    if (text[i] == ',' && depth == 0) {
      items.push_back(trim(text.substr(start, i - start)));
      start = i + 1;
    }
  }
  if (!trim(text).empty()) items.push_back(trim(text.substr(start)));
  return items;
}

Schema::Parameter parse_parameter(Text text) {
  const auto [declaration, default_value] = cut(text, "=");
  const size_t space = declaration.rfind(' ');
  if (space == Text::npos) fail<ValueError>("the parameter '{}' needs a type and a name", text);
  const auto [plain_type, annotated] = cut(declaration.substr(0, space), "(");
  const auto [annotation, suffix] = cut(annotated, ")");

  Schema::Parameter parameter;
  parameter.name = declaration.substr(space + 1);
  parameter.type = std::string(plain_type).append(suffix);
  if (!default_value.empty()) parameter.default_value = default_value;
  parameter.is_written = annotation.find('!') != Text::npos;
  parameter.is_run_time =
      plain_type.starts_with("Tensor") || plain_type.starts_with("Sym") ||
      (plain_type.starts_with("Scalar") && !plain_type.starts_with("ScalarType"));
  return parameter;
}

}  // namespace

Schema Schema::parse(std::string_view text) {
  const auto [signature, returns] = cut(text, ") -> ");
  const auto [qualified, parameters] = cut(signature, "(");
  const auto [name_space, overloaded] = cut(qualified, "::");
  const auto [name, overload] = cut(overloaded, ".");
  if (name.empty() || returns.empty()) {
    fail<ValueError>("the schema '{}' is not of the form 'space::name(parameters) -> results'",
                     text);
  }
  Schema schema{
      std::string(name_space), std::string(name), std::string(overload), {}, std::string(returns)};
  bool keyword_only = false;
  for (const Text item : split_list(parameters)) {
    if (item == "*") {
      keyword_only = true;
    } else {
      schema.parameters.push_back(parse_parameter(item));
      schema.parameters.back().is_keyword_only = keyword_only;
    }
  }
  return schema;
}

std::string Schema::qualified_name() const {
  return fmt::format("{}::{}{}{}", name_space, name, overload.empty() ? "" : ".", overload);
}

std::string to_string(const Schema& schema) {
  std::string text;
  bool keyword_only = false;
  for (const Schema::Parameter& parameter : schema.parameters) {
    if (!text.empty()) text += ", ";
    if (parameter.is_keyword_only && !std::exchange(keyword_only, true)) text += "*, ";
    std::string type = parameter.type;
    if (parameter.is_written) type.insert(std::min(type.find_first_of("?["), type.size()), "(a!)");
    text += fmt::format("{} {}", type, parameter.name);
    if (parameter.default_value) text += '=' + *parameter.default_value;
  }
  return fmt::format("{}({}) -> {}", schema.qualified_name(), text, schema.returns);
}

}  // namespace taper

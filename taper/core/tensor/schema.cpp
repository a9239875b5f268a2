#include "taper/core/tensor/schema.h"

#include <utility>

#include <algorithm>
#include <array>
#include <charconv>
#include <tuple>
#include "taper/core/base/fail.h"
#include "taper/core/base/join.h"
#include "taper/core/symbolic/parse.h"
#include "taper/core/tensor/tensor.h"

namespace taper {
namespace {

using detail::fail;
using Text = std::string_view;
using Kind = Schema::Kind;

constexpr auto kind_names = std::to_array<std::pair<Text, Kind>>({
    {"Tensor", Kind::Tensor},
    {"Scalar", Kind::Scalar},
    {"int", Kind::Int},
    {"SymInt", Kind::SymInt},
    {"float", Kind::Float},
    {"SymFloat", Kind::SymFloat},
    {"bool", Kind::Bool},
    {"SymBool", Kind::SymBool},
    {"str", Kind::Text},
    {"ScalarType", Kind::DType},
    {"MemoryFormat", Kind::MemoryFormat},
    {"Device", Kind::Device},
    {"Layout", Kind::Layout},
    {"Generator", Kind::Generator},
    {"Any", Kind::Any},
});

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

bool take_prefix(Text& text, Text prefix) {
  const bool is_there = text.starts_with(prefix);
  if (is_there) text.remove_prefix(prefix.size());
  return is_there;
}

/// The type and the alias annotation of, for example, `Tensor(a!)[]`.
std::pair<Schema::Type, Text> parse_type(Text text) {
  const Text base = text.substr(0, text.find_first_of("(?["));
  const auto* known = std::ranges::find(kind_names, base, &std::pair<Text, Kind>::first);
  if (known == kind_names.end()) fail<ValueError>("the type {} is unknown", text);
  Schema::Type type{known->second};
  Text rest = text.substr(base.size());
  Text alias;
  if (take_prefix(rest, "(")) std::tie(alias, rest) = cut(rest, ")");
  type.is_optional = take_prefix(rest, "?");
  type.is_list = take_prefix(rest, "[");
  if (type.is_list) {
    type.has_optional_items = type.is_optional;
    uint8_t length = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), length);
    if (error == std::errc()) rest = {end, rest.end()};
    type.length = length;
    if (!take_prefix(rest, "]")) fail<ValueError>("the type {} is malformed", text);
    type.is_optional = take_prefix(rest, "?");
  }
  if (!rest.empty()) fail<ValueError>("the type {} is malformed", text);
  return {type, alias};
}

std::string spell_type(const Schema::Type& type, Text alias) {
  std::string text(std::ranges::find(kind_names, type.kind, &std::pair<Text, Kind>::second)->first);
  if (!alias.empty()) text += fmt::format("({})", alias);
  if (type.has_optional_items) text += '?';
  if (type.is_list) text += type.length > 0 ? fmt::format("[{}]", type.length) : "[]";
  return type.is_optional ? text + '?' : text;
}

Scalar parse_number(Text text) {
  if (text == "True" || text == "False") return text == "True";
  if (text == "Mean") return 1;
  if (text == "contiguous_format") return static_cast<int>(MemoryFormat::Contiguous);
  if (text == "preserve_format") return static_cast<int>(MemoryFormat::Preserve);
  detail::Scanner scanner(text);
  Scalar number = detail::scan_expression(scanner, [](const std::string& word) -> Scalar {
    fail<ValueError>("{} is not a number", word);
  });
  if (!scanner.at_end()) scanner.fail_expected("the end");
  return number;
}

/// ATen writes a dtype by its number or by its name in C.
DType parse_dtype(Text text) {
  if (text == "4" || text == "long") return DType::Int64;
  if (text == "6" || text == "float") return DType::Float32;
  if (text == "7" || text == "double") return DType::Float64;
  fail<ValueError>("a dtype must be long, float or double");
}

decltype(Schema::Default::value) parse_default(Text text, const Schema::Type& type) {
  if (text == "None") return {};
  if (type.is(Kind::DType)) return parse_dtype(text);
  if (type.is(Kind::Layout)) return std::string(text);
  if (text.starts_with('"')) return detail::Scanner(text).quoted();
  const auto is_between = [&](char first, char last) {
    return text.size() >= 2 && text.front() == first && text.back() == last;
  };
  if (is_between('\'', '\'')) return std::string(text.substr(1, text.size() - 2));
  if (!is_between('[', ']')) return parse_number(text);
  std::vector<Scalar> items;
  for (const Text item : split_list(text.substr(1, text.size() - 2)))
    items.push_back(parse_number(item));
  return items;
}

Schema::Parameter parse_parameter(Text text) {
  const auto [untrimmed, default_text] = cut(text, "=");
  const Text declaration = trim(untrimmed);
  const size_t space = declaration.rfind(' ');
  if (space == Text::npos) fail<ValueError>("the parameter '{}' needs a type and a name", text);
  const auto [type, alias] = parse_type(trim(declaration.substr(0, space)));
  Schema::Parameter parameter{.name = std::string(declaration.substr(space + 1)),
                              .type = type,
                              .is_written = alias.find('!') != Text::npos};
  if (const Text written = trim(default_text); !written.empty()) {
    try {
      parameter.default_value = Schema::Default{parse_default(written, type), std::string(written)};
    } catch (const ValueError& error) {
      fail<ValueError>("the default {} of {} is not understood: {}", written, parameter.name,
                       error.what());
    }
  }
  return parameter;
}

std::vector<Schema::Return> parse_returns(Text text) {
  if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2);
  std::vector<Schema::Return> returns;
  for (const Text item : split_list(text)) {
    const auto [type_text, name] = cut(item, " ");
    const auto [type, alias] = parse_type(type_text);
    returns.push_back({type, std::string(alias), std::string(trim(name))});
  }
  return returns;
}

}  // namespace

bool Schema::Parameter::is_run_time() const {
  return type.kind == Kind::Tensor || type.kind == Kind::Scalar || type.kind == Kind::SymInt ||
         type.kind == Kind::SymFloat || type.kind == Kind::SymBool;
}

Schema Schema::parse(std::string_view text) {
  const auto [signature, returns] = cut(text, ") -> ");
  const auto [qualified, parameters] = cut(signature, "(");
  const auto [name_space, overloaded] = cut(qualified, "::");
  const auto [name, overload] = cut(overloaded, ".");
  if (name.empty() || returns.empty()) {
    fail<ValueError>("the schema '{}' is not of the form 'space::name(parameters) -> results'",
                     text);
  }
  Schema schema{std::string(name_space),
                std::string(name),
                std::string(overload),
                {},
                parse_returns(trim(returns))};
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

std::optional<size_t> Schema::result_count() const {
  const auto is_list = [](const Return& result) { return result.type.is_list; };
  return std::ranges::any_of(returns, is_list) ? std::nullopt : std::optional(returns.size());
}

bool Schema::may_return_alias() const {
  return std::ranges::any_of(returns, [](const Return& result) { return !result.alias.empty(); });
}

std::string to_string(const Schema::Type& type) { return spell_type(type, {}); }

std::string to_string(const std::vector<Schema::Return>& returns) {
  std::vector<std::string> texts;
  for (const auto& [type, alias, name] : returns)
    texts.push_back(spell_type(type, alias) + (name.empty() ? "" : ' ' + name));
  return texts.size() == 1 ? texts.front() : '(' + detail::join(texts) + ')';
}

std::string to_string(const Schema& schema) {
  std::string text;
  bool keyword_only = false;
  for (const Schema::Parameter& parameter : schema.parameters) {
    if (!text.empty()) text += ", ";
    if (parameter.is_keyword_only && !std::exchange(keyword_only, true)) text += "*, ";
    text += spell_type(parameter.type, parameter.is_written ? "a!" : "") + ' ' + parameter.name;
    if (parameter.default_value) text += '=' + parameter.default_value->text;
  }
  return fmt::format("{}({}) -> {}", schema.qualified_name(), text, to_string(schema.returns));
}

}  // namespace taper

#include "taper/ops/custom_schema.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "taper/core/base/fail.h"

namespace taper::detail {
namespace {

bool is_decimal_digit(char letter) { return letter >= '0' && letter <= '9'; }

void check_identifier(std::string_view word, std::string_view role) {
  const auto is_allowed = [](char letter) {
    const auto code = static_cast<unsigned char>(letter);
    return letter == '_' || (code < 0x80 && std::isalnum(code) != 0);
  };
  if (word.empty() || is_decimal_digit(word.front()) || !std::ranges::all_of(word, is_allowed))
    fail<ValueError>("the {} {:?} is not an identifier", role, word);
}

void check_operator_name(const Schema& schema) {
  check_identifier(schema.name_space, "namespace");
  check_identifier(schema.name, "name");
  if (!schema.overload.empty()) check_identifier(schema.overload, "overload");
  if (schema.name_space == "aten" || schema.name_space == "prims")
    fail<ValueError>("the namespace {} is Taper's; choose one of your own", schema.name_space);
  if (schema.overload == "default")
    fail<ValueError>("\"default\" stands for an operator without an overload name; leave it out");
}

void check_parameters(const Schema& schema, const std::vector<std::string>& types) {
  if (schema.parameters.size() != types.size()) {
    fail<ValueError>("it has {} parameters, but the C++ signature has {}", schema.parameters.size(),
                     types.size());
  }
  std::set<std::string> names;
  for (size_t i = 0; i < types.size(); ++i) {
    const Schema::Parameter& parameter = schema.parameters[i];
    check_identifier(parameter.name, "parameter");
    if (!names.insert(parameter.name).second)
      fail<ValueError>("two parameters are called {}", parameter.name);
    if (parameter.is_written) {
      fail<ValueError>("it writes to {}, but a custom operator only returns new tensors",
                       parameter.name);
    }
    std::string type = parameter.type;
    std::erase_if(type, is_decimal_digit);  // "int[2]" is a list like any other.
    if (type != types[i] && !(type == "Tensor?" && types[i] == "Tensor")) {
      fail<ValueError>("{} is {}, but the C++ signature calls for {}", parameter.name,
                       parameter.type, types[i]);
    }
  }
}

std::optional<size_t> count_results(std::string_view returns) {
  if (returns == "Tensor[]") return std::nullopt;
  const bool is_tuple = returns.starts_with('(') && returns.ends_with(')');
  std::string_view rest = is_tuple ? returns.substr(1, returns.size() - 2) : returns;
  for (size_t count = 1;; ++count) {
    const size_t comma = is_tuple ? rest.find(',') : std::string_view::npos;
    const std::string_view result = rest.substr(0, comma);
    if (result != "Tensor" && !result.starts_with("Tensor ")) {
      fail<ValueError>("it returns {}, but must return Tensor, (Tensor, Tensor, ...) or Tensor[]",
                       returns);
    }
    if (result != "Tensor") check_identifier(result.substr(result.find(' ') + 1), "result");
    if (comma == std::string_view::npos) return count;
    rest.remove_prefix(std::min(rest.find_first_not_of(' ', comma + 1), rest.size()));
  }
}

}  // namespace

CustomSchema read_custom_schema(const CustomDefinition& definition) {
  CustomSchema custom{Schema::parse(definition.schema)};
  try {
    check_operator_name(custom.schema);
    check_parameters(custom.schema, definition.parameter_types);
    custom.result_count = count_results(custom.schema.returns);
    if (!definition.returns_list && custom.result_count != 1) {
      fail<ValueError>("it returns {}, but the C++ signature returns one Tensor",
                       custom.schema.returns);
    }
  } catch (const ValueError& error) {
    fail<ValueError>("bad schema {:?}: {}", definition.schema, error.what());
  }
  return custom;
}

}  // namespace taper::detail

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
    Schema::Type type = parameter.type;
    type.length = 0;  // "int[2]" is a list like any other.
    const bool is_one_tensor = type.is(Schema::Kind::Tensor) && types[i] == "Tensor";
    if (to_string(type) != types[i] && !is_one_tensor) {
      fail<ValueError>("{} is {}, but the C++ signature calls for {}", parameter.name,
                       to_string(parameter.type), types[i]);
    }
  }
}

void check_returns(const Schema& schema, bool returns_list) {
  const std::vector<Schema::Return>& returns = schema.returns;
  const auto is_allowed = [&](const Schema::Return& result) {
    const bool is_only_list = returns.size() == 1 && result.type == Schema::Type{.is_list = true};
    return result.alias.empty() && (result.type == Schema::Type() || is_only_list);
  };
  if (returns.empty() || !std::ranges::all_of(returns, is_allowed)) {
    fail<ValueError>("it returns {}, but must return Tensor, (Tensor, Tensor, ...) or Tensor[]",
                     to_string(returns));
  }
  for (const Schema::Return& result : returns) {
    if (!result.name.empty()) check_identifier(result.name, "result");
  }
  if (!returns_list && schema.result_count() != 1) {
    fail<ValueError>("it returns {}, but the C++ signature returns one Tensor", to_string(returns));
  }
}

}  // namespace

Schema read_custom_schema(const CustomDefinition& definition) {
  try {
    Schema schema = Schema::parse(definition.schema);
    check_operator_name(schema);
    check_parameters(schema, definition.parameter_types);
    check_returns(schema, definition.returns_list);
    return schema;
  } catch (const ValueError& error) {
    fail<ValueError>("bad schema {:?}: {}", definition.schema, error.what());
  }
}

}  // namespace taper::detail

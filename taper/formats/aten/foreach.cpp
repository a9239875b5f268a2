// The `_foreach_` operators, each as a call of the plain operator for every tensor of its lists.

#include <algorithm>
#include <map>

#include "taper/core/base/fail.h"
#include "taper/formats/aten/binding.h"
#include "taper/formats/aten/recorded_dtypes.h"
#include "taper/ops/registry.h"

namespace taper::detail::aten {
namespace {

bool is_known_target(const std::string& target) {
  return Registry::instance().find(schema_name(target)) != nullptr;
}

/// The plain operator's name with its overload. Most have the same name.
std::string plain_name(const std::string& name, bool is_in_place) {
  struct Names {
    std::string_view functional;
    std::string_view in_place;
  };
  static const std::map<std::string_view, Names> irregular = {
      {"maximum", {"maximum", "clamp_min_.Tensor"}},
      {"minimum", {"minimum", "clamp_max_.Tensor"}},
      {"norm", {"linalg_vector_norm", ""}},
      {"pow", {"pow.Tensor_Tensor", "pow_.Tensor"}}};
  if (const auto found = irregular.find(name); found != irregular.end())
    return std::string(is_in_place ? found->second.in_place : found->second.functional);
  const std::string base = is_in_place ? name + '_' : name;
  return is_known_target("aten." + base + ".Tensor") ? base + ".Tensor" : base;
}

/// The call's arguments under the names of the plain operator's parameters. The two have the same
/// order, but differ in which parameters are keywords and in some names.
std::vector<std::pair<std::string, Value>> renamed_arguments(const Call& call,
                                                             const Schema& plain) {
  std::vector<std::string> names;
  for (const Schema::Parameter& parameter : plain.parameters) {
    // A norm over a list is always of whole tensors.
    if (parameter.name != "dim" && parameter.name != "keepdim") names.push_back(parameter.name);
  }
  std::vector<std::pair<std::string, Value>> named;
  const auto add_next = [&](const Value& value) {
    if (named.size() >= names.size()) fail<ValueError>("with too many arguments");
    named.emplace_back(names[named.size()], value);
  };
  std::ranges::for_each(call.arguments, add_next);
  for (const auto& [name, value] : call.keywords) {
    if (std::ranges::count(names, name) != 0) {
      named.emplace_back(name, value);
    } else {
      add_next(value);
    }
  }
  return named;
}

/// The argument for the call at `position` of `count`. A vector of `factors` stands for a list.
Value argument_at(const Value& argument, size_t position, size_t count, bool factors) {
  const auto* list = argument.get_if<Values>();
  const auto* vector = factors ? argument.get_if<Tensor>() : nullptr;
  if (list == nullptr && vector == nullptr) return argument;
  const SymInt length = list != nullptr ? SymInt(list->size()) : vector->size(0);
  if (length != count) fail<ValueError>("one list has {} items, but another has {}", count, length);
  return list != nullptr ? (*list)[position] : Value{(*vector)[position]};
}

}  // namespace

std::optional<Binding> bind_foreach(const Call& call) {
  constexpr std::string_view prefix = "aten._foreach_";
  if (!call.target.starts_with(prefix) || call.target.ends_with("out")) return std::nullopt;
  std::string name = call.target.substr(prefix.size());
  name = name.substr(0, name.find('.'));
  const bool is_in_place = name.ends_with('_');
  if (is_in_place) name.pop_back();

  Call single{.target = "aten." + plain_name(name, is_in_place)};
  if (!is_known_target(single.target)) return std::nullopt;
  const Schema& schema = Registry::instance().signature(schema_name(single.target));
  single.keywords = renamed_arguments(call, schema);
  Binding binding = *bind_operator(single);
  const Operator* op = binding.op;
  refuse_dtypes_without_rules(*op, call);
  auto run = [plain = std::move(binding.run), op](const Values& arguments, const Regions& regions) {
    const auto first = std::ranges::find_if(
        arguments, [](const Value& value) { return value.get_if<Values>() != nullptr; });
    if (first == arguments.end()) fail<ValueError>("needs a list of tensors");
    Values results;
    for (size_t i = 0; i < first->list().size(); ++i) {
      Values own;
      for (const Schema::Parameter& parameter : op->schema.parameters) {
        const Value& argument = arguments[own.size()];
        own.push_back(parameter.type.is_list
                          ? argument
                          : argument_at(argument, i, first->list().size(),
                                        parameter.type.is(Schema::Kind::Scalar) &&
                                            parameter.name == "value"));
      }
      results.push_back(plain(own, regions));
    }
    return Value{std::move(results)};
  };
  return Binding{.arguments = std::move(binding.arguments), .run = run, .writes = is_in_place};
}

}  // namespace taper::detail::aten

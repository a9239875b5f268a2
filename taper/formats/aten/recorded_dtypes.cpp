#include "taper/formats/aten/recorded_dtypes.h"

#include <algorithm>
#include <set>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/operator.h"
#include "taper/formats/aten/inner_operators.h"
#include "taper/ops/autocast.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/registry.h"

namespace taper::detail::aten {
namespace {

/// Null for what is not ATen's. What Taper lacks, or is no operator to it, has the usual traits.
const OperatorTraits* aten_traits(const Call& call) {
  static constexpr OperatorTraits usual;
  if (!call.target.starts_with("aten.")) return nullptr;
  const Operator* op = Registry::instance().find(schema_name(call.target));
  return op != nullptr ? &op->traits : &usual;
}

bool is_narrow_float(DType dtype) { return is_native(dtype) && compute_dtype(dtype) != dtype; }

void for_each_leaf(const Value& value, const std::function<void(const Value&)>& visit) {
  if (const auto* list = value.get_if<Values>()) {
    for (const Value& item : *list) for_each_leaf(item, visit);
  } else {
    visit(value);
  }
}

void for_each_leaf(const Call& call, const std::function<void(const Value&)>& visit) {
  for (const Value& argument : call.arguments) for_each_leaf(argument, visit);
  for (const auto& [name, value] : call.keywords) for_each_leaf(value, visit);
}

bool names_a_dtype(const Call& call) {
  bool found = false;
  for_each_leaf(call, [&](const Value& leaf) { found |= leaf.get_if<DType>() != nullptr; });
  return found;
}

/// The default dtype, if this call shows it.
std::optional<DType> shown_default(const Call& call) {
  const OperatorTraits* traits = aten_traits(call);
  const std::optional<DType> result = result_dtype(call);
  if (traits == nullptr || !result || !is_floating(*result) ||
      traits->default_dtype == DefaultDType::Never)
    return {};
  const bool has_floats = std::ranges::any_of(argument_dtypes(call), is_differentiable);
  return names_a_dtype(call) || (has_floats && traits->default_dtype != DefaultDType::Always)
             ? std::nullopt
             : result;
}

/// The dtype of autocast, if this call outside any region shows that it was on.
std::optional<DType> shown_autocast(const Call& call) {
  const OperatorTraits* traits = aten_traits(call);
  if (traits == nullptr) return {};
  // The last two are made of operators that it narrows.
  const bool is_narrowed = traits->autocast == CastPolicy::Narrow ||
                           traits->kind == OpKind::Einsum || traits->kind == OpKind::Convolution;
  const std::optional<DType> result = result_dtype(call);
  std::vector<DType> given = argument_dtypes(call);
  // Its mask may be wider without autocast.
  if (traits->kind == OpKind::Attention && given.size() > 3) given.resize(3);
  const bool has_narrowed = result && is_narrow_float(*result) && is_narrowed &&
                            std::ranges::count(given, DType::Float32) != 0;
  return has_narrowed ? result : std::nullopt;
}

struct Evidence {
  std::optional<DType> default_dtype;
  std::optional<DType> autocast;
  std::set<DType> floating;

  void gather(const Graph& graph, bool is_in_region) {
    for (const Call& call : graph.calls) {
      if (!default_dtype) default_dtype = shown_default(call);
      if (!autocast && !is_in_region) autocast = shown_autocast(call);
      for_each_leaf(call, [&](const Value& leaf) {
        if (const auto* name = leaf.get_if<Name>()) {
          if (name->dtype && is_floating(*name->dtype)) floating.insert(*name->dtype);
        } else if (const auto* subgraph = leaf.get_if<std::shared_ptr<const Graph>>()) {
          gather(**subgraph, is_in_region || sets_autocast(call));
        }
      });
    }
  }
};

bool is_float_number(const Value& value) {
  const auto* number = value.get_if<Scalar>();
  return number != nullptr && is_differentiable(number->dtype());
}

/// Does what promotion to the default dtype would, for a call without floating tensors.
void promote_operands(const Operator& op, Values& arguments, DType dtype) {
  bool has_promoted = false;
  for (size_t i = 0; i < op.schema.parameters.size(); ++i) {
    const Schema::Parameter& parameter = op.schema.parameters[i];
    const auto* tensor = arguments[i].get_if<Tensor>();
    if (tensor == nullptr || parameter.is_written || parameter.name == op.traits.selector) continue;
    arguments[i] = {tensor->to(dtype)};
    has_promoted = true;
  }
  // A number stays one if it can, since products do not round it to a 16-bit dtype.
  const auto number = std::ranges::find_if(arguments, is_float_number);
  if (!has_promoted && number != arguments.end()) {
    const bool needs_complex = is_complex(number->number().dtype());
    *number = {scalar_tensor(number->number(),
                             needs_complex ? promote_types(dtype, DType::Complex64) : dtype)};
  }
}

/// Whether any argument but an `out` is a floating tensor.
bool reads_floats(const Schema& schema, const Values& arguments) {
  bool found = false;
  // A signature may have further arguments, as that of `copy_` does.
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    if (schema.parameters[i].is_written && schema.parameters[i].is_keyword_only) continue;
    for_each_leaf(arguments[i], [&](const Value& leaf) {
      const auto* tensor = leaf.get_if<Tensor>();
      found |= tensor != nullptr && is_differentiable(tensor->dtype());
    });
  }
  return found;
}

}  // namespace

std::vector<DType> argument_dtypes(const Call& call) {
  std::vector<DType> dtypes;
  for_each_leaf(call, [&](const Value& leaf) {
    const auto* name = leaf.get_if<Name>();
    if (name != nullptr && name->dtype) dtypes.push_back(*name->dtype);
  });
  return dtypes;
}

std::optional<DType> result_dtype(const Call& call) {
  const auto* list = call.result.get_if<Values>();
  const auto* name =
      (list != nullptr && !list->empty() ? list->front() : call.result).get_if<Name>();
  return name != nullptr ? name->dtype : std::nullopt;
}

void refuse_dtypes_without_rules(const Operator& op, const Call& call) {
  std::vector<DType> dtypes = argument_dtypes(call);
  for_each_leaf(call, [&](const Value& leaf) {
    if (const auto* dtype = leaf.get_if<DType>()) dtypes.push_back(*dtype);
    if (const auto* number = leaf.get_if<Scalar>()) dtypes.push_back(number->dtype());
    if (const auto* tensor = leaf.get_if<Tensor>()) dtypes.push_back(tensor->dtype());
  });
  for (const DType dtype : dtypes) {
    if (!accepts_dtype(op, dtype)) fail<ValueError>("with the dtype {}", dtype);
  }
}

void infer_settings(Graph& graph) {
  Evidence evidence;
  evidence.gather(graph, /*is_in_region=*/false);
  // Models are often converted to a 16-bit dtype, but seldom made under one.
  const bool is_float64 = evidence.floating == std::set{DType::Float64};
  graph.settings.default_dtype =
      evidence.default_dtype.value_or(is_float64 ? DType::Float64 : DType::Float32);
  graph.settings.autocast = evidence.autocast;
}

void follow_recorded_dtype(Binding& binding, const Call& call, const Settings& settings) {
  const OperatorTraits* traits = aten_traits(call);
  const std::optional<DType> result = result_dtype(call);
  if (binding.op == nullptr || traits == nullptr || !result) return;
  const bool compares = traits->default_dtype == DefaultDType::Operands;
  const bool takes_floats = traits->default_dtype == DefaultDType::Always;
  const bool is_decided = compares || binding.op->writes_arguments();
  const DType dtype = is_decided ? settings.default_dtype : real_dtype(*result);
  const bool has_floats = std::ranges::any_of(argument_dtypes(call), is_differentiable);
  if (dtype == DType::Float32 || !(compares || is_differentiable(*result)) || names_a_dtype(call) ||
      traits->default_dtype == DefaultDType::Never ||
      (has_floats && !is_decided && !takes_floats)) {
    return;
  }

  const Schema& schema = binding.op->schema;
  const auto slot = std::ranges::find_if(schema.parameters, [](const auto& parameter) {
    return parameter.type == Schema::Type{.kind = Schema::Kind::DType, .is_optional = true};
  });
  binding.run = [run = std::move(binding.run), op = binding.op, &schema, slot, dtype,
                 result = *result, compares,
                 takes_floats](const Values& given, const Regions& regions) {
    if (!takes_floats && reads_floats(schema, given)) return run(given, regions);
    Values arguments = given;
    const bool has_float_number = std::ranges::any_of(given, is_float_number);
    const bool is_written = std::ranges::any_of(schema.parameters, &Schema::Parameter::is_written);
    if (slot != schema.parameters.end()) {
      arguments[slot - schema.parameters.begin()] = {result};
    } else if (has_float_number || (!compares && !is_written)) {
      promote_operands(*op, arguments, dtype);
    } else if (!compares) {
      // The result's dtype is that of `out`, so nothing tells whether the operator promotes.
      fail<DTypeError>(
          "cannot write from integers to a floating `out` while the default dtype is {}. Convert "
          "the integers first.",
          dtype);
    }
    return run(arguments, regions);
  };
}

void follow_gpu_autocast(Binding& binding, const Call& call) {
  // The policies agree on which matmuls are narrowed, but not on what is widened.
  const std::optional<DType> result = result_dtype(call);
  const std::vector<DType> given = argument_dtypes(call);
  if (binding.op == nullptr || binding.op->writes_arguments() || names_a_dtype(call) || !result ||
      !is_floating(*result) || std::ranges::none_of(given, is_narrow_float)) {
    return;
  }
  if (is_narrow_float(*result) && std::ranges::count(given, DType::Float32) != 0) return;
  binding.run = [run = std::move(binding.run), dtype = *result](Values arguments,
                                                                const Regions& regions) {
    for (Value& argument : arguments) {
      const auto* tensor = argument.get_if<Tensor>();
      if (tensor != nullptr && is_narrow_float(tensor->dtype())) argument = {tensor->to(dtype)};
    }
    const Autocast without_autocast(std::nullopt);
    return run(arguments, regions);
  };
}

}  // namespace taper::detail::aten

#include "taper/compiler/fx/inference.h"

#include <algorithm>

#include "taper/compiler/fx/abstract_eval.h"
#include "taper/compiler/fx/calls.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/indirect.h"
#include "taper/core/base/fail.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper::detail {
namespace {

using Types = std::vector<fx::Type>;
using TypeKind = fx::Type::Kind;

fx::Type toolkit_type(const TensorType& type) {
  return {type.dtype, type.sizes, type.strides, type.offset};
}

Types types_of(const GraphState& graph, std::span<const Tensor> tokens) {
  Types types;
  for (const Tensor& token : tokens) {
    if (!token.defined()) fail<ValueError>("an operand is None");
    types.push_back(graph.type(graph.id_of(token)));
  }
  return types;
}

/// Those of a graph's inputs, without its attributes, and of its outputs.
std::pair<Types, Types> signature_of(const Graph& ir) {
  Types inputs;
  ValueMap<fx::Type> known;
  const auto note = [&](std::span<const Tensor> values, const std::vector<Label>& labels) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (labels[i].type) known.emplace(key_of(values[i]), *labels[i].type);
    }
  };
  note(ir.inputs, ir.labels);
  for (const Node& node : ir.nodes) note(node.results, node.labels);
  for (size_t i = 0; i < ir.inputs.size(); ++i) {
    if (ir.labels[i].attribute == nullptr)
      inputs.push_back(ir.labels[i].symbol ? fx::Type() : labelled_type(ir.inputs, ir.labels, i));
  }
  Types outputs;
  for (const Tensor& output : ir.outputs) {
    const auto found = known.find(key_of(output));
    outputs.push_back(found != known.end() ? found->second : fx::Type::of(output));
  }
  return {inputs, outputs};
}

void check_agreement(const Types& a, std::string_view a_role, const Types& b,
                     std::string_view b_role) {
  if (std::ranges::equal(a, b, could_agree)) return;
  fail<ValueError>("{} are {}, but {} are {}", a_role, to_string(fx::Type::tuple(a)), b_role,
                   to_string(fx::Type::tuple(b)));
}

bool writes_inputs(const Graph& ir) {
  return !ir.writes.empty() || std::ranges::any_of(ir.nodes, [](const Node& node) {
    return node.effects.writes_operands;
  });
}

Inference infer_regions(const GraphState& graph, const Node& node) {
  const bool is_loop = node.op == &while_loop_operator();
  Types operands = is_loop ? types_of(graph, node.arguments[0].tensors()) : Types();
  const Types carried = operands;
  for (const fx::Type& type : types_of(graph, node.arguments[1].tensors()))
    operands.push_back(type);

  Inference inference;
  std::array<Types, 2> outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Graph& region = *node.regions[i];
    if (!region.writes.empty() || std::ranges::any_of(region.labels, [](const Label& label) {
          return label.attribute != nullptr;
        })) {
      fail<ValueError>("a region has no attributes or writes. Use operands and results.");
    }
    Types inputs;
    std::tie(inputs, outputs[i]) = signature_of(region);
    check_agreement(operands, "the operands", inputs, "a region's inputs");
    inference.effects.writes_operands |= writes_inputs(region);
  }
  if (is_loop) {
    check_agreement(carried, "the carried values", outputs[1], "the body's outputs");
    if (outputs[0].size() != 1) fail<ValueError>("the condition must have one output");
  } else {
    check_agreement(outputs[0], "the true branch's outputs", outputs[1], "the false one's");
  }
  inference.types.emplace();
  for (const fx::Type& type : outputs[1]) {
    if (!could_agree(type, TypeKind::Tensor)) fail<ValueError>("a region returns only tensors");
    inference.types->push_back(type.has_layout() ? fx::Type(type.dtype(), type.sizes())
                                                 : TypeKind::Tensor);
  }
  return inference;
}

Inference infer_indirect_call(const GraphState& graph, const Node& node) {
  Inference inference{.effects = {.has_effect = true, .returns_aliases = true}};
  const auto* callee = node.arguments[0].get_if<Tensor>();
  if (callee == nullptr || !could_agree(graph.type(graph.id_of(*callee)), TypeKind::Object))
    fail<ValueError>("the callee must be a function or a graph");
  const auto& submodule = graph.label(graph.id_of(*callee)).submodule;
  if (submodule == nullptr) return inference;

  auto [inputs, outputs] = signature_of(*submodule);
  Types arguments;
  for (const Argument& argument : Arguments(node.arguments).subspan(1)) {
    const auto* token = argument.get_if<Tensor>();
    arguments.push_back(token != nullptr ? graph.type(graph.id_of(*token)) : fx::Type());
  }
  check_agreement(arguments, "the arguments", inputs, "the submodule's inputs");
  // A submodule's symbols are its own.
  const auto has_fixed_layout = [](const fx::Type& type) {
    return type.has_layout() && std::ranges::all_of(type.sizes(), &SymInt::is_constant) &&
           std::ranges::all_of(type.strides(), &SymInt::is_constant);
  };
  for (fx::Type& type : outputs) type = has_fixed_layout(type) ? type : type.kind();
  inference.types = outputs;
  inference.effects.writes_operands = writes_inputs(*submodule);
  return inference;
}

Inference infer_getitem(const GraphState& graph, const Node& node) {
  const auto* container = node.arguments[0].get_if<Tensor>();
  const fx::Argument key = to_toolkit(node.op->schema, 1, node.arguments[1],
                                      [](const Tensor&) { return fx::Argument(); });
  if (container == nullptr) fail<ValueError>("the container must be a value");
  const fx::Type type = graph.type(graph.id_of(*container));
  const bool is_position =
      key.kind() == fx::Argument::Kind::Number && key.number().dtype() == DType::Int64;
  if (!is_position && key.kind() != fx::Argument::Kind::Text)
    fail<ValueError>("the key must be an integer or the name of a field");
  if (type.kind() != TypeKind::Any && type.kind() != TypeKind::List &&
      type.kind() != TypeKind::Tuple) {
    fail<ValueError>("{} is not a list or tuple", to_string(type));
  }
  fx::Type element;
  if (type.is_variadic() && is_position) {
    element = type.elements().front();
  } else if (type.kind() != TypeKind::Any && (!is_position || key.number().is_constant())) {
    element = type.elements()[position_of_key(key, type, type.elements().size())];
  }
  return {.types = Types{element}, .effects = {.returns_aliases = true}};
}

Inference infer_item(const GraphState& graph, const Node& node) {
  const fx::Type type = types_of(graph, std::array{node.arguments[0].tensor()}).front();
  if (type.has_layout() && !type.sizes().empty())
    fail<ShapeError>("the tensor {} must have no dimensions", type.sizes());
  Range range;
  range.lower = unbox<std::optional<int64_t>>(node.arguments[1]).value_or(range.lower);
  range.upper = unbox<std::optional<int64_t>>(node.arguments[2]).value_or(range.upper);
  const bool is_float =
      type.has_layout() ? is_floating(type.dtype()) : type.kind() == TypeKind::Float;
  const bool is_bool =
      type.has_layout() ? type.dtype() == DType::Bool : type.kind() == TypeKind::Bool;
  const Scalar symbol = is_float  ? Scalar(make_float_symbol("item"))
                        : is_bool ? Scalar(make_bool_symbol("item"))
                                  : Scalar(make_int_symbol("item", range));
  return {.types = Types(), .symbols = {symbol}};
}

/// All that a schema tells.
Inference infer_from_schema(const Operator& op) {
  Inference inference{.effects = {.has_effect = op.form == Form::Composite,
                                  .writes_operands = op.writes_arguments(),
                                  .returns_aliases = op.form == Form::Composite}};
  if (const auto count = op.schema.result_count())
    inference.types = Types(*count, TypeKind::Tensor);
  return inference;
}

Inference infer_primitive(const Operator& op, Arguments arguments) {
  // What a primitive needs of sizes that are not known yet, it checks again when it runs.
  ShapeEnv shapes;
  shapes.set_check_recorder([](const SymBool&, Fault, const GuardOrigin&) {});
  const ScopedValue<ShapeEnv*> current(ShapeEnv::current(), &shapes);
  const auto infer = [&](Arguments operands) {
    Types types;
    for (const TensorType& type : op.infer(operands)) types.push_back(toolkit_type(type));
    return Inference{types};
  };
  try {
    return infer(arguments);
  } catch (const ShapeError&) {
    if (op.view_or_copy == nullptr && op.form != Form::Host) throw;
  }
  return infer(map_tensors(arguments, [](const Tensor& operand) {
    return make_fake(contiguous_type(operand.dtype(), operand.sizes()));
  }));
}

Inference infer_composite(const Operator& op, Arguments arguments) {
  std::vector<ValueSpec> operands;
  for_each_tensor(arguments, [&](const Tensor& token) { operands.push_back({type_of(token)}); });
  const AbstractResult abstract =
      evaluate_abstractly(call_on_tensors(op, arguments), operands, ShapeEnv());
  Inference inference{Types(), abstract.symbols, abstract.effects};
  for (const ValueSpec& result : abstract.results)
    inference.types->push_back(result.is_absent ? fx::Type() : toolkit_type(result.type));
  // These depend on strides and sizes that may be different when the node runs.
  // One call cannot tell, as other strides may turn a copy into a view.
  inference.effects.returns_aliases |= op.schema.may_return_alias();
  inference.effects.writes_operands |= op.writes_arguments();
  inference.effects.has_effect |= op.writes_arguments();
  return inference;
}

}  // namespace

Inference infer_node(const GraphState& graph, const Node& node) {
  const Operator& op = *node.op;
  const size_t region_count = &op == &cond_operator() || &op == &while_loop_operator() ? 2 : 0;
  if (node.regions.size() != region_count)
    fail<ValueError>("takes {} regions, not {}", region_count, node.regions.size());
  if (op.form == Form::Mutation) fail<ValueError>("is internal. Use an in-place operator.");

  if (region_count != 0) return infer_regions(graph, node);
  if (&op == &call_operator()) return infer_indirect_call(graph, node);
  if (&op == &getitem_operator()) return infer_getitem(graph, node);
  if (&op == &item_operator()) return infer_item(graph, node);
  if (&op == &check_operator()) return {Types()};
  if (&op == &draw_operator())
    return {Types(), {make_int_symbol("seed"), make_int_symbol("counter")}};

  bool has_layouts = true;
  for_each_tensor(node.arguments, [&](const Tensor& token) {
    has_layouts = has_layouts && !graph.label(graph.id_of(token)).type;
  });
  if (!has_layouts) return infer_from_schema(op);
  try {
    const bool has_own_rule = op.form != Form::Composite && !op.addresses_storage;
    return has_own_rule ? infer_primitive(op, node.arguments) : infer_composite(op, node.arguments);
  } catch (const TraceError&) {
    // The rule has asked for the value of a symbol.
    return infer_from_schema(op);
  }
}

bool could_be_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const SymInt& x, const SymInt& y) { return !always(x != y); });
}

bool could_agree(const fx::Type& a, const fx::Type& b) {
  if (a.kind() == TypeKind::Any || b.kind() == TypeKind::Any) return true;
  if (a.kind() != b.kind()) return false;
  if (a.has_layout() && b.has_layout())
    return a.dtype() == b.dtype() && could_be_equal(a.sizes(), b.sizes());
  if (a.is_variadic() == b.is_variadic())
    return std::ranges::equal(a.elements(), b.elements(), could_agree);
  const fx::Type& element = (a.is_variadic() ? a : b).elements().front();
  return std::ranges::all_of((a.is_variadic() ? b : a).elements(),
                             [&](const fx::Type& other) { return could_agree(element, other); });
}

void check_results(const Node& node, const Inference& inference, const Types& types) {
  if (inference.types) {
    if (types.size() != inference.types->size())
      fail<ValueError>("gives {} results, not {}", inference.types->size(), types.size());
    for (size_t i = 0; i < types.size(); ++i) {
      if (could_agree(types[i], (*inference.types)[i])) continue;
      fail<ValueError>("gives {}, but the result's type is {}", to_string((*inference.types)[i]),
                       to_string(types[i]));
    }
  }
  if (!std::ranges::all_of(node.symbols, is_symbol)) fail<ValueError>("defines only symbols");
  if (node.op == &item_operator() || node.op == &draw_operator()) {
    if (node.symbols.size() != inference.symbols.size()) {
      fail<ValueError>("defines {} symbols, not {}", inference.symbols.size(), node.symbols.size());
    }
  }
}

size_t position_of_key(const fx::Argument& key, const fx::Type& type, size_t count) {
  if (key.kind() == fx::Argument::Kind::Text) {
    const std::vector<std::string>& names = type.field_names();
    const auto position = static_cast<size_t>(std::ranges::find(names, key.text()) - names.begin());
    if (position >= std::min(names.size(), count))
      fail<IndexError>("{} has no field {:?}", to_string(type), key.text());
    return position;
  }
  const int64_t index = key.number().to_int().value();
  const auto length = static_cast<int64_t>(count);
  if (index < -length || index >= length)
    fail<IndexError>("index {} is out of range for {} elements of {}", index, count,
                     to_string(type));
  return index < 0 ? index + length : index;
}

}  // namespace taper::detail

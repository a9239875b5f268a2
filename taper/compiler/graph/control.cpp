#include "taper/compiler/graph/control.h"

#include <algorithm>

#include "taper/compiler/graph/indirect.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/definition.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper::detail {
namespace {

const Operator& control_operator(std::string_view schema, bool is_check) {
  Operator& op = new_operator(Schema::parse(schema));
  op.form = Form::Host;
  op.is_check = is_check;
  return op;
}

void add_regions(Node& node, Graph first, Graph second) {
  for (Graph* region : {&first, &second})
    node.regions.push_back(std::make_shared<const Graph>(std::move(*region)));
}

void collect_symbols(const Scalar& value, std::vector<Scalar>& symbols) {
  if (value.is_constant()) return;
  for (Scalar& symbol : symbols_of(value)) symbols.push_back(std::move(symbol));
}

void collect_symbols(const Shape& list, std::vector<Scalar>& symbols) {
  for (const SymInt& item : list) collect_symbols(Scalar(item), symbols);
}

void collect_symbols(const Tensor& value, std::vector<Scalar>& symbols) {
  collect_symbols(value.sizes(), symbols);
  collect_symbols(value.strides(), symbols);
}

void collect_symbols(const fx::Type& type, std::vector<Scalar>& symbols) {
  for (const fx::Type& element : type.elements()) collect_symbols(element, symbols);
  if (!type.has_layout()) return;
  collect_symbols(type.sizes(), symbols);
  collect_symbols(type.strides(), symbols);
}

void collect_symbols(const std::vector<Label>& labels, std::vector<Scalar>& symbols) {
  for (const Label& label : labels) {
    if (label.type) collect_symbols(*label.type, symbols);
    if (label.symbol) symbols.push_back(*label.symbol);
  }
}

}  // namespace

const Operator& check_operator() {
  static const Operator& op = control_operator(
      R"(prims::check(SymBool condition, int fault=2, str subject="check") -> ())", true);
  return op;
}

const Operator& cond_operator() {
  static const Operator& op =
      control_operator("prims::cond(SymBool predicate, Any[] operands) -> Tensor[]", false);
  return op;
}

const Operator& while_loop_operator() {
  static const Operator& op =
      control_operator("prims::while_loop(Tensor[] carried, Any[] captured) -> Tensor[]", false);
  return op;
}

bool is_control(const Node& node) {
  return node.op == &item_operator() || node.op == &check_operator() || !node.regions.empty();
}

bool has_effect(const Node& node) {
  return node.op->is_check || node.effects.has_effect || node.op == &draw_operator() ||
         std::ranges::any_of(node.regions, [](const auto& region) {
           return std::ranges::any_of(region->nodes, has_effect);
         });
}

Node make_check(const SymBool& condition, Fault fault, std::string_view subject) {
  return {&check_operator(), {condition, fault, subject}};
}

Node make_cond(const SymBool& predicate, const Tensors& operands, Graph if_true, Graph if_false,
               const std::vector<TensorType>& types) {
  Node node{&cond_operator(), {predicate, operands}};
  for (const TensorType& type : types) node.results.push_back(make_fake(type));
  add_regions(node, std::move(if_true), std::move(if_false));
  return node;
}

Node make_while_loop(const Tensors& carried, const Tensors& captured, Graph condition, Graph body) {
  Node node{&while_loop_operator(), {carried, captured}};
  for (const Tensor& value : carried) node.results.push_back(make_fake(type_of(value)));
  add_regions(node, std::move(condition), std::move(body));
  return node;
}

std::vector<Scalar> symbols_read_by(const Node& node) {
  std::vector<Scalar> symbols;
  for (const Argument& argument : node.arguments) {
    if (const auto* scalar = argument.get_if<Scalar>()) collect_symbols(*scalar, symbols);
    if (const auto* list = argument.get_if<Shape>()) collect_symbols(*list, symbols);
  }
  for (const Tensor& result : node.results) collect_symbols(result, symbols);
  collect_symbols(node.labels, symbols);
  for (const auto& region : node.regions)
    symbols.insert(symbols.end(), region->symbols.begin(), region->symbols.end());
  std::erase_if(symbols, [&](const Scalar& symbol) {
    return std::ranges::any_of(node.symbols,
                               [&](const Scalar& own) { return identical(symbol, own); });
  });
  return symbols;
}

std::vector<Scalar> free_symbols(const Graph& graph) {
  std::vector<Scalar> read;
  SymbolSet seen;
  for (const Tensor& input : graph.inputs) collect_symbols(input, read);
  collect_symbols(graph.labels, read);
  for (const Node& node : graph.nodes) {
    for (Scalar& symbol : symbols_read_by(node)) read.push_back(std::move(symbol));
    seen.insert(node.symbols.begin(), node.symbols.end());
  }
  std::erase_if(read, [&](const Scalar& symbol) { return !seen.insert(symbol).second; });
  return read;
}

}  // namespace taper::detail

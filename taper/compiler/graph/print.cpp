// Graphs as text, one line per node; fx/parse.cpp reads it back. A value without a label gets a
// number. A region follows its node in braces, and sees the symbols around it but not the values.

#include "taper/compiler/graph/graph.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/join.h"
#include "taper/core/base/printable.h"
#include "taper/core/base/unique_names.h"
#include "taper/core/symbolic/parse.h"
#include "taper/core/tensor/number_list.h"

namespace taper {
namespace detail {
namespace {

using Texts = std::vector<std::string>;

std::string spell_value(const std::string& name) { return '%' + quote_unless_word(name, "."); }

/// Prints what may hold symbols, giving those that share a name different ones.
class SymbolPrinter {
 public:
  std::string number(const Scalar& value) {
    return to_string(value, [this](const Scalar& symbol) {
      const auto [name, is_new] = names_.try_emplace(symbol);
      if (is_new) name->second = spell_symbol(taken_.take(taper::to_string(symbol)));
      return name->second;
    });
  }

  template <class Numbers>
  std::string list(const Numbers& numbers) {
    Texts texts;
    for (const auto& item : numbers) texts.push_back(number(item));
    return '[' + join(texts) + ']';
  }

  std::string definition(const Scalar& symbol) {
    if (symbol.dtype() != DType::Int64)
      return number(symbol) + (symbol.dtype() == DType::Bool ? ": bool" : ": float");
    const auto [lower, upper] = range_of(symbol.to_int());
    const Range all;
    if (lower == all.lower && upper == all.upper) return number(symbol);
    return fmt::format("{} in [{}, {}]", number(symbol),
                       lower == all.lower ? "-inf" : std::to_string(lower),
                       upper == all.upper ? "inf" : std::to_string(upper));
  }

  std::string type(const fx::Type& type) {
    using Kind = fx::Type::Kind;
    switch (type.kind()) {
      case Kind::Any: return "any";
      case Kind::Tensor: return type.has_layout() ? layout(type) : "Tensor";
      case Kind::Bool: return "bool";
      case Kind::Int: return "int";
      case Kind::Float: return "float";
      case Kind::Object: return "object";
      case Kind::List: return "list(" + elements(type) + ")";
      case Kind::Tuple: return "tuple(" + elements(type) + (type.is_variadic() ? ", ...)" : ")");
    }
    broken_invariant("a type has a kind");
  }

 private:
  std::string layout(const fx::Type& type) {
    std::string text = taper::to_string(type.dtype()) + list(type.sizes());
    if (!identical(type.strides(), contiguous_type(type.dtype(), type.sizes()).strides))
      text += " strides " + list(type.strides());
    const SymInt& offset = type.storage_offset();
    if (offset.is_constant() && offset != 0) text += " at " + number(offset);
    return text;
  }

  std::string elements(const fx::Type& container) {
    const Texts& names = container.field_names();
    Texts texts;
    for (const fx::Type& element : container.elements()) {
      const std::string field = names.empty() ? "" : quote_unless_word(names[texts.size()]) + ": ";
      texts.push_back(field + type(element));
    }
    return join(texts);
  }

  SymbolMap<std::string> names_;
  UniqueNames taken_;
};

class GraphPrinter {
 public:
  GraphPrinter(std::string& text, SymbolPrinter& symbols, WithOrigins origins, std::string indent)
      : text_(text), symbols_(symbols), origins_(origins), indent_(std::move(indent)) {}

  void print(const Graph& graph) {
    for (const Scalar& symbol : graph.symbols)
      text_ += fmt::format("{}symbol {}\n", indent_, symbols_.definition(symbol));
    for (size_t i = 0; i < graph.inputs.size(); ++i) print_input(graph, i);
    for (const Node& node : graph.nodes) print_node(node);
    for (const auto& [input, value] : graph.writes) {
      const std::string target = input < graph.inputs.size() ? name_of(graph.inputs[input]) : "%?";
      text_ += fmt::format("{}write {} = {}\n", indent_, target, name_of(value));
    }
    text_ += fmt::format("{}return{}{}\n", indent_, graph.outputs.empty() ? "" : " ",
                         names_of(graph.outputs));
  }

 private:
  void print_input(const Graph& graph, size_t position) {
    const Label label = position < graph.labels.size() ? graph.labels[position] : Label();
    text_ += indent_ + (label.attribute != nullptr ? "attribute " : "input ");
    text_ += define(graph.inputs, graph.labels, position);
    if (label.symbol) text_ += " = " + symbols_.number(*label.symbol);
    if (label.submodule != nullptr) {
      SymbolPrinter own_symbols;
      print_nested(*label.submodule, own_symbols);
    }
    text_ += '\n';
  }

  void print_node(const Node& node) {
    Texts results;
    for (const Scalar& symbol : node.symbols) results.push_back(symbols_.definition(symbol));
    for (size_t i = 0; i < node.results.size(); ++i)
      results.push_back(define(node.results, node.labels, i));
    const Schema& schema = node.op->schema;
    Texts arguments;
    for (const Argument& argument : node.arguments) {
      const size_t i = arguments.size();
      const bool is_named = i < schema.parameters.size() && schema.parameters[i].is_keyword_only;
      arguments.push_back((is_named ? schema.parameters[i].name + '=' : "") +
                          text_of(argument, item_dtype(schema, i)));
    }
    text_ += fmt::format("{}{}{}{}({})", indent_, join(results), results.empty() ? "" : " = ",
                         schema.qualified_name(), join(arguments));
    if (origins_ == WithOrigins::Yes) print_origin(origin_of(node));
    for (const auto& region : node.regions) print_nested(*region, symbols_);
    text_ += '\n';
  }

  void print_origin(const fx::Origin& origin) {
    if (!origin.module_path.empty()) text_ += " in " + quote(origin.module_path);
    if (!origin.location.empty()) text_ += " at " + quote(origin.location);
    for (const auto& [key, value] : origin.tags)
      text_ += fmt::format(" with {}={}", quote_unless_word(key), quote(value));
  }

  void print_nested(const Graph& graph, SymbolPrinter& symbols) {
    text_ += " {\n";
    GraphPrinter(text_, symbols, origins_, indent_ + "  ").print(graph);
    text_ += indent_ + '}';
  }

  std::string define(std::span<const Tensor> values, const std::vector<Label>& labels, size_t i) {
    const std::string name =
        spell_value(i < labels.size() ? labels[i].name : std::to_string(names_.size()));
    names_.emplace(key_of(values[i]), name);
    return name + ": " + symbols_.type(labelled_type(values, labels, i));
  }

  std::string name_of(const Tensor& value) const {
    if (!value.defined()) return "None";
    const auto found = names_.find(key_of(value));
    return found == names_.end() ? "%?" : found->second;
  }

  std::string names_of(const Tensors& values) const {
    Texts texts;
    for (const Tensor& value : values) texts.push_back(name_of(value));
    return join(texts);
  }

  std::string text_of(const Argument& argument, DType of_items) {
    if (const auto* tensors = argument.get_if<Tensors>()) return '[' + names_of(*tensors) + ']';
    if (const auto* scalar = argument.get_if<Scalar>()) return symbols_.number(*scalar);
    if (const auto numbers = unbox_numbers(argument, of_items)) return symbols_.list(*numbers);
    if (const auto* dtype = argument.get_if<DType>()) return taper::to_string(*dtype);
    if (const auto* text = argument.get_if<std::string>()) return quote(*text);
    return name_of(argument.tensor());
  }

  std::string& text_;
  SymbolPrinter& symbols_;
  WithOrigins origins_;
  std::string indent_;
  ValueMap<std::string> names_;
};

}  // namespace

std::string to_string(const Graph& graph, WithOrigins origins) {
  std::string text;
  SymbolPrinter symbols;
  GraphPrinter(text, symbols, origins, "").print(graph);
  return text;
}

std::string describe(const Node& node) {
  std::string text = node.op->schema.qualified_name();
  if (!node.labels.empty()) text = fmt::format("{} ({})", spell_value(node.labels[0].name), text);
  const fx::Origin origin = origin_of(node);
  if (!origin.module_path.empty()) text += " in " + origin.module_path;
  if (!origin.location.empty()) text += " at " + origin.location;
  return printable(text);
}

}  // namespace detail

std::string fx::to_string(const Type& type) { return detail::SymbolPrinter().type(type); }

}  // namespace taper

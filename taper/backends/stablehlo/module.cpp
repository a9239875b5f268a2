#include "taper/backends/stablehlo/module.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "taper/backends/stablehlo/primitives.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/recording.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper::detail::stablehlo {
namespace {

[[noreturn]] void refuse(const Node& node, std::string_view reason) {
  const fx::Origin origin = origin_of(node);
  fail<ValueError>("the operator {}{} has no StableHLO form: {}.", node.op->schema.qualified_name(),
                   origin.module_path.empty() ? "" : " in " + origin.module_path, reason);
}

class GraphTranslator final : Interceptor {
 public:
  explicit GraphTranslator(Writer& out) : out_(out) {}

  /// Returns the arrays of the graph's outputs, and then of its writes.
  Values run(const Graph& graph, const Values& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) scope.bind(graph.inputs[i], inputs[i]);
    for (const Node& node : graph.nodes) translate(node);
    return arrays_of(roots_of(graph));
  }

  Scope scope;

 private:
  Values arrays_of(const Tensors& values) const {
    Values arrays;
    for (const Tensor& value : values) arrays.push_back(scope[value]);
    return arrays;
  }

  void translate(const Node& node) {
    for (const Tensor& result : node.results) {
      if (!std::ranges::all_of(result.sizes(), &SymInt::is_constant))
        refuse(node,
               fmt::format("its result's sizes {} depend on data", to_string(result.sizes())));
    }
    if (node.op == &item_operator()) {
      const Scalar& symbol = node.symbols.front();
      scope.symbols[symbol] = out_.cast(scope[node.arguments[0].tensor()], symbol.dtype());
    }
    if (is_control(node) && node.results.empty()) return;
    const Values results = results_of(node);
    for (size_t i = 0; i < results.size(); ++i) scope.bind(node.results[i], results[i]);
  }

  Values results_of(const Node& node) {
    Values types;
    for (const Tensor& result : node.results) types.push_back(array_type(result));
    if (!node.regions.empty()) return steer(node, types);
    if (types.size() == 1) {
      if (element_count(types[0].sizes) == 0)
        return {out_.constant(0, types[0].dtype, types[0].sizes)};
      if (std::optional<Value> whole = translate_whole(out_, scope, node)) return {*whole};
    }
    if (node.op->form == Form::Host) refuse(node, "it is C++ code for the CPU");
    if (node.op->form != Form::Composite) return {translate_loops(out_, scope, node)};
    const ScopedValue values_only(dispatch_state(),
                                  {.first_slot = Slot::Trace, .grad_enabled = false});
    const ModeScope parts(Slot::Trace, *this);
    const Results results = node.op->body(node.arguments);
    return arrays_of(Tensors(results.begin(), results.end()));
  }

  Values steer(const Node& node, const Values& types) {
    const bool is_loop = node.op == &while_loop_operator();
    const Values captured = arrays_of(node.arguments[1].tensors());
    Writer::Regions regions;
    for (const auto& graph : node.regions) {
      // What a region defines is not visible after it.
      const ScopedValue inside(scope, scope);
      regions.push_back(out_.region(is_loop ? types : Values(), [&](Values inputs) {
        inputs.insert(inputs.end(), captured.begin(), captured.end());
        return run(*graph, inputs);
      }));
    }
    if (is_loop)
      return out_.emit("while", arrays_of(node.arguments[0].tensors()), types, {}, regions);
    return out_.emit("if", {translate_number(out_, scope, node.arguments[0].scalar())}, types, {},
                     regions);
  }

  // These take the operators inside a composite.

  bool keeps(const Operator& /*op*/, Arguments /*arguments*/) const override { return false; }

  Results intercept(const Operator& op, Arguments arguments) override {
    const Node node = make_node(op, arguments);
    translate(node);
    return node.results;
  }

  Writer& out_;
};

}  // namespace

std::string print_module(const Graph& graph, const std::vector<Donation>& donations) {
  Writer out;
  GraphTranslator translator(out);
  SymbolMap<Value>& symbols = translator.scope.symbols;
  Values parameters;
  const auto add_parameter = [&](Value type) {
    type.name = fmt::format("%arg{}", parameters.size());
    return parameters.emplace_back(std::move(type));
  };
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::optional<Scalar> symbol =
        graph.labels.empty() ? std::nullopt : graph.labels[i].symbol;
    const Value parameter =
        add_parameter(symbol ? Value{symbol->dtype()} : array_type(graph.inputs[i]));
    if (symbol) symbols[*symbol] = parameter;
  }
  const Values inputs = parameters;
  for (const Scalar& symbol : graph.symbols) {
    if (!symbols.contains(symbol)) symbols[symbol] = add_parameter({symbol.dtype()});
  }
  const Values results = translator.run(graph, inputs);
  out.emit("func.return", results, {});

  std::vector<std::string> declarations;
  for (const Value& parameter : parameters)
    declarations.push_back(fmt::format("\n      {}: {}", parameter.name, type_text(parameter)));
  for (const auto [input, output] : donations) {
    if (input >= inputs.size() || output >= results.size() ||
        type_text(inputs[input]) != type_text(results[output])) {
      fail<ValueError>("input {} cannot be donated to output {}.", input, output);
    }
    declarations[input] += fmt::format(" {{tf.aliasing_output = {} : i32}}", output);
  }
  return fmt::format(
      "module @taper {{\n  func.func public @main({})\n      -> ({}) {{\n{}  }}\n}}\n",
      fmt::join(declarations, ","), types_text(results), out.text());
}

std::vector<Donation> donations_of(const Graph& graph) {
  std::vector<Donation> donations;
  for (const Graph::Write& write : graph.writes)
    donations.push_back({write.input, graph.outputs.size() + donations.size()});
  return donations;
}

StableHlo export_graph(const Graph& graph, Tensors inputs, std::span<const Word> symbols) {
  StableHlo exported{.inputs = std::move(inputs), .donations = donations_of(graph)};
  const DefaultDevice device(Device::Cpu);
  for (const Word word : symbols) exported.inputs.push_back(scalar_tensor(word));
  exported.text = print_module(graph, exported.donations);
  return exported;
}

}  // namespace taper::detail::stablehlo

#include <algorithm>
#include <unordered_set>

#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/indirect.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper::detail {
namespace {

/// Sizes may be equal only under a guard or a check, so they differ only if that is certain.
bool could_be_equal(const Tensor& a, const Tensor& b) {
  const auto could_match = [](const SymInt& x, const SymInt& y) { return !always(x != y); };
  return a.dtype() == b.dtype() && std::ranges::equal(a.sizes(), b.sizes(), could_match) &&
         (always(a.numel() == 0) || std::ranges::equal(a.strides(), b.strides(), could_match));
}

class Verifier {
 public:
  Verifier(const Graph& graph, Rules rules)
      : graph_(graph),
        is_strict_(rules == Rules::Compiler),
        symbols_(graph.symbols.begin(), graph.symbols.end()) {}

  void run() {
    for (const Tensor& input : graph_.inputs) {
      define(input);
      require(!is_strict_ || always(input.storage_offset() == 0), "an input has an offset");
    }
    for (const Node& node : graph_.nodes) {
      node_ = &node;
      verify_node(node);
    }
    node_ = nullptr;
    for (const Tensor& output : graph_.outputs) use(output);
    std::unordered_set<size_t> written;
    for (const auto& [input, value] : graph_.writes) {
      use(value);
      require(input < graph_.inputs.size(), "a write names no input");
      require(written.insert(input).second, "an input is written twice");
      const Tensor& target = graph_.inputs[input];
      require(!is_strict_ || (value.dtype() == target.dtype() && value.dim() == target.dim()),
              "a write's value does not have its input's type");
    }
  }

 private:
  void verify_node(const Node& node) {
    const Operator& op = *node.op;
    if (is_strict_) {
      require(op.infer != nullptr || is_control(node), "the operator has no shape rule");
      require(!op.writes_arguments(), "the operator is not functional");
      require(node.symbols.size() == (&op == &item_operator() ? 1 : 0), "wrong number of symbols");
    }
    require(node.arguments.size() == op.schema.parameters.size() || &op == &call_operator(),
            "wrong number of arguments");
    for_each_tensor(node.arguments, [&](const Tensor& value) { use(value); });
    for (const Argument& argument : node.arguments) {
      if (const auto* scalar = argument.get_if<Scalar>()) use(*scalar);
      if (const auto* list = argument.get_if<Shape>()) use(*list);
    }
    verify_regions(node);
    for (const Scalar& symbol : node.symbols) {
      require(is_symbol(symbol), "a scalar result is not a symbol");
      require(symbols_.insert(symbol).second, "a symbol is defined twice");
    }
    for (const Tensor& result : node.results) define(result);
  }

  void verify_regions(const Node& node) const {
    const bool is_loop = node.op == &while_loop_operator();
    require(node.regions.size() == (is_loop || node.op == &cond_operator() ? 2 : 0),
            "wrong number of regions");
    if (node.regions.empty()) return;
    Tensors operands;
    for_each_tensor(node.arguments, [&](const Tensor& value) { operands.push_back(value); });
    for (const auto& region : node.regions) {
      verify(*region, is_strict_ ? Rules::Compiler : Rules::Toolkit);
      for (const Scalar& symbol : region->symbols) use(symbol);
      require(region->writes.empty(), "a region writes to an input");
      require(!is_strict_ || std::ranges::equal(region->inputs, operands, could_be_equal),
              "a region's inputs do not have the operands' types");
    }
    // The toolkit compares types itself, as some may be unknown.
    if (!is_strict_) return;
    const Tensors& first = node.regions.front()->outputs;
    const auto is_like_results = [&](const Tensors& values) {
      return std::ranges::equal(values, node.results, could_be_equal);
    };
    require(is_like_results(node.regions.back()->outputs) && (is_loop || is_like_results(first)),
            "a region's outputs do not have the results' types");
    if (!is_loop) return;
    require(is_like_results(node.arguments[0].tensors()),
            "the carried values do not have the results' types");
    require(first.size() == 1 && first[0].dtype() == DType::Bool && first[0].dim() == 0,
            "a loop's condition is not one bool");
  }

  void define(const Tensor& value) {
    require(is_fake(value), "a value is a real tensor");
    require(defined_.insert(key_of(value)).second, "a value is defined twice");
    use(value.sizes());
    use(value.strides());
  }

  void use(const Tensor& value) const {
    require(defined_.contains(key_of(value)), "a value is used before it is defined");
  }

  void use(const Scalar& scalar) const {
    if (scalar.is_constant()) return;
    for (const Scalar& symbol : symbols_of(scalar)) {
      require(symbols_.contains(symbol), "a symbol is used before it is defined");
    }
  }

  void use(const Shape& list) const {
    for (const SymInt& item : list) use(Scalar(item));
  }

  void require(bool holds, std::string_view fault) const {
    if (holds) return;
    if (!is_strict_) {
      fail<ValueError>("{}: {}", node_ != nullptr ? describe(*node_) : "the graph's results",
                       fault);
    }
    const std::string where = node_ == nullptr
                                  ? "its inputs or results"
                                  : fmt::format("node {} ({})", node_ - graph_.nodes.data(),
                                                node_->op->schema.qualified_name());
    fail<InternalError>("malformed graph at {}: {}\n{}", where, fault, to_string(graph_));
  }

  const Graph& graph_;
  bool is_strict_;
  SymbolSet symbols_;
  ValueSet defined_;
  const Node* node_ = nullptr;
};

}  // namespace

void verify(const Graph& graph, Rules rules) { Verifier(graph, rules).run(); }

}  // namespace taper::detail

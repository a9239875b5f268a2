#include <unordered_set>

#include "taper/base/fail.h"
#include "taper/graph/graph.h"
#include "taper/symbolic/algebra.h"

namespace taper::detail {
namespace {

class Verifier {
 public:
  explicit Verifier(const Graph& graph)
      : graph_(graph), symbols_(graph.symbols.begin(), graph.symbols.end()) {}

  void run() {
    for (const Tensor& input : graph_.inputs) {
      define(input);
      require(always(input.storage_offset() == 0), "an input has an offset");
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
      require(value.dtype() == target.dtype() && value.dim() == target.dim(),
              "a write's value does not have its input's type");
    }
  }

 private:
  void verify_node(const Node& node) {
    const Operator& op = *node.op;
    require(op.infer != nullptr, "the operator has no shape rule");
    require(!op.writes_arguments(), "the operator is not functional");
    require(node.arguments.size() == op.schema.parameters.size(), "wrong number of arguments");
    for_each_tensor(node.arguments, [&](const Tensor& value) { use(value); });
    for (const Argument& argument : node.arguments) {
      if (const auto* scalar = argument.get_if<Scalar>()) use(*scalar);
      if (const auto* list = argument.get_if<Shape>()) use(*list);
    }
    for (const Tensor& result : node.results) define(result);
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
      require(symbols_.contains(symbol), "a symbol is not an input");
    }
  }

  void use(const Shape& list) const {
    for (const SymInt& item : list) use(Scalar(item));
  }

  void require(bool holds, std::string_view fault) const {
    if (holds) return;
    const std::string where = node_ == nullptr
                                  ? "its inputs or results"
                                  : fmt::format("node {} ({})", node_ - graph_.nodes.data(),
                                                node_->op->schema.qualified_name());
    fail<InternalError>("malformed graph at {}: {}\n{}", where, fault, to_string(graph_));
  }

  const Graph& graph_;
  std::unordered_set<Scalar, Structural, Structural> symbols_;
  ValueSet defined_;
  const Node* node_ = nullptr;
};

}  // namespace

void verify(const Graph& graph) { Verifier(graph).run(); }

}  // namespace taper::detail

// Splits the GPT at its attention calls, compiles the pieces between them and leaves attention
// eager, as a server does whose attention reads a cache that changes with each request.

#include <fmt/ranges.h>
#include <taper/taper.h>

#include <algorithm>
#include <cmath>

#include "examples/gpt/model.h"

namespace {

namespace fx = taper::fx;
using taper::Tensor;
using taper::Tensors;

constexpr const char* attention = "scaled_dot_product_attention";

/// Each attention call gets a piece of its own, and so does what lies between two.
fx::Graph split_at_attention(const fx::Graph& graph) {
  int64_t calls = 0;
  return fx::split_module(graph, [&](const fx::Node& node) {
    return node.is(attention) ? (2 * calls++) + 1 : 2 * calls;
  });
}

/// Returns how many pieces it has compiled.
int compile_pieces(fx::Graph& graph) {
  int count = 0;
  for (const fx::Node& call : graph.nodes()) {
    const std::string name = call.argument("callee").value().name();
    const fx::Graph piece = graph.attribute(name).graph();
    const bool stays_eager = piece.nodes().front().is(attention);
    if (!stays_eager) {
      graph.set_attribute(name, fx::TensorFunction(taper::compile(piece)));
      ++count;
    }

    std::vector<std::string> inputs;
    for (const fx::Value& input : piece.inputs()) inputs.push_back(input.name());
    fmt::println("{}: {}, {} nodes, on {}", name, stays_eager ? "eager" : "compiled",
                 piece.nodes().size(), fmt::join(inputs, ", "));
  }
  return count;
}

/// The largest difference, as a share of the largest expected magnitude.
float relative_difference(const Tensors& actual, const Tensors& expected) {
  float worst = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const Tensor share = (actual[i] - expected[i]).abs().amax() / expected[i].abs().amax();
    // In this order, a NaN wins.
    worst = std::isnan(worst) ? worst : std::max(share.item<float>(), worst);
  }
  return worst;
}

}  // namespace

int main() {
  taper::manual_seed(0);
  const gpt::Gpt model(2, 64, 2);
  const Tensor tokens = taper::randint(0, gpt::vocabulary, {4, 32});
  const Tensor targets = taper::randint(0, gpt::vocabulary, {4, 32});

  const auto loss_of = [&](const Tensor& x, const Tensor& y) { return model.loss(x, y); };
  fx::Graph pieces = split_at_attention(
      fx::trace(loss_of, {tokens, targets}, {.names = {"tokens", "targets"}, .keep = {attention}}));
  const int compiled = compile_pieces(pieces);

  const Tensor eager = loss_of(tokens, targets);
  const Tensor piecewise = pieces({tokens, targets})[0];
  const Tensors parameters = model.parameters();
  fmt::println("eager loss {:.6f}\npiecewise loss {:.6f} from {} compiled pieces",
               eager.item<float>(), piecewise.item<float>(), compiled);
  fmt::println(
      "the gradients of {} parameters differ by at most {:.1e}", parameters.size(),
      relative_difference(taper::grad({piecewise}, parameters), taper::grad({eager}, parameters)));
}

// Times tracing and each pass on graphs of 10,000 and 100,000 nodes, or of the sizes given as
// arguments. A step is linear if its time per node stays about the same; a quadratic one would take
// ten times as long per node for ten times the nodes.

#include <fmt/ranges.h>
#include <taper/taper.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstring>
#include <limits>
#include <map>
#include <span>

namespace {

namespace fx = taper::fx;
using taper::Tensor;
using taper::Tensors;

constexpr int64_t nodes_per_layer = 10;
constexpr int64_t most_repeats = 3;
constexpr int64_t nodes_for_all_repeats = 300'000;

/// Deep and wide at once: every layer reads the one before, the input and a tensor of its own, and
/// one node at the end reads them all. Each has a constant and a pattern.
class Network {
 public:
  explicit Network(int64_t nodes) {
    for (int64_t i = 0; i < nodes / nodes_per_layer; ++i) weights_.push_back(taper::ones({4}));
  }

  Tensor operator()(const Tensor& input) const {
    Tensors layers = {input};
    for (const Tensor& weight : weights_) {
      const Tensor bias = taper::full({4}, 0.5 / static_cast<double>(layers.size())).sqrt();
      const Tensor sum = (layers.back() * weight) + bias + input;
      layers.push_back((sum * sum.sigmoid()).tanh().sin().cos());
    }
    return taper::cat(layers);
  }

 private:
  Tensors weights_;
};

/// Gives each `sin` a twin that takes over its uses, so that there are repeats and dead nodes.
fx::Graph with_twins(fx::Graph graph) {
  for (const fx::Node& node : graph.nodes()) {
    if (!node.is("sin")) continue;
    const auto point = graph.inserting_after(node);
    node.result().replace_all_uses_with(graph.call("sin", node.arguments()));
  }
  return graph;
}

/// All but those with keyword-only parameters.
fx::Graph replace_most_nodes(fx::Graph graph) {
  for (const fx::Node& node : graph.nodes()) {
    if (node.is("add") || node.is("full")) continue;
    const auto point = graph.inserting_before(node);
    node.result().replace_all_uses_with(
        graph.call(node.schema().qualified_name(), node.arguments()));
    graph.erase(node);
  }
  return graph;
}

/// Microseconds per node for each step, in the order of the first measurement.
class Table {
 public:
  /// Takes the best of a few runs. Freeing the result is not timed.
  template <class Step>
  void measure(const std::string& name, int64_t nodes, const Step& step) {
    double best = std::numeric_limits<double>::infinity();
    const int64_t repeats = std::clamp<int64_t>(nodes_for_all_repeats / nodes, 1, most_repeats);
    for (int64_t i = 0; i < repeats; ++i) {
      const auto start = std::chrono::steady_clock::now();
      [[maybe_unused]] const auto result = step();
      const std::chrono::duration<double, std::micro> time =
          std::chrono::steady_clock::now() - start;
      best = std::min(best, time.count());
    }
    if (!times_.contains(name)) names_.push_back(name);
    times_[name].push_back(best / static_cast<double>(nodes));
  }

  void print(const std::vector<int64_t>& node_counts) const {
    fmt::println("{:<34}{:>10}{:>8}", "microseconds per node, at", fmt::join(node_counts, ""),
                 "ratio");
    for (const std::string& name : names_) {
      const std::vector<double>& times = times_.at(name);
      fmt::println("{:<34}{:>10.2f}{:>8.2f}", name, fmt::join(times, ""),
                   times.back() / times.front());
    }
  }

 private:
  std::vector<std::string> names_;
  std::map<std::string, std::vector<double>> times_;
};

void measure_steps(Table& table, int64_t nodes) {
  const Network network(nodes);
  const Tensor input = taper::ones({4});
  const auto measure = [&](const std::string& name, const auto& step) {
    table.measure(name, nodes, step);
  };
  measure("trace", [&] { return fx::trace(network, {input}); });
  measure("trace, symbolic", [&] {
    return fx::trace(network, {input.unsqueeze(0).expand({3, 4})},
                     {.shapes = {{taper::Dim("n", 2)}}});
  });

  const fx::Graph graph = with_twins(fx::trace(network, {input}));
  const std::string text = to_string(graph);
  const fx::Graph pattern = fx::trace([](const Tensor& x) { return x * x.sigmoid(); }, {input});
  const fx::Graph silu = fx::trace([](const Tensor& x) { return taper::silu(x); }, {input});
  measure("clone", [&] { return graph.clone(); });
  measure("clone, then replace most nodes", [&] { return replace_most_nodes(graph.clone()); });
  measure("verify", [&] { return graph.verify(), 0; });
  measure("print", [&] { return to_string(graph); });
  measure("print with origins", [&] { return to_string(graph, {.origins = true}); });
  measure("parse", [&] { return fx::parse(text); });
  measure("run", [&] { return graph({input}); });
  measure("infer_types", [&] { return fx::infer_types(graph); });
  measure("eliminate_dead_code", [&] { return fx::eliminate_dead_code(graph); });
  measure("eliminate_common_subexpressions",
          [&] { return fx::eliminate_common_subexpressions(graph); });
  measure("fold_constants", [&] { return fx::fold_constants(graph); });
  measure("replace_pattern", [&] { return fx::replace_pattern(graph, pattern, silu); });
  measure("split_module, 100 nodes a piece", [&] {
    int64_t position = 0;
    return fx::split_module(graph, [&](const fx::Node&) { return position++ / 100; });
  });
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<int64_t> node_counts;
  for (const char* const word : std::span(argv + 1, argv + argc)) {
    int64_t& nodes = node_counts.emplace_back();
    const char* const end = word + std::strlen(word);
    if (std::from_chars(word, end, nodes).ptr != end || nodes < nodes_per_layer) {
      fmt::println(stderr, "usage: ./dev bench graphs [NODES...], each at least {}",
                   nodes_per_layer);
      return 2;
    }
  }
  if (node_counts.empty()) node_counts = {10'000, 100'000};
  Table table;
  for (const int64_t nodes : node_counts) measure_steps(table, nodes);
  table.print(node_counts);
}

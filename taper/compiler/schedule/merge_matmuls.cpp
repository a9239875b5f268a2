#include "taper/compiler/schedule/merge_matmuls.h"

#include <algorithm>
#include <map>

#include "taper/compiler/schedule/dataflow.h"
#include "taper/compiler/schedule/layout.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/ops/handles.h"
#include "taper/ops/linalg/matmul.h"

namespace taper::detail::schedule {
namespace {

constexpr size_t fewest_merged = 3;
constexpr int64_t most_thin_length = 128;
// Merging keeps all factors or all results alive at once, and beyond this it gains nothing.
constexpr int64_t most_merged_length = 1024;

const Tensor& factor_of(const Node& node, size_t which) { return node.arguments[which].tensor(); }

/// Whether the node multiplies two matrices, of which the left one is short along `dim`, and the
/// right one outweighs copying it. Narrower floats round each matmul, so they must stay apart.
bool is_thin_matmul(const Node& node, int64_t dim) {
  if (node.op != &matmul_operator()) return false;
  const Tensor& a = factor_of(node, 0);
  if (a.dim() != 2 || (a.dtype() != DType::Float32 && a.dtype() != DType::Float64)) return false;
  const int64_t length = estimate(a.size(dim));
  return length > 0 && length <= most_thin_length &&
         2 * length <= std::min(estimate(a.size(1 - dim)), estimate(factor_of(node, 1).size(1)));
}

/// `rest` plus matmuls, or the transpose of a sum of matmuls.
struct MatmulSum {
  std::vector<const Node*> matmuls;
  int64_t depth = 0;
  bool is_transposed = false;
  Tensor rest;
};

class MatmulMerger {
 public:
  explicit MatmulMerger(const Graph& graph)
      : graph_(graph), flow_(graph), is_emitted_(graph.nodes.size()) {}

  std::optional<Graph> run() {
    for (const Node* node : flow_.nodes()) follow_sums(*node);
    std::erase_if(sums_, [](const auto& sum) { return sum.second.matmuls.size() < fewest_merged; });
    find_siblings();
    if (sums_.empty() && siblings_.empty()) return std::nullopt;

    merged_ = graph_;
    merged_.nodes.clear();
    // The nodes that this leaves unused are never lowered.
    for (const Node& node : graph_.nodes) {
      const auto sum = node.results.empty() ? sums_.end() : sums_.find(key_of(node.results[0]));
      if (is_emitted_[position_of(node)]) continue;
      if (const auto group = siblings_.find(&node); group != siblings_.end()) {
        emit_siblings(group->second);
      } else if (sum != sums_.end()) {
        emit_sum(sum->second, node);
      } else {
        emit(node);
      }
    }
    return std::move(merged_);
  }

 private:
  size_t position_of(const Node& node) const { return &node - graph_.nodes.data(); }

  /// Null unless the value is a sum of matmuls that has just one use.
  MatmulSum* absorbable(const Tensor& value) {
    const auto found = sums_.find(key_of(value));
    return found != sums_.end() && flow_.use_count(value) == 1 ? &found->second : nullptr;
  }

  void follow_sums(const Node& node) {
    if (is_thin_matmul(node, 1)) {
      sums_[key_of(node.results[0])] = {{&node}, estimate(factor_of(node, 0).size(1))};
    } else if (node.op == &permute_operator()) {
      MatmulSum* source = absorbable(factor_of(node, 0));
      if (source == nullptr || source->rest.defined()) return;
      MatmulSum sum = std::exchange(*source, {});
      sum.is_transposed ^= unbox<Dims>(node.arguments[1])[0] % 2 != 0;
      sums_[key_of(node.results[0])] = std::move(sum);
    } else if (!sums_.empty() && is_plain_addition(node)) {
      follow_addition(factor_of(node, 0), factor_of(node, 1), node.results[0]);
    }
  }

  void follow_addition(const Tensor& so_far, const Tensor& next, const Tensor& result) {
    MatmulSum* term = absorbable(next);
    if (term == nullptr || term->rest.defined()) return;
    MatmulSum sum{.is_transposed = term->is_transposed, .rest = so_far};
    if (MatmulSum* earlier = absorbable(so_far);
        earlier != nullptr && earlier->is_transposed == term->is_transposed &&
        earlier->depth + term->depth <= most_merged_length) {
      sum = std::exchange(*earlier, {});
    }
    sum.depth += term->depth;
    std::ranges::copy(std::exchange(*term, {}).matmuls, std::back_inserter(sum.matmuls));
    sums_[key_of(result)] = std::move(sum);
  }

  /// The views that lead to a value, last first, and then the node that they start from or null.
  std::vector<const Node*> sources_of(Tensor value) const {
    std::vector<const Node*> nodes;
    while (true) {
      const Node* node = nodes.emplace_back(flow_.producer(value));
      if (node == nullptr || node->op->form != Form::View) return nodes;
      value = factor_of(*node, 0);
    }
  }

  // A matmul joins an earlier one if its own left factor is there by then, as a view at least.
  void find_siblings() {
    struct Group {
      const Node* first = nullptr;
      int64_t rows = 0;
    };
    ValueMap<Group> open;
    std::unordered_set<const Node*> summed;
    for (const auto& [value, sum] : sums_) summed.insert(sum.matmuls.begin(), sum.matmuls.end());
    for (const Node& node : graph_.nodes) {
      if (!is_thin_matmul(node, 0) || summed.contains(&node)) continue;
      const Node* source = sources_of(factor_of(node, 0)).back();
      const int64_t rows = estimate(factor_of(node, 0).size(0));
      Group& group = open[key_of(factor_of(node, 1))];
      if (group.first == nullptr || (source != nullptr && source >= group.first) ||
          group.rows + rows > most_merged_length) {
        group = {&node};
      }
      group.rows += rows;
      siblings_[group.first].push_back(&node);
    }
    std::erase_if(siblings_, [](const auto& group) { return group.second.size() < fewest_merged; });
  }

  void emit(const Node& node) {
    if (!is_emitted_[position_of(node)]) merged_.nodes.push_back(node);
    is_emitted_[position_of(node)] = true;
  }

  /// Adds a node that stands for `original`. Shape rules could add guards, so the type is given.
  Tensor add(const Node& original, const Operator& op, ArgumentList arguments, Tensor result) {
    Node& node = merged_.nodes.emplace_back(original);
    node.op = &op;
    node.arguments = std::move(arguments);
    node.results = {result};
    return result;
  }

  /// One factor of each matmul, joined along `dim` and laid out like the first.
  Tensor join(const std::vector<const Node*>& matmuls, size_t which, int64_t dim) {
    Tensors parts;
    TensorType type = type_of(factor_of(*matmuls[0], which));
    type.sizes[dim] = 0;
    for (const Node* matmul : matmuls) {
      type.sizes[dim] += parts.emplace_back(factor_of(*matmul, which)).size(dim);
    }
    return add(*matmuls[0], cat_operator(), {parts, dim}, make_fake(dense_like(type)));
  }

  Tensor multiply(const Node& original, const Tensor& a, const Tensor& b) {
    return add(original, matmul_operator(), {a, b},
               make_fake({a.dtype(), {a.size(0), b.size(1)}, {b.size(1), 1}}));
  }

  void emit_siblings(const std::vector<const Node*>& matmuls) {
    for (const Node* matmul : matmuls) {
      const std::vector<const Node*> sources = sources_of(factor_of(*matmul, 0));
      for (size_t i = sources.size() - 1; i-- > 0;) emit(*sources[i]);
    }
    const Tensor all = multiply(*matmuls[0], join(matmuls, 0, 0), factor_of(*matmuls[0], 1));
    SymInt start = 0;
    for (const Node* matmul : matmuls) {
      const Tensor& result = matmul->results[0];
      add(*matmul, take_range_operator(), {all, 0, Scalar(start), Scalar(result.size(0)), 1},
          result);
      start += result.size(0);
      is_emitted_[position_of(*matmul)] = true;
    }
  }

  void emit_sum(const MatmulSum& sum, const Node& last) {
    const Tensor left = join(sum.matmuls, 0, 1);
    const Tensor total = multiply(*sum.matmuls[0], left, join(sum.matmuls, 1, 0));
    const Tensor& result = last.results[0];
    const Tensor turned =
        add(last, permute_operator(), {total, sum.is_transposed ? Dims{1, 0} : Dims{0, 1}},
            sum.rest.defined() ? make_fake(type_of(result)) : result);
    if (sum.rest.defined()) add(last, add_operator(), {sum.rest, turned, 1}, result);
    is_emitted_[position_of(last)] = true;
  }

  const Graph& graph_;
  Dataflow flow_;
  Graph merged_;
  std::vector<bool> is_emitted_;
  ValueMap<MatmulSum> sums_;
  /// By the first matmul of each group.
  std::map<const Node*, std::vector<const Node*>> siblings_;
};

}  // namespace

std::optional<Graph> merge_matmuls(const Graph& graph) {
  const auto is_thin = [](const Node& node) {
    return is_thin_matmul(node, 0) || is_thin_matmul(node, 1);
  };
  if (std::cmp_less(std::ranges::count_if(graph.nodes, is_thin), fewest_merged)) return {};
  return MatmulMerger(graph).run();
}

}  // namespace taper::detail::schedule

#include "taper/compiler/schedule/slices.h"

#include <algorithm>
#include <deque>
#include <map>

#include "taper/compiler/schedule/dataflow.h"
#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/probe.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/ops/handles.h"

namespace taper::detail::schedule {
namespace {

// Each part of a scatter follows the index again, which short rows do not repay.
constexpr int64_t shortest_scattered_part = 16;

/// A range of one dimension.
struct Cutout {
  int64_t dim = 0;
  int64_t start = 0;
  int64_t length = 0;
};

/// A value as all of another that is no view, or as a range of it.
struct Window {
  Tensor root;
  std::optional<Cutout> cutout;
};

/// Zeros, but for ranges of one dimension.
struct Patchwork {
  struct Patch {
    int64_t length = 0;
    Tensors terms;
  };

  int64_t dim = 0;
  std::map<int64_t, Patch> patches;  // By their start.
  /// How many tensors were added up. A patch with fewer terms had zeros added to it.
  size_t summands = 1;

  /// Whether a patch there would be apart from all others, or exactly on one.
  bool has_room(int64_t start, int64_t length) const {
    const auto next = patches.lower_bound(start);
    if (next != patches.end() && next->first == start) return next->second.length == length;
    if (next != patches.end() && next->first < start + length) return false;
    return next == patches.begin() ||
           std::prev(next)->first + std::prev(next)->second.length <= start;
  }
};

std::optional<int64_t> constant_in(const Argument& argument) {
  const SymInt number = unbox<SymInt>(argument);
  return number.is_constant() ? std::optional(number.value()) : std::nullopt;
}

class SliceSimplifier {
 public:
  explicit SliceSimplifier(const Graph& graph) : graph_(graph), flow_(graph) {}

  std::optional<Graph> run() {
    for (const Node* node : flow_.nodes()) {
      for (const Tensor& value : node->results) producers_[key_of(value)] = node;
      follow_patches(*node);
    }
    for (const Node* node : flow_.nodes()) {
      original_ = node;
      if (const Tensor simpler = simplified(*node); simpler.defined()) {
        // The result keeps its type, which its readers and the graph's caller rely on.
        add(take_range_operator(), {simpler, 0, Scalar(0), Scalar(simpler.size(0)), 1},
            node->results.front());
        has_changed_ = true;
      } else {
        order_.push_back(node);
      }
    }
    if (!has_changed_) return std::nullopt;
    Graph simple{graph_.symbols, graph_.inputs, {}, graph_.outputs, graph_.writes, graph_.labels};
    for (const Node* node : order_) simple.nodes.push_back(*node);
    return simple;
  }

 private:
  const Node* made_by(const Tensor& value, const Operator& op) const {
    const auto found = producers_.find(key_of(value));
    return found != producers_.end() && found->second->op == &op ? found->second : nullptr;
  }

  std::optional<Window> window_of(const Tensor& value) const {
    if (is_empty(type_of(value))) return std::nullopt;
    const Index point = Probe().open_loops(value.sizes());
    Index at = point;
    Window window{value};
    for (auto view = producers_.find(key_of(value));
         view != producers_.end() && view->second->op->form == Form::View;
         view = producers_.find(key_of(window.root))) {
      Probe probe;
      probe.compute(*view->second, at);
      if (probe.loads().size() != 1 || probe.builder().code().size() != 1) return std::nullopt;
      window.root = probe.loads().front().tensor;
      at = probe.loads().front().at;
    }
    if (window.root.dim() != value.dim()) return std::nullopt;
    for (int64_t dim = 0; dim < value.dim(); ++dim) {
      const SymInt start = at[dim] - point[dim];
      if (identical(start, 0) && identical(value.size(dim), window.root.size(dim))) continue;
      if (window.cutout || !start.is_constant() || !value.size(dim).is_constant())
        return std::nullopt;
      window.cutout = {dim, start.value(), value.size(dim).value()};
    }
    return window;
  }

  /// The node of that operator which makes the value, perhaps behind views that change nothing.
  const Node* whole_result_of(const Tensor& value, const Operator& op) const {
    const std::optional<Window> window = window_of(value);
    return window && !window->cutout ? made_by(window->root, op) : nullptr;
  }

  bool is_zeros(const Tensor& value) const {
    const Node* full = made_by(flow_.root_of(value), full_operator());
    if (full == nullptr) return false;
    const Scalar& fill = *full->arguments[1].get_if<Scalar>();
    return fill.is_constant() && fill.repr().bits() == 0;
  }

  /// Whether only one node reads the value, and what that is a view of.
  bool has_one_reader(Tensor value) const {
    while (flow_.use_count(value) == 1) {
      const Node* node = flow_.producer(value);
      if (node->op->form != Form::View) return true;
      value = node->arguments.front().tensor();
    }
    return false;
  }

  /// The value as a patchwork that the caller may take away, or null.
  Patchwork* spare_patchwork(const Tensor& value) {
    const auto found = patchworks_.find(key_of(flow_.root_of(value)));
    if (found == patchworks_.end() || found->second.patches.empty()) return nullptr;
    const std::optional<Window> window = window_of(value);
    if (!window || window->cutout) return nullptr;
    if (has_one_reader(value)) return &found->second;
    return found->second.summands == 1 && found->second.patches.size() == 1
               ? &copies_.emplace_back(found->second)
               : nullptr;
  }

  void follow_patches(const Node& node) {
    if (node.op == &put_range_operator()) {
      follow_put(node);
    } else if (!patchworks_.empty() && is_plain_addition(node)) {
      follow_sum(node);
    }
  }

  void follow_put(const Node& node) {
    const Tensor& base = node.arguments[0].tensor();
    const Tensor& source = node.arguments[1].tensor();
    const auto dim = unbox<int64_t>(node.arguments[2]);
    const ValueKey result = key_of(node.results.front());
    if (constant_in(node.arguments[4]) != 1 || is_empty(type_of(source))) return;
    if (identical(source.sizes(), base.sizes())) {
      if (Patchwork* whole = spare_patchwork(source))
        patchworks_[result] = std::exchange(*whole, {});
      return;
    }
    const std::optional<int64_t> start = constant_in(node.arguments[3]);
    if (!start || !source.size(dim).is_constant() || !base.size(dim).is_constant()) return;
    const int64_t length = source.size(dim).value();
    Patchwork zeros{dim};
    Patchwork* before = is_zeros(base) ? &zeros : spare_patchwork(base);
    if (before == nullptr || before->dim != dim || before->summands != 1 ||
        !before->has_room(*start, length))
      return;
    before->patches[*start] = {length, {source}};
    patchworks_[result] = std::exchange(*before, {});
  }

  // The terms of each patch keep their order, so no sum is rounded differently.
  void follow_sum(const Node& node) {
    Patchwork* sum = spare_patchwork(node.arguments[0].tensor());
    Patchwork* next = spare_patchwork(node.arguments[1].tensor());
    if (sum == nullptr || next == nullptr || sum->dim != next->dim) return;
    if (sum->summands < next->summands) std::swap(sum, next);
    for (const auto& [start, patch] : next->patches) {
      if (!sum->has_room(start, patch.length)) return;
      if (patch.terms.size() > 1 && sum->patches.contains(start)) return;
    }
    sum->summands += next->summands;
    for (const auto& [start, patch] : std::exchange(*next, {}).patches) {
      Patchwork::Patch& own = sum->patches[start];
      own.length = patch.length;
      own.terms.insert(own.terms.end(), patch.terms.begin(), patch.terms.end());
    }
    patchworks_[key_of(node.results.front())] = std::exchange(*sum, {});
  }

  /// The node's result by other means, or an undefined tensor.
  Tensor simplified(const Node& node) {
    if (node.results.size() != 1) return {};
    const Tensor& result = node.results.front();
    if (const auto found = patchworks_.find(key_of(result));
        found != patchworks_.end() && found->second.patches.size() > 1) {
      return sewn(found->second, type_of(result));
    }
    if (node.op == &put_range_operator()) {
      const Tensor& source = node.arguments[1].tensor();
      const bool covers =
          identical(source.sizes(), result.sizes()) && constant_in(node.arguments[4]) == 1;
      return covers && is_zeros(node.arguments[0].tensor()) ? source : Tensor();
    }
    if (node.op == &put_operator()) return scattered_in_parts(node);
    if (node.op != &take_range_operator()) return {};
    const std::optional<Window> window = window_of(result);
    return window && window->cutout ? cut_from_source(window->root, *window->cutout) : Tensor();
  }

  /// Adds a node in place of the original. Shape rules could add guards, so the type is given.
  Tensor add(const Operator& op, ArgumentList arguments, const Tensor& result) {
    const Node& node = added_.emplace_back(Node{.op = &op,
                                                .arguments = std::move(arguments),
                                                .results = {result},
                                                .location = original_->location,
                                                .origin = original_->origin});
    producers_[key_of(result)] = order_.emplace_back(&node);
    return result;
  }

  static Tensor resized(TensorType type, int64_t dim, const SymInt& length) {
    type.sizes[dim] = length;
    return make_fake(dense_like(type));
  }

  Tensor joined(const Tensors& parts, const TensorType& like, int64_t dim) {
    if (parts.size() == 1) return parts.front();
    SymInt length = 0;
    for (const Tensor& part : parts) length += part.size(dim);
    return add(cat_operator(), {parts, dim}, resized(like, dim, length));
  }

  Tensor filled(const Tensor& result, const Scalar& fill) {
    return add(full_operator(), {result.sizes(), fill, result.dtype()}, result);
  }

  Tensor sewn(const Patchwork& patchwork, const TensorType& type) {
    const int64_t dim = patchwork.dim;
    Tensors parts;
    int64_t end = 0;
    const auto fill_up_to = [&](int64_t start) {
      if (start > end) parts.push_back(filled(resized(type, dim, start - end), 0));
    };
    for (const auto& [start, patch] : patchwork.patches) {
      fill_up_to(start);
      Tensor sum = patch.terms.front();
      const auto add_to_sum = [&](const Tensor& term) {
        sum = add(add_operator(), {sum, term, 1}, resized(type, dim, patch.length));
      };
      std::for_each(patch.terms.begin() + 1, patch.terms.end(), add_to_sum);
      // Adding zeros makes a negative zero positive.
      if (patch.terms.size() < patchwork.summands && is_floating(type.dtype))
        add_to_sum(filled(resized(type, dim, patch.length), 0));
      parts.push_back(sum);
      end = start + patch.length;
    }
    fill_up_to(type.sizes[dim].value());
    return joined(parts, type, dim);
  }

  /// The parts of a `cat` along `dim`, if they have constant lengths and need no conversion.
  static const Tensors* parts_along(const Node* cat, int64_t dim) {
    if (cat == nullptr) return nullptr;
    const Tensor& whole = cat->results.front();
    const Tensors& parts = *cat->arguments[0].get_if<Tensors>();
    const bool is_plain = std::ranges::all_of(parts, [&](const Tensor& part) {
      return part.dim() == whole.dim() && part.dtype() == whole.dtype() &&
             part.size(dim).is_constant() && !is_empty(type_of(part));
    });
    return is_plain && wrap_dim(unbox<int64_t>(cat->arguments[1]), whole.dim()) == dim ? &parts
                                                                                       : nullptr;
  }

  /// For a gather or a scatter: the dimension of its table that follows one of its block, if just
  /// one does.
  static std::optional<int64_t> table_dim(const Node& node, int64_t dim) {
    const auto axes = unbox<Dims>(node.arguments[2]);
    if (std::ranges::count(axes, dim) != 1) return std::nullopt;
    return std::ranges::find(axes, dim) - axes.begin();
  }

  /// The first arguments of a gather or a scatter that covers only `cutout` of its block.
  ArgumentList narrowed_selection(const Node& node, Cutout cutout, int64_t dim_of_table) {
    Shape sizes = *node.arguments[1].get_if<Shape>();
    sizes[cutout.dim] = cutout.length;
    Tensors positions = *node.arguments[3].get_if<Tensors>();
    for (Tensor& position : positions) {
      const int64_t dim = cutout.dim - (std::ssize(sizes) - position.dim());
      if (dim >= 0 && !identical(position.size(dim), 1))
        position = cut(position, {dim, cutout.start, cutout.length});
    }
    cutout.dim = dim_of_table;
    return {cut(node.arguments[0].tensor(), cutout), sizes, node.arguments[2], positions};
  }

  Tensor scattered_in_parts(const Node& put) {
    const auto* values = put.arguments[4].get_if<Tensor>();
    const Tensor& base = put.arguments[0].tensor();
    if (values == nullptr || !identical(values->sizes(), *put.arguments[1].get_if<Shape>()) ||
        !is_zeros(base) || estimate_count(values->sizes()) < estimate_count(base.sizes()))
      return {};
    const Node* cat = whole_result_of(*values, cat_operator());
    if (cat == nullptr || flow_.use_count(flow_.root_of(*values)) != 1) return {};
    const int64_t dim = wrap_dim(unbox<int64_t>(cat->arguments[1]), values->dim());
    const Tensors* parts = parts_along(cat, dim);
    const std::optional<int64_t> target = table_dim(put, dim);
    if (parts == nullptr || !target || !identical(base.size(*target), values->size(dim)) ||
        values->size(dim).value() < shortest_scattered_part * std::ssize(*parts))
      return {};

    Tensors totals;
    Cutout cutout{dim};
    for (const Tensor& part : *parts) {
      cutout = {dim, cutout.start + cutout.length, part.size(dim).value()};
      ArgumentList arguments = narrowed_selection(put, cutout, *target);
      arguments.push_back(part);
      arguments.push_back(put.arguments[5]);
      totals.push_back(add(put_operator(), std::move(arguments),
                           resized(type_of(base), *target, cutout.length)));
    }
    return joined(totals, type_of(put.results.front()), *target);
  }

  /// A range of `root` that does not need all of it, or an undefined tensor.
  Tensor cut_from_source(const Tensor& root, const Cutout& cutout) {
    const auto [dim, start, length] = cutout;
    if (const Node* full = made_by(root, full_operator()))
      return filled(resized(type_of(root), dim, length), *full->arguments[1].get_if<Scalar>());
    if (const Node* take = made_by(root, take_operator())) {
      const std::optional<int64_t> source = table_dim(*take, dim);
      if (!source || length < shortest_scattered_part) return {};
      return add(take_operator(), narrowed_selection(*take, cutout, *source),
                 resized(type_of(root), dim, length));
    }
    const Tensors* parts = parts_along(made_by(root, cat_operator()), dim);
    if (parts == nullptr) return {};
    Tensors covered;
    int64_t end = 0;
    for (const Tensor& part : *parts) {
      const int64_t begin = std::exchange(end, end + part.size(dim).value());
      const int64_t from = std::max(begin, start);
      const int64_t to = std::min(end, start + length);
      if (from < to) covered.push_back(cut(part, {dim, from - begin, to - from}));
    }
    return joined(covered, type_of(root), dim);
  }

  Tensor cut(const Tensor& value, const Cutout& cutout) {
    if (identical(value.size(cutout.dim), cutout.length)) return value;
    const std::optional<Window> window = window_of(value);
    if (window && (!window->cutout || window->cutout->dim == cutout.dim)) {
      const int64_t start = cutout.start + (window->cutout ? window->cutout->start : 0);
      if (Tensor direct = cut_from_source(window->root, {cutout.dim, start, cutout.length});
          direct.defined())
        return direct;
    }
    TensorType type = type_of(value);
    type.sizes[cutout.dim] = cutout.length;
    return add(take_range_operator(),
               {value, cutout.dim, Scalar(cutout.start), Scalar(cutout.length), 1},
               make_fake(type));
  }

  const Graph& graph_;
  Dataflow flow_;
  /// As the graph is now. The nodes that this leaves unused are never lowered.
  ValueMap<const Node*> producers_;
  ValueMap<Patchwork> patchworks_;
  std::deque<Patchwork> copies_;
  const Node* original_ = nullptr;
  std::deque<Node> added_;
  std::vector<const Node*> order_;
  bool has_changed_ = false;
};

}  // namespace

std::optional<Graph> simplify_slices(const Graph& graph) {
  const bool may_gain = std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op == &put_range_operator() || node.op == &cat_operator() ||
           node.op == &take_operator();
  });
  return may_gain && graph.nodes.size() > 1 ? SliceSimplifier(graph).run() : std::nullopt;
}

}  // namespace taper::detail::schedule

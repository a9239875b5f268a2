#include "taper/compiler/graph/recording.h"

#include <algorithm>

#include "taper/compiler/graph/control.h"
#include "taper/core/base/hash.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/device_runtime.h"

namespace taper::detail {
namespace {

size_t hash_call(const Operator& op, Arguments arguments) {
  auto seed = reinterpret_cast<size_t>(&op);
  for_each_tensor(arguments, [&](const Tensor& value) {
    seed = hash_combine(seed, reinterpret_cast<size_t>(key_of(value)));
  });
  for (const Argument& argument : arguments) {
    if (const auto* scalar = argument.get_if<Scalar>()) seed = hash_combine(seed, hash(*scalar));
    if (const auto* list = argument.get_if<Shape>()) {
      for (const SymInt& item : *list) seed = hash_combine(seed, hash(item));
    }
  }
  return seed;
}

/// Whether both arguments hold a `T`, and those are `same`.
template <class T, class Same>
bool both(const Argument& a, const Argument& b, Same same) {
  return a.get_if<T>() != nullptr && b.get_if<T>() != nullptr &&
         same(*a.get_if<T>(), *b.get_if<T>());
}

bool same_argument(const Argument& a, const Argument& b) {
  const auto same_value = [](const Tensor& x, const Tensor& y) { return key_of(x) == key_of(y); };
  const auto same_values = [&](const Tensors& x, const Tensors& y) {
    return std::equal(x.begin(), x.end(), y.begin(), y.end(), same_value);
  };
  const auto same_numbers = [](const auto& x, const auto& y) { return identical(x, y); };
  return both<Tensor>(a, b, same_value) || both<Scalar>(a, b, same_numbers) ||
         both<Shape>(a, b, same_numbers) || both<Tensors>(a, b, same_values) ||
         both<DType>(a, b, std::equal_to()) || both<std::string>(a, b, std::equal_to()) ||
         both<Floats>(a, b, std::equal_to()) || (a.is_none() && b.is_none());
}

/// Stands for whatever uses the values after a graph.
Node reader_of(const Tensors& values) { return {nullptr, {values}}; }

}  // namespace

const Node* Recording::find(const Operator& op, Arguments arguments, int backward_depth) const {
  if (op.start != nullptr) return nullptr;
  for (auto [candidate, end] = positions_by_hash_.equal_range(hash_call(op, arguments));
       candidate != end; ++candidate) {
    const Node& node = nodes_[candidate->second];
    // Only the device tells apart two calls without tensors.
    const bool is_elsewhere = &op != &transfer_operator() && !node.results.empty() &&
                              type_of(node.results.front()).device != default_device();
    if (!is_elsewhere && node.op == &op && node.backward_depth == backward_depth &&
        !is_nested(candidate->second) &&
        std::equal(arguments.begin(), arguments.end(), node.arguments.begin(), same_argument)) {
      return &node;
    }
  }
  return nullptr;
}

const Node& Recording::append(Node node) {
  const size_t position = nodes_.size();
  positions_by_hash_.emplace(hash_call(*node.op, node.arguments), position);
  for (const Tensor& result : node.results) producers_.emplace(key_of(result), position);
  for (const Scalar& symbol : node.symbols) definers_.emplace(symbol, position);
  is_nested_.push_back(false);
  return nodes_.emplace_back(std::move(node));
}

void Recording::nest(size_t begin) {
  for (size_t position = begin; position < size(); ++position) is_nested_[position] = true;
}

std::optional<size_t> Recording::producer(const Tensor& value) const {
  const auto found = producers_.find(key_of(value));
  return found != producers_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<size_t> Recording::definer(const Scalar& symbol) const {
  const auto found = definers_.find(symbol);
  return found != definers_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<size_t> Recording::effects(size_t begin) const {
  std::vector<size_t> positions;
  for (size_t position = begin; position < size(); ++position) {
    const Node& node = nodes_[position];
    if (!is_nested(position) && (has_effect(node) || !node.symbols.empty()))
      positions.push_back(position);
  }
  return positions;
}

Recording::Positions Recording::sources_of(const Node& node, const ValueSet& values,
                                           const SymbolSet& symbols) const {
  Positions sources;
  for_each_tensor(node.arguments, [&](const Tensor& value) {
    const std::optional<size_t> position = producer(value);
    if (position && !values.contains(key_of(value))) sources.push_back(*position);
  });
  if (definers_.empty()) return sources;
  for (const Scalar& symbol : symbols_read_by(node)) {
    const std::optional<size_t> position = definer(symbol);
    if (position && !symbols.contains(symbol)) sources.push_back(*position);
  }
  return sources;
}

std::vector<size_t> Recording::closure(const std::vector<size_t>& roots,
                                       const std::function<Positions(const Node&)>& sources) const {
  std::vector<size_t> positions;
  std::vector<bool> seen(nodes_.size());
  const auto visit = [&](size_t position) {
    if (!seen[position]) positions.push_back(position);
    seen[position] = true;
  };
  std::ranges::for_each(roots, visit);
  for (size_t next = 0; next != positions.size();)
    std::ranges::for_each(sources(nodes_[positions[next++]]), visit);
  std::sort(positions.begin(), positions.end());
  return positions;
}

std::vector<Node> Recording::cut(const Graph& graph, const std::vector<size_t>& effects,
                                 size_t lazy_before) const {
  ValueSet given;
  for (const Tensor& input : graph.inputs) given.insert(key_of(input));
  const SymbolSet symbols(graph.symbols.begin(), graph.symbols.end());
  const auto sources = [&](const Node& node) { return sources_of(node, given, symbols); };

  std::vector<size_t> roots = effects;
  for (const size_t position : sources(reader_of(roots_of(graph)))) roots.push_back(position);
  std::vector<size_t> positions = closure(roots, sources);
  std::rotate(positions.begin(), std::lower_bound(positions.begin(), positions.end(), lazy_before),
              positions.end());

  std::vector<Node> nodes;
  std::vector<bool> emitted(nodes_.size());
  std::vector<size_t> pending(positions.rbegin(), positions.rend());
  while (!pending.empty()) {
    const size_t position = pending.back();
    const size_t depth = pending.size();
    if (!emitted[position]) {
      for (const size_t source : sources(nodes_[position])) {
        if (!emitted[source]) pending.push_back(source);
      }
      if (pending.size() != depth) continue;
      nodes.push_back(nodes_[position]);
      emitted[position] = true;
    }
    pending.pop_back();
  }
  return nodes;
}

std::vector<Node> Recording::cut_nested(const Tensors& outputs,
                                        const std::vector<size_t>& effects) const {
  const auto sources = [&](const Node& node) {
    Positions inside;
    for (const size_t position : sources_of(node, {}, {})) {
      if (is_nested(position) || nodes_[position].op->form == Form::View)
        inside.push_back(position);
    }
    return inside;
  };
  std::vector<size_t> roots = effects;
  for (const size_t position : sources(reader_of(outputs))) roots.push_back(position);
  std::vector<Node> nodes;
  for (const size_t position : closure(roots, sources)) nodes.push_back(nodes_[position]);
  return nodes;
}

Tensors roots_of(const Graph& graph) {
  Tensors roots = graph.outputs;
  for (const Graph::Write& write : graph.writes) roots.push_back(write.value);
  return roots;
}

}  // namespace taper::detail

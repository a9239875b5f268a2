#include "taper/graph/recording.h"

#include <algorithm>

#include "taper/base/hash.h"
#include "taper/symbolic/algebra.h"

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
         (a.is_none() && b.is_none());
}

}  // namespace

const Results& Recording::add(const Operator& op, Arguments arguments, int backward_depth) {
  const size_t hash = hash_call(op, arguments);
  for (auto [candidate, end] = positions_by_hash_.equal_range(hash); candidate != end;
       ++candidate) {
    const Node& node = nodes_[candidate->second];
    if (node.op == &op && node.backward_depth == backward_depth &&
        std::equal(arguments.begin(), arguments.end(), node.arguments.begin(), same_argument)) {
      return node.results;
    }
  }
  const size_t position = nodes_.size();
  Node& node = nodes_.emplace_back(make_node(op, arguments));
  node.backward_depth = backward_depth;
  positions_by_hash_.emplace(hash, position);
  for (const Tensor& result : node.results) producers_.emplace(key_of(result), position);
  return node.results;
}

std::optional<size_t> Recording::producer(const Tensor& value) const {
  const auto found = producers_.find(key_of(value));
  return found != producers_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<size_t> Recording::ancestors(std::span<const Tensor> values,
                                         const ValueSet& given) const {
  std::vector<size_t> positions;
  std::vector<bool> seen(nodes_.size());
  const auto visit = [&](const Tensor& value) {
    const std::optional<size_t> position = producer(value);
    if (!position || seen[*position] || given.contains(key_of(value))) return;
    seen[*position] = true;
    positions.push_back(*position);
  };
  std::for_each(values.begin(), values.end(), visit);
  for (size_t next = 0; next != positions.size();)
    for_each_tensor(nodes_[positions[next++]].arguments, visit);
  std::sort(positions.begin(), positions.end());
  return positions;
}

std::vector<Node> Recording::cut(std::span<const Tensor> values, const ValueSet& given,
                                 size_t lazy_before) const {
  std::vector<size_t> positions = ancestors(values, given);
  std::rotate(positions.begin(), std::lower_bound(positions.begin(), positions.end(), lazy_before),
              positions.end());

  std::vector<Node> nodes;
  std::vector<bool> emitted(nodes_.size());
  std::vector<size_t> pending(positions.rbegin(), positions.rend());
  while (!pending.empty()) {
    const size_t position = pending.back();
    const size_t depth = pending.size();
    if (!emitted[position]) {
      for_each_tensor(nodes_[position].arguments, [&](const Tensor& value) {
        const std::optional<size_t> source = producer(value);
        if (source && !emitted[*source] && !given.contains(key_of(value)))
          pending.push_back(*source);
      });
      if (pending.size() != depth) continue;
      nodes.push_back(nodes_[position]);
      emitted[position] = true;
    }
    pending.pop_back();
  }
  return nodes;
}

Tensors roots_of(const Graph& graph, Tensors checks) {
  checks.insert(checks.end(), graph.outputs.begin(), graph.outputs.end());
  for (const Graph::Write& write : graph.writes) checks.push_back(write.value);
  return checks;
}

}  // namespace taper::detail

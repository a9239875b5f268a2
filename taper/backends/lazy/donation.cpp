#include "taper/backends/lazy/donation.h"

#include <algorithm>
#include <ranges>

#include "taper/ops/view/copy.h"

namespace taper::detail::lazy {
namespace {

/// The value whose elements a node only moves, or an undefined tensor.
Tensor moved_by(const Node& node) {
  const bool moves = node.op->form == Form::View || node.op == &convert_operator();
  return moves ? node.arguments[0].tensor() : Tensor();
}

}  // namespace

DonationRule::DonationRule(const std::deque<Node>& nodes) {
  const auto last_check = std::find_if(nodes.rbegin(), nodes.rend(),
                                       [](const Node& node) { return node.op->is_check; });
  has_checks_ = last_check != nodes.rend();
  if (!has_checks_) return;
  for (const Node& node : std::ranges::subrange(last_check.base(), nodes.end())) {
    if (const Tensor moved = moved_by(node); moved.defined() && !late_.contains(key_of(moved)))
      continue;
    for (const Tensor& result : node.results) late_.insert(key_of(result));
  }
  for (const Node& node : std::ranges::subrange(last_check, nodes.rend())) {
    const auto* first = node.arguments.empty() ? nullptr : node.arguments[0].get_if<Tensor>();
    const bool is_patched =
        node.op->form == Form::Write ||
        (moved_by(node).defined() && patched_.contains(key_of(node.results.front())));
    if (first != nullptr && is_patched) patched_.insert(key_of(*first));
  }
}

bool DonationRule::allows(const Tensor& input, const Tensor& new_value) const {
  return !has_checks_ || (late_.contains(key_of(new_value)) && !patched_.contains(key_of(input)));
}

}  // namespace taper::detail::lazy

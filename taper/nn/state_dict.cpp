#include "taper/nn/state_dict.h"

#include <fmt/ranges.h>

#include <vector>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/overlap.h"
#include "taper/core/tensor/subclass.h"

namespace taper::detail {
namespace {

constexpr size_t most_differences_shown = 8;

/// Why `source` cannot be copied into `target`, or an empty string.
std::string obstacle(const Tensor& target, const Tensor& source) {
  if (!source.defined()) return "is an undefined tensor";
  if (source.sizes() != target.sizes()) {
    return fmt::format("has sizes {} instead of {}", to_string(source.sizes()),
                       to_string(target.sizes()));
  }
  if (!can_cast(source.dtype(), target.dtype())) {
    return fmt::format("is {}, which {} cannot hold", source.dtype(), target.dtype());
  }
  return "";
}

std::vector<std::string> differences(const StateDict& target, const StateDict& source) {
  std::vector<std::string> found;
  for (const auto& [name, tensor] : target) {
    const auto match = source.find(name);
    const std::string why = match == source.end() ? "is missing" : obstacle(tensor, match->second);
    if (!why.empty()) found.push_back(fmt::format("{:?} {}", name, why));
  }
  for (const auto& [name, tensor] : source) {
    if (!target.contains(name)) found.push_back(fmt::format("{:?} is unexpected", name));
  }
  return found;
}

}  // namespace

void copy_state(const StateDict& target, const StateDict& source, std::string_view context) {
  std::vector<std::string> found = differences(target, source);
  if (found.size() > most_differences_shown) {
    const size_t hidden = found.size() - most_differences_shown;
    found.resize(most_differences_shown);
    found.push_back(fmt::format("and {} more", hidden));
  }
  if (!found.empty()) fail<ValueError>("{}: {}", context, fmt::join(found, "; "));

  const NoGrad no_grad;
  std::vector<std::function<void()>> writes;
  for (const auto& [name, tensor] : target) {
    check_no_broadcast(tensor);
    const Tensor& value = source.at(name);
    if (const auto* encoded = dynamic_cast<const Reloadable*>(wrapper_of(tensor).get())) {
      writes.push_back(encoded->prepare_load(tensor, value));
    } else {
      writes.emplace_back([&written = tensor, &value] { written.copy_(value); });
    }
  }
  for (const auto& write : writes) write();
}

}  // namespace taper::detail

#include "taper/nn/state_names.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {
namespace {

constexpr int most_parts_in_a_prefix = 32;
constexpr size_t most_prefixes_shown = 6;

/// From a module's names to a checkpoint's.
using Renaming = std::map<std::string, std::string>;

/// The same for tied tensors.
using Tie = std::pair<const Storage*, std::string>;

Tie tie_of(const Tensor& tensor) {
  return {tensor.impl().storage.get(), to_string(type_of(tensor))};
}

/// Checkpoints from before BatchNorm counted its batches load in PyTorch too.
bool may_be_absent(std::string_view name) {
  return name.substr(name.rfind('.') + 1) == "num_batches_tracked";
}

/// Without what DistributedDataParallel and torch.compile add, at any depth.
std::string without_wrappers(std::string_view name) {
  std::string bare;
  for (size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.')) {
    const std::string_view part = name.substr(0, dot + 1);
    if (part != "module." && part != "_orig_mod.") bare += part;
    name.remove_prefix(part.size());
  }
  return bare.append(name);
}

/// Each prefix within `start` under which any of `own` is saved.
std::map<std::string, Renaming> find_prefixes(const StateDict& own, const StateDict& saved,
                                              const std::string& start) {
  // Names that differ only in their wrappers must be spelt exactly, and have null here.
  std::map<std::string, const std::string*> by_bare_name;
  for (const auto& [name, tensor] : own) {
    const auto [found, is_new] = by_bare_name.emplace(without_wrappers(name), &name);
    if (!is_new) found->second = nullptr;
  }
  std::map<std::string, Renaming> prefixes;
  for (const auto& [name, tensor] : saved) {
    if (!name.starts_with(start)) continue;
    size_t length = start.size();
    for (int parts = 0; parts <= most_parts_in_a_prefix; ++parts) {
      const std::string rest = name.substr(length);
      if (own.contains(rest)) {
        prefixes[name.substr(0, length)][rest] = name;
      } else if (const auto found = by_bare_name.find(without_wrappers(rest));
                 found != by_bare_name.end() && found->second != nullptr) {
        prefixes[name.substr(0, length)].emplace(*found->second, name);
      }
      length = name.find('.', length) + 1;
      if (length == 0) break;
    }
  }
  return prefixes;
}

/// Tells whether a renaming gives a value to each tensor, under one of its names at least.
class Coverage {
 public:
  explicit Coverage(const StateDict& own) {
    std::map<Tie, size_t> numbers;
    for (const auto& [name, tensor] : own) {
      if (may_be_absent(name)) continue;
      number_of_[name] = numbers.emplace(tie_of(tensor), numbers.size()).first->second;
    }
    count_ = numbers.size();
  }

  bool is_complete(const Renaming& renaming) const {
    std::set<size_t> covered;
    for (const auto& [name, saved_name] : renaming) {
      if (number_of_.contains(name)) covered.insert(number_of_.at(name));
    }
    return covered.size() == count_;
  }

 private:
  std::map<std::string, size_t> number_of_;
  size_t count_ = 0;
};

[[noreturn]] void refuse_to_choose(const std::map<Renaming, std::string>& complete) {
  std::vector<std::string> shown;
  for (const auto& [renaming, prefix] : complete) {
    if (shown.size() == most_prefixes_shown) break;
    shown.push_back(
        fmt::format("{:?}", prefix.substr(0, std::min<size_t>(prefix.size() - 1, 100))));
  }
  fail<ValueError>(
      "the checkpoint has the module's weights {} times, under the prefixes {}{}. Choose one, as "
      "with {{.prefix = {}}} in C++ or --weights-prefix {} in the taper command",
      complete.size(), fmt::join(shown, ", "), complete.size() > shown.size() ? " and more" : "",
      shown.back(), shown.back());
}

std::set<std::string> names_left_over(const StateDict& saved, const NameMatch& match) {
  std::set<std::string> names;
  for (const auto& [name, tensor] : saved) {
    if (name.starts_with(match.prefix)) names.insert(name);
  }
  for (const auto& [name, saved_name] : match.saved_as) names.erase(saved_name);
  return names;
}

/// Whatever lies right at `start`.
NameMatch partial_match(const std::map<std::string, Renaming>& prefixes, const StateDict& saved,
                        const std::string& start, bool is_chosen) {
  NameMatch match{.prefix = start};
  if (const auto found = prefixes.find(start); found != prefixes.end()) {
    match.saved_as = found->second;
  } else if (!is_chosen && !prefixes.empty()) {
    const auto widest =
        std::ranges::max_element(prefixes, {}, [](const auto& part) { return part.second.size(); });
    const std::string_view prefix =
        std::string_view(widest->first).substr(0, widest->first.size() - 1);
    fail<ValueError>(
        "nothing would be loaded, since the checkpoint has the module's names only under a prefix. "
        "Choose one, as with {{.prefix = {:.100?}, .strict = false}}",
        prefix);
  }
  match.unexpected = names_left_over(saved, match);
  return match;
}

}  // namespace

NameMatch match_names(const StateDict& own, const StateDict& saved, const LoadOptions& options) {
  std::string start = options.prefix.value_or("");
  if (!start.empty() && !start.ends_with('.')) start += '.';
  if (const auto first = saved.lower_bound(start);
      !start.empty() && (first == saved.end() || !first->first.starts_with(start))) {
    fail<ValueError>("no name in the checkpoint starts with {:.200?}", start);
  }

  const std::map<std::string, Renaming> prefixes = find_prefixes(own, saved, start);
  if (!options.strict) return partial_match(prefixes, saved, start, options.prefix.has_value());
  const Coverage coverage(own);
  // "ema." and "ema.module." may lead to the same tensors. The longer one comes later and stays, so
  // that what the wrapper keeps for itself is not unexpected.
  std::map<Renaming, std::string> complete;
  NameMatch match{.prefix = start};
  for (const auto& [prefix, renaming] : prefixes) {
    if (coverage.is_complete(renaming)) complete[renaming] = prefix;
    if (renaming.size() > match.saved_as.size()) match = {prefix, renaming};
  }
  // If "weight" and "head.weight" are tied, "head." seems to hold a second set.
  std::set<std::string> widest;
  for (const auto& [name, saved_name] : match.saved_as) widest.insert(saved_name);
  const auto is_in_widest = [&](const auto& names) { return widest.contains(names.second); };
  if (complete.contains(match.saved_as)) {
    std::erase_if(complete, [&](const auto& part) {
      return part.first != match.saved_as && std::ranges::all_of(part.first, is_in_widest);
    });
  }
  if (!complete.empty()) {
    auto chosen = complete.size() == 1 ? complete.begin() : complete.end();
    if (complete.size() > 1 && options.prefix && prefixes.contains(start))
      chosen = complete.find(prefixes.at(start));
    if (chosen == complete.end()) refuse_to_choose(complete);
    match = {chosen->second, chosen->first};
  }

  match.unexpected = names_left_over(saved, match);
  for (const auto& [renaming, prefix] : complete) {
    for (const auto& [name, saved_name] : renaming) match.unexpected.erase(saved_name);
  }
  return match;
}

IncompatibleKeys load_matching_state(const nn::Named<Tensor>& own, const StateDict& saved,
                                     const LoadOptions& options) {
  const NameMatch match = match_names({own.begin(), own.end()}, saved, options);
  // Both go by the checkpoint's names, which are those that an error should give.
  StateDict target;
  StateDict source;
  IncompatibleKeys passed_over;
  for (const std::string& name : match.unexpected) {
    if (options.strict) source.emplace(name, saved.at(name));
    passed_over.unexpected_keys.push_back(name);
  }

  // Of a tied tensor's values the last one stays, as in PyTorch.
  std::set<Tie> filled;
  for (auto part = own.rbegin(); part != own.rend(); ++part) {
    const auto& [name, tensor] = *part;
    const auto found = match.saved_as.find(name);
    if (found == match.saved_as.end()) continue;
    const Tensor& value = saved.at(found->second);
    const bool is_last = filled.insert(tie_of(tensor)).second;
    if (!is_last && value.defined() && value.sizes() == tensor.sizes()) continue;
    target.emplace(found->second, tensor);
    source.emplace(found->second, value);
  }
  for (const auto& [name, tensor] : own) {
    if (filled.contains(tie_of(tensor)) || may_be_absent(name)) continue;
    if (options.strict) target.emplace(match.prefix + name, tensor);
    passed_over.missing_keys.push_back(name);
  }
  copy_state(target, source, "the state dict does not fit the module");
  std::ranges::sort(passed_over.missing_keys);
  return passed_over;
}

}  // namespace taper::detail

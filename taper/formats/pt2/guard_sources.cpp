#include "taper/formats/pt2/guard_sources.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace taper::detail::pt2 {
namespace {

/// What PyTorch names the graph's input for these keys.
std::string placeholder_for(const std::vector<std::string>& keys) {
  std::string name = fmt::to_string(fmt::join(keys, "_"));
  std::ranges::transform(name, name.begin(), [](unsigned char letter) {
    return static_cast<char>(std::isalnum(letter) != 0 ? std::tolower(letter) : '_');
  });
  return name;
}

std::string measure_name(const std::string& input, const Source& source) {
  std::string tensor = source.is_of_base ? input + "._base" : input;
  switch (source.kind) {
    case Source::Kind::Size: return fmt::format("{}.size({})", tensor, source.dim);
    case Source::Kind::Stride: return fmt::format("{}.stride({})", tensor, source.dim);
    case Source::Kind::Offset: return tensor + ".storage_offset()";
    default: return tensor;
  }
}

}  // namespace

void GuardSources::add(const Leaf& leaf) {
  const size_t position = leaves_.size();
  leaves_.push_back(leaf);
  const auto spelled = [&](Keys keys) {
    for (size_t i = 2; i < leaf.path.size(); ++i) keys.push_back(leaf.path[i].name);
    return keys;
  };
  by_argument_.try_emplace(spelled({leaf.argument}), position);
  by_placeholder_.try_emplace(leaf.placeholder, position);
  by_position_.try_emplace({"flat_args", std::to_string(position)}, position);
  if (leaf.path[0].position == 0)
    by_position_.try_emplace(spelled({"args", leaf.path[1].name}), position);
}

const GuardSources::Leaf* GuardSources::find(const Keys& keys) const {
  const auto in = [&](const auto& spellings, const auto& wanted) -> const Leaf* {
    const auto found = spellings.find(wanted);
    return found != spellings.end() ? &leaves_[found->second] : nullptr;
  };
  if (const Leaf* leaf = in(by_argument_, keys)) return leaf;
  if (keys.size() > 1) {
    Keys inner(keys.begin() + 1, keys.end());
    const Leaf* keyword = in(by_argument_, inner);
    inner[0] = fmt::format("{}_{}", keys[0], keys[1]);
    if (const Leaf* starred = in(by_argument_, inner)) return starred;
    if (const Leaf* leaf = in(by_position_, keys)) return leaf;
    // A container of the user's own class need not tell its keys, but placeholders have them.
    if (const Leaf* leaf = in(by_placeholder_, placeholder_for(keys))) return leaf;
    // The file does not name `**kwargs`, but it is no argument's name.
    const auto next = by_argument_.lower_bound({keys[0]});
    const bool is_argument = next != by_argument_.end() && next->first[0] == keys[0];
    if (keyword != nullptr && keyword->path[0].position == 1 && !is_argument) return keyword;
  }
  return nullptr;
}

std::string GuardSources::spelling_of(size_t input) const {
  const auto leaf = std::ranges::find(leaves_, std::optional(input), &Leaf::input);
  return fmt::format("L['flat_args'][{}]", leaf - leaves_.begin());
}

std::optional<Formula> GuardSources::resolve(const Source& source, Signature& signature) const {
  const Leaf* leaf = find(source.keys);
  if (leaf == nullptr) return std::nullopt;
  const bool wants_value = source.kind == Source::Kind::Value;
  if (!leaf->input) {
    return wants_value && leaf->number ? std::optional(Formula(*leaf->number)) : std::nullopt;
  }
  const Input& input = signature.inputs[*leaf->input];
  if (wants_value != input.is_number) return std::nullopt;
  std::string name = measure_name(input.name, source);
  signature.measures.try_emplace(name, *leaf->input, source.kind, source.dim, source.is_of_base);
  return Formula::named(std::move(name));
}

}  // namespace taper::detail::pt2

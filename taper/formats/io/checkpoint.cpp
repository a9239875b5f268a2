#include "taper/formats/io/checkpoint.h"

#include <charconv>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/generator.h"
#include "taper/formats/io/checkpoint_contents.h"

namespace taper {
namespace {

constexpr uint64_t format_version = 1;

// Keys of the file's metadata.
constexpr const char* version_key = "taper.checkpoint_version";
constexpr const char* seed_key = "taper.rng_seed";
constexpr const char* draws_key = "taper.rng_draws";
constexpr std::string_view user_prefix = "user.";

StateDict with_extra_state(StateDict state, const ExtraState& extra) {
  for (const auto& [object, tensors] : extra) {
    for (const auto& [name, tensor] : tensors) {
      if (!state.emplace(fmt::format("extra.{}.{}", object, name), tensor).second) {
        detail::fail<ValueError>("two tensors of the extra state are named {}.{}", object, name);
      }
    }
  }
  return state;
}

}  // namespace

namespace detail {

StateDict joint_state(const nn::Module& model, const optim::Optimizer& optimizer) {
  StateDict state;
  for (const auto& [name, tensor] : model.state_dict()) state["model." + name] = tensor;
  for (const auto& [name, tensor] : optimizer.state_dict()) state["optimizer." + name] = tensor;
  return state;
}

void restore_joint_state(const std::filesystem::path& path, const StateDict& target,
                         const StateDict& stored) {
  copy_state(target, stored,
             fmt::format("the checkpoint {} is of another model or optimizer", path.string()));
}

Metadata with_user_metadata(Metadata own, const Metadata& user) {
  for (const auto& [key, text] : user) own[std::string(user_prefix) + key] = text;
  return own;
}

Metadata user_metadata(const Metadata& stored) {
  Metadata user;
  for (const auto& [key, text] : stored) {
    if (key.starts_with(user_prefix)) user[key.substr(user_prefix.size())] = text;
  }
  return user;
}

uint64_t checkpoint_number(const std::filesystem::path& path, const Metadata& stored,
                           const char* key) {
  const auto found = stored.find(key);
  if (found == stored.end()) {
    fail<IoError>("{} is not a checkpoint: it has no {}. Read plain weights with load_safetensors",
                  path.string(), key);
  }
  const std::string& text = found->second;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail<IoError>("the checkpoint {} is damaged: its {} is {:.40?}", path.string(), key, text);
  }
  return number;
}

void expect_checkpoint_format(const std::filesystem::path& path, const Metadata& stored,
                              const char* key, uint64_t newest) {
  if (const uint64_t version = checkpoint_number(path, stored, key); version > newest) {
    fail<IoError>("the checkpoint {} has format {}, and this Taper reads up to {}; update Taper",
                  path.string(), version, newest);
  }
}

}  // namespace detail

void save_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                     const optim::Optimizer& optimizer, const Metadata& metadata,
                     const ExtraState& extra) {
  const RngState rng = rng_state();
  const Metadata own = {{version_key, std::to_string(format_version)},
                        {seed_key, std::to_string(rng.seed)},
                        {draws_key, std::to_string(rng.draws)}};
  save_safetensors(path, with_extra_state(detail::joint_state(model, optimizer), extra),
                   detail::with_user_metadata(own, metadata));
}

Metadata load_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                         const optim::Optimizer& optimizer, const ExtraState& extra) {
  const auto [tensors, stored] = load_safetensors(path);
  detail::expect_checkpoint_format(path, stored, version_key, format_version);
  const RngState rng{.seed = detail::checkpoint_number(path, stored, seed_key),
                     .draws = detail::checkpoint_number(path, stored, draws_key)};
  detail::restore_joint_state(path, with_extra_state(detail::joint_state(model, optimizer), extra),
                              tensors);
  set_rng_state(rng);
  return detail::user_metadata(stored);
}

}  // namespace taper

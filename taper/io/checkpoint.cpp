#include "taper/io/checkpoint.h"

#include <charconv>

#include "taper/base/fail.h"
#include "taper/tensor/generator.h"

namespace taper {

using detail::fail;

namespace {

constexpr uint64_t format_version = 1;

// Keys of the file's metadata.
constexpr const char* version_key = "taper.checkpoint_version";
constexpr const char* seed_key = "taper.rng_seed";
constexpr const char* draws_key = "taper.rng_draws";
constexpr std::string_view user_prefix = "user.";

StateDict joint_state(const nn::Module& model, const optim::Optimizer& optimizer) {
  StateDict state;
  for (const auto& [name, tensor] : model.state_dict()) state["model." + name] = tensor;
  for (const auto& [name, tensor] : optimizer.state_dict()) state["optimizer." + name] = tensor;
  return state;
}

uint64_t read_number(const std::filesystem::path& path, const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) {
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

}  // namespace

void save_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                     const optim::Optimizer& optimizer, const Metadata& metadata) {
  const RngState rng = rng_state();
  Metadata stored = {{version_key, std::to_string(format_version)},
                     {seed_key, std::to_string(rng.seed)},
                     {draws_key, std::to_string(rng.draws)}};
  for (const auto& [key, text] : metadata) stored[std::string(user_prefix) + key] = text;
  save_safetensors(path, joint_state(model, optimizer), stored);
}

Metadata load_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                         const optim::Optimizer& optimizer) {
  const auto [tensors, stored] = load_safetensors(path);
  if (const uint64_t version = read_number(path, stored, version_key); version > format_version) {
    fail<IoError>("the checkpoint {} has format {}, and this Taper reads up to {}; update Taper",
                  path.string(), version, format_version);
  }
  const RngState rng{.seed = read_number(path, stored, seed_key),
                     .draws = read_number(path, stored, draws_key)};
  detail::copy_state(
      joint_state(model, optimizer), tensors,
      fmt::format("the checkpoint {} is of another model or optimizer", path.string()));
  set_rng_state(rng);

  Metadata metadata;
  for (const auto& [key, text] : stored) {
    if (key.starts_with(user_prefix)) metadata[key.substr(user_prefix.size())] = text;
  }
  return metadata;
}

}  // namespace taper

#include "cli/run_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "cli/destination.h"
#include "cli/digest.h"
#include "taper/formats/io/checkpoint_contents.h"

namespace cli {
namespace {

constexpr std::string_view setting_prefix = "taper.run.";

/// Zero unless it is a count of steps.
int64_t steps_in(const std::string& text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number > 0 && number < (int64_t{1} << 62) ? number : 0;
}

std::string flat_name(size_t number, std::string name) {
  std::ranges::replace(name, '.', '/');
  return fmt::format("{}:{}", number, name);
}

}  // namespace

/// The metadata of a file of weights, or of the checkpoint beside it.
struct RunFiles::Record {
  std::string at(const std::string& key) const {
    const auto found = entries.find(key);
    return found != entries.end() ? found->second : "";
  }
  int64_t step() const { return steps_in(at("step")); }
  int64_t last_step() const { return steps_in(at("taper.last_step")); }
  bool is_cut_short() const { return step() < last_step(); }

  taper::Metadata entries;
};

Origin::Origin(const taper::ExportedModule& model) {
  const taper::StateDict weights = model.state_dict();
  weights_digest = digest_of_tensors(weights);
  taper::StateDict others;
  for (const auto& [name, buffer] : model.named_buffers()) {
    if (!weights.contains(name)) others[name] = buffer;
  }
  std::string trained;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.requires_grad()) trained += name + '\n';
  }
  model_digest = digest_of_text(trained + digest_of_tensors(others));
}

RunFiles::RunFiles(const Options& options, const taper::ExportedModule& model, const Origin& origin,
                   const Ranks& ranks, const Batches& batches,
                   const taper::optim::Optimizer& optimizer, int64_t steps)
    : options_(options),
      ranks_(ranks),
      optimizer_(optimizer),
      first_digest_(origin.weights_digest),
      origin_(origin.weights_digest),
      steps_(steps),
      last_step_(steps) {
  size_t count = 0;
  for (const auto& [name, x] : model.named_parameters())
    state_.register_parameter(flat_name(count++, name), x,
                              taper::nn::RequiresGrad{x.requires_grad()});
  for (const auto& [name, x] : model.named_buffers())
    state_.register_buffer(flat_name(count++, name), x);

  const TrainOptions& train = options.train;
  settings_ = {{"model", origin.model_digest},
               {"data", batches.digest()},
               {"batch size", std::to_string(batches.rows_per_step())},
               {"seed", std::to_string(options.seed)},
               {"optimizer", train.optimizer + (train.momentum != 0 ? " with momentum" : "")}};
  command_ = digest_of_text(fmt::format("{} {} {} {} {} {} {} {}", digest_of_file(options.model),
                                        steps, ranks.count(), train.lr, train.momentum,
                                        train.weight_decay.value_or(-1), train.clip, train.warmup));
}

std::optional<std::string> RunFiles::obstacle(const std::filesystem::path& weights,
                                              const Record& record) const {
  const std::filesystem::path path = checkpoint_beside(weights, ranks_.is_parallel());
  const Record stored{taper::detail::user_metadata(
      metadata_or_none(ranks_.is_parallel() ? path / "index.safetensors" : path))};
  if (stored.step() == 0) return fmt::format("there is no checkpoint {}", path.string());
  for (const auto& [name, value] : settings_) {
    const std::string key = std::string(setting_prefix) + name;
    if (record.at(key) != value || stored.at(key) != value)
      return fmt::format("the {} has changed", name);
  }
  const std::string digest = stored.at("taper.digest");
  const bool belongs = digest == record.at("taper.digest") || digest == record.at("taper.previous");
  if (belongs && stored.step() <= record.step()) return std::nullopt;
  return fmt::format("{} is of other weights", path.string());
}

int64_t RunFiles::load(const std::filesystem::path& weights, const Record& record) {
  const Record stored{
      ranks_.load_checkpoint(checkpoint_beside(weights, ranks_.is_parallel()), state_, optimizer_)};
  // There may be more ranks now.
  taper::set_rng_state({options_.seed + ranks_.own(), taper::rng_state().draws});
  saved_digest_ = stored.at("taper.digest");
  if (record.is_cut_short() && steps_in(record.at("taper.steps")) == steps_) {
    last_step_ = record.last_step();
    if (record.at("taper.command") == command_) origin_ = record.at("taper.origin");
  } else if (!options_.train.resume) {
    last_step_ += record.step();
  }
  return stored.step();
}

int64_t RunFiles::restore() {
  const std::filesystem::path& out = *options_.out;
  const bool must_resume = options_.train.resume;
  // Finishing an interrupted run of the very same command gives what starting anew would.
  if (const Record own{metadata_or_none(out)}; own.at("taper.command") == command_ &&
                                               own.at("taper.origin") == origin_ &&
                                               own.is_cut_short() && !obstacle(out, own))
    return load(out, own);
  if (!must_resume && !options_.weights) return 0;

  const std::filesystem::path& weights = must_resume ? out : *options_.weights;
  const Record record{metadata_or_none(weights)};
  if (!must_resume && record.step() == 0) return 0;
  std::optional<std::string> reason = obstacle(weights, record);
  if (!reason && record.at("taper.digest") != first_digest_) reason = "the weights have changed";
  if (reason && must_resume) {
    throw taper::ValueError(
        fmt::format("cannot resume the run of {}: {}. To start a new run from its weights, pass "
                    "them as --weights instead.",
                    weights.string(), *reason));
  }
  if (reason) {
    if (ranks_.own() == 0) fmt::print("starting a new run from these weights, as {}\n", *reason);
    return 0;
  }
  const int64_t step = load(weights, record);
  if (record.step() > last_step_) {
    throw taper::ValueError(fmt::format("{} is already at step {}. Pass --steps {} or more.",
                                        weights.string(), record.step(), record.step()));
  }
  return step;
}

void RunFiles::save(int64_t step) {
  taper::Metadata metadata = {{"format", "pt"},
                              {"step", std::to_string(step)},
                              {"taper.steps", std::to_string(steps_)},
                              {"taper.last_step", std::to_string(last_step_)},
                              {"taper.command", command_},
                              {"taper.origin", origin_},
                              {"taper.previous", saved_digest_}};
  for (const auto& [name, value] : settings_) metadata[std::string(setting_prefix) + name] = value;
  if (const taper::StateDict weights = ranks_.gather_weights(); ranks_.own() == 0) {
    metadata["taper.digest"] = saved_digest_ = digest_of_tensors(weights);
    taper::save_safetensors(*options_.out, weights, metadata);
  }
  ranks_.save_checkpoint(checkpoint_beside(*options_.out, ranks_.is_parallel()), state_, optimizer_,
                         metadata);
}

}  // namespace cli

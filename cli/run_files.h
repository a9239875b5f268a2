#pragma once

// `taper train` writes two things. `--out` is a plain state dict. Beside it lies a checkpoint with
// all that the run needs to go on, which is written second and may thus be one save behind.

#include <optional>

#include "cli/batches.h"
#include "cli/ranks.h"

namespace cli {

/// What a run starts from. Take it before the model is sharded.
struct Origin {
  explicit Origin(const taper::ExportedModule& model);

  std::string weights_digest;
  /// Of which parameters are trained, and of the buffers that no state dict has.
  std::string model_digest;
};

class RunFiles {
 public:
  /// `steps` is how many the options ask for.
  RunFiles(const Options& options, const taper::ExportedModule& model, const Origin& origin,
           const Ranks& ranks, const Batches& batches, const taper::optim::Optimizer& optimizer,
           int64_t steps);

  /// Goes on from an earlier run if there is one to go on from, and returns its steps, or else 0.
  /// Under `--resume` it throws if there is none.
  int64_t restore();
  int64_t last_step() const { return last_step_; }

  void save(int64_t step);

 private:
  struct Record;

  /// Why the run of these weights cannot go on, or nothing.
  std::optional<std::string> obstacle(const std::filesystem::path& weights,
                                      const Record& record) const;
  int64_t load(const std::filesystem::path& weights, const Record& record);

  const Options& options_;
  const Ranks& ranks_;
  const taper::optim::Optimizer& optimizer_;
  /// The model's tensors, also those that its state dict leaves out.
  taper::nn::Module state_;
  std::string first_digest_;
  /// What must stay the same for a run to go on, by what messages call it.
  taper::Metadata settings_;
  /// A digest of what else decides the result, and that of the weights which the run began with.
  std::string command_;
  std::string origin_;
  int64_t steps_;
  int64_t last_step_;
  std::string saved_digest_;
};

}  // namespace cli

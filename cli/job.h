#pragma once

// What the commands share.

#include <taper/taper.h>

#include "cli/options.h"
#include "cli/status.h"

namespace cli {

using taper::load_tensors;
using taper::Tensor;
using taper::Tensors;

/// With the weights of `--weights`, if there are any.
taper::ExportedModule load_model(const Options& options, const Status& status);

Tensors moved_to(taper::Device device, Tensors tensors);

/// The first output, which must have a gradient.
const Tensor& objective_of(const Tensors& outputs);

/// A model's step on one set of inputs: its outputs, and the gradients that the options ask for.
class Job {
 public:
  Job(const Options& options, const Status& status);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  /// One result for each name. An output that is None is undefined.
  Tensors step();
  const std::vector<std::string>& result_names() const { return result_names_; }

  const taper::ExportedModule& model() const { return model_; }
  const Tensors& inputs() const { return inputs_; }
  const taper::Compiled<Tensors(const Tensors&)>& compiled() const { return compiled_; }

 private:
  void choose_sources(const Options& options);
  Tensors compute(const Tensors& inputs) const;

  const Status& status_;
  taper::ExportedModule model_;
  Tensors inputs_;
  std::vector<std::string> result_names_;
  /// What each gradient is for: a parameter, or the position of an input.
  std::vector<std::variant<Tensor, size_t>> sources_;
  taper::Compiled<Tensors(const Tensors&)> compiled_;
  bool runs_eagerly_ = false;
};

}  // namespace cli

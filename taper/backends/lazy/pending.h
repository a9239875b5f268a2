#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "taper/backends/lazy/contents.h"
#include "taper/backends/lazy/lazy.h"
#include "taper/backends/lazy/step_cache.h"

namespace taper::detail::lazy {

/// The step that is being recorded. Lazy tensors have eager mode's views and writes, and its nodes
/// are functions of values.
class PendingStep final : Interceptor {
 public:
  explicit PendingStep(std::shared_ptr<Engine> engine) : engine_(std::move(engine)) {}

  /// Takes a call on lazy tensors.
  Results record(const Operator& op, Arguments arguments);
  bool keeps(const Operator& op, Arguments arguments) const override;

  size_t size() const { return nodes_.size(); }

  /// Runs what the tensors that are still alive need, and starts afresh, even if that throws.
  void run(StepCache& cache, taper::lazy::Counters& counters);

  StableHlo to_stablehlo(const Tensors& results);

 private:
  using Changed = std::vector<std::shared_ptr<Contents>>;
  class ValueScope;

  Results intercept(const Operator& op, Arguments arguments) override;
  Results append(const Operator& op, Arguments arguments, const TensorTypes& types);

  /// Makes the tensor's storage part of this step.
  Contents& join(const Tensor& tensor);
  Tensor value_of(const Tensor& tensor);
  Tensor wrap(const Tensor& value, const TensorType& layout);
  void mutate(const Operator& op, Arguments arguments);

  Changed changed() const;
  /// The storage's value, laid out as its buffer will be.
  Tensor final_value(const Contents& contents);
  /// Gives these storages the buffers of their present values.
  void settle(const Changed& fresh, const Changed& donors, StepCache& cache,
              taper::lazy::Counters& counters);
  /// After a failure, runs only what came before the first check.
  void undo(const Changed& changed, StepCache& cache, taper::lazy::Counters& counters);
  void clear();

  std::shared_ptr<Engine> engine_;
  std::deque<Node> nodes_;
  /// The position of the first node that may fail.
  std::optional<size_t> first_check_;
  std::vector<std::weak_ptr<Contents>> storages_;
  /// For each input, its value and its buffer, which outlives the storage if need be.
  ValueMap<std::pair<Tensor, std::shared_ptr<Buffer>>> inputs_;
};

}  // namespace taper::detail::lazy

#include "taper/autograd/checkpoint.h"

#include "taper/autograd/history.h"
#include "taper/autograd/parameter_substitution.h"
#include "taper/autograd/saved_tensor.h"
#include "taper/autograd/transforms/level.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/generator.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/autocast.h"

namespace taper {
namespace detail {
namespace {

[[noreturn]] void fail_for_other_run() {
  fail<AutogradError>(
      "a checkpointed function did something else when it was called again for the backward pass. "
      "It must not depend on state that changes in between.");
}

/// Notes the draws of the first run, and repeats them in later ones.
class DrawLog final : public DrawSource {
 public:
  template <class Action>
  Tensors with_draws(bool is_replay, const Action& action) {
    outer_ = DrawSource::current();
    replayed_ = is_replay ? std::optional<size_t>(0) : std::nullopt;
    const ScopedValue<DrawSource*> scope(DrawSource::current(), this);
    return action();
  }

  Draw next(int64_t count) override {
    if (!replayed_)
      return draws_.emplace_back(outer_ != nullptr ? outer_->next(count) : reserve_draws(count));
    if (*replayed_ == draws_.size()) fail_for_other_run();
    return draws_[(*replayed_)++];
  }

 private:
  DrawSource* outer_ = nullptr;
  std::vector<Draw> draws_;
  std::optional<size_t> replayed_;
};

/// One call of a checkpointed function. The nodes inside it hold it, in place of their tensors.
class Region : public std::enable_shared_from_this<Region> {
 public:
  Region(std::function<Tensors(const Tensors&)> function, const Tensors& inputs)
      : function_(std::move(function)), inputs_(inputs.begin(), inputs.end()) {}

  Tensors run(const Tensors& inputs) {
    const SavedValueKeeper drop = [this](const Tensor& value) -> std::function<Tensor()> {
      const std::shared_ptr<Storage>& storage = value.impl().storage;
      dropped_.push_back({value.dtype(), value.sizes(), storage, storage->version});
      return [region = shared_from_this(), position = dropped_.size() - 1] {
        return region->take(position);
      };
    };
    const ScopedValue keeper(current_saved_value_keeper(), &drop);
    return draws_.with_draws(false, [&] { return function_(inputs); });
  }

 private:
  struct Dropped {
    DType dtype;
    Shape sizes;
    /// A parameter is still there later, and may have changed.
    std::weak_ptr<Storage> storage;
    uint64_t version;
  };

  static constexpr std::string_view name = "a checkpointed function";

  /// Each value is handed out once, so that it is freed as soon as its node has run.
  Tensor take(size_t position) {
    const Dropped& dropped = dropped_[position];
    if (const auto storage = dropped.storage.lock();
        storage != nullptr && storage->version != dropped.version) {
      fail<AutogradError>(
          "a tensor {}{} that {} needs for its gradient has been modified by an in-place operation",
          dropped.dtype, dropped.sizes, name);
    }
    if (recomputed_.empty() || !recomputed_[position]) recompute();
    const NoGrad no_grad;
    Tensor value = std::exchange(recomputed_[position], std::nullopt)->unpack(name);
    if (value.dtype() != dropped.dtype || !expect_equal(value.sizes(), dropped.sizes))
      fail_for_other_run();
    return value;
  }

  void recompute() {
    const GradMode enabled(true);
    const Autocast autocast(autocast_);
    const DefaultDevice device(default_device_);
    Tensors inputs;
    for (const SavedTensor& input : inputs_) inputs.push_back(input.unpack(name));
    std::vector<std::optional<SavedTensor>> values;
    const SavedValueKeeper collect = [&](const Tensor& value) -> std::function<Tensor()> {
      const ScopedValue<const SavedValueKeeper*> directly(current_saved_value_keeper(), nullptr);
      values.emplace_back(value);
      return [value] { return value; };
    };
    const ScopedValue keeper(current_saved_value_keeper(), &collect);
    draws_.with_draws(true, [&] { return call_within(stand_ins_, inputs); });
    if (values.size() != dropped_.size()) fail_for_other_run();
    recomputed_ = std::move(values);
  }

  Tensors call_within(std::span<const std::shared_ptr<ParameterSubstitution>> modes,
                      const Tensors& inputs) {
    if (modes.empty()) return function_(inputs);
    const ModeScope outermost(Slot::Override, *modes.back());
    return call_within(modes.first(modes.size() - 1), inputs);
  }

  std::function<Tensors(const Tensors&)> function_;
  std::vector<SavedTensor> inputs_;
  std::optional<DType> autocast_ = autocast_dtype();
  Device default_device_ = default_device();
  std::vector<std::shared_ptr<ParameterSubstitution>> stand_ins_ =
      ParameterSubstitution::installed();
  DrawLog draws_;
  std::vector<Dropped> dropped_;
  std::vector<std::optional<SavedTensor>> recomputed_;
};

}  // namespace
}  // namespace detail

Tensors checkpoint(std::function<Tensors(const Tensors&)> function, const Tensors& inputs) {
  // A transform will be over when the backward pass would call the function again.
  if (!is_grad_enabled() || detail::Level::innermost() != nullptr) return function(inputs);
  return std::make_shared<detail::Region>(std::move(function), inputs)->run(inputs);
}

Tensor checkpoint(std::function<Tensor(const Tensor&)> function, const Tensor& input) {
  const auto on_lists = [function = std::move(function)](const Tensors& inputs) {
    return Tensors{function(inputs[0])};
  };
  return checkpoint(on_lists, Tensors{input}).front();
}

}  // namespace taper

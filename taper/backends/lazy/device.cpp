// The lazy device: one pending step for the process, and when it ends.

#include <bit>
#include <cstdio>
#include <mutex>
#include <unordered_set>

#include "taper/backends/lazy/lazy.h"
#include "taper/backends/lazy/pending.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/hash.h"
#include "taper/core/base/mutex.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/device_runtime.h"
#include "taper/ops/indexing/data_dependent.h"
#include "taper/ops/view/copy.h"

namespace taper::detail::lazy {
namespace {

using taper::lazy::Counters;
using taper::lazy::Options;

/// A step holds on to what it has uploaded, so past this it ends.
constexpr int64_t most_uploaded_bytes = int64_t{256} << 20;
/// What an upload costs beside its elements.
constexpr int64_t bytes_per_upload = 1024;

class LazyDevice final : public DeviceRuntime {
 public:
  LazyDevice() { install_device(Device::Lazy, *this, nullptr); }

  bool keeps(const Operator& op, Arguments arguments) override {
    if (op.infer == nullptr) return false;
    const Turn turn(*this);
    return pending_->keeps(op, arguments);
  }

  Results run(const Operator& op, Arguments arguments) override {
    if (&op == &item_operator()) {
      op.run({}, arguments);
      return {};
    }
    const Turn turn(*this);
    if (op.form == Form::View) check_view(op);
    end_step_if_long(op);
    return pending_->record(op, arguments);
  }

  Tensor upload(const Tensor& tensor) override {
    const Turn turn(*this);
    if (uploaded_bytes_ > most_uploaded_bytes) end_step();
    const TensorType layout = type_like(type_of(tensor), tensor.dtype());
    auto contents = std::make_shared<Contents>(layout);
    contents->buffer =
        engine_->upload(convert(tensor, layout.dtype, engine_->buffer_type(layout).strides));
    contents->engine = engine_;
    uploaded_bytes_ += (tensor.numel().value() * itemsize(layout.dtype)) + bytes_per_upload;
    return make_lazy_tensor(std::move(contents));
  }

  Tensor download(const Tensor& tensor) override {
    const Turn turn(*this);
    const std::shared_ptr<Contents> contents = contents_of(tensor);
    if (contents->has_changed()) end_step();
    const Tensor whole = download_as(*contents->buffer, contents->present->layout);
    return clone(make_tensor(type_of(tensor), whole.impl().storage));
  }

  void mark_step() {
    const Turn turn(*this);
    end_step();
  }

  StableHlo export_step(const Tensors& results) {
    const Turn turn(*this);
    for (const Tensor& result : results) {
      if (result.device() == Device::Lazy && !is_fake(result)) continue;
      fail<DeviceError>("export_step: a result is on {}{}, but must be a real tensor on lazy",
                        result.device(), is_fake(result) ? " and fake" : "");
    }
    return pending_->to_stablehlo(results);
  }

  Counters counters() {
    const ForkBlocker no_fork;
    const std::scoped_lock lock(mutex_);
    counters_.pending_operators = static_cast<int64_t>(pending_->size());
    return counters_;
  }

  void configure(const Options& options) {
    if (options.max_pending_operators < 1) {
      fail<ValueError>("max_pending_operators is {}, but must be positive",
                       options.max_pending_operators);
    }
    const Turn turn(*this);
    end_step();
    engine_ = options.backend != nullptr ? make_user_engine(options.backend) : make_own_engine();
    pending_.emplace(engine_);
    cache_ = {};
    options_ = options;
    warned_.clear();
    history_at_cut_.reset();
  }

 private:
  /// One thread's use of the device. Operators called meanwhile are plain ones on the CPU.
  class Turn {
   public:
    explicit Turn(LazyDevice& device) : lock_(device.mutex_), is_busy_(device.is_busy_) {
      if (Capture::current() != nullptr) throw DeviceInTrace(Device::Lazy);
      if (std::exchange(is_busy_, true))
        fail<DeviceError>("a back end or a custom kernel cannot use the lazy device that runs it");
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { is_busy_ = false; }

   private:
    ForkBlocker no_fork_;
    std::scoped_lock<std::recursive_mutex> lock_;
    bool& is_busy_;
    ScopedValue<DispatchState> on_cpu_{dispatch_state(), {.grad_enabled = false}};
  };

  void end_step() {
    uploaded_bytes_ = 0;
    pending_->run(cache_, counters_);
  }

  /// A loop is cut where the latest operators are those before the previous cut, so that its
  /// pieces repeat and are compiled once.
  void end_step_if_long(const Operator& next) {
    history_ = (history_ << 1U) + hash_combine(0, std::bit_cast<uintptr_t>(&next));
    const auto size = static_cast<int64_t>(pending_->size());
    const bool is_in_phase = history_at_cut_.value_or(history_) == history_;
    if (size < options_.max_pending_operators / (is_in_phase ? 2 : 1)) return;
    history_at_cut_ = history_;
    end_step();
  }

  void check_view(const Operator& op) {
    if (engine_->follows_strides() || op.addresses_storage || engine_->supports(copy_form_of(op)))
      return;
    const std::string problem = fmt::format(
        "the back end {:?} lacks the view operator {}, so each read of the view would be a copy by "
        "way of the CPU",
        engine_->name(), op.schema.qualified_name());
    if (options_.fallback == taper::lazy::Fallback::Strict) {
      fail<DeviceError>("{}. Support {}, or choose Fallback::Lenient.", problem,
                        copy_form_of(op).schema.qualified_name());
    }
    if (warned_.insert(&op).second) fmt::print(stderr, "taper: {}.\n", problem);
  }

  std::recursive_mutex mutex_;
  bool is_busy_ = false;
  Options options_;
  std::shared_ptr<Engine> engine_ = make_own_engine();
  std::optional<PendingStep> pending_{engine_};
  StepCache cache_;
  Counters counters_;
  int64_t uploaded_bytes_ = 0;
  /// A hash of the last 64 operators.
  uint64_t history_ = 0;
  std::optional<uint64_t> history_at_cut_;
  std::unordered_set<const Operator*> warned_;
};

// Installs itself when the library is loaded, so that users call no `init()`.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
LazyDevice lazy_device;

}  // namespace
}  // namespace taper::detail::lazy

namespace taper {

using detail::lazy::lazy_device;

void lazy::mark_step() { lazy_device.mark_step(); }
StableHlo lazy::export_step(const Tensors& results) { return lazy_device.export_step(results); }
lazy::Counters lazy::counters() { return lazy_device.counters(); }
void lazy::configure(const Options& options) { lazy_device.configure(options); }

}  // namespace taper

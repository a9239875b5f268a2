#include "taper/distributed/data_parallel.h"

#include <atomic>
#include <ranges>

#include "taper/autograd/engine.h"
#include "taper/autograd/history.h"
#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/distributed/dtensor_parts.h"
#include "taper/distributed/parameters.h"
#include "taper/distributed/presence.h"
#include "taper/ops/pointwise/ternary.h"
#include "taper/ops/view/rearrange.h"
#include "taper/ops/view/views.h"

namespace taper::distributed {
namespace {

using Buckets = std::vector<Tensors>;

/// A backward pass tends to reach the last parameters first.
Buckets fill_buckets(const Tensors& parameters, int64_t bucket_bytes) {
  Buckets buckets;
  int64_t bytes = 0;
  for (const Tensor& parameter : std::views::reverse(parameters)) {
    if (!parameter.requires_grad()) continue;
    if (buckets.empty() || bytes >= bucket_bytes ||
        buckets.back().back().dtype() != parameter.dtype()) {
      buckets.emplace_back();
      bytes = 0;
    }
    buckets.back().push_back(parameter);
    bytes += parameter.numel().value() * itemsize(parameter.dtype());
  }
  return buckets;
}

/// Even an empty shard has a place in its bucket, to learn whether it has a gradient.
int64_t length_in_bucket(const Tensor& parameter) {
  return std::max<int64_t>(detail::local_of(parameter).numel().value(), 1);
}

bool surely_has_gradient(const Tensor& parameter) {
  return parameter.grad().defined() && !detail::grad_condition(parameter).defined();
}

/// This rank's term of the mean, as it lies in the bucket.
Tensor term_of(const Tensor& parameter) {
  Tensor grad = parameter.grad();
  const auto subclass = detail::dtensor_of(parameter);
  if (grad.defined() && subclass != nullptr)
    grad = to_local(redistribute(grad, subclass->placements()));
  const Tensor condition = detail::grad_condition(parameter);
  const bool has_elements = grad.defined() && grad.numel() != 0;
  if (has_elements && !condition.defined()) return flatten(grad);
  const DefaultDevice device(parameter.device());
  Tensor absent = detail::absent_gradient(length_in_bucket(parameter), parameter.dtype());
  if (!condition.defined()) return absent;
  return has_elements ? where(condition, detail::present_gradient(flatten(grad)), absent)
                      : where(condition, 0, absent);
}

/// Averages the gradients of one backward pass. Buckets start in their order, whichever is full
/// first, so that ranks which use different parameters still make the same calls.
class Averaging final : public detail::PassState {
 public:
  Averaging(std::shared_ptr<const Buckets> buckets, const Group& group)
      : buckets_(std::move(buckets)), group_(group), arrived_(buckets_->size()) {}

  void expect_gradient_in(size_t bucket) { arriving_ = bucket; }

  void after_accumulation() override {
    if (!arriving_) return;
    has_accumulated_ = true;
    ++arrived_[*std::exchange(arriving_, std::nullopt)];
    while (means_.size() < arrived_.size() &&
           arrived_[means_.size()] == (*buckets_)[means_.size()].size())
      start_next();
  }

  void finish() override {
    if (!has_accumulated_) return;  // As under `grad`, which leaves `grad()` alone.
    while (means_.size() < buckets_->size()) start_next();
    for (size_t i = 0; i < means_.size(); ++i) hand_out((*buckets_)[i], wait_tensor(means_[i]));
  }

 private:
  void start_next() {
    Tensors terms;
    std::vector<int64_t> present;
    int64_t start = 0;
    for (const Tensor& parameter : (*buckets_)[means_.size()]) {
      terms.push_back(term_of(parameter));
      if (surely_has_gradient(parameter)) {
        terms.back() = detail::present_gradient(terms.back());
        present.push_back(start);
      }
      start += length_in_bucket(parameter);
    }
    const Tensor sent = cat(terms);
    detail::mark_present(sent, present);
    means_.push_back(all_reduce(sent, ReduceOp::Mean, group_));
  }

  static void hand_out(const Tensors& bucket, const Tensor& means) {
    int64_t end = 0;
    for (const Tensor& parameter : bucket) {
      const int64_t start = std::exchange(end, end + length_in_bucket(parameter));
      if (!parameter.requires_grad()) continue;
      const Shape sizes = detail::local_of(parameter).sizes();
      Tensor grad = view(narrow(means, 0, start, numel(sizes)), sizes);
      if (const auto subclass = detail::dtensor_of(parameter))
        grad = from_local(grad, subclass->mesh(), subclass->placements(), parameter.sizes());
      if (!is_grad_enabled()) grad = detach(grad);
      if (surely_has_gradient(parameter)) {
        parameter.set_grad(grad);
      } else {
        detail::make_state(parameter)->set_grad_if(grad, detail::is_present(means[start]));
      }
    }
  }

  std::shared_ptr<const Buckets> buckets_;
  Group group_;
  std::vector<size_t> arrived_;
  std::optional<size_t> arriving_;
  bool has_accumulated_ = false;
  Tensors means_;
};

}  // namespace

struct DistributedDataParallel::State {
  State(Buckets filled, const Group& group)
      : buckets(std::make_shared<const Buckets>(std::move(filled))), group(group) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    for (const HookHandle& hook : hooks) hook.remove();
  }

  bool is_paused() const {
    if (!detail::is_tracing()) return *pauses != 0;
    const bool was_paused = *pauses != 0;
    detail::assume(pauses.get(), was_paused ? "NoSync is on" : "NoSync is off",
                   [pauses = pauses, was_paused] { return (*pauses != 0) == was_paused; });
    return was_paused || traced_pauses != 0;
  }

  void on_gradient(size_t bucket) const {
    if (is_paused()) return;
    detail::PassState& pass = detail::pass_state(this, [&] {
      for (const auto& [name, parameter] : frozen) {
        if (!parameter.requires_grad()) continue;
        detail::fail<AutogradError>(
            "the parameter {:?} was frozen when DistributedDataParallel was constructed, so its "
            "gradient would not be averaged. Construct that again.",
            name);
      }
      return std::make_unique<Averaging>(buckets, group);
    });
    static_cast<Averaging&>(pass).expect_gradient_in(bucket);
  }

  std::shared_ptr<const Buckets> buckets;
  Group group;
  std::vector<HookHandle> hooks;
  nn::Named<Tensor> frozen;
  /// The NoSync scopes around any compiled function, and those inside one that is being traced.
  std::shared_ptr<std::atomic<int>> pauses = std::make_shared<std::atomic<int>>(0);
  std::atomic<int> traced_pauses = 0;
};

void replicate(const nn::Module& module, const Group& group) {
  for (const Tensors& tensors : {module.parameters(), module.buffers()}) {
    for (const Tensor& x : tensors) detail::take_first_ranks_values(x, group);
  }
}

DistributedDataParallel::DistributedDataParallel(const nn::Module& module,
                                                 const DataParallelOptions& options) {
  detail::expect_whole_parameters(module, options.group, "DistributedDataParallel");
  replicate(module, options.group);
  state_ = std::make_shared<State>(fill_buckets(module.parameters(), options.bucket_bytes),
                                   options.group);
  state_->frozen = module.named_parameters();
  std::erase_if(state_->frozen, [](const auto& named) { return named.second.requires_grad(); });
  for (size_t bucket = 0; bucket < state_->buckets->size(); ++bucket) {
    for (const Tensor& parameter : (*state_->buckets)[bucket]) {
      state_->hooks.push_back(
          parameter.register_hook([weak = std::weak_ptr(state_), bucket](const Tensor& /*grad*/) {
            if (const auto state = weak.lock()) state->on_gradient(bucket);
            return Tensor();
          }));
    }
  }
}

DistributedDataParallel::NoSync::NoSync(const DistributedDataParallel& parallel)
    : state_(parallel.state_), is_traced_(detail::is_tracing()) {
  ++(is_traced_ ? state_->traced_pauses : *state_->pauses);
}

DistributedDataParallel::NoSync::~NoSync() {
  --(is_traced_ ? state_->traced_pauses : *state_->pauses);
}

}  // namespace taper::distributed

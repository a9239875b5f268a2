#include "taper/distributed/pending.h"

#include <atomic>

#include "taper/core/tensor/subclass_state.h"
#include "taper/distributed/collectives.h"
#include "taper/ops/view/copy.h"

namespace taper {
namespace detail {
namespace {

/// The work is no metadata: a compiled call settles its inputs, so one program serves them all.
class Pending final : public WrapperSubclass {
 public:
  explicit Pending(std::unique_ptr<Work> work) : work_(std::move(work)) {}

  std::string name() const override { return "Pending"; }
  std::vector<std::string> inner_names() const override { return {"result"}; }
  bool accepts(const Subclass& /*other*/) const override { return true; }

  void settle() const override {
    if (is_settled_) return;
    work_->wait();
    is_settled_ = true;
  }
  bool is_settled() const { return is_settled_; }

  std::optional<Tensors> dispatch(const OperatorCall& call) const override {
    if (!call.is_view()) return call.map(values_of).run();
    const Tensor view = call.map([](const Tensor& x) { return inner_of(x)->tensors[0]; }).run()[0];
    return Tensors{wrap(shared_from_this(), {view}, view)};
  }

  Tensor plain_values(const Tensor& x) const override { return values_of(x); }

  Tensor traced_tangent(const Tensor& output) const override { return values_of(output); }

  Tensor coerce_tangent(const Tensor& tangent, const WrapperSubclass* expected) const override {
    return expected == nullptr ? values_of(tangent) : Tensor();
  }

 private:
  static Tensor values_of(const Tensor& x) {
    return is_pending_wrapper(x) ? inner_tensors(x)[0] : x;
  }

  std::unique_ptr<Work> work_;
  mutable std::atomic<bool> is_settled_ = false;
};

}  // namespace

Tensor make_pending(const Tensor& result, std::unique_ptr<Work> work) {
  return wrap(std::make_shared<Pending>(std::move(work)), {result}, result);
}

bool is_pending_wrapper(const Tensor& x) { return subclass_of<Pending>(x) != nullptr; }

}  // namespace detail

Tensor distributed::wait_tensor(const Tensor& x) {
  if (!detail::is_pending_wrapper(x)) return x;
  const Tensor values = inner_tensors(x)[0];
  if (detail::is_fake(x)) return clone(x);  // A trace must leave its input as it is.
  // The tensor itself becomes plain, as a traced result is, so that both names have one history.
  detail::TensorImpl& impl = x.impl();
  impl.storage = values.impl().storage;
  impl.interceptor(detail::Slot::Subclass) = nullptr;
  if (impl.base.defined()) wait_tensor(impl.base);
  return x;
}

bool distributed::is_pending(const Tensor& x) {
  const auto pending = subclass_of<detail::Pending>(x);
  return pending != nullptr && !pending->is_settled();
}

}  // namespace taper

#include "taper/core/tensor/captured_variables.h"

#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"
#include "taper/core/base/trace_context.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper {
namespace detail {
namespace {

std::atomic<uint64_t> last_trace_number = 0;
constinit Mutex watches_mutex;

CapturedVariables*& variables_of_thread() { return trace_context.watching.variables; }

void show(Watch& watch, const std::shared_ptr<TensorImpl>& impl) {
  const std::scoped_lock lock(watches_mutex);
  watch.held = impl;
  watch.address = impl.get();
}

}  // namespace

std::atomic<int> watching_threads = 0;

Tensor Watch::tensor() const {
  const std::scoped_lock lock(watches_mutex);
  return Tensor(held.lock());
}

std::shared_ptr<Watch> Watchable::watch() const {
  const std::scoped_lock lock(watches_mutex);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (is_watched()) return reinterpret_cast<Watch*>(state_ - watched_bit)->owned_by_object;
  auto watch = std::make_shared<Watch>();
  watch->owned_by_object = watch;
  state_ = reinterpret_cast<uintptr_t>(watch.get()) + watched_bit;
  return watch;
}

bool Watchable::was_born_since(uint64_t first) const {
  const uintptr_t state = state_;
  return (state & watched_bit) == 0 && state / 2 >= first;
}

void Watchable::note_birth() noexcept {
  if (variables_of_thread() != nullptr)
    state_.store(2 * variables_of_thread()->number_, std::memory_order_relaxed);
}

void Watchable::end_watch() noexcept {
  const std::shared_ptr<Watch> ended = watch();
  state_ = 0;
  ended->is_alive = false;
  show(*ended, nullptr);
  ended->owned_by_object = nullptr;
  if (variables_of_thread() != nullptr) variables_of_thread()->note_change(*ended);
}

CapturedVariables::CapturedVariables()
    : number_(++last_trace_number), current_(variables_of_thread(), this) {
  ++watching_threads;
}

CapturedVariables::~CapturedVariables() {
  // Freeing a value may destroy watched handles, which must not find this half destroyed.
  positions_.clear();
  reads_.clear();
  --watching_threads;
}

ScopedValue<bool> CapturedVariables::record_reads(bool is_on) {
  return {trace_context.watching.records_reads, is_on};
}

uint64_t CapturedVariables::stamp_new_storage() {
  return variables_of_thread() == nullptr ? last_trace_number.load() : 0;
}

uint64_t stamp_of_new_storage() { return CapturedVariables::stamp_new_storage(); }

void CapturedVariables::refuse_from_other_thread(const Tensor& captured) const {
  const TensorImpl& impl = *captured.handle();
  if (impl.storage->made_beside_trace < number_) return;
  fail<TraceError>(
      "a compiled function uses a tensor {} that another thread made during the call. Only the "
      "calling thread is traced, so later calls would not make it again. Compute it on the calling "
      "thread, or pass it as an argument.",
      to_string(impl.type));
}

void CapturedVariables::note_change(const Watch& watch) {
  if (const auto found = positions_.find(&watch); found != positions_.end())
    reads_[found->second].was_changed_here = true;
}

void CapturedVariables::refuse_assignments() {
  bool found_any = false;
  for (auto& [variable, handle, was_changed_here] : reads_) {
    if (!was_changed_here) continue;
    const Tensor now = variable.watch->tensor();
    if (now.handle() == variable.value) continue;
    if (variable.value == nullptr && !now.handle()->storage->is_fake) {
      // Filled on first use, so later calls find it as it is now.
      variable.value = now.handle();
      continue;
    }
    found_any = true;
    if (variable.watch->is_alive) *handle = Tensor(variable.value);
  }
  if (found_any) {
    fail<TraceError>(
        "a compiled function reads a captured tensor and then replaces or destroys it, which later "
        "calls would not repeat. Update it in place, as in `state.copy_(state * 0.9)`, or return "
        "the new tensor and assign it after the call.");
  }
}

std::vector<CapturedVariable> CapturedVariables::list() const {
  std::vector<CapturedVariable> variables;
  for (const auto& [variable, handle, was_changed_here] : reads_) {
    if (variable.watch->is_alive || !was_changed_here) variables.push_back(variable);
  }
  return variables;
}

}  // namespace detail

void Tensor::finish_copy(const Tensor& source) {
  watchable_.note_birth();
  source.record_read();
}

void Tensor::finish_move(Tensor& source) noexcept {
  watchable_.note_birth();
  // The trace has to see what the source held.
  source.impl_ = std::move(impl_);
  impl_ = source.take();
}

void Tensor::record_read() const {
  const auto [variables, records_reads] = detail::trace_context.watching;
  if (variables == nullptr || !records_reads || detail::trace_context.capture == nullptr) return;
  if (watchable_.was_born_since(variables->number_)) return;
  if (impl_ != nullptr && impl_->storage->is_fake) return;
  std::shared_ptr<detail::Watch> watch = watchable_.watch();
  if (!variables->positions_.emplace(watch.get(), variables->reads_.size()).second) return;
  detail::show(*watch, impl_);
  // It is written only to undo an assignment, which shows that it is not const.
  variables->reads_.push_back({{std::move(watch), impl_}, const_cast<Tensor*>(this)});
}

void Tensor::report_change() const noexcept {
  const std::shared_ptr<detail::Watch> watch = watchable_.watch();
  detail::show(*watch, impl_);
  if (detail::variables_of_thread() != nullptr) detail::variables_of_thread()->note_change(*watch);
}

}  // namespace taper

#include "taper/compiler/aot/compile.h"

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "taper/compiler/aot/journal.h"
#include "taper/compiler/aot/specialization.h"
#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/log.h"
#include "taper/core/base/mutex.h"
#include "taper/core/tensor/device_runtime.h"

namespace taper::detail {
namespace {

using runtime::Explanation;

/// Whether something above the device expects to see each operator of this call. That includes an
/// enclosing trace, which the function then simply becomes part of, and so does the lazy device.
bool is_intercepted(const FlatValues& arguments) {
  const DispatchState& state = dispatch_state();
  // A trace would show the calls to an override, which must not see those that it makes itself.
  const bool hides_overrides = state.first_slot != Slot::Override;
  return state.has_modes() || !has_memory(state.default_device) ||
         std::any_of(arguments.tensors.begin(), arguments.tensors.end(), [&](const Tensor& tensor) {
           const TensorImpl& impl = tensor.impl();
           return impl.storage->is_fake || !has_memory(impl.type.device) ||
                  (hides_overrides && override_in(impl) != nullptr);
         });
}

}  // namespace

struct ProgramCache::State {
  /// A list, newest first, that calls walk without a lock.
  struct Entry {
    Entry(const FlatFunction& function, const FlatValues& arguments, const DynamicSpec& spec,
          const std::shared_ptr<const Pipeline>& pipeline)
        : program(function, arguments, spec, pipeline) {}

    Specialization program;
    /// From 1, in the order of compiling.
    int64_t number = 0;
    std::atomic<const Entry*> older = nullptr;
    mutable std::atomic<bool> was_reused = false;
  };

  struct RunningCall {
    explicit RunningCall(std::atomic<int>& count) : count(count) { ++count; }
    RunningCall(const RunningCall&) = delete;
    RunningCall& operator=(const RunningCall&) = delete;
    ~RunningCall() { --count; }

    std::atomic<int>& count;
  };

  State(const CompileOptions& options, fx::Compiler backward_backend)
      : limit(options.recompile_limit),
        policy(options),
        pipeline(std::make_shared<Pipeline>(options, std::move(backward_backend))) {}

  /// Offers `attempt` each program, and then new ones, until it returns true. Returns false if the
  /// call has to run eagerly.
  template <class Attempt>
  bool serve(const FlatValues& arguments, const FlatFunction& function, const Attempt& attempt) {
    policy.check(arguments);
    std::optional<RunningCall> running;
    int64_t tried = 0;
    for (bool is_first_try = true;; is_first_try = false) {
      const int64_t known = compile_count;
      const Entry* entry = newest;
      // Counting costs a small call a twentieth of its time, so only calls that need it do.
      if (may_drop && !running) {
        running.emplace(running_calls);
        entry = newest;
      }
      for (; entry != nullptr && entry->number > tried; entry = entry->older) {
        if (!attempt(entry->program)) continue;
        if (is_first_try && !entry->was_reused) entry->was_reused = true;
        return true;
      }
      tried = known;
      if (!running) running.emplace(running_calls);
      if (!grow(tried, function, arguments)) return false;
    }
  }

  /// Takes programs that can never run again off the list, and frees them once no other call can
  /// be looking at them.
  void drop_obsolete() {
    std::atomic<const Entry*>* link = &newest;
    for (size_t i = entries.size(); i-- > 0;) {
      if (!entries[i]->program.is_obsolete()) {
        link = &entries[i]->older;
        continue;
      }
      *link = entries[i]->older.load();
      // A function that needs a new program for each call still has to reach the limit.
      if (entries[i]->was_reused) ++uncounted;
      unlisted.push_back(std::move(entries[i]));
    }
    std::erase(entries, nullptr);
    if (running_calls == 1) unlisted.clear();
  }

  std::unique_ptr<Entry> compile(const FlatFunction& function, const FlatValues& arguments,
                                 DynamicSpec spec,
                                 const std::shared_ptr<const Pipeline>& through) const {
    try {
      return std::make_unique<Entry>(function, arguments, spec, through);
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {
      if (!spec.fix()) throw;
    }
    // Constant sizes give eager mode's error, with numbers in place of symbols.
    return std::make_unique<Entry>(function, arguments, spec, through);
  }

  /// Why the program that comes nearest does not fit. Nothing if there is none.
  std::optional<Explanation> nearest_miss(const FlatValues& arguments) const {
    std::optional<Explanation> nearest;
    for (const Entry* entry = newest; entry != nullptr; entry = entry->older) {
      std::optional<Explanation> miss = entry->program.explain_miss(arguments);
      if (miss && (!nearest || miss->kind > nearest->kind)) nearest = std::move(miss);
    }
    return nearest;
  }

  /// Adds a program, unless another thread has since `seen`. Returns false past the limit, and
  /// for a function that uses the lazy device.
  bool grow(int64_t seen, const FlatFunction& function, const FlatValues& arguments) {
    const std::scoped_lock lock(mutex);
    if (compile_count != seen) return true;
    if (has_warned || !lazy_capture.expired()) return false;
    std::optional<Explanation> reason = nearest_miss(arguments);
    drop_obsolete();
    if (seen - uncounted >= limit) {
      has_warned = true;
      fmt::print(stderr,
                 "taper: a compiled function has reached its limit of {} programs, so calls that "
                 "fit none of them run eagerly{}. Pass numbers that change as Scalar, or raise "
                 "CompileOptions::recompile_limit.\n",
                 limit, reason ? ". In this one, " + to_string(*reason) : "");
      return false;
    }
    if (reason && is_logged(LogTopic::Recompiles)) {
      write_log(LogTopic::Recompiles, fmt::format("{}: program {}, because {}", pipeline->subject(),
                                                  seen + 1, to_string(*reason)));
    }
    try {
      entries.push_back(compile(function, arguments, policy.spec_for(arguments), pipeline));
    } catch (const DeviceInTrace& met) {
      lazy_capture = met.storage;
      return false;
    }
    entries.back()->number = seen + 1;
    entries.back()->older = newest.load();
    if (entries.back()->program.may_become_obsolete()) may_drop = true;
    newest = entries.back().get();
    ++compile_count;
    if (is_logged(LogTopic::Guards)) {
      write_log(LogTopic::Guards, fmt::format("{}: program {}", pipeline->subject(), seen + 1),
                to_string(entries.back()->program.guard_listing()));
    }
    policy.remember(arguments);
    if (reason) reasons.push_back(std::move(*reason));
    return true;
  }

  /// That of the program which would serve the call.
  DynamicSpec spec_serving(const FlatValues& arguments) {
    const std::scoped_lock lock(mutex);
    for (const Entry* entry = newest; entry != nullptr; entry = entry->older) {
      if (!entry->program.explain_miss(arguments)) return entry->program.spec();
    }
    return policy.spec_for(arguments);
  }

  int64_t limit;
  ShapePolicy policy;
  std::shared_ptr<const Pipeline> pipeline;
  std::atomic<const Entry*> newest = nullptr;
  std::atomic<int64_t> compile_count = 0;
  std::atomic<int> running_calls = 0;
  /// Set before the list has a program that may be dropped.
  std::atomic<bool> may_drop = false;
  Mutex mutex;
  std::vector<std::unique_ptr<Entry>> entries;
  std::vector<std::unique_ptr<Entry>> unlisted;
  /// The dropped programs that do not count towards the limit.
  int64_t uncounted = 0;
  std::vector<Explanation> reasons;
  bool has_warned = false;
  /// While a lazy tensor that the function captured stays there, tracing is pointless.
  std::weak_ptr<Storage> lazy_capture;
};

ProgramCache::ProgramCache(const CompileOptions& options, size_t parameter_count,
                           fx::Compiler backward_backend)
    : state_(std::make_unique<State>(options, std::move(backward_backend))) {
  if (std::max(options.shapes.size(), options.names.size()) > parameter_count) {
    fail<ValueError>("the options have {} shapes and {} names, but the function has {} parameters",
                     options.shapes.size(), options.names.size(), parameter_count);
  }
}

ProgramCache::~ProgramCache() = default;

FlatValues ProgramCache::call(const FlatValues& arguments, const FlatFunction& function) {
  FlatValues results;
  const auto run = [&](const Specialization& one) { return one.try_call(arguments, results); };
  if (is_intercepted(arguments) || !state_->serve(arguments, function, run))
    results = function(arguments);
  return results;
}

void ProgramCache::with_program(const FlatValues& arguments, const FlatFunction& function,
                                const std::function<void(const Specialization&)>& use) {
  const auto use_if_it_fits = [&](const Specialization& one) {
    if (one.explain_miss(arguments)) return false;
    use(one);
    return true;
  };
  if (is_intercepted(arguments) || !state_->serve(arguments, function, use_if_it_fits))
    fail<ValueError>("this call of a compiled function runs eagerly, so it has no program");
}

void ProgramCache::profile_run(const FlatValues& arguments, const FlatFunction& function,
                               Journal& journal) const {
  refuse_while_tracing("explain");
  if (is_intercepted(arguments))
    fail<ValueError>("explain needs tensors that have values, and no mode");
  state_->policy.check(arguments);
  const auto watched = std::make_shared<Pipeline>(*state_->pipeline);
  watched->journal = &journal;
  journal.label = watched->label;
  journal.recompile_reasons = recompile_reasons();
  journal.lap({});
  const auto entry = state_->compile(function, arguments, state_->spec_serving(arguments), watched);
  journal.guards = entry->program.guard_listing();
  entry->program.profile_run(arguments, journal);
}

void ProgramCache::take_as_weights(std::vector<size_t> positions) {
  const std::scoped_lock lock(state_->mutex);
  const auto changed = std::make_shared<Pipeline>(*state_->pipeline);
  changed->take_as_weights(std::move(positions));
  state_->pipeline = changed;
}

int64_t ProgramCache::size() const { return state_->compile_count; }

std::vector<std::string> ProgramCache::recompile_reasons() const {
  const std::scoped_lock lock(state_->mutex);
  std::vector<std::string> texts;
  for (const Explanation& reason : state_->reasons) texts.push_back(to_string(reason));
  return texts;
}

}  // namespace taper::detail

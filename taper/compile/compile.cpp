#include "taper/compile/compile.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>

#include "taper/base/fail.h"
#include "taper/compile/program.h"

namespace taper::detail {
namespace {

/// Whether something above the device expects to see each operator of this call. That includes an
/// enclosing trace, which the function then simply becomes part of.
bool is_intercepted(const FlatValues& arguments) {
  return dispatch_state().has_modes() ||
         std::any_of(arguments.tensors.begin(), arguments.tensors.end(), [](const Tensor& tensor) {
           TensorImpl& impl = tensor.impl();
           return impl.storage->is_fake || impl.interceptor(Slot::Override) != nullptr ||
                  impl.interceptor(Slot::Subclass) != nullptr;
         });
}

}  // namespace

struct ProgramCache::State {
  /// A list that only grows at its head, so that calls walk it without a lock.
  struct Entry {
    Entry(const FlatFunction& function, const FlatValues& arguments, const Entry* older)
        : program(function, arguments), older(older) {}

    Program program;
    const Entry* older;
  };

  /// Tries the programs from `newest` up to, but without, `stop`.
  static std::optional<FlatValues> try_each(const Entry* newest, const Entry* stop,
                                            const FlatValues& arguments) {
    for (const Entry* entry = newest; entry != stop; entry = entry->older) {
      if (std::optional<FlatValues> results = entry->program.try_call(arguments)) return results;
    }
    return std::nullopt;
  }

  /// Adds a program, unless another thread has since `seen`. Returns false past the limit.
  bool grow(const Entry* seen, const FlatFunction& function, const FlatValues& arguments) {
    const std::scoped_lock lock(mutex);
    if (newest != seen) return true;
    if (std::ssize(entries) < options.recompile_limit) {
      newest = entries.emplace_back(std::make_unique<Entry>(function, arguments, seen)).get();
      return true;
    }
    if (!std::exchange(has_warned, true)) {
      fmt::print(
          stderr,
          "taper: a compiled function has reached its limit of {} programs, so calls that fit "
          "none of them run eagerly. Pass numbers that change as Scalar, or raise "
          "CompileOptions::recompile_limit.\n",
          options.recompile_limit);
    }
    return false;
  }

  CompileOptions options;
  std::atomic<const Entry*> newest = nullptr;
  std::mutex mutex;
  std::vector<std::unique_ptr<Entry>> entries;
  bool has_warned = false;
};

ProgramCache::ProgramCache(const CompileOptions& options)
    : state_(std::make_unique<State>(options)) {}

ProgramCache::~ProgramCache() = default;

FlatValues ProgramCache::call(const FlatValues& arguments, const FlatFunction& function) {
  if (is_intercepted(arguments)) return function(arguments);
  const State::Entry* tried = nullptr;
  while (true) {
    const State::Entry* newest = state_->newest;
    if (std::optional<FlatValues> results = State::try_each(newest, tried, arguments))
      return std::move(*results);
    tried = newest;
    if (!state_->grow(tried, function, arguments)) return function(arguments);
  }
}

int64_t ProgramCache::size() const {
  const std::scoped_lock lock(state_->mutex);
  return std::ssize(state_->entries);
}

}  // namespace taper::detail

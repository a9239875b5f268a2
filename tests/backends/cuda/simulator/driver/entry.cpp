#include "tests/backends/cuda/simulator/driver/entry.h"

#include <cstdlib>

namespace simulator {
namespace {

Driver* make_driver() {
  auto* made = new Driver;
  auto read = [](const char* name, int64_t& setting) {
    if (const char* text = std::getenv(name)) setting = std::strtoll(text, nullptr, 10);
  };
  Settings& settings = made->control.settings;
  read("TAPER_SIMULATOR_MULTIPROCESSORS", settings.multiprocessors);
  read("TAPER_SIMULATOR_MEMORY_BYTES", settings.memory_bytes);
  read("TAPER_SIMULATOR_GLOBAL_RACES", settings.global_races);
  read("TAPER_SIMULATOR_STEPS_PER_BLOCK", settings.steps_per_block);
  read("TAPER_SIMULATOR_DRIVER_VERSION", settings.driver_version);
  read("TAPER_SIMULATOR_COMPUTE_CAPABILITY", settings.compute_capability);
  return made;
}

}  // namespace

// It is never destroyed, as static objects may still free device memory at exit.
Driver& driver() {
  static Driver* const instance = make_driver();
  return *instance;
}

// For the same reason, a thread's stack has no destructor.
std::vector<Driver*>& context_stack() {
  static auto* const stacks = new std::deque<std::vector<Driver*>>;
  thread_local std::vector<Driver*>* const stack = &stacks->emplace_back();
  return *stack;
}

Result enter(const std::function<void()>& body) {
  if (is_in_host_call()) return Result::NotPermitted;
  std::scoped_lock lock(driver().mutex);
  try {
    body();
    return Result::Success;
  } catch (const Failure& failure) {
    driver().control.report = failure.message;
    return failure.result;
  } catch (const std::bad_alloc&) {
    driver().control.report = "the host has no memory left for the simulator";
    return Result::OutOfMemory;
  }
}

Result enter_driver(const std::function<void(Driver&)>& body) {
  return enter([&] {
    if (!driver().is_initialized) fail(Result::NotInitialized, "cuInit has not been called");
    body(driver());
  });
}

Result enter_context(const std::function<void(Context&)>& body) {
  return enter_driver([&](Driver& state) {
    if (context_stack().empty()) fail(Result::InvalidContext, "this thread has no current context");
    if (!state.context) fail(Result::ContextIsDestroyed, "the context has been released or reset");
    if (state.context->fault) fail(state.context->fault->result, state.context->fault->message);
    body(*state.context);
  });
}

extern "C" [[gnu::visibility("default")]] Control* simulator_control() { return &driver().control; }

}  // namespace simulator

// The life of the library's static objects, LLVM's among them. The linker sends the compiler's
// calls of the C++ ABI here (--wrap in CMakeLists.txt).

#include <cxxabi.h>

#include "taper/core/base/mutex.h"

using taper::detail::ForkBlocker;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {
int __real___cxa_guard_acquire(__cxxabiv1::__guard* guard);
void __real___cxa_guard_release(__cxxabiv1::__guard* guard);
void __real___cxa_guard_abort(__cxxabiv1::__guard* guard);
}
#pragma GCC visibility pop

#pragma GCC visibility push(hidden)
extern "C" {

// None is ever destroyed, so the host's own static objects may compute while the process ends.
int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/, void* /*library*/) {
  return 0;
}

// Initializing a function's static object holds a lock, which a forked child must not inherit.
int __wrap___cxa_guard_acquire(__cxxabiv1::__guard* guard) {
  ForkBlocker::begin();
  const int must_initialize = __real___cxa_guard_acquire(guard);
  if (must_initialize == 0) ForkBlocker::end();
  return must_initialize;
}

void __wrap___cxa_guard_release(__cxxabiv1::__guard* guard) {
  __real___cxa_guard_release(guard);
  ForkBlocker::end();
}

void __wrap___cxa_guard_abort(__cxxabiv1::__guard* guard) {
  __real___cxa_guard_abort(guard);
  ForkBlocker::end();
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#pragma once

#include <utility>

namespace taper::detail {

/// The calling thread's `T`, which is freed when the thread ends. Unlike a `thread_local` object it
/// may be used after that, by a later destructor, which gets a new one.
template <class T>
T& per_thread() {
  thread_local T* instance = nullptr;
  thread_local bool has_owner = false;
  struct Owner {
    ~Owner() { delete std::exchange(instance, nullptr); }
  };
  if (instance == nullptr) [[unlikely]] {
    instance = new T();
    if (!std::exchange(has_owner, true)) {
      thread_local const Owner owner;
    }
  }
  return *instance;
}

}  // namespace taper::detail

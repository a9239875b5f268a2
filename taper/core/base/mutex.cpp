#include "taper/core/base/mutex.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "taper/core/base/fail.h"

namespace taper::detail {
namespace {

using namespace std::chrono_literals;

// A traced function is the user's code, and may itself be waiting for the thread that forks.
constexpr auto longest_wait_to_fork = 10s;
constexpr uint32_t is_forking = 1U << 31;

/// The threads that block a fork, plus `is_forking` while one is under way.
std::atomic<uint32_t> blocking_threads = 0;
std::atomic<int> waiting_forks = 0;
thread_local int blockers_of_thread = 0;
thread_local bool fork_found_quiet = false;
/// Whether this process was forked with a Mutex held after all.
bool has_orphaned_locks = false;

constinit std::vector<std::mutex*> leaf_locks;
constinit std::mutex leaf_locks_mutex;

uint32_t own_share() { return blockers_of_thread > 0 ? 1 : 0; }

void before_fork() {
  ++waiting_forks;
  const auto deadline = std::chrono::steady_clock::now() + longest_wait_to_fork;
  while (true) {
    uint32_t expected = own_share();
    fork_found_quiet = blocking_threads.compare_exchange_strong(expected, expected | is_forking);
    if (fork_found_quiet || std::chrono::steady_clock::now() > deadline) break;
    std::this_thread::sleep_for(50us);
  }
  --waiting_forks;
  leaf_locks_mutex.lock();
  for (std::mutex* mutex : leaf_locks) mutex->lock();
}

void unlock_leaves() {
  for (std::mutex* mutex : leaf_locks) mutex->unlock();
  leaf_locks_mutex.unlock();
}

void after_fork_in_parent() {
  unlock_leaves();
  if (fork_found_quiet) blocking_threads -= is_forking;
}

void after_fork_in_child() {
  unlock_leaves();
  blocking_threads = own_share();
  waiting_forks = 0;
  if (!fork_found_quiet) has_orphaned_locks = true;
}

[[maybe_unused]] const int fork_handlers =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

void ForkBlocker::begin() noexcept {
  if (blockers_of_thread++ > 0) return;
  // Gives a waiting fork its chance, but does not wait for it: it may be waiting for a thread
  // whose work this one shares.
  if (waiting_forks.load(std::memory_order_relaxed) > 0) std::this_thread::sleep_for(1ms);
  while ((blocking_threads.fetch_add(1) & is_forking) != 0) {
    --blocking_threads;
    std::this_thread::sleep_for(50us);
  }
}

void ForkBlocker::end() noexcept {
  if (--blockers_of_thread == 0) --blocking_threads;
}

void Mutex::lock() {
  ForkBlocker::begin();
  if (!has_orphaned_locks) return mutex_.lock();
  const auto deadline = std::chrono::steady_clock::now() + longest_wait_to_fork;
  while (!mutex_.try_lock()) {
    if (std::chrono::steady_clock::now() > deadline) {
      ForkBlocker::end();
      fail<Error>(
          "this process was forked while another thread was compiling, and cannot finish that "
          "thread's work. Fork before or after the first call of a compiled function.");
    }
    std::this_thread::sleep_for(50us);
  }
}

void Mutex::unlock() noexcept {
  mutex_.unlock();
  ForkBlocker::end();
}

void lock_during_fork(std::mutex& mutex) {
  const std::scoped_lock lock(leaf_locks_mutex);
  leaf_locks.push_back(&mutex);
}

}  // namespace taper::detail

#include "taper/backends/cpu/lapack/fortran.h"

#include <omp.h>
#include <pthread.h>

#include <semaphore>

#include "taper/backends/cpu/threads.h"
#include "taper/core/base/module.h"
#include "taper/core/base/mutex.h"
#include "taper/core/base/scoped_value.h"

namespace taper::detail::lapack {
namespace {

const Module& lapack_module() {
  static const Module module = reinterpret_cast<Module (*)()>(
      module_symbol("libtaper_lapack.so", "taper_lapack_module", "linear algebra"))();
  return module;
}

/// How many of `wanted` threads OpenMP would give this one now.
int granted_threads(int wanted) {
  if (omp_get_level() > 0 || omp_get_dynamic() != 0) return 1;
  int granted = 1;
#pragma omp parallel num_threads(wanted)
  if (omp_get_thread_num() == 0) granted = omp_get_num_threads();
  return granted;
}

/// Lets one call at a time have several threads. A ForkBlocker would not do for that call: OpenMP's
/// handler of `fork` runs before Taper's, and keeps it from starting its next parallel region. This
/// handler is younger than OpenMP's, so it runs before both.
std::mutex& team_mutex() {
  static std::mutex mutex;
  constexpr auto unlock = [] { mutex.unlock(); };
  [[maybe_unused]] static const int handlers = pthread_atfork([] { mutex.lock(); }, unlock, unlock);
  return mutex;
}

/// Waits until OpenBLAS has a buffer for one more caller. The host may have any number of threads.
class Admission {
 public:
  Admission() { places().acquire(); }
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission() { places().release(); }

 private:
  static std::counting_semaphore<>& places() {
    static std::counting_semaphore<> free(most_threads);
    return free;
  }
};

}  // namespace

void share_calls(int64_t count, double work, const RunItems& run) {
  if (count == 0) return;
  lapack_module().revive();
  // Below this, the threads of one routine would mostly wait for each other.
  constexpr double work_per_thread = 2e6;
  const auto wanted = static_cast<int>(
      std::min<double>(work / work_per_thread, std::min(get_num_threads(), most_threads)));
  if (const int threads = 2 * count <= wanted ? granted_threads(wanted) : 1; threads > 1) {
    const std::scoped_lock lock(team_mutex());
    const ScopedValue team(thread_settings().threads, threads);
    return run(0, count);
  }
  const auto run_alone = [&](int64_t first, int64_t last) {
    const ForkBlocker no_fork;
    const Admission admission;
    const ScopedValue alone(thread_settings().threads, 1);
    run(first, last);
  };
  share_items(count, work, std::cref(run_alone), most_threads);
}

Settings& thread_settings() { return lapack_module().settings(); }

void check_element_count(const BatchLayout& a) {
  constexpr int64_t most = 400'000'000;
  if (a.count() > 0 && a.rows.size * a.columns.size > most) {
    fail<ValueError>("a matrix of {} by {} is over the limit of {} elements.", a.rows.size,
                     a.columns.size, most);
  }
}

Module::Address find_routine(char prefix, std::string_view name) {
  const Module::Address address = lapack_module().find(prefix + std::string(name));
  ensure(address != nullptr, "the module has the routine");
  return address;
}

int to_fortran_integer(int64_t size) {
  if (size > INT_MAX) fail<ValueError>("a size of {} is over LAPACK's limit of {}.", size, INT_MAX);
  return static_cast<int>(size);
}

}  // namespace taper::detail::lapack

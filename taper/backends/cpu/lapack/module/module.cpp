// Fits OpenBLAS for life in another program's process. The linker sends its calls of each function
// with a `__wrap_` name here.

#include "taper/backends/cpu/lapack/module/module.h"

#include <cblas.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <thread>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/base/float_environment.h"

// clang-format off
#define TAPER_REAL(X, name) X(s##name) X(d##name)
#define TAPER_COMPLEX(X, name) X(c##name) X(z##name)
#define TAPER_BOTH(X, name) TAPER_REAL(X, name) TAPER_COMPLEX(X, name)
#define TAPER_ROUTINES(X) \
  TAPER_BOTH(X, gemm) TAPER_BOTH(X, trsm) TAPER_BOTH(X, trsv) \
  TAPER_BOTH(X, getrf) TAPER_BOTH(X, getrf2) TAPER_BOTH(X, getrs) TAPER_BOTH(X, potrf) \
  TAPER_BOTH(X, sytrf) TAPER_BOTH(X, sytrs) TAPER_COMPLEX(X, hetrf) TAPER_COMPLEX(X, hetrs) \
  TAPER_BOTH(X, geqrf) TAPER_REAL(X, orgqr) TAPER_COMPLEX(X, ungqr) \
  TAPER_BOTH(X, gels) TAPER_BOTH(X, gelsy) TAPER_BOTH(X, gelsd) TAPER_BOTH(X, gelss) \
  TAPER_REAL(X, syevd) TAPER_COMPLEX(X, heevd) TAPER_BOTH(X, geev) TAPER_BOTH(X, gesdd) \
  TAPER_BOTH(X, gebrd) TAPER_REAL(X, orgbr) TAPER_COMPLEX(X, ungbr) TAPER_BOTH(X, bdsqr)
// clang-format on

// The callers know the parameters.
#define TAPER_DECLARE(name) extern "C" void name##_();
TAPER_ROUTINES(TAPER_DECLARE)

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
void gotoblas_init();
void __real_slartg_(const float* f, const float* g, float* c, float* s, float* r);
void __real_dlartg_(const double* f, const double* g, double* c, double* s, double* r);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace taper::detail::lapack {
namespace {

Settings& settings() {
  thread_local Settings own;
  return own;
}

Module::Address find(std::string_view name) {
  struct Entry {
    std::string_view name;
    Module::Address address;
  };
#define TAPER_ENTRY(name) Entry{#name, name##_},
  static constexpr std::array routines = {TAPER_ROUTINES(TAPER_ENTRY)};
  const auto* found = std::ranges::find(routines, name, &Entry::name);
  return found != routines.end() ? found->address : nullptr;
}

/// The jobs wait for each other, so those for which OpenMP grants no thread get one of their own.
void run_jobs(int /*sync*/, openblas_dojob_callback run, int count, size_t stride, void* jobs,
              int shared) {
  const auto run_job = [=](int job) {
    const DefaultFloatEnvironment environment;
    run(job, static_cast<std::byte*>(jobs) + (job * stride), shared);
  };
#pragma omp parallel num_threads(count)
  {
    std::vector<std::jthread> others;
    for (int job = omp_get_num_threads(); job < count && omp_get_thread_num() == 0; ++job) {
      others.emplace_back([=] {
        settings().threads = 1;
        run_job(job);
      });
    }
    run_job(omp_get_thread_num());
  }
}

[[maybe_unused]] const bool has_set_threads =
    (openblas_set_threads_callback_function(run_jobs), true);

/// Since LAPACK 3.10 the cosine is never negative. Before, the larger of `f` and `g` decided.
template <class T>
void rotate(void (*newer)(const T*, const T*, T*, T*, T*), T f, T g, T* c, T* s, T* r) {
  newer(&f, &g, c, s, r);
  const bool differs = f == 0 ? g < 0 : f < 0 && std::abs(f) <= std::abs(g);
  if (!differs || !settings().has_older_rotations) return;
  for (T* part : {c, s, r}) *part = -*part;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

TAPER_API Module taper_lapack_module() { return {find, gotoblas_init, settings}; }

// OpenMP's own setting belongs to the host.
int __wrap_omp_get_max_threads() { return settings().threads; }

// It would start with a buffer for every core.
int __wrap_openblas_omp_num_threads_env() { return 1; }

// Its handler would take the buffers of running calls away, before Taper's has waited for those.
int __wrap_pthread_atfork(void (* /*before*/)(), void (* /*parent*/)(), void (* /*child*/)()) {
  return 0;
}

void __wrap_slartg_(const float* f, const float* g, float* c, float* s, float* r) {
  rotate(__real_slartg_, *f, *g, c, s, r);
}
void __wrap_dlartg_(const double* f, const double* g, double* c, double* s, double* r) {
  rotate(__real_dlartg_, *f, *g, c, s, r);
}

// It would print. The routine that calls it reports the same in its `info`.
void xerbla_(const char* /*routine*/, const int* /*parameter*/, size_t /*length*/) {}

// All that these routines need of Fortran's runtime library: `target = first // second`.
void _gfortran_concat_string(size_t size, char* target, size_t first_size, const char* first,
                             size_t second_size, const char* second) {
  for (size_t i = 0; i < size; ++i) {
    const size_t later = i - first_size;
    target[i] = i < first_size ? first[i] : (later < second_size ? second[later] : ' ');
  }
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace taper::detail::lapack

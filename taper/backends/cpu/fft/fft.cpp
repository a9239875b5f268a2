// Chooses the build of ducc0 that suits the CPU.

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/backends/cpu/fft/ducc/transform.h"
#include "taper/core/base/mutex.h"

namespace taper::detail::cpu {
namespace {

void run_fourier(const FourierJob& job) {
  const ForkBlocker no_fork;  // The library locks its cache of plans.
#ifdef __x86_64__
  if (selected_isa().has_fma) return ducc_avx2::transform(job);
#endif
  ducc_baseline::transform(job);
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
[[maybe_unused]] const bool is_fourier_installed = (install_fourier_routine(run_fourier), true);

}  // namespace
}  // namespace taper::detail::cpu

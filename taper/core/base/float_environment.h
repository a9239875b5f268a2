#pragma once

// A thread of the host may trap floating-point exceptions, round another way or flush subnormals to
// zero. Correct kernels raise exceptions in unused lanes and in the side of a `where` that is not
// chosen, and results must not depend on which thread computed them. So Taper computes in IEEE
// 754's default environment.

#include <xmmintrin.h>

#include <cfenv>

namespace taper::detail {

/// Gives this thread the default environment while it lives, and then the one that it had.
class DefaultFloatEnvironment {
 public:
  /// Whether to preserve the sticky flags, which say what exceptions were raised. Preserving them
  /// costs tens of nanoseconds.
  enum class Flags : bool { MayRise, Kept };

  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): most scopes save nothing.
  explicit DefaultFloatEnvironment(Flags flags = Flags::MayRise)
      : has_saved_(flags == Flags::Kept || (_mm_getcsr() & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK) {
    if (has_saved_) [[unlikely]] {
      std::fegetenv(&saved_);
      std::fesetenv(FE_DFL_ENV);
    }
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() {
    if (has_saved_) [[unlikely]] {
      std::fesetenv(&saved_);
    }
  }

 private:
  bool has_saved_;
  std::fenv_t saved_;
};

}  // namespace taper::detail

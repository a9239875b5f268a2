#pragma once

// The interface of libtaper_lapack.so, which holds a private copy of OpenBLAS. No symbol of that is
// exported, so it shares nothing with a BLAS of the host.

#include <string_view>

namespace taper::detail::lapack {

/// How many threads may be inside OpenBLAS at once. It has a fixed number of buffers for them.
inline constexpr int most_threads = 64;

/// What the calls of one thread follow.
struct Settings {
  /// Among how many threads a routine may divide its work. Only one call at a time may have
  /// several.
  int threads = most_threads;
  /// Whether plane rotations take the signs that they had before LAPACK 3.10.
  bool has_older_rotations = false;
};

struct Module {
  using Address = void (*)();

  /// The Fortran routine with a name such as "dgetrf", or null.
  Address (*find)(std::string_view name);
  /// Sets OpenBLAS up again, if the end of the process has shut it down.
  void (*revive)();
  Settings& (*settings)();
};

}  // namespace taper::detail::lapack

#pragma once

// The FFT of ducc0. transform.cpp is compiled once for each of these namespaces; see
// cmake/ducc.cmake.

#include "taper/ops/fft/fourier.h"

namespace ducc_baseline {
void transform(const taper::detail::FourierJob& job);
}

namespace ducc_avx2 {
void transform(const taper::detail::FourierJob& job);
}

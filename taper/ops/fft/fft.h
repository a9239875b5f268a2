#pragma once

// Discrete Fourier transforms, as in `torch.fft`.
//
// They take float32, float64 and their complex dtypes, and turn integers and bools into float32.
// `n` or `s` cuts the input or pads it with zeros, where -1 in `s` keeps a size. `norm` names the
// direction that divides by the number of points, "backward" or "forward", or is "ortho" for the
// square root in both.

#include <optional>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {
namespace fft {

using Length = std::optional<SymInt>;
using Lengths = std::optional<Shape>;
/// Left out, they are the last dimensions that `s` has sizes for, or else all.
using Axes = std::optional<Dims>;
using Norm = std::optional<std::string_view>;

// From real or complex numbers to complex ones.
Tensor fft(const Tensor& x, const Length& n = {}, int64_t dim = -1, Norm norm = {});
Tensor ifft(const Tensor& x, const Length& n = {}, int64_t dim = -1, Norm norm = {});
Tensor fft2(const Tensor& x, const Lengths& s = {}, const Dims& dim = {-2, -1}, Norm norm = {});
Tensor ifft2(const Tensor& x, const Lengths& s = {}, const Dims& dim = {-2, -1}, Norm norm = {});
Tensor fftn(const Tensor& x, const Lengths& s = {}, const Axes& dim = {}, Norm norm = {});
Tensor ifftn(const Tensor& x, const Lengths& s = {}, const Axes& dim = {}, Norm norm = {});

// From real numbers to the first `n / 2 + 1` frequencies of the last transformed dimension.
Tensor rfft(const Tensor& x, const Length& n = {}, int64_t dim = -1, Norm norm = {});
Tensor ihfft(const Tensor& x, const Length& n = {}, int64_t dim = -1, Norm norm = {});
Tensor rfft2(const Tensor& x, const Lengths& s = {}, const Dims& dim = {-2, -1}, Norm norm = {});
Tensor ihfft2(const Tensor& x, const Lengths& s = {}, const Dims& dim = {-2, -1}, Norm norm = {});
Tensor rfftn(const Tensor& x, const Lengths& s = {}, const Axes& dim = {}, Norm norm = {});
Tensor ihfftn(const Tensor& x, const Lengths& s = {}, const Axes& dim = {}, Norm norm = {});

// Their inverses. `n` or `s` gives the result's sizes, of which the last is even if left out.
Tensor irfft(const Tensor& x, const Length& n = {}, int64_t dim = -1, Norm norm = {});
Tensor hfft(const Tensor& x, const Length& n = {}, int64_t dim = -1, Norm norm = {});
Tensor irfft2(const Tensor& x, const Lengths& s = {}, const Dims& dim = {-2, -1}, Norm norm = {});
Tensor hfft2(const Tensor& x, const Lengths& s = {}, const Dims& dim = {-2, -1}, Norm norm = {});
Tensor irfftn(const Tensor& x, const Lengths& s = {}, const Axes& dim = {}, Norm norm = {});
Tensor hfftn(const Tensor& x, const Lengths& s = {}, const Axes& dim = {}, Norm norm = {});

// The frequency of each element of `fft` or `rfft`, for `n` samples that are `d` apart.
Tensor fftfreq(const SymInt& n, double d = 1, DType dtype = DType::Float32);
Tensor rfftfreq(const SymInt& n, double d = 1, DType dtype = DType::Float32);

// Moves the frequency zero to the middle of each dimension, or back.
Tensor fftshift(const Tensor& x, const Axes& dim = {});
Tensor ifftshift(const Tensor& x, const Axes& dim = {});

}  // namespace fft

struct StftOptions {
  /// By default a quarter of `n_fft`.
  std::optional<int64_t> hop_length;
  /// By default `n_fft`. A shorter window is padded on both sides.
  std::optional<int64_t> win_length;
  /// By default all ones.
  Tensor window;
  /// Pads the signal so that each frame is centered on its time.
  bool center = true;
  /// As for `pad`. Only `stft` reads it.
  std::string_view pad_mode = "reflect";
  bool normalized = false;
  /// Whether the spectrum has only `n_fft / 2 + 1` frequencies. By default a real signal's does.
  std::optional<bool> onesided;
  // Only `istft` reads these.
  std::optional<int64_t> length;
  bool return_complex = false;
};

/// The short-time Fourier transform, from [batch, time] to complex [batch, frequency, frame]. The
/// batch is optional.
Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options = {});
/// Its inverse, by overlapping and adding the frames.
Tensor istft(const Tensor& spectrum, int64_t n_fft, const StftOptions& options = {});

}  // namespace taper

TAPER_API_END

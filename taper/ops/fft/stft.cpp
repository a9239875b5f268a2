// The short-time Fourier transform and its inverse.

#include "taper/ops/catalog.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/fft/fft.h"
#include "taper/ops/requirement.h"
#include "taper/ops/view/padding.h"

namespace taper {
using namespace detail;
namespace {

using OptionalCount = std::optional<int64_t>;
using OptionalFlag = std::optional<bool>;

/// How a signal is cut into frames.
struct Framing {
  int64_t size = 0;
  int64_t hop = 0;
  int64_t window_size = 0;
  /// With the size of a frame.
  Tensor window;

  Framing(int64_t n_fft, OptionalCount hop_length, OptionalCount win_length, const Tensor& given,
          DType dtype)
      : size(n_fft), hop(hop_length.value_or(n_fft / 4)), window_size(win_length.value_or(n_fft)) {
    if (hop <= 0) fail<ValueError>("hop_length is {}, but must be positive.", hop);
    if (window_size <= 0 || window_size > size)
      fail<ValueError>("win_length is {}, but must be from 1 to n_fft, {}.", window_size, size);
    if (given.defined() && !expect_equal(given.sizes(), {window_size}))
      fail<ShapeError>("the window is {}, but win_length is {}.", given.sizes(), window_size);
    window = given.defined() ? given : ones({window_size}, real_dtype(dtype));
    const int64_t spare = size - window_size;
    if (spare > 0) window = pad(window, {spare / 2, spare - (spare / 2)});
  }
};

/// Both ends of the last dimension, in any mode of `pad`.
Tensor pad_signal(const Tensor& signal, int64_t width, std::string_view mode) {
  return squeeze(pad_by_mode(unsqueeze(signal, 0), {width, width}, mode, {}), 0);
}

struct Stft {
  static constexpr std::string_view schema =
      "aten::stft.center(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, "
      "Tensor? window=None, bool center=True, str pad_mode=\"reflect\", bool normalized=False, "
      "bool? onesided=None, bool? return_complex=None, bool? align_to_window=None) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Widen};

  static Tensor body(const Tensor& x, int64_t n_fft, OptionalCount hop_length,
                     OptionalCount win_length, const Tensor& window, bool center,
                     std::string_view pad_mode, bool normalized, OptionalFlag onesided,
                     OptionalFlag return_complex, OptionalFlag align_to_window) {
    if (!is_complex(x.dtype())) check_floating(x);
    check_rank(x, "the signal", 1, 2);
    if (center && align_to_window) fail<ValueError>("align_to_window is for center=False only.");
    const Framing framing(n_fft, hop_length, win_length, window, x.dtype());
    const bool has_complex = is_complex(x.dtype()) || is_complex(framing.window.dtype());
    if (!has_complex && !return_complex) fail<ValueError>("a real signal needs return_complex.");
    if (has_complex && onesided.value_or(false))
      fail<ValueError>("a complex signal or window has no one-sided spectrum.");

    Tensor signal = center ? pad_signal(x, n_fft / 2, pad_mode) : x;
    if (!expect(signal.size(-1) >= n_fft))
      fail<ShapeError>("n_fft is {}, but the signal has {} samples.", n_fft, signal.size(-1));
    if (align_to_window.value_or(false))
      signal = pad_signal(signal, (n_fft - framing.window_size) / 2, pad_mode);
    Tensor frames = unfold(signal, -1, n_fft, framing.hop);
    if (window.defined() || framing.window_size < n_fft) frames = frames * framing.window;
    const auto transform = onesided.value_or(!has_complex) ? fft::rfft : fft::fft;
    const Tensor spectrum =
        transpose(transform(frames, {}, -1, normalized ? "ortho" : "backward"), -2, -1);
    return return_complex.value_or(true) ? spectrum : view_as_real(spectrum);
  }
};

/// Adds each row of [..., frame, sample] at its place in the signal.
Tensor overlap_and_add(const Tensor& frames, const Framing& framing) {
  const SymInt count = frames.size(-2);
  const SymInt length = framing.size + (framing.hop * (count - 1));
  const Tensor places = (unsqueeze(arange(count), 1) * framing.hop) + arange(framing.size);
  const Tensor silence =
      zeros(joined(sizes_between(frames, 0, frames.dim() - 2), {length}), frames.dtype());
  return index_add(silence, -1, flatten(places), flatten(frames, -2));
}

struct Istft {
  static constexpr std::string_view schema =
      "aten::istft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, "
      "Tensor? window=None, bool center=True, bool normalized=False, bool? onesided=None, "
      "int? length=None, bool return_complex=False) -> Tensor";

  static Tensor body(const Tensor& spectrum, int64_t n_fft, OptionalCount hop_length,
                     OptionalCount win_length, const Tensor& window, bool center, bool normalized,
                     OptionalFlag onesided, const std::optional<SymInt>& length,
                     bool return_complex) {
    if (!is_complex(spectrum.dtype()))
      fail<DTypeError>("the spectrum is {}, but must be complex.", spectrum.dtype());
    check_rank(spectrum, "the spectrum", 2, 3);
    const Framing framing(n_fft, hop_length, win_length, window, spectrum.dtype());
    if (framing.hop > framing.window_size)
      fail<ValueError>("hop_length is {}, but win_length is {}.", framing.hop, framing.window_size);
    const bool is_half = onesided ? *onesided : (spectrum.size(-2) != n_fft).value();
    const int64_t frequencies = is_half ? (n_fft / 2) + 1 : n_fft;
    if (!expect((spectrum.size(-2) == frequencies) & (spectrum.size(-1) > 0))) {
      fail<ShapeError>("the spectrum is {}, but must have {} frequencies and a frame.",
                       spectrum.sizes(), frequencies);
    }
    if (return_complex ? is_half : is_complex(framing.window.dtype()))
      fail<ValueError>("a complex signal needs return_complex and a two-sided spectrum.");

    const auto transform = return_complex ? fft::ifft : fft::irfft;
    const Tensor frames =
        transform(transpose(spectrum, -2, -1), n_fft, -1, normalized ? "ortho" : "backward");
    const Tensor signal = overlap_and_add(frames * framing.window, framing);
    const Tensor weights =
        overlap_and_add(expand(square(framing.window), {frames.size(-2), n_fft}), framing);

    const int64_t start = center ? n_fft / 2 : 0;
    const SymInt wanted = length.value_or(signal.size(-1) - (2 * start));
    if (!expect(wanted > 0, Fault::Value))
      fail<ValueError>("the signal would have {} samples, but needs one.", wanted);
    const SymInt present = min(wanted, signal.size(-1) - start);
    const Tensor kept_weights = narrow(weights, -1, start, present);
    constexpr double least_weight = 1e-11;
    require(~(abs(detach(kept_weights)) < least_weight), Requirement::CoveringWindows);
    return pad(narrow(signal, -1, start, present) / kept_weights, {0, wanted - present});
  }
};

}  // namespace

Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options) {
  return call<Stft>(x, n_fft, options.hop_length, options.win_length, options.window,
                    options.center, options.pad_mode, options.normalized, options.onesided, true,
                    std::nullopt);
}

Tensor istft(const Tensor& spectrum, int64_t n_fft, const StftOptions& options) {
  return call<Istft>(spectrum, n_fft, options.hop_length, options.win_length, options.window,
                     options.center, options.normalized, options.onesided, options.length,
                     options.return_complex);
}

void detail::register_stft(Registry& registry) {
  registry.add<Stft, Istft>();
  Catalog(registry).add(
      "aten::stft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, "
      "Tensor? window=None, bool normalized=False, bool? onesided=None, "
      "bool? return_complex=None, bool? align_to_window=None) -> Tensor",
      [](const Tensor& x, int64_t n_fft, OptionalCount hop_length, OptionalCount win_length,
         const Tensor& window, bool normalized, OptionalFlag onesided, OptionalFlag return_complex,
         OptionalFlag align_to_window) {
        return call<Stft>(x, n_fft, hop_length, win_length, window, false, "constant", normalized,
                          onesided, return_complex, align_to_window);
      },
      {.autocast = CastPolicy::Widen});
}

}  // namespace taper

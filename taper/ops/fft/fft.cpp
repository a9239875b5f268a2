#include "taper/ops/fft/fft.h"

#include "taper/ops/catalog.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/fft/fourier.h"
#include "taper/ops/preconditions.h"

namespace taper {
using namespace detail;
namespace {

using fft::Axes;
using fft::Length;
using fft::Lengths;
using fft::Norm;

/// The transforms that have a function for one, two and any number of dimensions.
enum class FftFamily : uint8_t { Fft, Ifft, Rfft, Irfft, Hfft, Ihfft };

struct FftTraits {
  std::string_view name;
  FourierKind kind;
  bool is_forward;
};

constexpr auto fft_families = std::to_array<FftTraits>({
    {"fft", FourierKind::ComplexToComplex, true},
    {"ifft", FourierKind::ComplexToComplex, false},
    {"rfft", FourierKind::RealToHalf, true},
    {"irfft", FourierKind::HalfToReal, false},
    {"hfft", FourierKind::HalfToReal, true},
    {"ihfft", FourierKind::RealToHalf, false},
});

FourierScale scale_for(Norm norm, bool is_forward) {
  const std::string_view name = norm.value_or("backward");
  if (name == "ortho") return FourierScale::SquareRoot;
  if (name != "forward" && name != "backward")
    fail<ValueError>("norm is {:?}, but must be forward, backward or ortho.", name);
  return (name == "forward") == is_forward ? FourierScale::Count : FourierScale::One;
}

/// `x` in the dtype that a transform of this kind reads.
Tensor fourier_input(const Tensor& x, FourierKind kind) {
  if (is_narrow(x))
    fail<DTypeError>("the input is {}, which is too narrow. Convert it to float32.", x.dtype());
  if (kind != FourierKind::RealToHalf) return to(x, promote_types(x.dtype(), DType::Complex64));
  if (is_complex(x.dtype())) fail<DTypeError>("the input is {}, but must be real.", x.dtype());
  return to(x, floating_dtype(x));
}

/// Cut at its end, or padded there with zeros.
Tensor with_length(const Tensor& x, int64_t dim, const SymInt& length) {
  if (always(x.size(dim) == length)) return x;
  if (always(x.size(dim) >= length)) return narrow(x, dim, 0, length);
  Shape widths(2 * (x.dim() - dim), 0);
  widths.back() = length - x.size(dim);
  return pad(x, widths);
}

void check_points(const SymInt& points) {
  if (!expect(points >= 1, Fault::Value))
    fail<ValueError>("a transform needs at least one point in each dimension, not {}.", points);
}

Dims transformed_dims(const Tensor& x, const Lengths& lengths, const Axes& axes) {
  if (axes && lengths && axes->size() != lengths->size())
    fail<ValueError>("s is {} and dim is {}, but they must be equally long.", *lengths, *axes);
  if (axes && !axes->empty()) check_rank(x, "the input", 1);
  if (axes) return wrap_dims(*axes, x.dim());
  const int64_t count = lengths ? std::ssize(*lengths) : x.dim();
  check_rank(x, "the input", count);
  return dim_range(x.dim() - count, x.dim());
}

Tensor transform_dims(FftFamily family, const Tensor& x, const Lengths& lengths, const Axes& axes,
                      Norm norm) {
  const auto& [name, kind, is_forward] = fft_families[static_cast<size_t>(family)];
  FourierTransform transform{kind, transformed_dims(x, lengths, axes), is_forward,
                             scale_for(norm, is_forward)};
  const Dims& dims = transform.dims;
  Tensor input = fourier_input(x, kind);
  if (dims.empty()) {
    if (kind == FourierKind::ComplexToComplex) return clone(input);
    fail<ValueError>("needs a dimension to transform.");
  }
  for (size_t i = 0; i < dims.size(); ++i) {
    const bool is_given = lengths && !always((*lengths)[i] == -1);
    const bool is_half = kind == FourierKind::HalfToReal && i + 1 == dims.size();
    SymInt points = is_half ? 2 * (x.size(dims[i]) - 1) : x.size(dims[i]);
    if (is_given) points = (*lengths)[i];
    check_points(points);
    if (is_given) input = with_length(input, dims[i], is_half ? (points / 2) + 1 : points);
    if (is_half) transform.length = points;
  }
  return fourier(input, transform);
}

/// The operator of a family for one, two or any number of dimensions.
const Operator& make_fft_operator(FftFamily family, int64_t rank) {
  constexpr std::array parameters = {"n(Tensor self, SymInt[1]? s=None, int[1]? dim=None",
                                     "(Tensor self, SymInt? n=None, int dim=-1",
                                     "2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1]"};
  const std::string schema =
      fmt::format("aten::fft_{}{}, str? norm=None) -> Tensor",
                  fft_families[static_cast<size_t>(family)].name, parameters[rank]);
  // PyTorch's autocast has no policy for the Hermitian transforms of several dimensions.
  const bool is_widened = rank == 1 || (family != FftFamily::Hfft && family != FftFamily::Ihfft);
  Operator& op =
      new_operator(schema, 4, {.autocast = is_widened ? CastPolicy::Widen : CastPolicy::Keep});
  op.body = [family, rank](Arguments arguments) {
    const Tensor& x = arguments[0].tensor();
    const auto norm = unbox<Norm>(arguments[3]);
    if (rank != 1) {
      return Results{
          transform_dims(family, x, unbox<Lengths>(arguments[1]), unbox<Axes>(arguments[2]), norm)};
    }
    const auto n = unbox<Length>(arguments[1]);
    if (n) check_points(*n);
    return Results{transform_dims(family, x, n ? Lengths({*n}) : std::nullopt,
                                  Dims(unbox<int64_t>(arguments[2])), norm)};
  };
  return op;
}

constexpr int64_t any_rank = 0;

const auto& fft_operators() {
  static const auto operators = [] {
    std::array<std::array<const Operator*, 3>, fft_families.size()> all{};
    for (size_t family = 0; family < all.size(); ++family) {
      for (const int64_t rank : {any_rank, int64_t{1}, int64_t{2}})
        all[family][rank] = &make_fft_operator(static_cast<FftFamily>(family), rank);
    }
    return all;
  }();
  return operators;
}

Tensor call_fft(FftFamily family, int64_t rank, const ArgumentList& arguments) {
  return dispatch(*fft_operators()[static_cast<size_t>(family)][rank], arguments).front();
}

// The three operators of Core ATen.

FourierTransform aten_transform(const Tensor& x, FourierKind kind, const Dims& dims,
                                int64_t normalization) {
  if (normalization < 0 || normalization > static_cast<int64_t>(FourierScale::Count))
    fail<ValueError>("normalization is {}, but must be 0, 1 or 2.", normalization);
  if (dims.empty()) fail<ValueError>("needs a dimension to transform.");
  const FourierTransform transform{kind, transformed_dims(x, {}, dims),
                                   kind != FourierKind::HalfToReal,
                                   static_cast<FourierScale>(normalization)};
  for (const int64_t dim : transform.dims) check_points(x.size(dim));
  return transform;
}

Tensor complex_to_complex(const Tensor& x, const Dims& dims, int64_t normalization, bool forward) {
  constexpr FourierKind kind = FourierKind::ComplexToComplex;
  if (dims.empty()) return clone(fourier_input(x, kind));
  FourierTransform transform = aten_transform(x, kind, dims, normalization);
  transform.is_forward = forward;
  return fourier(fourier_input(x, kind), transform);
}

Tensor real_to_complex(const Tensor& x, const Dims& dims, int64_t normalization, bool onesided) {
  constexpr FourierKind kind = FourierKind::RealToHalf;
  const Tensor input = fourier_input(x, kind);
  return onesided ? fourier(input, aten_transform(x, kind, dims, normalization))
                  : complex_to_complex(input, dims, normalization, true);
}

Tensor complex_to_real(const Tensor& x, const Dims& dims, int64_t normalization,
                       const SymInt& length) {
  constexpr FourierKind kind = FourierKind::HalfToReal;
  FourierTransform transform = aten_transform(x, kind, dims, normalization);
  check_points(transform.length = length);
  return fourier(with_length(fourier_input(x, kind), transform.dims.back(), (length / 2) + 1),
                 transform);
}

template <bool is_half>
struct Frequencies {
  static constexpr std::string_view schema =
      is_half ? "aten::fft_rfftfreq(int n, float d=1., *, ScalarType? dtype=None) -> Tensor"
              : "aten::fft_fftfreq(int n, float d=1., *, ScalarType? dtype=None) -> Tensor";

  static Tensor body(const SymInt& n, double spacing, OptionalDType requested) {
    const DType dtype = requested.value_or(DType::Float32);
    if (!is_floating(dtype)) fail<DTypeError>("dtype is {}, but must be floating.", dtype);
    if (!expect(n >= 0, Fault::Value)) fail<ValueError>("n is {}, but must not be negative.", n);
    const Tensor k = arange(is_half ? (n / 2) + 1 : n);
    const Tensor cycles = is_half ? k : where(2 * k < n, k, k - n);
    return to(to(cycles, DType::Float64) / (SymFloat(n) * spacing), dtype);
  }
};

template <bool is_inverse>
struct FrequencyShift {
  static constexpr std::string_view schema =
      is_inverse ? "aten::fft_ifftshift(Tensor self, int[1]? dim=None) -> Tensor"
                 : "aten::fft_fftshift(Tensor self, int[1]? dim=None) -> Tensor";

  static Tensor body(const Tensor& x, const Axes& axes) {
    check_rank(x, "the input", 1);
    Tensor y = x;
    for (const int64_t dim : axes.value_or(dim_range(0, x.dim()))) {
      const SymInt size = x.size(dim);
      const SymInt cut = (is_inverse ? size : size + 1) / 2;
      y = cat({narrow(y, dim, cut, size - cut), narrow(y, dim, 0, cut)}, dim);
    }
    return y.is_same(x) ? clone(x) : y;
  }
};

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define TAPER_FFT_FAMILY(name, family)                                                 \
  Tensor fft::name(const Tensor& x, const Length& n, int64_t dim, Norm norm) {         \
    return call_fft(FftFamily::family, 1, {x, n, dim, norm});                          \
  }                                                                                    \
  Tensor fft::name##2(const Tensor& x, const Lengths& s, const Dims& dim, Norm norm) { \
    return call_fft(FftFamily::family, 2, {x, s, dim, norm});                          \
  }                                                                                    \
  Tensor fft::name##n(const Tensor& x, const Lengths& s, const Axes& dim, Norm norm) { \
    return call_fft(FftFamily::family, any_rank, {x, s, dim, norm});                   \
  }
// NOLINTEND(bugprone-macro-parentheses)

TAPER_FFT_FAMILY(fft, Fft)
TAPER_FFT_FAMILY(ifft, Ifft)
TAPER_FFT_FAMILY(rfft, Rfft)
TAPER_FFT_FAMILY(irfft, Irfft)
TAPER_FFT_FAMILY(hfft, Hfft)
TAPER_FFT_FAMILY(ihfft, Ihfft)

#undef TAPER_FFT_FAMILY

Tensor fft::fftfreq(const SymInt& n, double d, DType dtype) {
  return call<Frequencies<false>>(n, d, dtype);
}
Tensor fft::rfftfreq(const SymInt& n, double d, DType dtype) {
  return call<Frequencies<true>>(n, d, dtype);
}
Tensor fft::fftshift(const Tensor& x, const Axes& dim) {
  return call<FrequencyShift<false>>(x, dim);
}
Tensor fft::ifftshift(const Tensor& x, const Axes& dim) {
  return call<FrequencyShift<true>>(x, dim);
}

void detail::register_fft(Registry& registry) {
  for (const auto& family : fft_operators()) {
    for (const Operator* op : family) registry.insert(*op);
  }
  registry
      .add<Frequencies<false>, Frequencies<true>, FrequencyShift<false>, FrequencyShift<true>>();

  Catalog catalog(registry);
  catalog.add(
      "aten::_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward) -> Tensor",
      complex_to_complex);
  catalog.add("aten::_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor",
              real_to_complex);
  catalog.add(
      "aten::_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size) -> Tensor",
      complex_to_real);
}

}  // namespace taper

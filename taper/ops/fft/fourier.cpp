#include "taper/ops/fft/fourier.h"

#include <algorithm>
#include <cmath>

#include "taper/ops/composite.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/dtypes/pairs.h"
#include "taper/ops/preconditions.h"

namespace taper::detail {
namespace {

constinit void (*fourier_routine)(const FourierJob&) = nullptr;

/// Its complex side has pairs in a further dimension, so the compiler sees only real tensors.
struct Fourier {
  static constexpr std::string_view schema =
      "prims::fourier(Tensor self, int kind, int[] dim, bool forward, int scale, SymInt length) "
      "-> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& x, FourierKind kind, const Dims& dims, bool /*forward*/,
                           FourierScale scale, const SymInt& length) {
    need_choice(kind, FourierKind::HalfToReal);
    need_choice(scale, FourierScale::Count);
    need(x.dtype() == DType::Float32 || x.dtype() == DType::Float64, "float32 or float64");
    Shape sizes = x.sizes();
    if (kind != FourierKind::RealToHalf) {
      need(x.dim() > 0, "pairs");
      need(sizes.back() == 2, "pairs");
      sizes.pop_back();
    }
    need(!dims.empty() && !sizes.empty() && wrap_dims(dims, std::ssize(sizes)) == dims,
         "dimensions that are counted from the front");
    for (const int64_t dim : dims) need(sizes[dim] > 0, "a point in each dimension");
    SymInt& last = sizes[dims.back()];
    if (kind == FourierKind::RealToHalf) last = (last / 2) + 1;
    if (kind == FourierKind::HalfToReal) {
      need((length > 0) & (last == (length / 2) + 1), "half of the frequencies");
      last = length;
    } else {
      sizes.push_back(2);
    }
    check_sizes(sizes);
    return {contiguous_type(x.dtype(), sizes)};
  }

  // The adjoint runs the other way. A half spectrum stands for its mirror image too, so the
  // frequencies that have one count twice.
  static void vjp(Tape& tape, const Tensor& x, FourierKind kind, const Dims& dims, bool forward,
                  FourierScale scale, const SymInt& length) {
    using enum FourierKind;
    const SymInt points = kind == RealToHalf ? x.size(dims.back()) : length;
    tape.gradient(x, [=](const Tensor& grad) {
      const auto adjoint = [&](const Tensor& values, FourierKind reversed) {
        return call<Fourier>(values, reversed, dims, !forward, scale, points).front();
      };
      if (kind == ComplexToComplex) return adjoint(grad, kind);
      if (kind == RealToHalf) return adjoint(weigh(grad, dims.back(), points, 0.5), HalfToReal);
      return weigh(adjoint(grad, RealToHalf), dims.back(), points, 2);
    });
  }

  static void run(const Results& results, const Tensor& x, FourierKind kind, const Dims& dims,
                  bool forward, FourierScale scale, const SymInt& /*length*/) {
    const Tensor& y = results.front();
    if (y.numel() == 0) return;
    if (fourier_routine == nullptr) fail<DeviceError>("this build of Taper has no FFT library");
    const Tensor input = kind == FourierKind::RealToHalf ? x : with_aligned_pairs(x);
    double points = 1;
    for (const int64_t dim : dims)
      points *= static_cast<double>(std::max(x.size(dim).value(), y.size(dim).value()));
    const std::array divisors = {1.0, std::sqrt(points), points};
    FourierJob job{.kind = kind,
                   .is_forward = forward,
                   .is_double = x.dtype() == DType::Float64,
                   .factor = 1 / divisors[static_cast<size_t>(scale)]};
    // Without its idle dimensions, a single long transform gets the library's plan for that.
    Dims kept;
    for (int64_t d = 0; d < x.dim() - (kind == FourierKind::RealToHalf ? 0 : 1); ++d) {
      if (x.size(d) != 1 || std::ranges::count(dims, d) != 0) kept.push_back(d);
    }
    for (const int64_t dim : dims) job.axes.push_back(std::ranges::find(kept, dim) - kept.begin());
    job.input = array_of(input, kept, kind != FourierKind::RealToHalf);
    job.output = array_of(y, kept, kind != FourierKind::HalfToReal);
    fourier_routine(job);
  }

 private:
  static Tensor weigh(const Tensor& pairs, int64_t dim, const SymInt& points, double weight) {
    const Tensor half = from_pairs(pairs);
    const Tensor frequency = positions_along(half, dim);
    const Tensor has_mirror = (frequency > 0) & (2 * frequency < points);
    return view_as_real(half * where(has_mirror, scalar_tensor(weight, pairs.dtype()), 1));
  }

  static Tensor with_aligned_pairs(const Tensor& pairs) {
    bool is_aligned = pairs.stride(-1).value() == 1;
    for (int64_t d = 0; d + 1 < pairs.dim(); ++d)
      is_aligned &= pairs.stride(d).value() % 2 == 0 || pairs.size(d).value() == 1;
    if (is_aligned) return pairs;
    const ScopedValue plain(dispatch_state(), {.grad_enabled = false});
    return fresh(pairs);
  }

  static FourierJob::Array array_of(const Tensor& x, const Dims& kept, bool has_pairs) {
    FourierJob::Array array{address_of(x.impl())};
    for (const int64_t dim : kept) {
      array.sizes.push_back(x.size(dim).value());
      array.strides.push_back(x.stride(dim).value() / (has_pairs ? 2 : 1));
    }
    return array;
  }
};

}  // namespace

Tensor fourier(const Tensor& x, const FourierTransform& transform) {
  const auto& [kind, dims, is_forward, scale, length] = transform;
  const Tensor input = kind == FourierKind::RealToHalf ? x : view_as_real(resolve_conj(x));
  const Tensor y = call<Fourier>(input, kind, dims, is_forward, scale, length).front();
  return kind == FourierKind::HalfToReal ? y : from_pairs(y);
}

void install_fourier_routine(void (*routine)(const FourierJob&)) { fourier_routine = routine; }

void register_fourier(Registry& registry) { registry.add<Fourier>(); }

}  // namespace taper::detail

#include "taper/backends/cpu/fft/ducc/transform.h"

#include <ducc0/fft/fftnd_impl.h>

#include <algorithm>
#include <complex>

#include "taper/backends/cpu/parallel.h"

namespace DUCC0_NAMESPACE {

// The library declares these and leaves its own threads out, so its pieces are Taper's tasks.
namespace detail_threading {
namespace {

class Piece final : public Scheduler {
 public:
  Piece(size_t number, size_t count, size_t work)
      : number_(number), count_(count), left_(work * number / count, work * (number + 1) / count) {}

  size_t num_threads() const override { return count_; }
  size_t thread_num() const override { return number_; }
  Range getNext() override { return std::exchange(left_, {}); }

 private:
  size_t number_;
  size_t count_;
  Range left_;
};

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param,readability-inconsistent-declaration-parameter-name)

size_t adjust_nthreads(size_t pieces) { return std::max<size_t>(pieces, 1); }

void execStatic(size_t work, size_t pieces, size_t /*chunk*/, std::function<void(Scheduler&)> run) {
  pieces = adjust_nthreads(pieces);
  const int threads = pieces > 1 ? taper::get_num_threads() : 1;
  taper::detail::cpu::for_each_task(threads, static_cast<int64_t>(pieces), [&](int64_t task, int) {
    Piece piece(task, pieces, work);
    run(piece);
  });
}

void execParallel(size_t pieces, std::function<void(Scheduler&)> run) {
  execStatic(pieces, pieces, 0, std::move(run));
}

void execParallel(size_t begin, size_t end, size_t pieces,
                  std::function<void(size_t, size_t)> run) {
  execStatic(end - begin, pieces, 0, [&](Scheduler& piece) {
    if (const Range range = piece.getNext()) run(begin + range.lo, begin + range.hi);
  });
}

// NOLINTEND(performance-unnecessary-value-param,readability-inconsistent-declaration-parameter-name)

}  // namespace detail_threading

namespace {

using taper::detail::FourierJob;
using taper::detail::FourierKind;

/// Where a piece ends changes the rounding, so the number of threads has no say in it.
size_t pieces_for(const FourierJob& job) {
  constexpr size_t elements_per_piece = 1 << 14;
  constexpr size_t most_pieces = 64;
  size_t elements = 1;
  for (const size_t size : job.output.sizes) elements *= size;
  return std::clamp<size_t>(elements / elements_per_piece, 1, most_pieces);
}

template <class T>
vfmav<T> array_of(const FourierJob::Array& array) {
  return {static_cast<T*>(array.data), array.sizes, array.strides};
}

template <class T>
cfmav<T> input_of(const FourierJob& job) {
  return {static_cast<const T*>(job.input.data), job.input.sizes, job.input.strides};
}

template <class T>
void transform_as(const FourierJob& job) {
  using Complex = std::complex<T>;
  const auto factor = static_cast<T>(job.factor);
  const size_t pieces = pieces_for(job);
  switch (job.kind) {
    case FourierKind::ComplexToComplex:
      return c2c(input_of<Complex>(job), array_of<Complex>(job.output), job.axes, job.is_forward,
                 factor, pieces);
    case FourierKind::RealToHalf:
      return r2c(input_of<T>(job), array_of<Complex>(job.output), job.axes, job.is_forward, factor,
                 pieces);
    case FourierKind::HalfToReal:
      return c2r(input_of<Complex>(job), array_of<T>(job.output), job.axes, job.is_forward, factor,
                 pieces);
  }
}

}  // namespace

void transform(const FourierJob& job) {
  if (job.is_double) return transform_as<double>(job);
  transform_as<float>(job);
}

}  // namespace DUCC0_NAMESPACE

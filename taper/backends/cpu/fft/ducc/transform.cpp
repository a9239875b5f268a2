#include "taper/backends/cpu/fft/ducc/transform.h"

#include <ducc0/fft/fftnd_impl.h>

#include <algorithm>
#include <complex>
#include <span>

#include "taper/backends/cpu/fft/ducc/line_group.h"
#include "taper/backends/cpu/parallel.h"
#include "taper/core/tensor/allocator.h"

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

/// A transform along one axis.
struct Pass {
  const FourierJob::Array& input;
  const FourierJob::Array& output;
  FourierKind kind;
  size_t axis;
  bool is_forward;
  double factor;

  size_t points() const { return std::max(input.sizes[axis], output.sizes[axis]); }

  size_t lines() const {
    size_t count = 1;
    for (size_t d = 0; d < input.sizes.size(); ++d) count *= d == axis ? 1 : input.sizes[d];
    return count;
  }
};

/// Goes through the lines along an axis in row-major order, and then repeats the last.
template <class T, size_t lanes, size_t parts>
class LineCursor {
 public:
  LineCursor(const FourierJob::Array& array, size_t axis, size_t first, size_t lines)
      : next_(static_cast<T*>(array.data)), left_(lines - first) {
    group_.length = array.sizes[axis];
    group_.step = array.strides[axis] * ptrdiff_t{parts};
    for (size_t d = array.sizes.size(); d-- > 0;) {
      if (d == axis) continue;
      const auto size = static_cast<ptrdiff_t>(array.sizes[d]);
      const Axis outer = {size, array.strides[d] * ptrdiff_t{parts},
                          static_cast<ptrdiff_t>(first) % size};
      next_ += outer.position * outer.stride;
      first /= size;
      axes_.push_back(outer);
    }
  }

  const auto& next_group() {
    for (T*& start : group_.starts) {
      start = next_;
      if (left_ > 1) advance();
    }
    return group_;
  }

 private:
  struct Axis {
    ptrdiff_t size;
    ptrdiff_t stride;
    ptrdiff_t position;
  };

  void advance() {
    --left_;
    for (auto& [size, stride, position] : axes_) {
      if (++position < size) {
        next_ += stride;
        return;
      }
      next_ -= (size - 1) * stride;
      position = 0;
    }
  }

  taper::detail::cpu::LineGroup<T, lanes, parts> group_;
  std::vector<Axis> axes_;
  T* next_;
  size_t left_;
};

/// Transforms as many lines at once as a vector has lanes.
template <class T, FourierKind kind>
void run_in_lanes(const Pass& pass, size_t pieces) {
  using enum FourierKind;
  using Vector = native_simd<T>;
  using Plan = std::conditional_t<kind == ComplexToComplex, detail_fft::pocketfft_c<T>,
                                  detail_fft::pocketfft_r<T>>;
  constexpr size_t lanes = Vector::size();
  const size_t n = pass.points();
  const size_t lines = pass.lines();
  const size_t groups = (lines + lanes - 1) / lanes;
  const auto plan = detail_fft::get_plan<Plan>(n, false);
  const auto factor = static_cast<T>(pass.factor);
  // The real plans keep a half spectrum without its zeros, and have one direction each.
  const T sign = pass.is_forward == (kind == RealToHalf) ? 1 : -1;
  execParallel(0, groups, std::min(pieces, groups), [&](size_t first, size_t last) {
    LineCursor<T, lanes, kind == RealToHalf ? 1 : 2> input(pass.input, pass.axis, first * lanes,
                                                           lines);
    LineCursor<T, lanes, kind == HalfToReal ? 1 : 2> output(pass.output, pass.axis, first * lanes,
                                                            lines);
    // The padding also keeps the two halves out of the same sets of the cache.
    const size_t data_size = (2 * n) + 18;
    aligned_array<Vector> memory(data_size + (2 * plan->bufsize()));
    Vector* const data = memory.data();
    Vector* const half = data + n + 8;
    Vector* const work = data + data_size;
    for (size_t group = first; group < last; ++group) {
      input.next_group().load(kind == HalfToReal ? half : data);
      if constexpr (kind == ComplexToComplex) {
        output.next_group().store(plan->exec(reinterpret_cast<Cmplx<Vector>*>(data),
                                             reinterpret_cast<Cmplx<Vector>*>(work), factor,
                                             pass.is_forward));
      } else if constexpr (kind == RealToHalf) {
        const Vector* packed = plan->exec(data, work, factor, true);
        half[0] = packed[0];
        half[1] = half[n + 1] = T(0);
        for (size_t k = 1; k < n; ++k) half[k + 1] = k % 2 == 0 ? packed[k] * sign : packed[k];
        output.next_group().store(half);
      } else {
        data[0] = half[0];
        for (size_t k = 1; k < n; ++k) data[k] = k % 2 == 0 ? half[k + 1] * sign : half[k + 1];
        output.next_group().store(plan->exec(data, work, factor, false));
      }
    }
  });
}

template <class T>
void run_pass(const Pass& pass, size_t pieces) {
  using enum FourierKind;
  using Complex = std::complex<T>;
  if constexpr (constexpr size_t lanes = native_simd<T>::size(); lanes > 1) {
    constexpr size_t most_points = 4096;  // Longer ones would leave the second-level cache.
    if (pass.lines() >= lanes && pass.points() <= most_points) {
      if (pass.kind == RealToHalf) return run_in_lanes<T, RealToHalf>(pass, pieces);
      if (pass.kind == HalfToReal) return run_in_lanes<T, HalfToReal>(pass, pieces);
      return run_in_lanes<T, ComplexToComplex>(pass, pieces);
    }
  }
  const auto& [input, output, kind, axis, is_forward, wide_factor] = pass;
  const auto factor = static_cast<T>(wide_factor);
  switch (kind) {
    case ComplexToComplex:
      return c2c(array_of<Complex>(input), array_of<Complex>(output), {axis}, is_forward, factor,
                 pieces);
    case RealToHalf:
      return r2c(array_of<T>(input), array_of<Complex>(output), axis, is_forward, factor, pieces);
    case HalfToReal:
      return c2r(array_of<Complex>(input), array_of<T>(output), axis, is_forward, factor, pieces);
  }
}

/// The real side's axis comes first on the way from real numbers, and last on the way to them.
template <class T>
void run_passes(const FourierJob& job, size_t pieces) {
  const auto run = [&](const auto& input, const auto& output, FourierKind kind, size_t axis) {
    const double factor = axis == job.axes.back() ? job.factor : 1;
    run_pass<T>({input, output, kind, axis, job.is_forward, factor}, pieces);
  };
  const std::span others(job.axes.data(), job.axes.size() - 1);
  if (job.kind != FourierKind::HalfToReal || others.empty()) {
    run(job.input, job.output, job.kind, job.axes.back());
    for (const size_t axis : others)
      run(job.output, job.output, FourierKind::ComplexToComplex, axis);
    return;
  }
  const fmav_info layout(job.input.sizes);
  const taper::detail::Allocation memory(layout.size() * sizeof(std::complex<T>));
  const FourierJob::Array between = {memory.data(), layout.shape(), layout.stride()};
  for (const size_t axis : others)
    run(axis == others.front() ? job.input : between, between, FourierKind::ComplexToComplex, axis);
  run(between, job.output, job.kind, job.axes.back());
}

/// A batch of transforms in several dimensions is cut into slabs, which stay in the cache from one
/// pass to the next.
template <class T>
void transform_as(const FourierJob& job) {
  const size_t pieces = pieces_for(job);
  const size_t batch = job.output.sizes.front();
  if (job.axes.size() == 1 || std::ranges::count(job.axes, 0) != 0 ||
      batch < std::min<size_t>(pieces, 8))
    return run_passes<T>(job, pieces);
  execParallel(0, batch, std::min(pieces, batch), [&](size_t first, size_t last) {
    FourierJob slab = job;
    const auto cut = [&](FourierJob::Array& array, bool is_real) {
      array.sizes.front() = last - first;
      array.data = static_cast<T*>(array.data) +
                   (static_cast<ptrdiff_t>(first) * array.strides.front() * (is_real ? 1 : 2));
    };
    cut(slab.input, job.kind == FourierKind::RealToHalf);
    cut(slab.output, job.kind == FourierKind::HalfToReal);
    run_passes<T>(slab, 1);
  });
}

}  // namespace

void transform(const FourierJob& job) {
  if (job.is_double) return transform_as<double>(job);
  transform_as<float>(job);
}

}  // namespace DUCC0_NAMESPACE

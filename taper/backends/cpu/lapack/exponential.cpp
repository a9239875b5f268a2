// The matrix exponential: a Taylor polynomial of the matrix over a power of two, squared as often.

#include <limits>

#include "taper/backends/cpu/lapack/fortran.h"
#include "taper/backends/cpu/lapack/lanes.h"
#include "taper/ops/linalg/factorizations/routines.h"

namespace taper::detail::lapack {
namespace {

/// Up to the norm `reach`, the first term that the polynomial lacks is below the rounding error.
template <class T>
struct Taylor {
  static constexpr bool is_single = std::is_same_v<Real<T>, float>;
  static constexpr int terms = is_single ? 16 : 20;
  static constexpr double reach = is_single ? 2 : 1;
};

/// The matrices that `taylor_polynomial` works in: the first four powers, the sum and a spare one.
constexpr int taylor_matrices = 6;

/// Gives `store` each element of `a` over a power of two, and returns how many squarings undo that.
/// A matrix that is not finite becomes all NaN.
template <class T, class Store>
int scale_down(const Matrix<T>& a, const Store& store) {
  double norm = 0;
  for (int64_t j = 0; j < a.columns; ++j) {
    double total = 0;
    for (int64_t i = 0; i < a.rows; ++i) total += std::abs(a(i, j));
    if (total > norm || std::isnan(total)) norm = total;
  }
  const bool is_finite = std::isfinite(norm);
  const int squarings =
      is_finite && norm > Taylor<T>::reach ? std::ilogb(norm / Taylor<T>::reach) + 1 : 0;
  const double factor =
      is_finite ? std::ldexp(1.0, -squarings) : std::numeric_limits<double>::quiet_NaN();
  for (int64_t j = 0; j < a.columns; ++j) {
    for (int64_t i = 0; i < a.rows; ++i)
      store((j * a.rows) + i, a(i, j) * static_cast<Real<T>>(factor));
  }
  return squarings;
}

/// Paterson and Stockmeyer's scheme: Horner's rule in the fourth power. `memory` starts with the
/// matrix. `multiply(product, a, b)` takes dense matrices. Returns the result and a spare matrix.
template <class T, class Element, class Multiply>
std::array<Element*, 2> taylor_polynomial(Element* memory, int64_t n, const Multiply& multiply) {
  static constexpr auto coefficients = [] {
    std::array<Real<T>, Taylor<T>::terms> all = {};
    double factorial = 1;
    for (int k = 0; k < Taylor<T>::terms; factorial *= ++k)
      all[k] = static_cast<Real<T>>(1 / factorial);
    return all;
  }();
  const int64_t size = n * n;
  const auto power = [&](int k) { return memory + ((k - 1) * size); };
  for (int k = 2; k <= 4; ++k) multiply(power(k), power(k - 1), power(1));
  Element* sum = power(5);
  Element* spare = power(6);
  std::fill_n(sum, size, Element());
  for (int k = Taylor<T>::terms - 4;; k -= 4) {
    for (int64_t e = 0; e < size; ++e) {
      sum[e] += (coefficients[k + 3] * power(3)[e]) + (coefficients[k + 2] * power(2)[e]) +
                (coefficients[k + 1] * power(1)[e]);
    }
    for (int64_t e = 0; e < size; e += n + 1) sum[e] += coefficients[k];
    if (k == 0) return {sum, spare};
    multiply(spare, sum, power(4));
    std::swap(sum, spare);
  }
}

template <class T>
void exponentiate_tiny(const Batch<T>& a, const Batch<T>& results) {
  for_each_group<T>(a, 20 * a.cubic_work(), [&](int64_t group, int64_t n, int64_t /*columns*/) {
    const auto multiply = [n](Lanes<T>* product, const Lanes<T>* left, const Lanes<T>* right) {
      for (int64_t j = 0; j < n; ++j) {
        for (int64_t i = 0; i < n; ++i) {
          Lanes<T> total = {};
          for (int64_t k = 0; k < n; ++k) total += left[(k * n) + i] * right[(j * n) + k];
          product[(j * n) + i] = total;
        }
      }
    };
    std::array<Lanes<T>, taylor_matrices * tiny * tiny> memory;
    std::fill_n(memory.data(), n * n, Lanes<T>());
    const Group<T> source(a, group);
    Lanes<T> squarings = {};
    int most = 0;
    for (int lane = 0; lane < lane_count<T>; ++lane) {
      const int own =
          scale_down(source[lane], [&](int64_t e, T value) { memory[e][lane] = value; });
      squarings[lane] = static_cast<T>(own);
      most = std::max(most, own);
    }
    const auto [result, spare] = taylor_polynomial<T>(memory.data(), n, multiply);
    for (int step = 0; step < most; ++step) {
      multiply(spare, result, result);
      const auto is_needed = squarings > static_cast<T>(step);
      for (int64_t e = 0; e < n * n; ++e) result[e] = is_needed ? spare[e] : result[e];
    }
    const Group<T> target(results, group);
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t i = 0; i < n; ++i) target.store(i, j, result[(j * n) + i]);
    }
  });
}

template <class T>
void exponentiate_by_blas(const Batch<T>& a, const Batch<T>& results) {
  const int64_t n = a.rows.size;
  share_calls(a.count(), 20 * a.cubic_work(), [&](int64_t first, int64_t last) {
    static const Routine<T> gemm("gemm");
    const auto multiply = [n](T* product, const T* left, const T* right) {
      gemm.call('N', 'N', n, n, n, T(1), left, n, right, n, T(0), product, n);
    };
    const Scratch<T> memory(taylor_matrices * n * n);
    for (int64_t i = first; i < last; ++i) {
      const int squarings = scale_down(a[i], [&](int64_t e, T value) { memory.data()[e] = value; });
      auto [result, spare] = taylor_polynomial<T>(memory.data(), n, multiply);
      for (int step = 0; step < squarings; ++step) {
        multiply(spare, result, result);
        std::swap(result, spare);
      }
      results[i].copy({result, n, n});
    }
  });
}

}  // namespace

void matrix_exp(const Results& results, const Tensor& matrices) {
  if (results[0].numel() == 0) return;
  with_element_type(matrices, [&]<class T>(T) {
    // The exponential of the transpose is the transpose, and makes row-major matrices column-major.
    const Batch<T> a = Batch<T>(matrices).transposed();
    const Batch<T> exponentials = Batch<T>(results[0]).transposed();
    if (a.rows.size == 1) {
      for (int64_t i = 0; i < a.count(); ++i) exponentials[i](0) = std::exp(a[i](0));
      return;
    }
    if constexpr (!ComplexNumber<T>) {
      if (is_tiny(a)) return exponentiate_tiny(a, exponentials);
    }
    exponentiate_by_blas(a, exponentials);
  });
}

}  // namespace taper::detail::lapack

#pragma once

#include <array>
#include <functional>

#include "taper/core/tensor/tensor_impl.h"
#include "taper/runtime/library.h"
#include "tests/backends/cuda/support.h"

namespace taper::test {

inline constexpr std::array all_floats = {DType::Float32, DType::Float64, DType::BFloat16,
                                          DType::Float16};

/// The same numbers on the GPU, and in float64 on the CPU.
struct Twins {
  Tensor gpu;
  Tensor exact;

  /// `values` are on the CPU.
  static Twins of(const Tensor& values, DType dtype) {
    const Tensor rounded = values.to(dtype);
    return {on_gpu(rounded), rounded.to(DType::Float64)};
  }

  /// Whole numbers, whose sums of products are exact in any order.
  static Twins whole(const Shape& sizes, DType dtype) { return of(randint(-3, 4, sizes), dtype); }

  Twins viewed(const std::function<Tensor(const Tensor&)>& view) const {
    return {view(gpu), view(exact)};
  }
};

inline detail::RawTensor raw(const Tensor& x) {
  return {detail::address_of(x.impl()), detail::type_of(x)};
}

/// `actual` is on the GPU, and must be what `exact` rounds to.
inline void expect_rounded(const Tensor& actual, const Tensor& exact,
                           std::source_location where = std::source_location::current()) {
  expect_close(actual.to(Device::Cpu), exact.to(actual.dtype()), Tolerance{}, where);
}

}  // namespace taper::test

#pragma once

// Assertions on tensors and errors that the test programs share.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "taper/core/tensor/tensor.h"
#include "taper/ops/dtypes/complex.h"

namespace taper::test {

inline constexpr double inf = INFINITY;
inline constexpr double nan = NAN;

/// Two numbers are close if they differ by at most `absolute + relative * |expected|`.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// Allows for another order of summation and a few units in the last place.
inline Tolerance tolerance_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {.relative = 1e-3, .absolute = 1e-5};
    case DType::BFloat16: return {.relative = 1.6e-2, .absolute = 1e-5};
    case DType::Float32: return {.relative = 1e-5, .absolute = 1e-5};
    case DType::Float64: return {.relative = 1e-9, .absolute = 1e-9};
    default: return {};
  }
}

/// NaN is close to NaN, and an infinity only to itself.
inline bool is_close(double actual, double expected, const Tolerance& tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <=
         tolerance.absolute + (tolerance.relative * std::abs(expected));
}

inline ::testing::ScopedTrace trace_to(const std::source_location& where) {
  return {where.file_name(), static_cast<int>(where.line()), "called from here"};
}

/// Compares the elements, in row-major order, with a list.
inline void expect_values(const Tensor& actual, const std::vector<double>& expected,
                          std::optional<Tolerance> tolerance = {},
                          std::source_location where = std::source_location::current()) {
  const auto trace = trace_to(where);
  ASSERT_TRUE(actual.defined());
  const std::vector<double> values = actual.to_vector<double>();
  ASSERT_EQ(values.size(), expected.size()) << actual;
  const Tolerance allowed = tolerance.value_or(tolerance_of(actual.dtype()));
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_TRUE(is_close(values[i], expected[i], allowed))
        << "element " << i << " is " << values[i] << ", not " << expected[i] << ", in\n"
        << actual;
  }
}

/// Compares sizes, dtypes and elements.
inline void expect_close(const Tensor& actual, const Tensor& expected,
                         std::optional<Tolerance> tolerance = {},
                         std::source_location where = std::source_location::current()) {
  const auto trace = trace_to(where);
  ASSERT_TRUE(actual.defined());
  ASSERT_TRUE(expected.defined());
  ASSERT_EQ(actual.sizes(), expected.sizes());
  ASSERT_EQ(actual.dtype(), expected.dtype());
  if (is_complex(actual.dtype())) {
    const auto pairs = [](const Tensor& z) { return view_as_real(resolve_conj(z.detach())); };
    expect_close(pairs(actual), pairs(expected), tolerance, where);
  } else if (is_floating(actual.dtype())) {
    expect_values(actual, expected.to_vector<double>(), tolerance, where);
  } else {
    // A double does not hold every int64.
    EXPECT_EQ(actual.to_vector<int64_t>(), expected.to_vector<int64_t>());
  }
}

/// Expects `function()` to throw an `E` whose message contains `substring`.
template <class E, class Function>
void expect_error(const Function& function, const std::string& substring,
                  std::source_location where = std::source_location::current()) {
  const auto trace = trace_to(where);
  try {
    function();
    ADD_FAILURE() << "nothing was thrown; expected an error with \"" << substring << '"';
  } catch (const E& error) {
    EXPECT_THAT(error.what(), ::testing::HasSubstr(substring));
  } catch (const std::exception& error) {
    ADD_FAILURE() << "an error of another type was thrown: " << error.what();
  }
}

}  // namespace taper::test

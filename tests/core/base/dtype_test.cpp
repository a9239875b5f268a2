#include "taper/core/base/dtype.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace taper {
namespace {

TEST(DType, promotion_widens_where_neither_type_holds_the_other) {
  EXPECT_EQ(promote_types(DType::UInt8, DType::Int8), DType::Int16);
  EXPECT_EQ(promote_types(DType::BFloat16, DType::Float16), DType::Float32);
  EXPECT_EQ(promote_types(DType::Int64, DType::Float16), DType::Float16);
  EXPECT_EQ(promote_types(DType::Bool, DType::UInt8), DType::UInt8);
}

TEST(DType, promotion_is_symmetric_and_otherwise_takes_the_later_type) {
  for (const DType a : taper::detail::native_dtypes) {
    for (const DType b : taper::detail::native_dtypes) {
      const DType both = promote_types(a, b);
      EXPECT_EQ(both, promote_types(b, a));
      const bool is_either = both == a || both == b;
      EXPECT_TRUE(!is_either || both == std::max(a, b)) << a << " and " << b;
      EXPECT_TRUE(is_either || itemsize(both) == 2 * itemsize(a)) << a << " and " << b;
    }
  }
}

TEST(DType, traits_are_those_of_the_element_types) {
  for (const DType dtype : taper::detail::native_dtypes) {
    const detail::DTypeTraits& traits = detail::dtype_traits(dtype);
    SCOPED_TRACE(traits.name);
    detail::visit_dtype(dtype, [&]<class T>(T) {
      EXPECT_EQ(traits.itemsize, sizeof(T));
      EXPECT_EQ(is_floating(dtype), !std::is_integral_v<T>);
      if constexpr (std::is_arithmetic_v<T>) {
        EXPECT_EQ(traits.digits, std::numeric_limits<T>::digits);
        EXPECT_EQ(traits.is_signed, std::is_signed_v<T>);
        EXPECT_EQ(traits.largest, static_cast<double>(std::numeric_limits<T>::max()));
      } else {
        const auto rounded = [](double value) { return float{T(static_cast<float>(value))}; };
        const double step = std::ldexp(1.0, 1 - traits.digits);
        EXPECT_EQ(rounded(1 + step), 1 + step);
        EXPECT_EQ(rounded(1 + (step / 2)), 1);
        EXPECT_EQ(rounded(traits.largest), traits.largest);
        EXPECT_TRUE(std::isinf(rounded(traits.largest * (1 + (step / 2)))));
      }
    });
  }
}

TEST(DType, results_never_cast_to_a_lower_category) {
  EXPECT_TRUE(can_cast(DType::Float64, DType::Float16));
  EXPECT_TRUE(can_cast(DType::Int64, DType::UInt8));
  EXPECT_FALSE(can_cast(DType::Float16, DType::Int64));
  EXPECT_FALSE(can_cast(DType::Int8, DType::Bool));
}

TEST(NarrowFloat, ties_round_to_even) {
  EXPECT_EQ(float{BFloat16(257.0F)}, 256.0F);
  EXPECT_EQ(float{BFloat16(259.0F)}, 260.0F);
  EXPECT_EQ(float{Float16(2049.0F)}, 2048.0F);
  EXPECT_EQ(float{Float16(2051.0F)}, 2052.0F);
}

TEST(NarrowFloat, special_values_survive) {
  EXPECT_TRUE(std::isnan(float{BFloat16(std::numeric_limits<float>::quiet_NaN())}));
  EXPECT_TRUE(std::isinf(float{Float16(70000.0F)}));
  EXPECT_TRUE(std::signbit(float{BFloat16(-0.0F)}));
}

}  // namespace
}  // namespace taper

#include "taper/core/base/dtype.h"

#include <gtest/gtest.h>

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

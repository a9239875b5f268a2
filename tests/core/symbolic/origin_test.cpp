#include <algorithm>

#include "support.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/view/views.h"

namespace taper::detail {
namespace {

using testing::EndsWith;

class Origins : public testing::Test {
 protected:
  static std::string at(int line) { return "origin_test.cpp:" + std::to_string(line); }
  const GuardOrigin& last() const { return env.guard_origins().back(); }

  ShapeEnv env;
  ScopedValue<ShapeEnv*> scope{ShapeEnv::current(), &env};
  const SymInt s = make_size("s", 2, 6);
  const SymInt t = make_size("t", 2, 9);
};

TEST_F(Origins, a_branch_is_named_by_its_line) {
  if (s < 4) FAIL();
  EXPECT_THAT(to_string(last()), EndsWith(at(__LINE__ - 1)));
  EXPECT_EQ(last().operator_name, "");
}

TEST_F(Origins, a_read_inside_the_standard_library_is_named_by_its_caller) {
  EXPECT_TRUE(same(std::max(s, t), t));
  EXPECT_THAT(to_string(last().location), EndsWith(at(__LINE__ - 1)));
}

TEST_F(Origins, each_part_of_a_condition_has_an_origin) {
  EXPECT_TRUE(((s > 4) & (t > 4)).value());
  EXPECT_EQ(env.guards().size(), 2);
  EXPECT_EQ(env.guard_origins().size(), 2);
}

TEST_F(Origins, the_operator_is_the_one_that_the_user_called) {
  const Tensor x = make_fake(contiguous_type(DType::Float32, {s}));
  chunk(x, 3);
  const int line = __LINE__ - 1;
  ASSERT_FALSE(env.guards().empty());
  for (const GuardOrigin& origin : env.guard_origins()) {
    EXPECT_THAT(to_string(origin), AllOf(testing::StartsWith("chunk at "), EndsWith(at(line))));
  }
  EXPECT_EQ(t.value(), 9);
  EXPECT_EQ(last().operator_name, "");
}

TEST_F(Origins, an_unknown_location_prints_as_nothing) {
  EXPECT_EQ(to_string(SourceLocation()), "");
  EXPECT_EQ(to_string(GuardOrigin{.operator_name = "view"}), "view");
}

}  // namespace
}  // namespace taper::detail

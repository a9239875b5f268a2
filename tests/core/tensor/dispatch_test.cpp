#include <thread>

#include "taper/core/tensor/tensor_impl.h"
#include "taper/taper.h"
#include "tests/support/expect.h"
#include "tests/support/operator_log.h"

namespace taper::test {
namespace {

using detail::Slot;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

TEST(Dispatch, an_override_sees_public_calls_and_lower_slots_see_primitives) {
  const Tensor x = ones({2, 3});
  const OperatorLog above(Slot::Override);
  const OperatorLog below(Slot::Subclass);
  linear(x, x);
  EXPECT_THAT(above.names, ElementsAre("linear"));
  EXPECT_THAT(below.names, Contains("matmul"));
  EXPECT_THAT(below.names, Not(Contains("linear")));
}

TEST(Dispatch, modes_nest_and_belong_to_one_thread) {
  const Tensor x = ones({2});
  const OperatorLog outer(Slot::Override);
  {
    const OperatorLog inner(Slot::Override);
    sin(x);
    std::thread([&] { exp(x); }).join();
    EXPECT_THAT(inner.names, ElementsAre("sin"));
  }
  cos(x);
  EXPECT_THAT(outer.names, ElementsAre("sin", "cos"));
}

TEST(Dispatch, errors_name_the_operator_that_the_user_called) {
  expect_error<IndexError>([] { ones({2, 3}).transpose(0, 2); }, "transpose: dimension 2");
  expect_error<ShapeError>([] { ones({2, 3}) + ones({4}); }, "add: sizes [2, 3] and [4]");
}

TEST(Dispatch, fake_tensors_get_types_and_no_memory) {
  const Tensor huge =
      detail::make_fake(detail::contiguous_type(DType::Float32, {1 << 20, 1 << 20}));
  const Tensor sums = (huge.t() * 2).sum(0);
  EXPECT_EQ(sums.sizes(), Shape{1 << 20});
  expect_error<TraceError>([&] { sums[0].item<float>(); }, "not known");
}

}  // namespace
}  // namespace taper::test

#include <gtest/gtest.h>

#include "taper/autograd/saved_tensor.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/possible_aliases.h"
#include "taper/core/tensor/real_mode.h"
#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::detail {
namespace {

TEST(TraceContext, real_mode_leaves_all_of_a_trace_and_returns_to_it) {
  const SavedValueKeeper keeper = [](const Tensor&) { return std::function<Tensor()>(); };
  const auto f = compile([&](const Tensor& x) {
    const ScopedValue keeping(current_saved_value_keeper(), &keeper);
    const float folded = [] {
      const RealMode real;
      EXPECT_FALSE(is_tracing());
      EXPECT_EQ(ShapeEnv::current(), nullptr);
      EXPECT_EQ(PossibleAliases::current(), nullptr);
      EXPECT_EQ(current_saved_value_keeper(), nullptr);
      return sum(ones({3}) + 0 * rand({3})).item<float>();
    }();
    return x * folded * item(x[1]);
  });
  const uint64_t draws = rng_state().draws;
  test::expect_values(f(tensor({1.0F, 2.0F})), {6, 12});
  EXPECT_EQ(rng_state().draws, draws);
}

}  // namespace
}  // namespace taper::detail

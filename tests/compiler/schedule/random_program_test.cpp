#include <random>

#include "taper/ops/ops.h"
#include "tests/compiler/schedule/plan_trial.h"
#include "tests/support/expect.h"

namespace taper::detail::schedule {
namespace {

constexpr int64_t side = 4;

/// Runs the program that a seed stands for. Every value is a square matrix of integers.
class RandomProgram {
 public:
  RandomProgram(unsigned seed, Tensors arguments) : random_(seed), values_(std::move(arguments)) {}

  Tensors run() {
    for (int64_t steps = 3 + pick(14); steps > 0; --steps) {
      const Tensor a = any_value();
      const Tensor b = any_value();
      if (pick(3) == 0) {
        update(a, b);
      } else {
        values_.push_back(compute(a, b));
      }
    }
    Tensors results;
    for (int64_t count = pick(3); count > 0; --count) results.push_back(any_value());
    return results;
  }

 private:
  int64_t pick(int64_t count) { return static_cast<int64_t>(random_() % count); }
  Tensor any_value() { return values_[pick(std::ssize(values_))]; }

  Tensor compute(const Tensor& a, const Tensor& b) {
    const int64_t dim = pick(2);
    const int64_t line = pick(side);
    switch (pick(12)) {
      case 0: return a + b;
      case 1: return a * b % 101;
      case 2: return t(a);
      case 3: return clone(a);
      case 4: return a - sum(b, dim, KeepDim::Yes);
      case 5: return a + amax(b, dim);
      case 6: return matmul(a, b);
      case 7: return cumsum(a, dim);
      case 8: return cat({slice(a, dim, line), slice(b, dim, 0, line)}, dim);
      case 9: return select_scatter(a, select(b, 0, line), dim, side - 1 - line);
      case 10: return reshape(t(reshape(a, {2, 8})), {side, side});
      default: return index_select(a, dim, select(b, 0, line) % side);
    }
  }

  void update(const Tensor& a, const Tensor& b) {
    const int64_t dim = pick(2);
    const int64_t line = pick(side);
    switch (pick(6)) {
      case 0: add_(a, 3); break;
      case 1: copy_(a, clone(b)); break;
      case 2: sub_(a, b * 2); break;
      case 3: copy_(select(a, dim, line), select(b, 0, side - 1 - line) + 1); break;
      case 4: mul_(slice(select(a, dim, line), 0, 1, 3), 5); break;
      default: index_add_(a, dim, select(b, 0, line) % side, clone(b));
    }
  }

  std::mt19937 random_;
  Tensors values_;
};

TEST(RandomPrograms, plans_compute_what_eager_mode_does) {
  const Tensors arguments = {randint(100, {side, side}), t(randint(100, {side, side})),
                             slice(randint(100, {side, 2 * side}), 1, 1, {}, 2)};
  for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto program = [&](const Tensors& in) { return RandomProgram(seed, in).run(); };
    check_interpreted(program, arguments);
    checked_batched_plan(program, arguments);
  }
}

}  // namespace
}  // namespace taper::detail::schedule

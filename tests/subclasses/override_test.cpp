// Function overrides.

#include "tests/subclasses/support.h"

namespace taper::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Logged final : public FunctionOverride {
 public:
  explicit Logged(std::vector<std::string>& log) : log_(log) {}
  std::string name() const override { return "Logged"; }
  Tensors intercept(const OperatorCall& call) const override {
    log_.emplace_back(call.name());
    return call.run();
  }

 private:
  std::vector<std::string>& log_;
};

/// Adds to every sine.
class Shifted final : public FunctionOverride {
 public:
  explicit Shifted(int shift) : shift_(shift) {}
  std::string name() const override { return "Shifted" + std::to_string(shift_); }
  bool equals(const Subclass& other) const override {
    return shift_ == static_cast<const Shifted&>(other).shift_;
  }
  Tensors intercept(const OperatorCall& call) const override {
    return call.name() == "sin" ? Tensors{call.run()[0] + shift_} : call.run();
  }

 private:
  int shift_;
};

Tensor shifted(const Tensor& x, int shift) {
  return with_override(x, std::make_shared<Shifted>(shift));
}

struct Tripling : Function {
  Tensors forward(ForwardContext& /*context*/, const Tensors& x) override { return x; }
  Tensors backward(const BackwardContext& /*context*/, const Tensors& g) const override {
    return {g[0] * 3};
  }
};

TEST(Override, A2_a_functions_view_passes_through_the_override) {
  for (const bool requires_grad : {false, true}) {
    std::vector<std::string> log;
    const Tensor leaf = ones({2}).requires_grad_(requires_grad);
    const Tensor x = with_override(leaf, std::make_shared<Logged>(log));
    const Tensor y = Function::apply(Tripling(), {x})[0];
    EXPECT_THAT(log, ElementsAre("view_as"));
    EXPECT_NE(subclass_of<Logged>(y), nullptr);
    EXPECT_TRUE(y.is_alias_of(x) && !y.is_same(x));
    if (requires_grad) expect_values(grad(y.sum(), leaf), {3, 3});
  }
}

TEST(Override, sees_only_the_users_calls) {
  std::vector<std::string> log;
  const Tensor leaf = ones({2, 2}).requires_grad_();
  const Tensor x = with_override(leaf, std::make_shared<Logged>(log));
  linear(x, x).sum().backward();
  EXPECT_THAT(log, ElementsAre("linear", "sum"));
  EXPECT_EQ(override_of(leaf.grad()), nullptr);
}

TEST(Override, is_given_only_to_new_results) {
  const Tensor plain = zeros({2});
  const Tensor x = shifted(ones({2}), 1);
  EXPECT_TRUE(plain.add_(x).is_same(plain));
  EXPECT_EQ(override_of(plain), nullptr);
  EXPECT_EQ(override_of(with_override(x, nullptr)), nullptr);
  EXPECT_EQ(to_string(x + plain), "Shifted1(tensor([2., 2.]))");

  std::vector<std::string> log;
  expect_error<ValueError>([&] { x + with_override(plain, std::make_shared<Logged>(log)); },
                           "Shifted1 and Logged are unrelated subclasses");
}

TEST(Override, is_traced_guarded_and_restored) {
  const auto f = compile([](const Tensor& x) { return x.sin(); });
  const Tensor leaf = zeros({2}).requires_grad_();
  expect_values(f(shifted(leaf, 1)), {1, 1});
  const Tensor y = f(shifted(leaf, 1));
  EXPECT_EQ(f.compile_count(), 1);
  EXPECT_NE(subclass_of<Shifted>(y), nullptr);
  expect_values(grad(y.sum(), leaf), {1, 1});

  expect_values(f(shifted(leaf, 2)), {2, 2});
  EXPECT_THAT(f.recompile_reasons(), ElementsAre(HasSubstr("is Shifted2, but was Shifted1")));
  expect_values(f(leaf * 1), {0, 0});

  const Tensor captured = shifted(zeros({2}), 5);
  expect_values(compile([&] { return captured.sin(); })(), {5, 5});
}

TEST(Override, does_not_see_the_compiled_functions_that_it_calls) {
  class Compiling final : public FunctionOverride {
    std::string name() const override { return "Compiling"; }
    Tensors intercept(const OperatorCall& call) const override {
      return {compile([](const Tensor& x) { return x.sin(); })(call.tensors()[0]) + 1};
    }
  };
  expect_values(with_override(zeros({2}), std::make_shared<Compiling>()).sin(), {1, 1});
}

TEST(Override, may_lie_on_a_wrapper) {
  const auto f = [](const Tensor& x) { return x.sin(); };
  const Tensor x = shifted(filled_pair(0, 0), 4);
  for (const Tensor& y : {f(x), compile(f)(x)}) {
    expect_pair(y, 4, 4);
    EXPECT_NE(subclass_of<Shifted>(y), nullptr);
  }
}

}  // namespace
}  // namespace taper::test

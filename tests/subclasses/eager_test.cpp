// Wrappers in eager mode, and their errors.

#include "tests/subclasses/support.h"

namespace taper::test {
namespace {

using ::testing::ElementsAre;

TEST(Wrapper, composites_and_gradients_come_from_the_primitives) {
  const Tensor a = randn({2, 3});
  const Tensor b = randn({2, 3});
  const Tensor weight = randn({4, 3}).requires_grad_();
  const auto f = [&](const Tensor& x) { return softmax(linear(x, weight), 1).square().sum(); };
  const Tensor x = pair(a, b).requires_grad_();
  expect_pair(f(x), f(a), f(b));

  a.requires_grad_();
  b.requires_grad_();
  const Tensors gradients = grad({f(x)}, {x, weight});
  expect_pair(gradients[0], grad(f(a), a), grad(f(b), b));
  expect_pair(gradients[1], grad(f(a), weight), grad(f(b), weight));
  EXPECT_FALSE(first(x).requires_grad());
}

TEST(Wrapper, views_share_elements_and_history) {
  const Tensor leaf = filled_pair(1, 2, {2, 2}).requires_grad_();
  const Tensor x = leaf * 1;
  const Tensor row = x[1];
  EXPECT_TRUE(row.is_alias_of(x));
  row.mul_(row.detach() + 2);
  expect_pair(x.view({4}), tensor({1.0, 1.0, 3.0, 3.0}), tensor({2.0, 2.0, 8.0, 8.0}));
  x.sum().backward();
  expect_pair(leaf.grad().view({4}), tensor({1.0, 1.0, 3.0, 3.0}), tensor({1.0, 1.0, 4.0, 4.0}));
}

TEST(Wrapper, a_write_to_an_inner_tensor_spoils_a_saved_wrapper) {
  const Tensor x = filled_pair(1, 2).requires_grad_();
  const Tensor y = x.exp();
  first(y).zero_();
  expect_error<AutogradError>([&] { y.sum().backward(); }, "modified by an in-place operation");
}

TEST(Wrapper, a_plain_gradient_may_be_followed_by_a_wrapped_one) {
  const Tensor w = ones({3}).requires_grad_();
  (w * 5).sum().backward();
  (w * filled_pair(1, 2)).sum().backward();
  expect_pair(w.grad(), 6, 7);
}

TEST(Wrapper, prints_its_inner_tensors_by_name) {
  EXPECT_EQ(to_string(filled_pair(1, 2, {1})), "Pair(a=tensor([1.]), b=tensor([2.]))");
}

TEST(Wrapper, has_no_values_or_memory_unless_it_says_so) {
  const Tensor x = filled_pair(1, 2, {1});
  expect_error<ValueError>([&] { x.item<float>(); }, "Pair has no plain values");
  expect_error<ValueError>([&] { ones({1}).add_(x); }, "add_: Pair has no plain values");
  expect_error<ValueError>([&] { x.data_ptr(); }, "Pair has no memory of its own");
  expect_error<ValueError>([] { inner_tensors(ones({1})); }, "is not a wrapper");
}

TEST(Wrapper, wrap_checks_its_arguments) {
  const auto subclass = std::make_shared<Pair>();
  const Tensor x = ones({2});
  expect_error<ValueError>([&] { wrap(nullptr, {x}, x); }, "the subclass is null");
  expect_error<ValueError>([&] { wrap(subclass, {x}, x); }, "names 2 inner tensors");
  expect_error<ValueError>([&] { wrap(subclass, {x, {}}, x); }, "b of Pair is undefined");
  expect_error<ShapeError>([&] { wrap(subclass, {x, x}, {DType::Float32, {2}, {1, 1}}); },
                           "cannot have strides");
  const Tensor offsets = tensor({0, 2});
  expect_error<ValueError>(
      [&] { wrap(subclass, {x, x}, {DType::Float32, {ragged_size(offsets)}}); }, "belongs to none");
  expect_error<ShapeError>([&] { pair(x, ones({1})).copy_(ones({2})); }, "cannot be written");
}

/// Handles what `handler` does.
class Scripted final : public Single {
 public:
  using Handler = std::function<std::optional<Tensors>(const OperatorCall&)>;
  explicit Scripted(Handler handler) : handler_(std::move(handler)) {}
  std::string name() const override { return "Scripted"; }
  std::optional<Tensors> dispatch(const OperatorCall& call) const override {
    return handler_(call);
  }

  static Tensor make(Handler handler) {
    return wrap(std::make_shared<Scripted>(std::move(handler)), {ones({2})}, ones({2}));
  }

 private:
  Handler handler_;
};

TEST(Wrapper, an_unhandled_operator_is_named_with_the_type) {
  const Tensor x = Scripted::make([](const OperatorCall&) { return std::nullopt; });
  expect_error<ValueError>([&] { x.sin(); }, "Scripted does not handle aten::sin");
  expect_error<ValueError>([&] { x.zero_(); }, "zero_: Scripted does not handle prims::write_");
  expect_error<ValueError>([&] { compile(doubled)(x); }, "Scripted does not handle aten::mul");
}

TEST(Wrapper, unrelated_subclasses_are_named_with_the_operator) {
  const Tensor x = filled_pair(1, 2);
  const Tensor y = tagged(ones({3}), 1);
  const std::string text =
      "Pair and Tagged1 are unrelated subclasses, and neither accepts the other in aten::add";
  const auto f = [](const Tensor& a, const Tensor& b) { return a + b; };
  expect_error<ValueError>([&] { f(x, y); }, text);
  expect_error<ValueError>([&] { compile(f)(x, y); }, text);
}

TEST(Wrapper, a_faulty_handler_gets_an_error) {
  const auto sine_by = [](const Scripted::Handler& handler) {
    return [handler] { Scripted::make(handler).sin(); };
  };
  expect_error<ValueError>(sine_by([](const OperatorCall& call) { return call.run(); }),
                           "without unwrapping");
  expect_error<ValueError>(sine_by([](const OperatorCall&) { return Tensors(); }),
                           "Scripted returned 0 results for aten::sin");
  expect_error<ValueError>(sine_by([](const OperatorCall&) { return Tensors(1); }), "undefined");
  expect_error<ValueError>(sine_by([](const OperatorCall&) { return Tensors{ones({5})}; }),
                           "returned float32[5] for aten::sin, which gives float32[2]");
  expect_error<ValueError>(
      sine_by([](const OperatorCall& call) { return Tensors{call.get<Tensor>("other")}; }),
      "no parameter \"other\"");
}

TEST(Wrapper, transforms_that_need_plain_tensors_say_so) {
  const Tensor x = filled_pair(1, 2);
  const auto f = [](const Tensors& in) { return Tensors{in[0] * 2}; };
  expect_error<TraceError>([&] { functionalize(f)({x}); }, "Pair is a wrapper subclass");
  expect_error<TraceError>([&] { fx::trace([&](const Tensor& y) { return x + y; }, {ones({3})}); },
                           "Pair is a wrapper subclass");
  expect_pair(fx::trace(f, {x})({x})[0], 2, 4);
  const auto branch = compile([](const Tensor& flag, const Tensor& y) {
    return cond(flag, [&] { return y * 2; }, [&] { return y * 3; });
  });
  expect_error<TraceError>([&] { branch(ones({}), x); }, "leaves cond or while_loop");
}

TEST(Wrapper, growing_it_leaves_a_larger_inner_storage_whole) {
  const Tensor whole = arange(1000, DType::Float32);
  const Tensor x =
      wrap(std::make_shared<Tagged>(1), {narrow(whole, 0, 0, 2)}, OuterType{DType::Float32, {2}});
  resize_(x, {3});
  expect_values(first(x), {0, 1, 2});
  expect_close(whole, arange(1000, DType::Float32));
}

TEST(Modes, a_function_mode_sees_the_users_calls_and_may_change_them) {
  std::vector<std::string> seen;
  const Tensor x = ones({2, 2});
  const FunctionMode outer([&](const OperatorCall& call) {
    seen.emplace_back(call.name());
    return call.run();
  });
  const FunctionMode inner([](const OperatorCall& call) {
    return call.name() == "add" ? call.with("alpha", 10).run() : call.run();
  });
  expect_values(linear(x, x) + x, {12, 12, 12, 12});
  EXPECT_THAT(seen, ElementsAre("linear", "add"));
}

TEST(Modes, a_dispatch_mode_sees_primitives_and_the_backward_pass) {
  std::vector<std::string> pointwise;
  const Tensor x = filled_pair(1, 2).requires_grad_();
  const auto f = compile([](const Tensor& y) { return y.sin(); });
  const Tensor tangent = ones({3});
  const DispatchMode mode([&](const OperatorCall& call) {
    if (call.is_pointwise()) pointwise.emplace_back(call.name());
    return call.run();
  });
  grad(f(x), x, {.grad_outputs = {tangent}});
  EXPECT_THAT(pointwise, ElementsAre("sin", "cos", "mul"));
}

TEST(Modes, inside_a_compiled_function_a_mode_shapes_the_program) {
  const auto f = compile([](const Tensor& x) {
    const DispatchMode mode([](const OperatorCall& call) {
      return call.name() == "sin" ? Tensors{cos(call.tensors()[0])} : call.run();
    });
    return x.sin();
  });
  for (int i = 0; i < 2; ++i) expect_values(f(zeros({2})), {1, 1});
  EXPECT_EQ(f.compile_count(), 1);
  expect_error<ValueError>([] { const FunctionMode mode({}); }, "needs a handler");
  const FunctionMode silent([](const OperatorCall&) { return Tensors(); });
  expect_error<ValueError>([] { ones({1}); }, "a mode returned 0 results");
}

}  // namespace
}  // namespace taper::test

#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::nn {
namespace {

using test::expect_error;
using test::expect_values;

struct Scale : Layer {
  explicit Scale(double initial) : factor(register_parameter("factor", scalar_tensor(initial))) {}

  Tensor operator()(const Tensor& x) const override { return x * factor; }

  Attribute factor;
};

template <class M>
auto compile_call(const M& module) {
  return compile([&](const Tensor& x) { return module(x); });
}

TEST(CompiledModule, A6_a_buffer_counts_the_calls) {
  struct Counter : Module {
    Attribute count = set("count", Buffer(zeros({}, DType::Int64)));
    Tensor operator()(const Tensor& x) const { return x * count->add_(1); }
  };
  const Counter counter;
  const auto f = compile_call(counter);
  expect_values(f(ones({1})), {1});
  expect_values(f(ones({1})), {2});
  expect_values(counter.count, {2});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(CompiledModule, switching_modes_back_and_forth_reuses_two_programs) {
  const Sequential model(Scale(2), Dropout(1));
  const auto f = compile_call(model);
  for (int round = 0; round < 3; ++round) {
    model.train();
    expect_values(f(ones({2})), {0, 0});
    model.eval();
    expect_values(f(ones({2})), {2, 2});
  }
  EXPECT_EQ(f.compile_count(), 2);
}

TEST(CompiledModule, loaded_values_are_seen_without_recompiling) {
  const Scale model(2);
  const auto f = compile_call(model);
  expect_values(f(ones({1})), {2});
  model.load_state_dict(Scale(3).state_dict());
  expect_values(f(ones({1})), {3});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(CompiledModule, a_replaced_parameter_is_seen_and_gets_the_gradient) {
  const Scale model(2);
  const Tensor original = model.factor;
  const auto f = compile_call(model);
  expect_values(f(ones({1})), {2});

  model.factor = Parameter(scalar_tensor(5.0));
  const Tensor y = f(ones({1}));
  expect_values(y, {5});
  y.backward();
  expect_values(model.factor->grad(), {1});
  EXPECT_FALSE(original.grad().defined());

  model.factor = original;
  expect_values(f(ones({1})), {2});
  EXPECT_EQ(f.compile_count(), 2);
}

TEST(CompiledModule, a_bias_that_appears_later_is_seen) {
  const Linear model(1, 1, {.bias = false});
  const auto f = compile_call(model);
  expect_values(f(zeros({1})), {0});
  model.bias = Parameter(ones({1}));
  expect_values(f(zeros({1})), {1});
}

TEST(CompiledModule, a_replaced_or_appended_child_is_seen) {
  Sequential model(Scale(2));
  const auto f = compile_call(model);
  expect_values(f(ones({1})), {2});
  model[0] = Scale(3);
  expect_values(f(ones({1})), {3});
  model.append(Scale(5));
  expect_values(f(ones({1})), {15});
}

TEST(CompiledModule, a_traced_list_of_parameters_follows_the_tree) {
  Module model;
  const Child<Scale> child = model.register_module("child", Scale(2));
  const auto total = compile([&] { return stack(model.parameters()).sum(); });
  expect_values(total(), {2});
  child->register_parameter("extra", scalar_tensor(5.0));
  expect_values(total(), {7});
}

TEST(CompiledModule, a_conversion_is_seen) {
  const Scale model(2);
  const auto f = compile([&] { return *model.factor * 2; });
  EXPECT_EQ(f().dtype(), DType::Float32);
  model.to(DType::Float64);
  test::expect_close(f(), scalar_tensor(4.0, DType::Float64));
}

TEST(CompiledModule, guards_outlive_the_module_that_they_watch) {
  const auto f = compile([](const Tensor& x) { return Dropout(1)(x); });
  expect_values(f(ones({1})), {0});
  expect_values(f(ones({1})), {0});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(CompiledModule, changing_it_inside_a_trace_throws_and_leaves_no_mark) {
  Sequential model;
  const Child<Scale> scale = model.append(Scale(2));
  const auto other = std::make_shared<Scale>(3);
  expect_error<TraceError>(compile([&] { model.eval(); }), "training and evaluation");
  expect_error<TraceError>(compile([&] { model.to(DType::Float64); }), "converting");
  expect_error<TraceError>(compile([&] { scale->factor = ones({}); }), "copy_");
  expect_error<TraceError>(compile([&] { scale = other; }), R"(submodule "0")");
  expect_error<TraceError>(compile([&] { model.append(other); }), R"(adding "1")");
  EXPECT_TRUE(model.is_training());
  expect_values(model(ones({1})), {2});
}

}  // namespace
}  // namespace taper::nn

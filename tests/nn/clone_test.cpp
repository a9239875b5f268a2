#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::nn {
namespace {

using test::expect_close;
using test::expect_error;
using test::expect_values;

struct TiedPair : Module {
  Child<Linear> first = register_module("first", Linear(2, 2));
  Child<Linear> second = register_module("second", Linear(2, 2));
  Child<Linear> again = register_module("again", first.shared());
  Attribute gain = register_parameter("gain", ones({2}), RequiresGrad::No);
  Attribute calls = register_buffer("calls", zeros({}), Persistent::No);
  /// A handle into a child, and one inside a function.
  Attribute inner = second->bias;
  std::function<Tensor()> read_gain = [gain = gain] { return *gain; };

  TiedPair() { second->weight = first->weight; }

  Tensor operator()(const Tensor& x) const {
    calls->add_(1);
    return (again(second(x)) * read_gain()) + inner;
  }
};

TEST(Clone, computes_the_same_with_tensors_of_its_own) {
  const TiedPair model;
  const TiedPair copy = clone(model);
  const Tensor before = model(ones({2}));
  expect_values(copy.calls, {0});
  copy(ones({2})).sum().backward();
  EXPECT_TRUE(copy.first->weight->grad().defined());
  for (const Tensor& x : model.parameters()) {
    EXPECT_FALSE(x.grad().defined());
    x.detach().zero_();
  }
  expect_close(copy(ones({2})), before);
}

TEST(Clone, keeps_ties_roles_and_modes) {
  const TiedPair model;
  model.second->eval();
  const TiedPair copy = clone(model);
  EXPECT_TRUE(copy.first->weight->is_same(copy.second->weight));
  EXPECT_EQ(&*copy.first, &*copy.again);
  EXPECT_FALSE(copy.gain->requires_grad());
  EXPECT_FALSE(copy.state_dict().contains("calls"));
  EXPECT_TRUE(copy.is_training());
  EXPECT_FALSE(copy.second->is_training());
  copy.eval();
  EXPECT_TRUE(model.first->is_training());
}

TEST(Clone, is_followed_by_compiled_code_and_traced_under_its_own_names) {
  Module outer;
  const auto model = outer.register_module("model", Sequential(Linear(2, 2), ReLU()));
  const Sequential copy = clone(*model);
  const auto f = compile([&](const Tensor& x) { return copy(x); });
  const Tensor before = f(ones({2}));
  (*model)[1] = Tanh();
  expect_close(f(ones({2})), before);
  EXPECT_EQ(f.compile_count(), 1);
  copy[1] = Threshold(100, 7);
  expect_values(f(ones({2})), {7, 7});
  const fx::Graph graph = fx::trace([&](const Tensor& x) { return copy(x); }, {ones({2})});
  EXPECT_EQ(graph.attributes().at(0).name(), "0.weight");
}

TEST(Clone, takes_graph_modules_and_lazy_layers) {
  const Linear layer(2, 1);
  const GraphModule module(fx::trace([&](const Tensor& x) { return layer(x); }, {ones({2})}));
  const GraphModule copy = clone(module);
  for (const Tensor& x : copy.parameters()) init::ones_(x);
  expect_values(copy({ones({2})})[0], {3});
  expect_close(module({ones({2})})[0], layer(ones({2})));

  const LazyLinear lazy(3);
  clone(lazy)(ones({5}));
  EXPECT_TRUE(is_uninitialized(lazy.weight));
}

TEST(Clone, refuses_what_it_cannot_copy_whole) {
  struct Unique : Module {
    std::unique_ptr<int> state;
  };
  Module with_unique;
  with_unique.register_module("part", Unique());
  expect_error<ValueError>([&] { clone(with_unique); }, "cannot clone the submodule \"part\"");
  Module with_base;
  with_base.register_module("part", std::shared_ptr<Module>(std::make_shared<Linear>(1, 1)));
  expect_error<ValueError>([&] { clone(with_base); }, "registered as that type");
  const Linear layer(1, 1);
  expect_error<ValueError>([&] { clone<Module>(layer); }, "would lose part of it");
  expect_error<TraceError>(compile([&] { clone(layer); }), "cloning a module");
}

TEST(Module, a_plain_copy_shares_the_parts) {
  const Linear layer(2, 2);
  const Sequential twice(layer, layer);
  EXPECT_EQ(twice.parameters().size(), 2);
  layer.bias = zeros({2});
  EXPECT_TRUE(twice.attribute("1.bias")->is_same(layer.bias));
}

}  // namespace
}  // namespace taper::nn

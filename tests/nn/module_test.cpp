#include "taper/nn/module.h"

#include "taper/nn/containers.h"
#include "taper/nn/layers.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::nn {
namespace {

using test::expect_error;
using test::expect_values;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

template <class Pairs>
std::vector<std::string> names_of(const Pairs& pairs) {
  std::vector<std::string> names;
  names.reserve(pairs.size());
  for (const auto& [name, value] : pairs) names.push_back(name);
  return names;
}

struct TiedModel : Module {
  TiedModel() { head->weight = embed->weight; }

  Child<Embedding> embed = register_module("embed", Embedding(3, 2));
  Child<Sequential> body = register_module("body", Sequential(Lambda(relu), Linear(2, 2)));
  Child<Linear> head = register_module("head", Linear(2, 3, {.bias = false}));
  Attribute gain = register_parameter("gain", ones({2}));

  Tensor operator()(const Tensor& tokens) const { return head(body(embed(tokens)) * gain); }
};

TEST(Module, lists_its_own_parameters_first_and_a_tied_one_once) {
  const TiedModel model;
  EXPECT_THAT(names_of(model.named_parameters()),
              ElementsAre("gain", "embed.weight", "body.1.weight", "body.1.bias"));
  EXPECT_THAT(names_of(model.named_children()), ElementsAre("embed", "body", "head"));
  EXPECT_TRUE(model.parameters()[1].is_same(model.head->weight));
}

TEST(Module, state_dict_has_every_name_of_a_tied_weight_and_shares_memory) {
  const TiedModel model;
  const StateDict state = model.state_dict();
  EXPECT_THAT(names_of(state),
              ElementsAre("body.1.bias", "body.1.weight", "embed.weight", "gain", "head.weight"));
  EXPECT_TRUE(state.at("gain").is_alias_of(model.gain));
  EXPECT_FALSE(state.at("gain").requires_grad());
}

TEST(Module, loading_copies_values_and_keeps_identity) {
  const TiedModel source;
  const TiedModel model;
  const Tensor weight = model.embed->weight;
  model.load_state_dict(source.state_dict());
  test::expect_close(model(tensor({0, 2})), source(tensor({0, 2})));
  EXPECT_TRUE(weight.is_same(model.head->weight));
  EXPECT_FALSE(weight.is_alias_of(source.embed->weight));
}

TEST(Module, a_refused_load_names_each_difference_and_changes_nothing) {
  Module module;
  const Attribute a = module.register_parameter("a", ones({2}));
  module.register_parameter("b", ones({2}));
  module.register_buffer("c", ones({2}));
  module.register_buffer("d", ones({2}, DType::Int64));
  const StateDict state = {
      {"a", zeros({2})}, {"b", zeros({1})}, {"d", zeros({2})}, {"e", zeros({2})}};
  expect_error<ValueError>([&] { module.load_state_dict(state); },
                           R"("b" has sizes [1] instead of [2]; "c" is missing; )"
                           R"("d" is float32, which int64 cannot hold; "e" is unexpected)");
  expect_values(a, {1, 1});
}

TEST(Module, finds_and_replaces_parts_by_path) {
  const TiedModel model;
  model.attribute("body.1.bias") = Parameter(full({2}, 7.0));
  expect_values(model.child<Linear>("body.1")->bias, {7, 7});
  expect_error<ValueError>([&] { model.attribute("body.1.bais"); }, "[weight, bias]");
  expect_error<ValueError>([&] { model.attribute("body.2.bias"); }, R"(no submodule "body.2")");

  model.child("head") = Dropout();
  expect_error<ValueError>([&] { model(tensor({0})); }, "Dropout, but is used as a");
}

TEST(Module, refuses_bad_names_and_parts) {
  Module module;
  const Attribute weight = module.register_parameter("weight", ones({1}));
  expect_error<ValueError>([&] { module.register_buffer("weight", ones({1})); }, "already has");
  expect_error<ValueError>([&] { module.register_module("weight", Module()); }, "already has");
  expect_error<ValueError>([&] { module.register_buffer("a.b", ones({1})); }, "has no dot");
  expect_error<ValueError>([&] { module.register_module("a", std::shared_ptr<Module>()); }, "null");
  expect_error<DTypeError>([&] { module.register_parameter("a", arange(2)); }, "int64");
  expect_error<AutogradError>([&] { weight = *weight * 2; }, "detach");
  expect_error<ValueError>([&] { weight = Buffer(ones({1})); }, "cannot become a buffer");
  EXPECT_THAT(names_of(module.state_dict()), ElementsAre("weight"));
  EXPECT_THAT(module.named_children(), IsEmpty());
}

TEST(Module, may_share_a_child_but_not_contain_itself) {
  const auto module = std::make_shared<Module>();
  const Child<Linear> first = module->register_module("first", Linear(1, 1));
  const Child<Module> second = module->register_module("second", first.shared());
  EXPECT_EQ(module->parameters().size(), 2);
  EXPECT_EQ(module->state_dict().size(), 4);

  second = module;
  expect_error<ValueError>([&] { module->parameters(); }, R"("second" contains itself)");
  second = first;
}

TEST(Module, train_and_eval_reach_every_descendant) {
  const TiedModel model;
  EXPECT_TRUE((*model.body)[1]->is_training());
  model.eval();
  EXPECT_FALSE(model.is_training());
  EXPECT_FALSE((*model.body)[1]->is_training());
  model.train();
  EXPECT_TRUE((*model.body)[1]->is_training());
}

TEST(Module, conversion_keeps_identity_ties_and_gradients) {
  const TiedModel model;
  const Tensor weight = model.embed->weight;
  model(tensor({0, 1})).sum().backward();
  const Tensor grad = weight.grad();

  model.to(DType::Float64);
  EXPECT_TRUE(weight.is_same(model.head->weight));
  EXPECT_TRUE(weight.requires_grad());
  test::expect_close(weight.grad(), grad.to(DType::Float64));
  EXPECT_EQ(model(tensor({0})).dtype(), DType::Float64);
  expect_error<DTypeError>([&] { model.to(DType::Int32); }, "floating");

  model.zero_grad();
  EXPECT_FALSE(weight.grad().defined());
}

TEST(Module, a_parameter_may_be_made_on_the_first_call) {
  struct Lazy : Layer {
    Attribute scale = register_parameter("scale", {});
    Tensor operator()(const Tensor& x) const override {
      if (!scale->defined()) scale = Parameter(full({x.size(-1)}, 2.0));
      return x * scale;
    }
  };
  const Lazy lazy;
  EXPECT_THAT(lazy.parameters(), IsEmpty());
  expect_values(lazy(ones({3})), {2, 2, 2});
  EXPECT_EQ(lazy.parameters().size(), 1);
}

TEST(ModuleList, names_its_items_by_position) {
  ModuleList<Linear> list;
  list.append(Linear(1, 2));
  list.append(std::make_shared<Linear>(2, 3));
  EXPECT_EQ(list.size(), 2);
  EXPECT_EQ(list[1]->weight->sizes(), Shape({3, 2}));
  EXPECT_THAT(names_of(list.state_dict()), ElementsAre("0.bias", "0.weight", "1.bias", "1.weight"));
  expect_error<ValueError>([&] { list[2]; }, R"(no submodule "2")");
}

TEST(Buffer, A4_assigning_one_registers_it) {
  Module module;
  const Tensor values = ones({2});
  const Attribute assigned = module.set("assigned", Buffer(values));
  const Attribute registered = module.register_buffer("registered", values);
  const Attribute count = module.set("count", Buffer(zeros({}, DType::Int64)));
  EXPECT_TRUE(assigned->is_alias_of(values));
  EXPECT_THAT(names_of(module.named_buffers()), ElementsAre("assigned", "count"));
  EXPECT_THAT(names_of(module.state_dict()), ElementsAre("assigned", "count", "registered"));
  EXPECT_THAT(module.parameters(), IsEmpty());

  module.to(DType::Float64);
  EXPECT_EQ(assigned->dtype(), DType::Float64);
  EXPECT_TRUE(assigned->is_same(registered));
  EXPECT_EQ(count->dtype(), DType::Int64);
  EXPECT_EQ(values.dtype(), DType::Float32);
}

TEST(Buffer, A4_a_plain_tensor_under_a_new_name_registers_nothing) {
  Module module;
  module.set("plain", ones({1}).requires_grad_());
  EXPECT_THAT(module.parameters(), IsEmpty());
  EXPECT_THAT(module.buffers(), IsEmpty());
  EXPECT_THAT(module.state_dict(), IsEmpty());
  expect_values(module.attribute("plain"), {1});
}

TEST(Buffer, A5_only_persistent_ones_are_state) {
  Module module;
  const Attribute a = module.set("a", Buffer(ones({1})));
  const Attribute b = module.set("b", Buffer(ones({1}), Persistent::No));
  EXPECT_THAT(names_of(module.named_buffers()), ElementsAre("a", "b"));
  EXPECT_THAT(names_of(module.state_dict()), ElementsAre("a"));
  expect_error<ValueError>([&] { module.load_state_dict({{"a", ones({1})}, {"b", ones({1})}}); },
                           R"("b" is unexpected)");

  a = zeros({1});
  module.set("b", zeros({1}));
  EXPECT_THAT(names_of(module.state_dict()), ElementsAre("a"));
  EXPECT_EQ(module.buffers().size(), 2);

  a = Buffer(ones({1}), Persistent::No);
  module.set("b", Buffer(ones({1})));
  EXPECT_THAT(names_of(module.state_dict()), ElementsAre("b"));
}

}  // namespace
}  // namespace taper::nn

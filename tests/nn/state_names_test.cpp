// How `load_state_dict` finds a module's tensors in a checkpoint.

#include "taper/nn/module.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::nn {
namespace {

using test::expect_error;
using test::expect_values;

class SavedNames : public ::testing::Test {
 protected:
  static StateDict under(const std::string& prefix, double value) {
    return {{prefix + "gain", full({1}, value)}, {prefix + "fc.weight", full({1}, value + 1)}};
  }

  static StateDict joined(StateDict first, StateDict second) {
    first.merge(second);
    return first;
  }

  void expect_loads(const StateDict& state, double value, const LoadOptions& options = {}) const {
    model_.load_state_dict(state, options);
    expect_values(cat({gain_, weight_}), {value, value + 1});
  }

  void expect_refused(const StateDict& state, const std::string& reason,
                      const LoadOptions& options = {}) const {
    const Tensor before = cat({gain_, weight_});
    expect_error<ValueError>([&] { model_.load_state_dict(state, options); }, reason);
    test::expect_close(cat({gain_, weight_}), before);
  }

  Module model_;
  Attribute gain_ = model_.register_parameter("gain", zeros({1}));
  Attribute weight_ =
      model_.register_module("fc", Module())->register_parameter("weight", zeros({1}));
};

TEST_F(SavedNames, may_have_a_prefix_and_wrappers) {
  double value = 0;
  for (const char* prefix : {"model.", "module.", "_orig_mod.module.", "state_dict.model."}) {
    value += 2;
    expect_loads(joined(under(prefix, value), {{"optimizer.state.0.step", ones({})}}), value);
  }
  expect_loads({{"module.gain", ones({1})}, {"module.fc._orig_mod.weight", full({1}, 2.0)}}, 1);
}

TEST_F(SavedNames, two_sets_need_a_choice) {
  const StateDict both =
      joined(under("model.", 2), joined(under("ema.module.", 4), {{"ema.n_averaged", ones({})}}));
  expect_refused(both, R"(2 times, under the prefixes "ema.module", "model". Choose one)");
  expect_loads(both, 2, {.prefix = "model"});
  expect_loads(both, 4, {.prefix = "ema."});
  expect_refused(both, R"(starts with "mod.")", {.prefix = "mod"});

  const StateDict flat = joined(under("", 6), under("module.", 8));
  expect_refused(flat, R"(prefixes "", "module". Choose one)");
  expect_loads(flat, 6, {.prefix = ""});
  expect_loads(flat, 8, {.prefix = "module"});
  // An exact spelling is no reason to prefer one.
  expect_refused(
      joined(under("ema.", 1), {{"net.gain", ones({1})}, {"net.fc.module.weight", ones({1})}}),
      "Choose one");
}

TEST_F(SavedNames, the_chosen_part_must_fit) {
  expect_refused({{"net.gain", ones({2})}, {"other", ones({1})}},
                 R"(module: "net.fc.weight" is missing; "net.gain" has sizes [2] instead of [1])");
  expect_refused(joined(under("net.", 2), {{"net.fc.bias", ones({1})}}),
                 R"("net.fc.bias" is unexpected)");
  expect_refused({{"a.gain", ones({1})}, {"b.fc.weight", ones({1})}}, "is missing");
}

TEST_F(SavedNames, a_submodule_may_be_called_module) {
  const Attribute inner =
      model_.register_module("module", Module())->register_parameter("gain", zeros({1}));
  expect_loads(joined(under("net.", 2), {{"net.module.gain", full({1}, 9.0)}}), 2);
  expect_values(inner, {9});
  expect_refused(under("", 4), R"("module.gain" is missing)");
}

TEST_F(SavedNames, the_count_of_batches_may_be_absent) {
  const Attribute count = model_.register_buffer("num_batches_tracked", tensor({5}));
  expect_loads(under("net.", 2), 2);
  expect_values(count, {5});
}

TEST(TiedNames, one_is_enough_and_the_last_one_stays) {
  Module model;
  const Attribute weight = model.register_parameter("weight", zeros({1}));
  model.register_module("head", Module())->set("weight", Parameter(zeros({1}))) = *weight;
  model.load_state_dict({{"weight", ones({1})}});
  expect_values(weight, {1});
  model.load_state_dict({{"head.weight", full({1}, 2.0)}});
  expect_values(weight, {2});
  model.load_state_dict({{"weight", full({1}, 3.0)}, {"head.weight", full({1}, 4.0)}});
  expect_values(weight, {4});
  expect_error<ValueError>(
      [&] { model.load_state_dict({{"weight", ones({2})}, {"head.weight", ones({1})}}); },
      "has sizes [2]");
  expect_error<ValueError>([&] { model.load_state_dict({}); }, "is missing");
}

TEST_F(SavedNames, a_loose_load_takes_what_fits_and_lists_the_rest) {
  const auto [missing, unexpected] = model_.load_state_dict(
      {{"module.gain", ones({1})}, {"head.weight", ones({2})}}, {.strict = false});
  EXPECT_THAT(missing, ::testing::ElementsAre("fc.weight"));
  EXPECT_THAT(unexpected, ::testing::ElementsAre("head.weight"));
  expect_values(cat({gain_, weight_}), {1, 0});
  expect_refused({{"gain", ones({2})}, {"fc.weight", ones({1})}}, "has sizes [2]",
                 {.strict = false});
}

TEST_F(SavedNames, a_loose_load_guesses_no_prefix) {
  const StateDict both = joined(under("ema.", 1), under("model.", 5));
  expect_refused(both, "nothing would be loaded", {.strict = false});
  expect_loads(both, 5, {.prefix = "model", .strict = false});
  EXPECT_EQ(model_.load_state_dict(both, {.prefix = "", .strict = false}).missing_keys.size(), 2);
}

}  // namespace
}  // namespace taper::nn

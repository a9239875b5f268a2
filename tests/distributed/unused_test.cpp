// Parameters that some ranks, or all, do not use.

#include "tests/distributed/support.h"

namespace taper::test {
namespace {

/// One unit. A single row leaves most ranks an empty shard.
struct Branches : nn::Module {
  nn::Child<nn::Linear> common = register_module("common", nn::Linear(3, 5));
  nn::Child<nn::Linear> rare = register_module("rare", nn::Linear(3, 1));
  nn::Child<nn::Linear> spare = register_module("spare", nn::Linear(3, 1));
  nn::Attribute idle = register_parameter("idle", ones({}));

  /// The gradient of `idle` is a negative zero, and still is one.
  Tensor operator()(const Tensor& x, bool takes_branch) const {
    const Tensor loss = common(x).square().mean();
    return takes_branch ? loss + rare(x).square().mean() + (*idle * -0.0) : loss;
  }
};

enum class Compiles : uint8_t { Nothing, Forward, Backward, Step };

template <class Function>
auto compile_if(bool compiles, Function function) {
  const std::function plain = function;
  return compiles ? decltype(plain)(compile(function)) : plain;
}

void expect_same_parameters(const nn::Module& model, const nn::Module& alone) {
  for (const auto& [name, parameter] : model.named_parameters()) {
    SCOPED_TRACE(name);
    EXPECT_EQ(parameter.grad().defined(), alone.attribute(name)->grad().defined());
    expect_close(full_tensor(parameter), *alone.attribute(name));
  }
}

/// Two equal models, of which the second is replicated or sharded.
struct Twins {
  explicit Twins(bool shards) {
    if (shards) sharded = fully_shard(model);
    if (!shards) replicated.emplace(model);
  }

  static Branches seeded() {
    manual_seed(3);
    return {};
  }

  Branches alone = seeded();
  Branches model = seeded();
  std::optional<DistributedDataParallel> replicated;
  std::optional<FullySharded> sharded;
};

/// Only the last rank takes the branch, and only in the second of three steps.
void expect_steps_of_one_process(bool shards, Compiles compiles) {
  const auto [alone, model, replicated, sharded] = Twins(shards);
  const optim::AdamWOptions options{.lr = 0.1, .weight_decay = 0.5};
  const optim::AdamW reference(alone.parameters(), options);
  const optim::AdamW optimizer(model.parameters(), options);

  const auto forward = compile_if(compiles == Compiles::Forward, [&](const Tensor& x, bool branch) {
    return sharded ? (*sharded)(model, x, branch) : model(x, branch);
  });
  const auto backward =
      compile_if(compiles == Compiles::Backward,
                 [&](const Tensor& x, bool branch) { forward(x, branch).backward(); });
  const auto step = compile_if(compiles == Compiles::Step, [&](const Tensor& x, bool branch) {
    optimizer.zero_grad();
    backward(x, branch);
    optimizer.step();
  });

  // Outside its own backward pass, compiled code cannot tell a sharded gradient's presence.
  const bool all_alike = shards && compiles == Compiles::Forward;
  const Tensor x = ones({2, 3});
  for (int i = 0; i < 3; ++i) {
    const auto takes_branch = [&](int64_t r) {
      return i == 1 && (all_alike || r == world_size() - 1);
    };
    reference.zero_grad();
    for (int64_t r = 0; r < world_size(); ++r)
      (alone(x, takes_branch(r)) / world_size()).backward();
    reference.step();
    step(x, takes_branch(rank()));
    SCOPED_TRACE("step " + std::to_string(i));
    expect_same_parameters(model, alone);
  }
}

TEST(Unused, parameters_take_the_steps_of_one_process) {
  for (const bool shards : {false, true}) {
    for (const Compiles compiles :
         {Compiles::Nothing, Compiles::Forward, Compiles::Backward, Compiles::Step}) {
      SCOPED_TRACE((shards ? "fsdp " : "ddp ") + std::to_string(static_cast<int>(compiles)));
      expect_steps_of_one_process(shards, compiles);
    }
  }
}

TEST(Unused, a_branch_of_a_compiled_cond_counts_only_on_the_ranks_that_take_it) {
  for (const bool shards : {false, true}) {
    for (const bool is_whole_step : {false, true}) {
      const auto [alone, model, replicated, sharded] = Twins(shards);
      const Tensor x = ones({2, 3});
      const auto forward = compile_if(!is_whole_step, [&](const Tensor& flag) {
        const auto loss = [&] {
          Tensor plain = model(x, false);
          return cond(flag, [&] { return model(x, true); }, [&] { return plain; });
        };
        return sharded ? (*sharded)(loss) : loss();
      });
      const auto step = compile_if(is_whole_step, [&](const Tensor& flag) {
        model.zero_grad();
        forward(flag).backward();
      });
      for (const int64_t taker : {int64_t{-1}, int64_t{world_size() - 1}}) {
        SCOPED_TRACE(::testing::Message() << shards << is_whole_step << taker);
        alone.zero_grad();
        for (int64_t r = 0; r < world_size(); ++r) (alone(x, r == taker) / world_size()).backward();
        step(tensor({rank() == taker}));
        for (const auto& [name, parameter] : model.named_parameters()) {
          const Tensor expected = alone.attribute(name)->grad();
          ASSERT_EQ(parameter.grad().defined(), expected.defined()) << name;
          if (expected.defined()) expect_close(full_tensor(parameter.grad()), expected);
        }
      }
    }
  }
}

/// Two units, so that the replicas start to average before the backward pass has met the last one.
struct Pair : nn::Module {
  nn::Child<Branches> first = register_module("first", Branches());
  nn::Child<Branches> second = register_module("second", Branches());

  Tensor operator()(const Tensor& x, bool takes_branch) const {
    const Tensor loss = first(x, takes_branch);
    return loss + second(x, takes_branch);
  }
};

/// Shards within each of two replicas. Only the last rank takes the branch, in the second step.
void expect_hybrid_steps_of_one_process(Compiles compiles, bool scales_and_clips) {
  manual_seed(3);
  const Pair alone;
  manual_seed(3);
  const Pair model;
  const DeviceMesh mesh({2, 2}, {"replicas", "shards"});
  const FullySharded sharded = fully_shard(
      model, {.group = mesh["shards"], .units = std::vector<std::string>{"first", "second"}});
  const DistributedDataParallel replicated(model, {.group = mesh["replicas"], .bucket_bytes = 40});
  const optim::AdamWOptions options{.lr = 0.1, .weight_decay = 0.5};
  const optim::AdamW reference(alone.parameters(), options);
  const optim::AdamW optimizer(model.parameters(), options);
  const optim::GradScaler scaler;
  const auto clip = [](const Pair& pair) { optim::clip_grad_norm_(pair.parameters(), 0.5); };

  const auto backward =
      compile_if(compiles == Compiles::Backward, [&](const Tensor& x, bool branch) {
        const Tensor loss = sharded(model, x, branch);
        (scales_and_clips ? scaler.scale(loss) : loss).backward();
      });
  const auto step = compile_if(compiles == Compiles::Step, [&](const Tensor& x, bool branch) {
    optimizer.zero_grad();
    backward(x, branch);
    if (!scales_and_clips) return optimizer.step();
    scaler.step(optimizer, [&] { clip(model); });
    scaler.update();
  });

  const Tensor x = ones({2, 3});
  for (int i = 0; i < 3; ++i) {
    const auto takes_branch = [&](int64_t r) { return i == 1 && r == world_size() - 1; };
    reference.zero_grad();
    for (int64_t r = 0; r < world_size(); ++r)
      (alone(x * (r + 1), takes_branch(r)) / world_size()).backward();
    if (scales_and_clips) clip(alone);
    reference.step();
    step(x * (rank() + 1), takes_branch(rank()));
    SCOPED_TRACE("step " + std::to_string(i));
    expect_same_parameters(model, alone);
  }
}

TEST(Unused, replicas_of_a_sharded_model_take_the_steps_of_one_process) {
  if (world_size() != 4) GTEST_SKIP();
  for (const Compiles compiles : {Compiles::Nothing, Compiles::Backward, Compiles::Step}) {
    SCOPED_TRACE(static_cast<int>(compiles));
    expect_hybrid_steps_of_one_process(compiles, false);
  }
}

TEST(Unused, replicas_of_a_sharded_model_scale_and_clip_as_one_process) {
  if (world_size() != 4) GTEST_SKIP();
  for (const Compiles compiles : {Compiles::Nothing, Compiles::Step}) {
    SCOPED_TRACE(static_cast<int>(compiles));
    expect_hybrid_steps_of_one_process(compiles, true);
  }
}

TEST(Unused, an_overflow_in_one_shard_skips_the_step_of_every_rank) {
  for (const bool compiles : {false, true}) {
    const Branches model;
    const FullySharded sharded = fully_shard(model);
    const optim::AdamW optimizer(model.parameters());
    const optim::GradScaler scaler({.init_scale = 8});
    const Tensor before = full_tensor(model.common->weight).detach().clone();
    const auto step = compile_if(compiles, [&](const Tensor& x, const Tensor& factors) {
      optimizer.zero_grad();
      scaler.scale(sharded([&] { return (model.common(x) * factors).sum(); })).backward();
      scaler.step(optimizer);
      scaler.update();
    });
    step(ones({2, 3}), tensor({3e38F, 1.F, 1.F, 1.F, 1.F}));
    expect_close(full_tensor(model.common->weight), before);
    expect_values(scaler.state_dict().at("scale"), {4});
  }
}

TEST(Unused, a_compiled_sharded_forward_pass_refuses_to_drop_another_ranks_gradient) {
  if (world_size() == 1) GTEST_SKIP();
  const Branches model;
  const FullySharded sharded = fully_shard(model);
  const auto forward = compile([&](const Tensor& x) { return sharded(model, x, rank() == 0); });
  const Tensor loss = forward(ones({2, 3}));
  if (rank() == 0) return loss.backward();
  expect_error<ValueError>([&] { loss.backward(); }, "another rank used a parameter");
}

TEST(Unused, a_gradient_of_an_earlier_pass_or_of_a_penalty_stays) {
  const Branches model;
  const FullySharded sharded = fully_shard(model);
  const auto passes = [&](const Tensor& x) {
    model.zero_grad();
    sharded(model, x, rank() == 0).backward();
    (sharded(model, x, false) + full_tensor(*model.idle)).backward();
  };
  for (const bool compiles : {false, true}) {
    compiles ? compile(passes)(ones({2, 3})) : passes(ones({2, 3}));
    EXPECT_TRUE(model.rare->weight->grad().defined());
    EXPECT_FALSE(model.spare->weight->grad().defined());
    expect_values(full_tensor(model.idle->grad()), {1});
  }
}

TEST(Unused, a_mean_that_rounds_to_zero_is_still_a_gradient) {
  for (const auto& [dtype, smallest] :
       {std::pair(DType::Float16, 0x1p-24), std::pair(DType::Float32, 0x1p-149)}) {
    nn::Module model;
    const Tensor used = *model.register_parameter("used", ones({}, dtype));
    const Tensor faint = *model.register_parameter("faint", ones({}, dtype));
    const DistributedDataParallel parallel(model);
    (rank() == 0 ? used - (faint * smallest) : used * 1).backward();
    EXPECT_TRUE(faint.grad().defined());
  }
}

}  // namespace
}  // namespace taper::test

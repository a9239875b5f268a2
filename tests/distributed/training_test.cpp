// Each kind of parallelism against the same model in one process.

#include "taper/core/tensor/allocator.h"
#include "tests/distributed/support.h"

namespace taper::test {
namespace {

using ::testing::ElementsAre;

constexpr Tolerance within_1e_4{.absolute = 1e-4};

struct Mode {
  const char* name;
  bool replicates = false;
  bool shards = false;
  bool splits_layers = false;

  friend std::ostream& operator<<(std::ostream& out, const Mode& mode) { return out << mode.name; }
};

/// The losses of twenty steps.
Tensor train(const Mode& mode, bool compiles) {
  const Model model = seeded_model();
  const bool splits_data = mode.replicates || mode.shards;
  const int64_t layer_ranks = !mode.splits_layers ? 1 : splits_data ? 2 : world_size();
  const DeviceMesh mesh({-1, layer_ranks}, {"dp", "tp"});
  if (mode.splits_layers) model.parallelize(mesh["tp"]);
  std::optional<DistributedDataParallel> replicated;
  std::optional<FullySharded> sharded;
  if (mode.replicates)
    replicated.emplace(model, DataParallelOptions{.group = mesh["dp"], .bucket_bytes = 1000});
  if (mode.shards) sharded = fully_shard(model, {.group = mesh["dp"]});

  const optim::AdamW optimizer(model.parameters(), {.lr = 0.01});
  const auto step = [&](const Tensor& tokens) {
    optimizer.zero_grad();
    const Tensor loss = sharded ? (*sharded)(model, tokens) : model(tokens);
    loss.backward();
    optim::clip_grad_norm_(model.parameters(), 1);
    optimizer.step();
    return splits_data ? all_reduce(loss.detach(), ReduceOp::Mean, mesh["dp"]) : loss.detach();
  };
  const auto compiled = compile(step);
  Tensors losses;
  for (int64_t i = 0; i < 20; ++i) {
    const Tensor tokens = splits_data ? own_rows(batch_of_step(i), mesh["dp"]) : batch_of_step(i);
    losses.push_back(compiles ? compiled(tokens) : step(tokens));
  }
  EXPECT_EQ(compiled.compile_count(), compiles ? 1 : 0);
  return stack(losses);
}

class Training : public ::testing::TestWithParam<Mode> {};

TEST_P(Training, gives_the_losses_of_one_process_eagerly_and_compiled) {
  const Mode& mode = GetParam();
  if (mode.splits_layers && (mode.replicates || mode.shards) && world_size() % 2 != 0) GTEST_SKIP();
  static const Tensor expected = train({"alone"}, false);
  EXPECT_LT(expected[-1].item<float>(), expected[0].item<float>() / 1.5);
  expect_close(train(mode, false), expected, within_1e_4);
  expect_close(train(mode, true), expected, within_1e_4);
}

INSTANTIATE_TEST_SUITE_P(Modes, Training,
                         ::testing::Values(Mode{"ddp", true}, Mode{"fsdp", false, true},
                                           Mode{"tp", false, false, true},
                                           Mode{"ddp_tp", true, false, true},
                                           Mode{"fsdp_tp", false, true, true}),
                         ::testing::PrintToStringParamName());

/// Compares with the gradients of a fresh model for the whole of the first batches.
void expect_gradients(const Model& model, int64_t batches = 1,
                      std::optional<Tolerance> tolerance = {}) {
  const Model alone = seeded_model(std::ssize(*model.blocks));
  for (int64_t i = 0; i < batches; ++i) alone(batch_of_step(i)).backward();
  for (const auto& [name, parameter] : model.named_parameters()) {
    SCOPED_TRACE(name);
    expect_close(full_tensor(parameter.grad()), alone.attribute(name)->grad(), tolerance);
  }
}

/// Sizes that every number of ranks divides, so that no byte is padding.
nn::Sequential even_layers(int64_t width = 12) {
  const auto layer = [&] { return nn::Linear(width, width); };
  return nn::Sequential(layer(), layer(), layer(), layer());
}

constexpr int64_t even_layers_bytes = int64_t{4} * (12 + 1) * 12 * 4;

TEST(DataParallel, D5_a_lazy_layer_must_be_called_first) {
  const nn::LazyLinear layer(3);
  expect_error<ValueError>([&] { replicate(layer); }, "uninitialized parameter");
  expect_error<ValueError>([&] { DistributedDataParallel{layer}; }, "uninitialized parameters");
  expect_error<ValueError>([&] { (void)fully_shard(layer); }, "uninitialized parameters");
  manual_seed(rank());
  layer(ones({2, 5}));
  replicate(layer);
  const DistributedDataParallel parallel(layer);
  manual_seed(0);
  expect_close(layer.weight, nn::Linear(5, 3).weight);
}

TEST(DataParallel, buckets_leave_while_the_backward_pass_goes_on) {
  const nn::Sequential model = even_layers(48);
  const DistributedDataParallel parallel(model, {.bucket_bytes = 48L * 48 * 4});
  const Tensor x = ones({40, 48}).requires_grad_();
  const Traffic before = traffic();
  Traffic at_first_layer;
  const Tensor middle = model[0](x);
  middle.register_hook([&](const Tensor&) {
    at_first_layer = traffic();
    return Tensor();
  });
  model[3](model[2](model[1](middle))).sum().backward();
  EXPECT_GE(at_first_layer.collectives - before.collectives, 2);
  EXPECT_EQ(at_first_layer.waits, before.waits);

  const auto step = compile([&](const Tensor& input) {
    model.zero_grad();
    model(input).sum().backward();
  });
  std::string order;
  for (const std::string& name :
       steps_of([&] { step(x.detach()); }, {"matmul", "all_reduce", "wait_tensor"}))
    order += name.front();
  EXPECT_EQ(order, "mmmmammammammawwww");
}

TEST(DataParallel, no_sync_puts_the_mean_off_also_in_compiled_code) {
  const Model model = seeded_model();
  const DistributedDataParallel parallel(model);
  const auto accumulate = [&](const Tensor& tokens) { model(tokens).backward(); };
  const auto twice = [&](const auto& pass) {
    model.zero_grad();
    {
      const DistributedDataParallel::NoSync no_sync(parallel);
      pass(own_rows(batch_of_step(0)));
    }
    pass(own_rows(batch_of_step(1)));
  };
  const auto compiled = compile(accumulate);
  const auto forward = compile([&](const Tensor& tokens) { return model(tokens); });
  for (const std::function<void()>& run : std::vector<std::function<void()>>{
           [&] { twice(accumulate); }, [&] { twice(compiled); },
           compile([&] { twice(accumulate); }),
           [&] { twice([&](const Tensor& tokens) { forward(tokens).backward(); }); }}) {
    EXPECT_EQ(traffic_of(run).collectives, 1);
    expect_gradients(model, 2);
  }
}

TEST(DataParallel, ranks_may_use_different_parameters) {
  const nn::Sequential model = even_layers();
  const DistributedDataParallel parallel(model, {.bucket_bytes = 1});
  model[rank()](ones({12})).sum().backward();
  for (int64_t i = 0; i < 4; ++i) {
    const Tensor grad = model.attribute(std::to_string(i) + ".bias")->grad();
    EXPECT_EQ(grad.defined(), i < world_size());
    if (grad.defined()) expect_close(grad, full({12}, 1.0 / static_cast<double>(world_size())));
  }
}

TEST(DataParallel, refuses_a_parameter_that_is_unfrozen_later) {
  const nn::Sequential model = even_layers();
  const Tensor bias = model.attribute("2.bias")->requires_grad_(false);
  const DistributedDataParallel parallel(model);
  model(ones({12})).sum().backward();
  EXPECT_FALSE(bias.grad().defined());
  bias.requires_grad_();
  expect_error<AutogradError>([&] { model(ones({12})).sum().backward(); }, "\"2.bias\" was frozen");
}

TEST(DataParallel, sends_twice_the_gradients_and_only_while_it_lives) {
  const nn::Sequential model = even_layers();
  const auto pass = [&] { model(ones({12})).sum().backward(); };
  {
    const DistributedDataParallel parallel(model);
    EXPECT_EQ(traffic_of(pass).bytes_sent,
              2 * even_layers_bytes / world_size() * (world_size() - 1));
    EXPECT_EQ(traffic_of([&] { grad({model(ones({12})).sum()}, model.parameters()); }).collectives,
              0);
  }
  EXPECT_EQ(traffic_of(pass).collectives, 0);
}

TEST(TensorParallel, a_pair_of_layers_sends_two_all_reduces_of_its_activations) {
  const nn::Linear up(12, 24);
  const nn::Linear down(24, 12);
  const nn::Sequential pair(ColumnParallelLinear(up, Group::world()),
                            RowParallelLinear(down, Group::world()));
  const Tensor x = ones({5, 12}).requires_grad_();
  const Traffic sent = traffic_of([&] { pair(x).sum().backward(); });
  EXPECT_EQ(sent.collectives, 2);
  EXPECT_EQ(sent.bytes_sent, 2L * 2 * 5 * 12 * 4 / world_size() * (world_size() - 1));
  for (const Tensor& parameter : {*up.weight, *up.bias, *down.weight})
    EXPECT_EQ(placements_of(parameter.grad()), placements_of(parameter));
}

TEST(TensorParallel, either_layer_can_stand_alone_also_under_autocast) {
  manual_seed(0);
  const Tensor x = randn({2, 3, 7}).requires_grad_();
  for (const std::optional<DType> dtype : {std::optional<DType>(), {DType::BFloat16}}) {
    const nn::Sequential plain(nn::Linear(7, 5), nn::Linear(5, 3));
    const Autocast autocast(dtype);
    const Tensor expected = plain(x);
    const Tensor expected_grad = grad(expected.sum(), x);
    const nn::Sequential split(
        ColumnParallelLinear(*plain.child<nn::Linear>("0"), Group::world(), Features::Whole),
        RowParallelLinear(*plain.child<nn::Linear>("1"), Group::world(), Features::Whole));
    // Each rank's term is rounded before the sum.
    const Tolerance tolerance = dtype ? Tolerance{.absolute = 1e-2} : tolerance_of(DType::Float32);
    expect_close(split(x), expected, tolerance);
    expect_close(grad(split(x).sum(), x), expected_grad, tolerance);
  }
}

TEST(FullyShard, a_unit_is_gathered_twice_and_reduced_once) {
  const nn::Sequential model = even_layers();
  const FullySharded sharded = fully_shard(model);
  const auto pass = [&](const Tensor& x) { sharded(model, x).sum().backward(); };
  const Tensor x = ones({2, 12}).requires_grad_();
  const auto forward = compile([&](const Tensor& t) { return sharded(model, t); });
  for (const std::function<void()>& run : std::vector<std::function<void()>>{
           [&] { pass(x); }, [&] { compile(pass)(x); }, [&] { forward(x).sum().backward(); }}) {
    const Traffic sent = traffic_of(run);
    EXPECT_EQ(sent.collectives, 3 * 4);
    EXPECT_EQ(sent.bytes_sent, 3 * even_layers_bytes / world_size() * (world_size() - 1));
  }
}

TEST(FullyShard, holds_only_shards_between_uses) {
  if (detail::uses_guard_pages()) GTEST_SKIP() << "guarded allocations are not counted";
  constexpr int64_t layer_bytes = int64_t{4} * 480 * 481;
  const int64_t empty = memory_stats().in_use_bytes;
  const auto held = [&] { return memory_stats().in_use_bytes - empty; };
  const nn::Sequential model = even_layers(480);
  const FullySharded sharded = fully_shard(model);
  const int64_t shards = 4 * layer_bytes / world_size();
  const int64_t slack = layer_bytes / 2;  // Activations, and the allocator's rounding.
  const optim::AdamW optimizer(model.parameters());
  const Tensor loss = sharded(model, ones({1, 480})).sum();
  EXPECT_LT(held(), (3 * shards) * 5 / 4 + slack);
  loss.backward();
  optimizer.step();
  EXPECT_LT(held(), (4 * shards) * 5 / 4 + slack);
  EXPECT_GE(held(), 4 * shards);
}

TEST(FullyShard, gradients_accumulate_under_any_choice_of_units) {
  for (const std::vector<std::string>& units :
       {std::vector<std::string>{}, {"embed", "blocks", "blocks.1.up"}}) {
    const Model model = seeded_model();
    const FullySharded sharded = fully_shard(model, {.units = units});
    for (const int64_t i : {0, 1}) sharded(model, own_rows(batch_of_step(i))).backward();
    expect_gradients(model, 2);
  }
}

TEST(FullyShard, bfloat16_parameters_halve_the_gathering_and_keep_float32_shards) {
  const nn::Sequential layers = even_layers();
  const FullySharded narrow = fully_shard(layers, {.dtype = DType::BFloat16});
  const Traffic sent = traffic_of([&] {
    const Tensor y = narrow(layers, ones({2, 12}).requires_grad_());
    EXPECT_EQ(y.dtype(), DType::BFloat16);
    y.sum().backward();
  });
  EXPECT_EQ(sent.bytes_sent, 2 * even_layers_bytes / world_size() * (world_size() - 1));

  const Model model = seeded_model();
  const FullySharded sharded = fully_shard(model, {.dtype = DType::BFloat16});
  const auto pass = [&](const Tensor& tokens) {
    model.zero_grad();
    sharded(model, tokens).backward();
  };
  const Tolerance of_bfloat16{.relative = 0.05, .absolute = 0.02};
  pass(own_rows(batch_of_step(0)));
  expect_gradients(model, 1, of_bfloat16);
  compile(pass)(own_rows(batch_of_step(0)));
  expect_gradients(model, 1, of_bfloat16);
}

struct Product : Function {
  Tensors forward(ForwardContext& context, const Tensors& x) override {
    context.saved = x;
    return {linear(x[0], x[1])};
  }
  Tensors backward(const BackwardContext& context, const Tensors& g) const override {
    return {matmul(g[0], context.saved[1]), matmul(g[0].t(), context.saved[0])};
  }
};

TEST(FullyShard, serves_checkpoints_custom_functions_frozen_weights_and_forces) {
  const auto loss_of = [](const nn::Sequential& model, const Tensor& x) {
    const auto middle = [&](const Tensor& t) { return model[2](model[1](t).tanh()).tanh(); };
    const Tensor first = Function::apply(Product(), {x, model.attribute("0.weight")}).front();
    const Tensor energy = model[3](checkpoint(middle, first)).square().sum();
    return grad(energy, x, {.create_graph = true}).square().sum() / x.size(0);
  };
  const auto make = [] {
    manual_seed(2);
    nn::Sequential model = even_layers();
    model.attribute("2.weight")->requires_grad_(false);
    return model;
  };
  const nn::Sequential alone = make();
  const Tensor batch = randn({12, 12});
  loss_of(alone, batch.detach().requires_grad_()).backward();

  const nn::Sequential model = make();
  const FullySharded sharded = fully_shard(model);
  const auto pass = [&](const Tensor& x) {
    model.zero_grad();
    sharded(loss_of, model, x.detach().requires_grad_()).backward();
  };
  for (const bool compiles : {false, true}) {
    compiles ? compile(pass)(own_rows(batch)) : pass(own_rows(batch));
    EXPECT_FALSE(model.attribute("2.weight")->grad().defined());
    for (const char* name : {"0.weight", "1.weight", "2.bias", "3.weight"})
      expect_close(full_tensor(model.attribute(name)->grad()), alone.attribute(name)->grad());
  }
}

TEST(FullyShard, gradients_may_be_switched_on_inside_the_call) {
  const Model model = seeded_model();
  const FullySharded sharded = fully_shard(model);
  const NoGrad no_grad;
  const Tensor rows = own_rows(batch_of_step(0));
  const Tensor loss = sharded([&] {
    model(rows);
    const GradMode enabled(true);
    return model(rows);
  });
  const GradMode enabled(true);
  loss.backward();
  expect_gradients(model);
}

TEST(FullyShard, refuses_uses_that_would_be_silently_wrong) {
  const nn::Sequential model = even_layers();
  expect_error<ValueError>([&] { (void)fully_shard(model, {.units = {{"9"}}}); }, "no submodule");
  const FullySharded sharded = fully_shard(model);
  const Tensor x = ones({2, 12}).requires_grad_();
  const Tensor weight = model.attribute("1.weight");
  expect_error<ValueError>([&] { model(x); }, "the object that fully_shard returned");
  const Tensor y = sharded(model, x);
  {
    const NoGrad no_grad;
    expect_error<ValueError>([&] { sharded([&] { weight[0].zero_(); }); }, "a gathered copy");
    weight.zero_();
  }
  expect_error<AutogradError>([&] { (y + sharded(model, x)).sum().backward(); },
                              "modified by an in-place operation");
  if (world_size() > 1) {
    expect_error<ValueError>([&] { (void)fully_shard(model); }, "is distributed already");
    expect_error<DistributedError>([&] { sharded(model[rank()], x); }, "for 0), but rank 1");
  }
  model.to(DType::Float64);
  expect_error<DTypeError>([&] { sharded(model, x); }, "Convert a model before fully_shard");
}

}  // namespace
}  // namespace taper::test

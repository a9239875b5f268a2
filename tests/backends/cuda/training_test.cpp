// Whole models train to the CPU's losses, with one graph launch for each step.

#include "tests/backends/cuda/support.h"

namespace taper::test {
namespace {

/// A compiled training step with a falling learning rate, and its batches.
class Training {
 public:
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;
  virtual ~Training() = default;

  /// The batch is made on the CPU, and has this many tokens or edges.
  double step(int64_t size) {
    Tensors batch = make_batch(size);
    for (Tensor& tensor : batch) tensor = tensor.to(device_);
    return step_(batch).item<double>();
  }

  void lower_rate() { scheduler_->step(); }

  void begin(Device device) {
    device_ = device;
    model_.to(device);
    optimizer_.emplace(model_.parameters(), optim::AdamWOptions{.lr = 0.02});
    scheduler_.emplace(*optimizer_, optim::cosine_decay(100));
  }

 protected:
  Training() { manual_seed(1); }

  virtual Tensors make_batch(int64_t size) const = 0;
  virtual Tensor loss_of(const Tensors& batch) const = 0;

  nn::Module model_;

 private:
  Device device_ = Device::Cpu;
  std::optional<optim::AdamW> optimizer_;
  std::optional<optim::LrScheduler> scheduler_;
  std::function<Tensor(const Tensors&)> step_ = compile([this](const Tensors& batch) {
    const DefaultDevice device(device_);
    optimizer_->zero_grad();
    const Tensor loss = loss_of(batch);
    loss.backward();
    optimizer_->step();
    optimizer_->zero_grad();
    return loss.detach();
  });
};

/// One block of a GPT with dropout, which learns to count.
class GptTraining : public Training {
  static constexpr int64_t vocabulary = 13;
  static constexpr int64_t width = 32;

  Tensors make_batch(int64_t size) const override {
    const Tensor tokens = (randint(vocabulary, {2, 1}) + arange(size + 1)) % vocabulary;
    return {tokens.narrow(1, 0, size).contiguous(), tokens.narrow(1, 1, size).contiguous()};
  }

  Tensor loss_of(const Tensors& batch) const override {
    Tensor x = embed_(batch[0]) + position_(arange(batch[0].size(1)));
    x = x + attention_(norm_(x));
    x = x + dropout(down_(gelu(up_(norm_(x)))), 0.1, true);
    return cross_entropy(head_(norm_(x)).flatten(0, 1), batch[1].flatten());
  }

  nn::Child<nn::Embedding> embed_ =
      model_.register_module("embed", nn::Embedding(vocabulary, width));
  nn::Child<nn::Embedding> position_ = model_.register_module("position", nn::Embedding(32, width));
  nn::Child<nn::LayerNorm> norm_ = model_.register_module("norm", nn::LayerNorm(width));
  nn::Child<nn::SelfAttention> attention_ =
      model_.register_module("attention", nn::SelfAttention(width, 2, {.is_causal = true}));
  nn::Child<nn::Linear> up_ = model_.register_module("up", nn::Linear(width, 2 * width));
  nn::Child<nn::Linear> down_ = model_.register_module("down", nn::Linear(2 * width, width));
  nn::Child<nn::Linear> head_ = model_.register_module("head", nn::Linear(width, vocabulary));
};

/// A potential that passes messages along edges, fitted in float64 to the forces of springs.
class PotentialTraining : public Training {
  static constexpr DType dtype = DType::Float64;
  static constexpr int64_t atoms = 9;
  static constexpr int64_t width = 8;

  Tensors make_batch(int64_t size) const override {
    const Tensor from = arange(size) % atoms;
    return {rand({atoms, 3}, dtype), from, (from + 1 + floor_divide(arange(size), atoms)) % atoms};
  }

  Tensor loss_of(const Tensors& batch) const override {
    const Tensor x = batch[0].detach().requires_grad_();
    const Tensor r =
        vector_norm(index_select(x, 0, batch[1]) - index_select(x, 0, batch[2]), 2, -1);
    const Tensor messages =
        silu(filter_(exp(-4 * square(r.unsqueeze(1) - linspace(0, 1.5, width, dtype)))));
    const Tensor energy =
        readout_(index_add(zeros({atoms, width}, dtype), 0, batch[2], messages)).sum();
    return mse_loss(grad(energy, x, {.create_graph = true}),
                    grad(square(r).sum() / 4, x, {.retain_graph = true}));
  }

  nn::Child<nn::Linear> filter_ =
      model_.register_module("filter", nn::Linear(width, width, {.dtype = dtype}));
  nn::Child<nn::Linear> readout_ =
      model_.register_module("readout", nn::Linear(width, 1, {.bias = false, .dtype = dtype}));
};

/// First at one size, and then at another in each step.
template <class Model>
std::vector<double> losses_on(Device device) {
  Model training;
  training.begin(device);
  std::vector<double> losses;
  for (int64_t i = 0; i < 24; ++i) {
    losses.push_back(training.step(i < 8 ? 16 : 4 + i));
    training.lower_rate();
  }
  return losses;
}

template <class Model>
void expect_the_losses_of_the_cpu(double tolerance) {
  const std::vector<double> expected = losses_on<Model>(Device::Cpu);
  EXPECT_LT(expected.back(), expected.front() / 2);
  const int64_t fallbacks = cuda::fallback_count();
  EXPECT_THAT(losses_on<Model>(Device::Cuda),
              ::testing::Pointwise(::testing::DoubleNear(tolerance), expected));
  EXPECT_EQ(cuda::fallback_count(), fallbacks);
}

TEST(CudaTraining, a_gpt_has_the_losses_of_the_cpu) {
  expect_the_losses_of_the_cpu<GptTraining>(1e-3);
}

TEST(CudaTraining, a_potential_has_the_losses_of_the_cpu) {
  expect_the_losses_of_the_cpu<PotentialTraining>(1e-10);
}

void expect_one_graph_launch(const simulator::Counts& calls) {
  EXPECT_EQ(calls.graph_launches, 1);
  EXPECT_EQ(calls.launches + calls.memsets + calls.copies_on_device, 0);
  EXPECT_EQ(calls.graph_instantiations + calls.modules, 0);
  EXPECT_EQ(calls.allocations + calls.pinned_allocations + calls.frees, 0);
  EXPECT_EQ(calls.synchronizations, 1);
}

TEST(CudaTraining, a_steady_step_is_one_graph_launch) {
  SKIP_UNLESS_COUNTED();
  GptTraining training;
  training.begin(Device::Cuda);
  for (int i = 0; i < 6; ++i) training.step(16);
  for (int i = 0; i < 4; ++i) {
    training.lower_rate();
    const simulator::Counts calls = calls_during([&] { training.step(16); });
    expect_one_graph_launch(calls);
    // The kernels that read the random counter.
    EXPECT_LE(calls.graph_updates, 6);
    EXPECT_EQ(calls.copies_to_device, 2);
  }
}

TEST(CudaTraining, a_step_is_one_graph_launch_although_its_sizes_change) {
  SKIP_UNLESS_COUNTED();
  PotentialTraining training;
  training.begin(Device::Cuda);
  for (int64_t edges = 49; edges < 61; edges += 2) training.step(edges);
  for (const int64_t edges : {50, 53, 52, 56})
    expect_one_graph_launch(calls_during([&] { training.step(edges); }));
}

}  // namespace
}  // namespace taper::test

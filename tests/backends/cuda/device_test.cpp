// Taper's features on Device::Cuda, held to the CPU.

#include <thread>

#include "tests/backends/cuda/support.h"
#include "tests/formats/io/scratch_folder.h"

namespace taper::test {
namespace {

/// Runs `compute` with each device as the default, from one seed.
void expect_as_on_cpu(const std::function<Tensors()>& compute,
                      std::optional<Tolerance> tolerance = {}) {
  manual_seed(3);
  const Tensors expected = compute();
  manual_seed(3);
  const Tensors actual = (DefaultDevice(Device::Cuda), compute());
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    SCOPED_TRACE(i);
    EXPECT_EQ(actual[i].device(), Device::Cuda);
    expect_close(actual[i], expected[i], tolerance);
  }
}

TEST(Cuda, is_available_and_has_a_name) {
  EXPECT_TRUE(cuda::is_available());
  EXPECT_THAT(cuda::get_device_name(), ::testing::Not(::testing::IsEmpty()));
}

TEST(Cuda, copies_of_any_length_cross_whole) {
  // The longest goes round the pinned buffer twice.
  for (const int64_t count : {0, 1, 1000, 300'000, 1'100'001}) {
    const Tensor x = arange(count);
    const Tensor there = on_gpu(x);
    x.zero_();
    EXPECT_TRUE(all(there.to(Device::Cpu) == arange(count)).item<bool>()) << count;
  }
}

TEST(Cuda, uploads_without_a_wait_never_overwrite_each_other) {
  Tensors copies;
  for (int i = 0; i < 24; ++i) copies.push_back(on_gpu(full({100'000}, i, DType::Int32)));
  for (int i = 0; i < 24; ++i) EXPECT_TRUE(all(copies[i].to(Device::Cpu) == i).item<bool>()) << i;
}

TEST(Cuda, views_and_writes_work_eagerly) {
  expect_as_on_cpu([] {
    const Tensor x = arange(24.0).view({4, 6});
    x.t()[1].mul_(2);
    x.narrow(0, 1, 2).add_(x[3].clone());
    return Tensors{x, x.t(), x.sum(0), x.softmax(1), matmul(x, x.t())};
  });
}

TEST(Cuda, second_derivatives_agree) {
  expect_as_on_cpu([] {
    const auto f = [](const Tensor& x) { return (sin(x) * tanh(x).sum()).sum(); };
    const Tensor x = rand({5}, DType::Float64).requires_grad_();
    const auto curvature = [&](const Tensor& y) {
      return grad(square(grad(y, x, {.create_graph = true})).sum(), x);
    };
    return Tensors{curvature(f(x)), curvature(compile(f)(x))};
  });
}

TEST(Cuda, autocast_and_the_gradient_scaler_agree) {
  expect_as_on_cpu(
      [] {
        const nn::Linear model(8, 4);
        const optim::SGD optimizer(model.parameters(), {.lr = 0.1});
        const optim::GradScaler scaler({.init_scale = 1 << 20});
        const auto step = compile([&](const Tensor& x) {
          optimizer.zero_grad();
          const Tensor y = (Autocast(DType::Float16), model(x));
          scaler.scale(square(y.to(DType::Float32)).mean()).backward();
          scaler.step(optimizer);
          scaler.update();
          return y.detach();
        });
        const Tensor x = rand({6, 8});
        for (int i = 0; i < 8; ++i) step(x);
        return Tensors{step(x), model.weight->detach(), scaler.current_scale()};
      },
      Tolerance{.relative = 2e-3, .absolute = 1e-3});
}

TEST(Cuda, subclasses_agree) {
  expect_as_on_cpu([] {
    const Tensor weight = rand({3, 4});
    const Tensor rows = jagged({rand({2, 4}), rand({3, 4})});
    const auto f = [&](const Tensor& x) { return relu(linear(x, weight) - 1); };
    const auto g = [](const Tensor& x, const Tensor& w) { return linear(x, w); };
    return Tensors{jagged_to_padded(f(rows)), jagged_values(compile(f)(rows)),
                   compile(g)(rand({2, 4}), quantize_int8(weight))};
  });
}

TEST(Cuda, branches_loops_and_sizes_from_data_agree) {
  expect_as_on_cpu([] {
    const auto f = compile([](const Tensor& x) {
      const Tensor y = cond(x.sum() > 3, [&] { return x * 2; }, [&] { return x + 1; });
      const Tensors grown =
          while_loop([](const Tensors& state) { return state[0].sum() < 100; },
                     [](const Tensors& state) { return Tensors{state[0] * 1.5}; }, {y});
      return cat({grown[0], index(x, {x > 0.5})});
    });
    return Tensors{f(rand({3})), f(rand({9})), f(rand({20}))};
  });
}

TEST(Cuda, an_operator_of_the_host_is_counted) {
  const int64_t before = cuda::fallback_count();
  expect_values(running_log_sums(on_gpu(zeros({2}))), {0, std::log(2)});
  EXPECT_EQ(cuda::fallback_count(), before + 1);
  expect_values(on_gpu(ones({2})) * 3, {3, 3});
  EXPECT_EQ(cuda::fallback_count(), before + 1);
}

TEST(Cuda, threads_share_a_compiled_function) {
  const Tensor weight = on_gpu(eye(8));
  const auto f =
      compile([&](const Tensor& x) { return matmul(matmul(x, weight) * 2, weight) + 1; });
  std::vector<std::jthread> threads;
  for (int t = 0; t < 3; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 10; ++i)
        expect_close(f(on_gpu(full({4, 8}, 1.0 * (t + i)))), full({4, 8}, (2.0 * (t + i)) + 1));
    });
  }
}

using CudaFiles = ScratchFolder;

TEST_F(CudaFiles, a_checkpoint_resumes_on_either_device) {
  struct Run {
    explicit Run(Device device)
        : device(device), model((DefaultDevice(device), nn::Linear(3, 2))) {}

    void step() const {
      optimizer.zero_grad();
      square(model(ones({2, 3}).to(device))).sum().backward();
      optimizer.step();
    }

    Device device;
    nn::Linear model;
    optim::AdamW optimizer{model.parameters(), {.lr = 0.1}};
  };
  const Run first(Device::Cuda);
  first.step();
  save_checkpoint(path_, first.model, first.optimizer);
  first.step();
  for (const Device device : {Device::Cpu, Device::Cuda}) {
    const Run resumed(device);
    load_checkpoint(path_, resumed.model, resumed.optimizer);
    resumed.step();
    EXPECT_EQ(resumed.model.weight->device(), device);
    expect_close(*resumed.model.weight, *first.model.weight);
  }
}

}  // namespace
}  // namespace taper::test

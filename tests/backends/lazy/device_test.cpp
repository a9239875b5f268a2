#include <thread>

#include "taper/autograd/checkpoint.h"
#include "taper/autograd/derivatives.h"
#include "taper/autograd/gradcheck.h"
#include "taper/compiler/aot/compile.h"
#include "taper/compiler/trace/control_flow.h"
#include "taper/compiler/trace/functionalize.h"
#include "taper/core/tensor/allocator.h"
#include "taper/nn/layers.h"
#include "taper/optim/sgd.h"
#include "tests/backends/lazy/support.h"
#include "tests/support/pair.h"

namespace taper::test {
namespace {

TEST_F(Lazy, F5_out_forms_with_several_outputs) {
  const DefaultDevice device(Device::Lazy);
  const Tensors outs = {zeros({2}), zeros({2})};
  const Tensors parts = split(arange(4.0), 2);
  write_out(outs, parts);
  expect_values(outs[0], {0, 1});
  expect_values(outs[1], {2, 3});
  expect_error<ValueError>([&] { write_out(Tensors{outs[0]}, parts); }, "2 results");
}

TEST_F(Lazy, F6_records_until_a_read_or_a_step_and_caches_by_structure) {
  const auto step = [](const Tensor& x) { return (x * x).sum(); };
  const Tensor first = step(on_lazy({1.0, 2.0}));
  EXPECT_EQ(counted().pending_operators, 2);
  EXPECT_EQ(steps(), 0);
  EXPECT_EQ(first.item<float>(), 5);
  EXPECT_EQ(counted().pending_operators, 0);

  const Tensor second = step(on_lazy({3.0, 4.0}));
  lazy::mark_step();
  EXPECT_EQ(counted().compilations, 1);
  EXPECT_EQ(counted().cache_hits, 1);
  EXPECT_EQ(second.item<float>(), 25);
  EXPECT_EQ(steps(), 2);

  EXPECT_EQ(step(on_lazy({1.0, 1.0, 1.0})).item<float>(), 3);
  EXPECT_EQ(counted().compilations, 2);
}

TEST_F(Lazy, F6_numbers_and_random_keys_are_inputs) {
  const Tensor x = on_lazy({1.0, 2.0});
  for (const double factor : {0.5, 0.0, 1.0, -3.0}) {
    const RngState state = rng_state();
    const Tensor y = (x * factor) + rand_like(x);
    set_rng_state(state);
    expect_close(y, (tensor({1.0, 2.0}) * factor) + rand({2}));
  }
  EXPECT_EQ(counted().compilations, 1);
}

TEST_F(Lazy, F6_a_position_becomes_an_input_once_it_has_changed) {
  const Tensor data = arange(12.0).to(Device::Lazy);
  const Tensor sums = zeros({6}).to(Device::Lazy);
  for (const int64_t i : {3, 4, 0, 1, 5, 2}) {
    sums[i].copy_(data.narrow(0, 2 * i, 2).sum());
    lazy::mark_step();
  }
  expect_values(sums, {1, 5, 9, 13, 17, 21});
  EXPECT_EQ(counted().compilations, 2);
}

TEST_F(Lazy, F7_views_and_writes_behave_as_in_eager_mode_across_steps) {
  const Tensor x = zeros({4}).to(Device::Lazy);
  const Tensor row = x.view({2, 2})[1];
  row.add_(1);
  expect_values(x, {0, 0, 1, 1});
  x.mul_(3);
  expect_values(row, {3, 3});
  row[0].fill_(7);
  EXPECT_TRUE(row.is_alias_of(x));
  expect_values(x.view({2, 2}).t(), {0, 7, 0, 3});
  resize_(x, {6}).add_(1);
  expect_values(x, {1, 1, 8, 4, 1, 1});
  expect_values(row, {8, 4});
}

TEST_F(Lazy, F10_a_fake_has_the_device_and_executes_nothing) {
  const Tensor x = on_lazy({1, 2, 3}).unsqueeze(0) * 2.5;
  const int64_t pending = counted().pending_operators;
  const Tensor fake = fx::fake_like(x);
  EXPECT_EQ(fake.sizes(), (Shape{1, 3}));
  EXPECT_EQ(fake.dtype(), DType::Float32);
  EXPECT_EQ(fake.device(), Device::Lazy);
  EXPECT_EQ(softmax(fake, 1).device(), Device::Lazy);
  EXPECT_EQ(fake.to(Device::Cpu).device(), Device::Cpu);
  expect_error<TraceError>([&] { fake.to_vector<float>(); }, "not known");
  expect_error<DeviceError>([&] { fake + fx::fake({3}); }, "is on cpu");
  expect_error<TraceError>([&] { x.copy_(fake); }, "no values to write");
  EXPECT_EQ(counted().pending_operators, pending);
  EXPECT_EQ(steps(), 0);
}

TEST_F(Lazy, F11_a_compiled_function_is_functionalized_once) {
  const auto function = compile([](const Tensor& x) { return x.add_(1) * 2; });
  const Tensor x = on_lazy({1.0, 1.0});
  const Tensor y = function(x);
  EXPECT_EQ(counted().pending_operators, 2);  // No copy into x.
  expect_values(y, {4, 4});
  expect_values(x, {2, 2});
  EXPECT_EQ(y.device(), Device::Lazy);
  EXPECT_EQ(counted().donated_buffers, 1);
}

TEST_F(Lazy, F11_a_compiled_function_follows_what_it_captures_between_devices) {
  const nn::Linear layer(2, 1);
  const auto total = compile([&] { return layer.weight->sum() * 2; });
  const Tensor expected = total();
  for (const Device device : {Device::Lazy, Device::Lazy, Device::Cpu}) {
    layer.to(device);
    const Tensor actual = total();
    EXPECT_EQ(actual.device(), device);
    expect_close(actual, expected);
  }
  EXPECT_EQ(total.compile_count(), 1);
  const auto moving = compile([](const Tensor& x) { return x.to(Device::Lazy) + 1; });
  EXPECT_EQ(moving(ones({2})).device(), Device::Lazy);
}

TEST_F(Lazy, F11_functionalize_takes_lazy_tensors) {
  const Tensor x = on_lazy({1.0, 1.0});
  const auto function =
      functionalize([](const Tensors& in) { return Tensors{in[0].add_(ones_like(in[0])) * 2}; });
  expect_values(function({x})[0], {4, 4});
  expect_values(x, {2, 2});
}

TEST_F(Lazy, F12_a_write_donates_the_buffer_and_a_clone_keeps_its_values) {
  const Tensor x = zeros({1 << 16}).to(Device::Lazy);
  const Tensor y = x + 1;
  lazy::mark_step();
  EXPECT_EQ(counted().donated_buffers, 0);

  const Tensor before = x.narrow(0, 0, 2).clone();
  x.add_(1);
  lazy::mark_step();
  EXPECT_EQ(counted().donated_buffers, 1);
  expect_values(before, {0, 0});
  expect_values(x.narrow(0, 0, 2), {1, 1});

  const Tensor old = x.clone();
  x.copy_(y * 5);
  y.copy_(old + 1);
  EXPECT_EQ(x[9].item<float>(), 5);
  EXPECT_EQ(y[9].item<float>(), 2);
  EXPECT_EQ(counted().donated_buffers, 3);
}

TEST_F(Lazy, mixing_devices_names_both) {
  const Tensor x = on_lazy({1.0, 2.0});
  const Tensor y = ones({2});
  const std::string both = "float32[2] is on lazy and float32[2] is on cpu";
  expect_error<DeviceError>([&] { x + y; }, "add: the tensors must be on one device, but " + both);
  expect_error<DeviceError>([&] { matmul(y, x); }, both);
  expect_error<DeviceError>([&] { cat({y, x}); }, both);
  expect_error<DeviceError>([&] { zeros({}).add_(x.sum()); }, "is on cpu and float32[] is on lazy");
  expect_error<DeviceError>([&] { x.set_grad(y); }, "on lazy, but the gradient is on cpu");
  expect_error<DeviceError>([&] { (x.requires_grad_() * 2).backward(y); }, "gradient is on cpu");
  expect_error<DeviceError>([&] { x.data_ptr(); }, "on lazy, not on cpu");

  const nn::Linear layer(2, 1);
  const optim::SGD optimizer(layer.parameters(), {.momentum = 0.5});
  layer.to(Device::Lazy);
  expect_error<DeviceError>([&] { optimizer.step(); }, "moved from cpu to lazy");
}

TEST_F(Lazy, numbers_copies_and_gradients_cross_devices) {
  const Tensor factor = scalar_tensor(3.0).requires_grad_();
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  const Tensor y = x.to(Device::Lazy) * factor;
  EXPECT_EQ(to_string(y), "tensor([3., 6.], device=lazy)");
  y.to(Device::Cpu).sum().backward();
  EXPECT_EQ(x.grad().device(), Device::Cpu);
  expect_values(x.grad(), {3, 3});
  expect_values(factor.grad(), {3});

  const Tensor source = tensor({5.0, 6.0});
  const Tensor target = on_lazy({0.0, 0.0}).copy_(source);
  source.zero_();
  expect_values(zeros({2}).copy_(target), {5, 6});
  target.to(Device::Cpu).zero_();
  expect_values(target, {5, 6});
}

TEST_F(Lazy, autograd_and_control_flow_stay_on_the_device) {
  const Tensor x = tensor({0.5, -1.5, 2.0}, DType::Float64).to(Device::Lazy).requires_grad_();
  const auto function = [](const Tensors& in) {
    const Tensor y = checkpoint([](const Tensor& t) { return t.sin() * 1; }, in[0]);
    y[1].mul_(2);
    return Tensors{cond(y.sum() > 0, [&] { return y * 2; }, [&] { return y * y; })};
  };
  gradcheck(function, {x});
  expect_values(masked_select(x, x > 0), {0.5, 2});
  const auto cube = [](const Tensor& t) { return t.pow(3).sum(); };
  expect_values(diagonal(hessian(cube, x)), {3, -9, 12});
}

TEST_F(Lazy, a_wrapper_is_on_the_device_of_its_inner_tensors) {
  const Tensor both = pair(tensor({1.0, 2.0}), tensor({3.0, 4.0})).to(Device::Lazy);
  const Tensor result = compile([](const Tensor& x) { return x + ones_like(x); })(both);
  EXPECT_EQ(result.device(), Device::Lazy);
  expect_values(inner_tensors(result)[1], {4, 5});
}

TEST_F(Lazy, a_failed_step_is_undone_from_its_first_check) {
  const Tensor weight = on_lazy({1.0, 2.0});
  const Tensor count = on_lazy({0});
  const Tensor made = zeros_like(weight).add_(4);
  count.add_(1);
  const Tensor picked = index_select(weight, 0, on_lazy({5}));
  weight.add_(picked);
  made.add_(1);
  expect_error<IndexError>(lazy::mark_step, "index 5 is out of range");
  expect_values(weight, {1, 2});
  expect_values(count, {1});
  expect_values(made, {4, 4});
  expect_error<DeviceError>([&] { picked + 1; }, "its step failed: index 5");
  expect_values(weight.add_(1), {2, 3});

  index_select(weight, 0, on_lazy({2}));
  expect_error<IndexError>(lazy::mark_step, "index 2 is out of range");
}

TEST_F(Lazy, a_loop_without_a_boundary_runs_in_bounded_memory_and_stops_compiling) {
  constexpr int64_t limit = 120;
  restart({.max_pending_operators = limit});
  const Tensor ones_on_cpu = ones({1024});
  Tensor x = zeros_like(ones_on_cpu).to(Device::Lazy);
  const auto run = [&](int rounds) {
    int64_t most_bytes = 0;
    for (int i = 0; i < rounds; ++i) {
      x = -((-x - ones_on_cpu.to(Device::Lazy)).abs() * -1).abs() * -1;
      most_bytes = std::max(most_bytes, memory_stats().in_use_bytes);
      EXPECT_LE(counted().pending_operators, limit);
    }
    return most_bytes;
  };
  const int64_t early_bytes = run(100);
  const int64_t compilations = counted().compilations;
  EXPECT_LE(run(900), early_bytes);
  EXPECT_EQ(counted().compilations, compilations);
  EXPECT_EQ(x[3].item<float>(), 1000);
  expect_error<ValueError>([] { lazy::configure({.max_pending_operators = 0}); }, "positive");
}

TEST_F(Lazy, threads_share_the_device) {
  const Tensors sums = {on_lazy({0}), on_lazy({0})};
  const auto count = [](const Tensor& sum) {
    for (int i = 1; i <= 50; ++i) EXPECT_EQ(sum.add_(1).item<int64_t>(), i);
  };
  const std::jthread other(count, sums[0]);
  count(sums[1]);
}

}  // namespace
}  // namespace taper::test

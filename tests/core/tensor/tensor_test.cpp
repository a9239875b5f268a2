#include <array>

#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

TEST(Tensor, copies_of_a_handle_are_one_tensor) {
  const Tensor x = zeros({2});
  const Tensors copies = {x};
  copies[0].add_(1);
  expect_values(x, {1, 1});
  EXPECT_TRUE(copies[0].is_same(x));
  EXPECT_FALSE(x.view({2}).is_same(x));
  EXPECT_TRUE(x.view({2}).is_alias_of(x));
  EXPECT_FALSE(x.clone().is_alias_of(x));
}

TEST(Tensor, an_undefined_tensor_is_refused) {
  expect_error<ValueError>([] { Tensor().sizes(); }, "undefined");
  expect_error<ValueError>([] { ones({1}) + Tensor(); }, "undefined");
}

TEST(Tensor, views_have_the_layouts_of_pytorch) {
  const Tensor x = zeros({2, 3, 4});
  const Tensor part = x.permute({2, 0, 1}).slice(0, 1, {}, 2);
  EXPECT_EQ(part.sizes(), (Shape{2, 2, 3}));
  EXPECT_EQ(part.strides(), (Shape{2, 12, 4}));
  EXPECT_EQ(part.storage_offset(), 1);
  EXPECT_EQ(part.view({2, 6}).strides(), (Shape{2, 4}));
  EXPECT_EQ(x[1].unsqueeze(1).expand({3, 5, 4}).strides(), (Shape{4, 0, 1}));
  EXPECT_EQ(x.clone(MemoryFormat::Preserve).strides(), x.strides());
  expect_error<ShapeError>([&] { part.view({12}); }, "Use reshape");
  EXPECT_FALSE(part.reshape({12}).is_alias_of(x));
}

TEST(Tensor, elementwise_results_follow_their_operands_layout) {
  const Tensor channels_last = zeros({2, 3, 4, 5}).contiguous(MemoryFormat::ChannelsLast);
  EXPECT_EQ(channels_last.strides(), (Shape{60, 1, 15, 3}));
  EXPECT_EQ((channels_last + ones({3, 1, 1})).strides(), channels_last.strides());
  EXPECT_TRUE((zeros({2, 3, 4, 5}) + channels_last).is_contiguous());
}

TEST(Tensor, values_are_read_in_logical_order_and_converted) {
  const Tensor x = tensor({1.5, 2, 3, -4}, {2, 2}).t();
  EXPECT_EQ(x.to_vector<int32_t>(), (std::vector<int32_t>{1, 3, 2, -4}));
  EXPECT_EQ(x[0][0].item<double>(), 1.5);
  expect_error<ShapeError>([&] { x.item<float>(); }, "[2, 2]");
  expect_error<ValueError>([&] { x[1][1].item<uint8_t>(); }, "does not fit in uint8");
  expect_error<DTypeError>([&] { x.data_ptr<double>(); }, "float32, not float64");
}

TEST(Tensor, absurd_sizes_are_refused) {
  expect_error<ShapeError>([] { zeros({2, -1}); }, "negative");
  expect_error<OutOfMemoryError>([] { zeros({1 << 30, 1 << 30}); }, "out of memory");
  expect_error<Error>([] { zeros({1 << 30, 1 << 30, 1 << 30}); }, "zeros");
  expect_error<ShapeError>([] { zeros(Shape(65, 1)); }, "limit of 64");
  expect_error<ShapeError>([] { as_strided(zeros({4}), {3}, {2}); }, "past the storage's 4");
  expect_values(ones({1}), {1});
}

TEST(FromBlob, shares_the_callers_memory_until_the_last_view_is_gone) {
  std::array<double, 6> memory = {1, 2, 3, 4, 5, 6};
  int releases = 0;
  Tensor row = from_blob(memory.data(), {2, 3}, {Shape{1, 2}, [&] { ++releases; }})[1];
  expect_values(row, {2, 4, 6});
  row.mul_(10);
  EXPECT_EQ(memory, (std::array<double, 6>{1, 20, 3, 40, 5, 60}));
  expect_error<ValueError>([&] { resize_(row, {100}); }, "caller's memory");
  EXPECT_EQ(releases, 0);
  row = {};
  EXPECT_EQ(releases, 1);
}

TEST(FromBlob, refuses_pointers_and_strides_that_cannot_work) {
  std::array<float, 4> memory = {};
  expect_error<ValueError>([] { from_blob(nullptr, {1}, DType::Float32); }, "null");
  expect_error<ValueError>(
      [&] { from_blob(reinterpret_cast<char*>(memory.data()) + 1, {1}, DType::Float32); },
      "aligned");
  expect_error<ShapeError>([&] { from_blob(memory.data(), {2}, {Shape{-1}}); }, "negative");
  expect_error<ShapeError>([&] { from_blob(memory.data(), {2}, {Shape{1, 1}}); }, "length");
}

TEST(Writes, overlap_is_refused_where_pytorch_refuses_it) {
  const Tensor x = arange(4.0);
  expect_error<ValueError>([&] { x.slice(0, 1).add_(x.slice(0, 0, 3)); }, "single memory location");
  expect_error<ValueError>([&] { x.expand({2, 4}).add_(1); }, "single memory location");
  expect_values(x.add_(x), {0, 2, 4, 6});
  x.expand({2, 4}).fill_(7);
  expect_values(x, {7, 7, 7, 7});
}

TEST(Writes, a_result_must_fit_its_destination) {
  expect_error<DTypeError>([] { arange(3).add_(0.5); }, "add_: a float32 result");
  expect_error<ShapeError>([] { zeros({3}).add_(zeros({2, 3})); }, "[2, 3]");
}

TEST(Writes, resizing_keeps_the_elements_and_the_aliases) {
  const Tensor x = tensor({1, 2});
  const Tensor first = x[0];
  resize_(x, {2, 2});
  first.fill_(9);
  expect_values(x, {9, 2, 0, 0});
}

TEST(Print, small_tensors_look_as_in_pytorch) {
  EXPECT_EQ(to_string(tensor({1.0, -2.0, 30.0, 4.0}, {2, 2})),
            "tensor([[ 1., -2.],\n        [30.,  4.]])");
  EXPECT_EQ(to_string(tensor({0.5, NAN}, DType::Float64)),
            "tensor([0.5000,    nan], dtype=float64)");
  EXPECT_EQ(to_string(tensor({1e-6, 1.0})), "tensor([1.0000e-06, 1.0000e+00])");
  EXPECT_EQ(to_string(tensor({true, false})), "tensor([ True, False])");
  EXPECT_EQ(to_string(scalar_tensor(3)), "tensor(3)");
  EXPECT_EQ(to_string(zeros({0, 2})), "tensor([], size=[0, 2], dtype=float32)");
  EXPECT_EQ(to_string(zeros({2, 1, 1}, DType::Int64)), "tensor([[[0]],\n\n        [[0]]])");
}

TEST(Print, large_tensors_show_their_ends) {
  EXPECT_EQ(to_string(arange(2000)), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])");
}

TEST(Allocator, a_steady_loop_asks_the_system_for_nothing) {
  const auto step = [] { return (ones({300, 300}) * 2).sum(); };
  step();
  const MemoryStats before = memory_stats();
  for (int i = 0; i < 10; ++i) step();
  EXPECT_EQ(memory_stats().system_allocations, before.system_allocations);
  EXPECT_EQ(memory_stats().in_use_bytes, before.in_use_bytes);
  empty_cache();
  EXPECT_EQ(memory_stats().cached_bytes, 0);
}

TEST(Allocator, guard_pages_stop_a_write_past_the_end) {
  if (!detail::uses_guard_pages()) GTEST_SKIP() << "TAPER_GUARD_PAGES is not set";
  const detail::Allocation memory(12);
  *static_cast<volatile std::byte*>(memory.data() + 11) = {};
  EXPECT_DEATH(*static_cast<volatile std::byte*>(memory.data() + 12) = {}, "");
}

TEST(Generator, a_saved_state_repeats_the_draws) {
  manual_seed(5);
  const Tensor first = rand({8});
  const RngState state = rng_state();
  const Tensor second = rand({8});
  EXPECT_NE(first.to_vector<float>(), second.to_vector<float>());
  set_rng_state(state);
  EXPECT_EQ(rand({8}).to_vector<float>(), second.to_vector<float>());
}

TEST(Assignment, to_a_view_without_a_name_writes_its_elements) {
  const auto fill = [](const Tensor& x, const Tensor& row) {
    x[0] = row;
    x[1][0] = 7;
    x.slice(0, 2) = x[0] * 2;
  };
  for (const std::function<void(const Tensor&, const Tensor&)>& f :
       {std::function(fill), std::function<void(const Tensor&, const Tensor&)>(compile(fill))}) {
    const Tensor x = zeros({3, 2});
    const Tensor row = tensor({1.0, 2.0}).requires_grad_();
    f(x, row);
    expect_values(x, {1, 2, 7, 0, 2, 4});
    expect_values(grad(x.sum(), row), {3, 3});
  }
}

TEST(Assignment, to_a_variable_rebinds_it_and_to_a_copy_throws) {
  const Tensor x = zeros({2});
  Tensor first = x[0];
  first = ones({});
  expect_error<ValueError>([&] { index(x, {x == 0}) = 1; }, "index_put_");
  expect_values(x, {0, 0});
}

}  // namespace
}  // namespace taper::test

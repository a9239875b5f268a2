#include "taper/ops/reduction/search.h"
#include "tests/backends/cuda/library/support.h"

namespace taper::test {
namespace {

void check_on_device(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
  SCOPED_TRACE(testing::Message() << x.dtype() << x.sizes());
  const int64_t fallbacks = cuda::fallback_count();
  expect_close(function(on_gpu(x)).to(Device::Cpu), function(x), Tolerance{});
  EXPECT_EQ(cuda::fallback_count(), fallbacks);
}

/// With many ties, both zeros, infinities and NaN.
Tensor awkward_numbers(const Shape& sizes) {
  const Tensor choices = tensor({-inf, -2.5, -0.0, 0.0, 1.0, 1.5, inf, nan, -nan});
  return where(rand(sizes) < 0.5, randn(sizes), index(choices, {randint(0, 9, sizes)}));
}

TEST(CudaOrdering, sorts_are_stable_at_any_length) {
  for (const int64_t length : {0, 1, 5, 128, 129, 256, 700, 1025}) {
    const Tensor x = awkward_numbers({3, length});
    check_on_device([](const Tensor& y) { return argsort(y); }, x);
    check_on_device([](const Tensor& y) { return argsort(y, -1, Order::Descending); }, x);
    check_on_device([&](const Tensor& y) { return topk(y, length / 3).indices; }, x);
  }
}

TEST(CudaOrdering, any_dtype_is_sorted_along_any_dimension) {
  const Tensor x = randint(-100, 100, {2, 150, 3});
  for (const DType dtype : {DType::Bool, DType::UInt8, DType::Int32, DType::Int64, DType::Float16,
                            DType::BFloat16, DType::Float64}) {
    check_on_device([](const Tensor& y) { return argsort(y, 1); }, x.to(dtype));
  }
  // These differ only in bits that a double lacks.
  check_on_device([](const Tensor& y) { return argsort(y, 0); }, x + (int64_t{1} << 62));
}

TEST(CudaOrdering, searches_agree_with_the_cpu) {
  for (const Tensor& x : {awkward_numbers({2, 3, 50}), randint(-9, 9, {2, 3, 50})}) {
    for (const bool right : {false, true}) {
      const auto search = [&](const Tensor& sequence, const Tensor& values) {
        return detail::insertion_points(sort(sequence).values, values, right);
      };
      check_on_device([&](const Tensor& y) { return search(y, narrow(y, 2, 1, 7)); }, x);
      check_on_device([&](const Tensor& y) { return search(y[0][0], transpose(y, 0, 2)); }, x);
      check_on_device([&](const Tensor& y) { return search(y[0][0], y[1][1][1]); }, x);
      check_on_device([&](const Tensor& y) { return search(narrow(y, 2, 0, 0), y); }, x);
    }
  }
}

TEST(CudaOrdering, nonzero_lists_indices_in_order) {
  for (const Shape& sizes : {Shape{}, Shape{0, 3}, Shape{31}, Shape{5, 1, 7, 9}, Shape{150, 131}}) {
    for (const double share : {0.0, 0.02, 0.6, 1.0})
      check_on_device([](const Tensor& mask) { return nonzero(mask); }, rand(sizes) < share);
  }
}

}  // namespace
}  // namespace taper::test

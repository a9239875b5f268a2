// Taper shares its process: OpenMP's threads and their floating-point settings are the host's.

#include <dlfcn.h>
#include <malloc.h>
#include <pmmintrin.h>

#include <cfenv>

#include "taper/autograd/grad.h"
#include "taper/compiler/aot/compile.h"
#include "taper/core/tensor/allocator.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"
#include "tests/support/threads.h"

namespace taper {
namespace {

using test::Granted;
using test::ScopedThreads;

/// Of each kind that has a method of its own, with their gradients.
std::vector<std::vector<double>> matmuls_and_convolutions(DType dtype) {
  manual_seed(0);
  const auto whole = [&](const Shape& sizes) {
    return to(randint(-1, 2, sizes), dtype).requires_grad_();
  };
  std::vector<std::vector<double>> results;
  const auto add = [&](const Shape& left, const Shape& right, const auto& function) {
    const Tensors operands = {whole(left), whole(right)};
    const Tensor result = function(operands[0], operands[1]);
    Tensors all = grad({result}, operands, {.grad_outputs = {whole(result.sizes())}});
    all.push_back(result);
    for (const Tensor& x : all) results.push_back(x.to_vector<double>());
  };
  const auto product = [](const Tensor& x, const Tensor& w) { return linear(x, w); };
  add({2000, 64}, {10, 64}, product);
  add({3, 400}, {700, 400}, product);
  add({100, 90}, {110, 90}, product);
  if (dtype == DType::BFloat16) return results;
  const auto convolution = [](const Tensor& x, const Tensor& w) {
    return conv2d(x, w, {}, {.padding = 1, .groups = (x.size(1) / w.size(1)).value()});
  };
  add({4, 3, 24, 24}, {16, 3, 3, 3}, convolution);
  add({4, 32, 28, 28}, {32, 1, 3, 3}, convolution);
  add({4, 16, 12, 12}, {16, 16, 3, 3}, convolution);
  add({4, 16, 12, 12}, {16, 16, 2, 2}, convolution);
  return results;
}

TEST(Host, results_are_the_same_for_any_team_that_openmp_grants) {
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    const ScopedThreads one(1);
    const auto expected = matmuls_and_convolutions(dtype);
    for (const Granted granted : {Granted::One, Granted::All}) {
      const ScopedThreads several(3, granted);
      EXPECT_TRUE(matmuls_and_convolutions(dtype) == expected) << dtype;
    }
    const ScopedThreads several(3);
    bool agrees = false;
#pragma omp parallel num_threads(2)
#pragma omp single
    agrees = matmuls_and_convolutions(dtype) == expected;
    EXPECT_TRUE(agrees) << dtype << " in a parallel region";
  }
}

constexpr int host_threads = 3;

/// Calls `action` on this thread and on OpenMP's others.
void on_each_thread(const std::function<void()>& action) {
#pragma omp parallel num_threads(host_threads)
  action();
}

TEST(Host, its_traps_rounding_and_flushing_change_no_result_and_stay_set) {
  const ScopedThreads threads(host_threads);
  // LLVM's OpenMP would copy this thread's settings to the others, which GNU's does not.
  if (void* configure = dlsym(RTLD_DEFAULT, "kmp_set_defaults"))
    reinterpret_cast<void (*)(const char*)>(configure)("KMP_INHERIT_FP_CONTROL=false");
  const auto function = [](const Tensor& x) {
    const Tensor y = where(gt(x, 0), div(1, x), 2) + (x * 1e-40) + minimum(exp(x * 1000), 0.1);
    return Tensors{y, x * 1e-40, matmul(view(y, {-1, 100}), slice(view(y, {100, -1}), 1, 0, 5))};
  };
  const Tensor x = to(remainder(arange(600000), 7), DType::Float32);
  const auto run = [&] {
    const Tensor leaf = clone(x).requires_grad_();
    Tensors results = compile(function)(leaf);
    results.push_back(grad(sum(results[1]), leaf));
    for (const Tensor& eager : function(x)) results.push_back(eager);
    return results;
  };

  // The first run also compiles.
  constexpr int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
  on_each_thread([] {
    std::feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(traps);
    std::fesetround(FE_UPWARD);
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
  });
  const Tensors actual = run();
  on_each_thread([&] {
    EXPECT_EQ(fegetexcept(), traps);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_EQ(_MM_GET_FLUSH_ZERO_MODE(), _MM_FLUSH_ZERO_ON);
    std::fesetenv(FE_DFL_ENV);
  });

  const Tensors expected = run();
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(actual[i].to_vector<float>() == expected[i].to_vector<float>()) << "result " << i;
  EXPECT_GT(sum(actual[1]).item<float>(), 0);
}

int64_t heap_bytes() {
  empty_cache();
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

TEST(Host, sizes_that_keep_changing_take_no_more_memory) {
  const ScopedThreads threads(2);
  const auto differentiate = [](const Tensor& result, const Tensors& operands) {
    grad({result}, operands, {.grad_outputs = {result}});
  };
  const auto step = [&](int64_t size) {
    for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float64}) {
      const Tensors operands = {ones({size, 24}, dtype).requires_grad_(),
                                ones({8, 24}, dtype).requires_grad_()};
      differentiate(linear(operands[0], operands[1]), operands);
    }
    for (const Shape& sizes : {Shape{1, 2, 3, size}, Shape{size, 2, 3, 3}}) {
      const Tensors operands = {ones(sizes).requires_grad_(), ones({4, 2, 3, 3}).requires_grad_()};
      differentiate(conv2d(operands[0], operands[1], {}, {.padding = 1}), operands);
    }
  };
  for (int64_t size = 1092; size <= 1212; size += 20) step(size);
  const int64_t before = heap_bytes();
  for (int64_t size = 1101; size < 1200; size += 2) step(size);
  // Each thread remembers its latest calls, in a table of fixed size.
  EXPECT_LT(heap_bytes() - before, 1 << 20);
}

}  // namespace
}  // namespace taper

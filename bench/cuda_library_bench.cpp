// Times the GPU's matrix products and attention with each tiling, and NVIDIA's libraries beside
// them. Each figure is the best of a few launches of a CUDA graph that repeats the call.
//
// usage: cuda_library_bench [--quick]

#include <fmt/format.h>

#include <chrono>
#include <functional>

#include "taper/backends/cuda/attention/attention.h"
#include "taper/backends/cuda/convolution/cudnn_convolution.h"
#include "taper/backends/cuda/matmul/cublas_matmul.h"
#include "taper/backends/cuda/matmul/tiled_matmul.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/taper.h"

namespace taper::detail::cuda {
namespace {

/// With it, only the first size of each kind runs, once. That suits the simulator.
bool is_quick = false;

Tensor random_on_gpu(const Shape& sizes, DType dtype) {
  return randn(sizes).to(dtype).to(Device::Cuda);
}

RawTensor raw(const Tensor& x) { return {address_of(x.impl()), type_of(x)}; }

double microseconds_of(const std::function<void()>& work) {
  const int repeats = is_quick ? 1 : 20;
  const StreamLock lock;
  StreamHandle stream = nullptr;
  with_stream([&](StreamHandle given) { stream = given; });
  work();

  constexpr int relaxed_capture = 2;
  GraphHandle graph = nullptr;
  GraphExecHandle repeated = nullptr;
  check(driver().stream_begin_capture(stream, relaxed_capture), "begin a capture");
  for (int i = 0; i < repeats; ++i) work();
  check(driver().stream_end_capture(stream, &graph), "end a capture");
  check(driver().graph_instantiate(&repeated, graph, 0), "instantiate a graph");
  const auto seconds_of = [&](int launches) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < launches; ++i) check(driver().graph_launch(repeated, stream), "launch");
    check(driver().stream_synchronize(stream), "wait");
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
           launches;
  };
  double best = seconds_of(1);
  // A millisecond of work hides the time to start and to wait.
  const int launches = static_cast<int>(1e-3 / best) + 1;
  for (int round = 0; round < 3 && !is_quick; ++round) best = std::min(best, seconds_of(launches));
  driver().graph_exec_destroy(repeated);
  driver().graph_destroy(graph);
  return 1e6 * best / repeats;
}

void report(std::string_view name, double flops, const std::function<void()>& work) {
  const double time = microseconds_of(work);
  fmt::print(" | {} {:.1f} ({:.1f})", name, time, flops / time / 1e6);
}

struct ProductSizes {
  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  /// For each factor, N if it is row-major and T if it is transposed.
  std::string_view layout;
};

// The MLP's, the GPT's, a potential's, and a large one.
constexpr std::array<ProductSizes, 15> product_sizes = {{{1, 32, 64, 64, "NT"},
                                                         {1, 64, 64, 32, "TN"},
                                                         {1, 128, 256, 256, "NT"},
                                                         {1, 1024, 256, 256, "NT"},
                                                         {1, 1024, 768, 256, "NT"},
                                                         {1, 1024, 1024, 256, "NT"},
                                                         {1, 1024, 256, 1024, "NT"},
                                                         {1, 1024, 256, 1024, "NN"},
                                                         {1, 1024, 1024, 256, "NN"},
                                                         {1, 256, 256, 1024, "TN"},
                                                         {1, 1024, 256, 1024, "TN"},
                                                         {1, 8192, 64, 64, "NN"},
                                                         {1, 64, 64, 8192, "TN"},
                                                         {4096, 16, 32, 16, "NN"},
                                                         {1, 2048, 2048, 2048, "NN"}}};

void time_product(const ProductSizes& sizes, DType dtype) {
  const auto& [count, rows, columns, depth, layout] = sizes;
  const auto factor = [&](char order, int64_t height, int64_t width) {
    return order == 'N' ? random_on_gpu({count, height, width}, dtype)
                        : transpose(random_on_gpu({count, width, height}, dtype), 1, 2);
  };
  const Tensors tensors = {factor(layout[0], rows, depth), factor(layout[1], depth, columns),
                           factor('N', rows, columns)};
  const auto flops = static_cast<double>(2 * count * rows * columns * depth);
  fmt::print("{} {} x [{}, {}, {}] {}", to_string(dtype), count, rows, columns, depth, layout);
  for_each_batch(std::array{raw(tensors[0]), raw(tensors[1]), raw(tensors[2])}, 1,
                 [&](const Batch& batch) {
                   const Product product(dtype, batch);
                   const auto report_plan = [&](std::string_view prefix, const MatmulPlan& plan) {
                     report(fmt::format("{}{}/{}", prefix, plan.tiling.rows, plan.splits), flops,
                            [&] { multiply_in_tiles(product, plan); });
                   };
                   if (try_cublas(product)) report("cuBLASLt", flops, [&] { try_cublas(product); });
                   report_plan("chosen ", plan_matmul(product));
                   for (const MatmulTiling& tiling : matmul_tilings(dtype)) {
                     report_plan("", {tiling});
                     if (depth >= 1024 && tiling.rows > 16 && rows * columns <= 1 << 18)
                       report_plan("", {tiling, 4});
                   }
                 });
  fmt::print("\n");
}

struct AttentionSizes {
  int64_t batch;
  int64_t heads;
  int64_t length;
  int64_t features;
};

// A tiny one, the GPT's, and a long one.
constexpr std::array<AttentionSizes, 3> attention_sizes = {
    {{1, 2, 32, 64}, {8, 4, 128, 64}, {4, 12, 1024, 64}}};

void time_attention(const AttentionSizes& sizes, DType dtype) {
  const auto& [batch, heads, length, features] = sizes;
  Tensors x;
  for (int i = 0; i < 7; ++i)
    x.push_back(transpose(random_on_gpu({batch, length, heads, features}, dtype), 1, 2));
  const std::array operands = {raw(x[0]), raw(x[1]), raw(x[2])};
  // Two products, of which the causal mask hides half. The gradients count as five.
  const auto flops = static_cast<double>(2 * batch * heads * length * length * features);

  using Tilings = std::vector<std::optional<AttentionTiling>>;
  const Tilings tilings =
      uses_tensor_cores(dtype)
          ? Tilings{{},           {{4, 16, 64}}, {{2, 16, 64}}, {{2, 16, 64, true}}, {{4, 16, 32}},
                    {{4, 32, 32}}}
          : Tilings{{},           {{4, 16, 32}}, {{4, 8, 32}}, {{4, 8, 32, true}},
                    {{4, 8, 64}}, {{8, 4, 64}}};
  for (const bool is_backward : {false, true}) {
    fmt::print("{} [{}, {}, {}, {}] {}", to_string(dtype), batch, heads, length, features,
               is_backward ? "backward" : "forward");
    for (const std::optional<AttentionTiling>& tiling : tilings) {
      const AttentionCall call{
          .operands = operands, .scale = 0.125, .is_causal = true, .tiling = tiling};
      const std::string name = tiling
                                   ? fmt::format("{}x{}x{}{}", tiling->warps, tiling->warp_rows,
                                                 tiling->step, tiling->separates_values ? "s" : "")
                                   : "chosen";
      if (is_backward) {
        report(name, 2.5 * flops,
               [&] { call.backward(raw(x[3]), {raw(x[4]), raw(x[5]), raw(x[6])}); });
      } else if (!tiling || !tiling->separates_values) {
        report(name, flops, [&] { call.forward(raw(x[3])); });
      }
    }
    fmt::print("\n");
  }
}

template <class Sizes, size_t count>
void time_each(const std::array<Sizes, count>& all, void (*time)(const Sizes&, DType)) {
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    for (const Sizes& sizes : std::span(all).first(is_quick ? 1 : count)) {
      time(sizes, dtype);
      std::fflush(stdout);
    }
  }
}

void time_libraries() {
  fmt::print("{}, {} cuBLASLt, {} cuDNN. Microseconds (TFLOP/s).\n", gpu().name,
             has_cublas() ? "with" : "without", cudnn::is_present() ? "with" : "without");
  fmt::print("\nProducts of [rows, columns, depth], by tile size/splits\n");
  time_each(product_sizes, time_product);
  fmt::print("\nCausal attention on [batch, heads, length, features], by warps x rows x step\n");
  time_each(attention_sizes, time_attention);
}

}  // namespace
}  // namespace taper::detail::cuda

int main(int argc, char** argv) try {
  taper::detail::cuda::is_quick = argc > 1 && std::string_view(argv[1]) == "--quick";
  taper::detail::cuda::time_libraries();
} catch (const std::exception& error) {
  fmt::print(stderr, "\n{}\n", error.what());
  return 1;
}

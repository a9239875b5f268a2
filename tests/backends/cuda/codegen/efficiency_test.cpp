// Typical kernels move no more memory than they must, and keep their values in registers.

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>

#include "taper/backends/cuda/codegen/kernel_image.h"
#include "taper/compiler/aot/emit.h"
#include "taper/compiler/trace/make_graph.h"
#include "taper/core/base/fail.h"
#include "taper/taper.h"
#include "tests/backends/cuda/simulator/control.h"

namespace taper::detail::cuda {
namespace {

struct Typical {
  const char* name;
  std::vector<Shape> sizes;
  Tensor (*function)(const Tensors&);
  DType dtype = DType::Float32;
  /// Whether eager mode has it as one operator.
  bool is_primitive = true;
  /// If not, neighbouring warps share sectors, which the first cache merges.
  bool is_aligned = true;

  Tensors make_inputs() const {
    Tensors inputs;
    for (const Shape& shape : sizes) inputs.push_back(ones(shape, dtype).to(Device::Cuda));
    return inputs;
  }
};

std::vector<Typical> typical_kernels() {
  const auto add = [](const Tensors& x) { return x[0] + x[1]; };
  const auto row_sums = [](const Tensors& x) { return sum(x[0], 1); };
  const auto turned = [](const Tensors& x) { return contiguous(transpose(x[0], -1, -2)); };
  const auto chunks = [](const Tensors& x) { return chunk_cat(x, 0, 4); };
  constexpr DType f32 = DType::Float32;
  constexpr DType bf16 = DType::BFloat16;
  return {
      {"add", {{64, 256}, {64, 256}}, add},
      {"add of an odd size", {{16383}, {16383}}, add},
      {"gelu", {{64, 256}}, [](const Tensors& x) { return gelu(x[0]); }, bf16},
      {"narrowing", {{64, 256}}, [](const Tensors& x) { return to(x[0], DType::BFloat16); }},
      {"short row sums", {{256, 32}}, row_sums},
      {"long row sums", {{8, 4096}}, row_sums, DType::Float64},
      {"odd row sums", {{32, 1001}}, row_sums, f32, true, false},
      {"column sums", {{256, 128}}, [](const Tensors& x) { return sum(x[0], 0); }},
      {"softmax", {{32, 1000}}, [](const Tensors& x) { return softmax(x[0], 1); }, f32, false},
      {"layer norm",
       {{32, 768}},
       [](const Tensors& x) { return layer_norm(x[0], {768}); },
       bf16,
       false},
      {"cumsum", {{16, 512}}, [](const Tensors& x) { return cumsum(x[0], 1); }},
      {"transpose", {{2, 96, 128}}, turned},
      {"narrow transpose", {{96, 128}}, turned, bf16},
      {"chunk_cat", {{64, 128}, {30, 64}, {1024}}, chunks, bf16},
      {"misaligned chunk_cat", {{63, 127}, {30, 65}, {1021}}, chunks, f32, true, false},
  };
}

int64_t sectors_in(const Tensors& tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.numel().value() * itemsize(tensor.dtype());
  return bytes / 32;
}

void expect_little_traffic(const Typical& kernel,
                           const std::function<Tensor(const Tensors&)>& run) {
  const Tensors inputs = kernel.make_inputs();
  synchronize(Device::Cuda);
  simulator::Counts& counts = simulator::control()->counts;
  counts = {};
  const Tensor result = run(inputs);
  synchronize(Device::Cuda);
  const int64_t moved = kernel.is_aligned
                            ? counts.sectors_read + counts.sectors_written
                            : counts.block_sectors_read + counts.block_sectors_written;
  const int64_t needed = sectors_in(inputs) + sectors_in({result});
  EXPECT_EQ(counts.kernels_run, 1);
  EXPECT_GE(moved, needed);
  EXPECT_LE(10 * moved, 11 * needed);
}

TEST(GpuEfficiency, kernels_move_at_most_a_tenth_more_sectors_than_they_need) {
  if (simulator::control() == nullptr) GTEST_SKIP() << "Only the simulator counts sectors.";
  for (const Typical& kernel : typical_kernels()) {
    SCOPED_TRACE(kernel.name);
    expect_little_traffic(kernel, compile(kernel.function));
    SCOPED_TRACE("eager");
    if (kernel.is_primitive) expect_little_traffic(kernel, kernel.function);
  }
}

std::vector<std::string> modules_of(const Typical& kernel) {
  const TracedGraph traced =
      make_graph([&](const Tensors& inputs) { return Tensors{kernel.function(inputs)}; },
                 kernel.make_inputs());
  const runtime::CompiledGraph graph = emit(plan_for(traced.graph), Engine::MachineCode);
  return parse_kernel_image(std::get<runtime::KernelStep>(graph.steps.at(0)).code.at(0)).modules;
}

TEST(GpuEfficiency, aligned_elementwise_and_row_kernels_access_16_bytes_at_a_time) {
  for (const Typical& kernel : typical_kernels()) {
    if (!testing::Value(kernel.name,
                        testing::AnyOfArray<std::string>({"add", "gelu", "softmax", "chunk_cat"})))
      continue;
    const std::string ptx = modules_of(kernel).front();
    EXPECT_THAT(ptx, testing::ContainsRegex("ld.global.(v4.b32|v2.b64)")) << kernel.name;
    EXPECT_THAT(ptx, testing::ContainsRegex("st.global.(v4.b32|v2.b64)")) << kernel.name;
  }
}

std::string output_of(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor)
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen((command + " 2>&1").c_str(), "r"), pclose);
  std::string output;
  for (int letter = 0; (letter = std::fgetc(pipe.get())) != EOF;)
    output += static_cast<char>(letter);
  return output;
}

TEST(GpuEfficiency, ptxas_takes_each_variant_without_spilling) {
  const std::string path = R"(PATH="$CUDA_HOME/bin:$PATH"; )";
  if (output_of(path + "command -v ptxas").empty()) GTEST_SKIP() << "ptxas is not on the path.";
  const std::string file = fmt::format("{}/taper-{}.ptx", testing::TempDir(), getpid());
  for (const Typical& kernel : typical_kernels()) {
    for (const std::string& ptx : modules_of(kernel)) {
      std::ofstream(file) << ptx;
      EXPECT_THAT(output_of(fmt::format("{}ptxas -arch=sm_90 -v -o /dev/null '{}'", path, file)),
                  testing::HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"))
          << kernel.name;
    }
  }
  std::filesystem::remove(file);
}

}  // namespace
}  // namespace taper::detail::cuda

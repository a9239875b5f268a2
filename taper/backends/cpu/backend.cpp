// The CPU as a device.

#include <cstring>

#include "taper/backends/cpu/codegen/kernel_compiler.h"
#include "taper/backends/cpu/codegen/register_tiles.h"
#include "taper/backends/cpu/codegen/streaming.h"
#include "taper/backends/cpu/kernel_step.h"
#include "taper/backends/cpu/library.h"
#include "taper/compiler/aot/eager.h"
#include "taper/core/base/process_end.h"

namespace taper::detail::cpu {
namespace {

constexpr TargetInfo target_info = {
    .max_kernel_instructions = 512,
    .max_inlined_cost = 256,
    .max_repeated_cost = 9,
    .max_broadcast_cost = 4,
    .max_short_row = 4,
    // A reduction along memory is split only to give each thread something to do.
    .max_split_rows = 15,
    .row_piece = 8192,
    .shortest_row = 256,
    // One across memory visits a cache line of each row in turn, so it takes few rows at a time.
    .max_split_columns = 4096,
    .column_piece = 32,
    .min_pieces = 4,
    // Two of the widest vectors of float32, which lets a product use each weight twice.
    .rows_per_block = 32,
};

class CpuBackend final : public Backend {
 public:
  CpuBackend() { register_backend(Device::Cpu, *this); }

  std::byte* allocate(size_t bytes) override { return allocate_on_host(bytes); }
  void deallocate(std::byte* data, size_t bytes) noexcept override { free_on_host(data, bytes); }
  void copy(std::byte* to, const std::byte* from, size_t bytes, CopyKind /*kind*/) override {
    std::memcpy(to, from, bytes);
  }
  void synchronize() override {}

  const TargetInfo& target() const override { return target_info; }

  const Library* find_library(const Operator& op) const override {
    return is_process_ending() ? nullptr : cpu::find_library(op);
  }

  std::vector<KernelCode> generate(const schedule::Plan& plan,
                                   std::span<const LaunchGroup> groups) override {
    std::vector<loop::Kernel> kernels;
    std::vector<ptrdiff_t> ends;
    for (const LaunchGroup& group : groups) {
      for (const schedule::Launch* launch : group) {
        kernels.push_back(launch->blocking ? with_register_tiles(launch->kernel, selected_isa())
                                           : with_streaming(*launch, plan, last_cache_bytes()));
      }
      for (const schedule::Launch* launch : group) {
        if (!launch->sparse) continue;
        kernels.push_back(launch->sparse->check);
        kernels.push_back(with_register_tiles(launch->sparse->kernel, selected_isa()));
      }
      ends.push_back(std::ssize(kernels));
    }
    std::vector<std::string> objects = compile_kernel_objects(kernels);
    const auto first = std::make_move_iterator(objects.begin());
    std::vector<KernelCode> generated;
    for (size_t i = 0; i < ends.size(); ++i)
      generated.push_back({.code = {first + (i == 0 ? 0 : ends[i - 1]), first + ends[i]}});
    return generated;
  }

  std::unique_ptr<LoadedKernel> load(const runtime::KernelStep& step) override {
    return load_kernel_step(step);
  }
};

// Registers itself when the library is loaded, so that users call no `init()`.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
CpuBackend cpu_backend;

}  // namespace
}  // namespace taper::detail::cpu

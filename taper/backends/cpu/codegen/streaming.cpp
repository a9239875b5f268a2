#include "taper/backends/cpu/codegen/streaming.h"

#include <algorithm>
#include <fstream>

#include "taper/compiler/schedule/layout.h"

namespace taper::detail::cpu {
namespace {

// The lines at the ends of a row may be streamed only in part, which is slow.
constexpr int64_t shortest_streamed_row = 256;

bool has_long_rows(const loop::Kernel& kernel) {
  const auto is_long = [](const loop::Axis& axis) {
    return range_of(axis.extent).lower >= shortest_streamed_row;
  };
  if (kernel.lanes == loop::Lanes::Parallel) return is_long(kernel.axes.back());
  return kernel.lanes == loop::Lanes::Serial &&
         std::ranges::all_of(kernel.phases, [&](const loop::Phase& phase) {
           return phase.axes.empty() || is_long(phase.axes.back());
         });
}

}  // namespace

// `sysconf` adds up the caches of all core complexes on AMD processors.
std::optional<int64_t> last_cache_bytes() {
  static const std::optional<int64_t> bytes = []() -> std::optional<int64_t> {
    std::ifstream file("/sys/devices/system/cpu/cpu0/cache/index3/size");
    if (int64_t kilobytes = 0; file >> kilobytes && kilobytes > 0) return kilobytes << 10;
    return std::nullopt;
  }();
  return bytes;
}

loop::Kernel with_streaming(const schedule::Launch& launch, const schedule::Plan& plan,
                            std::optional<int64_t> cache_bytes) {
  loop::Kernel kernel = launch.kernel;
  if (!cache_bytes || launch.coverage == schedule::Coverage::Ordered) return kernel;
  const auto points = static_cast<double>(range_of(launch.points).lower);
  // In units of the cache. A kernel may use only a part of a buffer.
  const auto touched = [&](schedule::BufferId id) {
    const TensorType& type = plan.buffers[id].type;
    return std::min(points * static_cast<double>(itemsize(type.dtype)),
                    static_cast<double>(range_of(schedule::bytes_of(type)).lower)) /
           static_cast<double>(*cache_bytes);
  };
  double total = 0;
  for (const schedule::BufferId id : launch.buffers) total += touched(id);
  if (total < 2 || !has_long_rows(kernel)) return kernel;

  const auto owner_of = [&](size_t buffer) { return plan.buffers[launch.buffers[buffer]].owner; };
  for (size_t i = 0; i < kernel.buffers.size(); ++i) {
    const bool is_fetched_anyway = std::ranges::any_of(kernel.code, [&](const auto& instruction) {
      return instruction.op == loop::Op::Load && owner_of(instruction.buffer) == owner_of(i);
    });
    kernel.buffers[i].is_streamed = !is_fetched_anyway && touched(launch.buffers[i]) >= 0.25;
  }
  return kernel;
}

}  // namespace taper::detail::cpu

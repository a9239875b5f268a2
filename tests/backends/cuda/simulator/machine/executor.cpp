#include "tests/backends/cuda/simulator/machine/executor.h"

#include <algorithm>
#include <cfenv>

namespace simulator {
namespace {

// Keeps the host's rounding mode and flushing from the kernel, and the kernel's flags from the
// host.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

[[noreturn]] void report_divergence(Warp& warp, int lane, const std::string& why) {
  warp.current = &warp.next_step(lane);
  warp.fault(lane, Result::LaunchFailed, "divergent barrier: " + why);
}

// No thread can run, so all that have not exited must be at the same barrier. Counts them.
void check_arrivals(Block& block, std::span<Warp> warps) {
  const Step* first = nullptr;
  uint64_t barrier = 0;
  block.arrived = block.votes = 0;
  for (Warp& warp : warps) {
    if (warp.gathering != 0) {
      report_divergence(warp, first_lane(warp.gathering),
                        "the thread waits for lanes of its warp that wait elsewhere");
    }
    for_each_lane(warp.alive, [&](int lane) {
      const Step& step = warp.next_step(lane);
      if (!first) {
        first = &step;
        barrier = warp.get(step.sources[0], lane);
      }
      if (warp.get(step.sources[0], lane) != barrier ||
          (&step != first && (step.is_aligned || first->is_aligned))) {
        report_divergence(warp, lane, concat("other threads wait at line ", first->line));
      }
      ++block.arrived;
      if (step.run) block.votes += warp.get(step.sources[1], lane);
    });
  }
}

void release_barrier(Block& block, std::span<Warp> warps) {
  check_arrivals(block, warps);
  block.races.pass_barrier();
  for (Warp& warp : warps) {
    for_each_lane(warp.alive, [&](int lane) {
      const Step& step = warp.next_step(lane);
      if (step.run) step.run(warp, step, lane_bit(lane));
      ++warp.next_steps[lane];
    });
    warp.at_barrier = 0;
  }
}

}  // namespace

void Executor::run(const Launch& launch) {
  DefaultFloatingPoint environment;
  ++control_.counts.kernels_run;
  races_.begin_launch(launch);
  std::span warps(warps_.data(), (launch.block.volume() + warp_size - 1) / warp_size);
  for (uint64_t index = 0; index < launch.grid.volume(); ++index) {
    Block block{
        launch, memory_, races_, sectors_, control_, shared_.data(), launch.grid.point(index)};
    run_block(block, warps);
  }
}

void Executor::give_registers(Warp& warp, const Kernel& kernel) {
  std::vector<uint64_t>& file = register_files_[files_in_use_++];
  size_t local_bytes = size_t{kernel.local_bytes} * warp_size;
  file.resize(std::max(file.size(), (kernel.register_bytes + local_bytes) / sizeof(uint64_t) + 1));
  warp.registers = reinterpret_cast<std::byte*>(file.data());
  poison({warp.registers + kernel.register_bytes, local_bytes});
}

void Executor::run_block(Block& block, std::span<Warp> warps) {
  const Kernel& kernel = *block.launch.kernel;
  races_.begin_block();
  sectors_.begin_block();
  poison({block.shared + static_shared_start, kernel.static_shared_bytes});
  poison({block.shared + dynamic_shared_start, block.launch.dynamic_shared_bytes});
  files_in_use_ = 0;
  for (size_t index = 0; index < warps.size(); ++index) {
    uint64_t threads = block.launch.block.volume() - index * warp_size;
    warps[index] = {.block = &block,
                    .index = static_cast<int>(index),
                    .constants = reinterpret_cast<const std::byte*>(kernel.constants.data()),
                    .alive = threads >= warp_size ? all_lanes : lane_bit(threads) - 1};
  }

  while (std::ranges::any_of(warps, &Warp::alive)) {
    if (std::ranges::none_of(warps, &Warp::can_run)) release_barrier(block, warps);
    for (Warp& warp : warps) {
      bool is_new = warp.registers == nullptr;
      if (is_new) give_registers(warp, kernel);
      warp.run();
      if (is_new && warp.alive == 0) --files_in_use_;
    }
  }
}

}  // namespace simulator

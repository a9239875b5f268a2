#include "taper/backends/cpu/kernel_step.h"

#include "taper/backends/cpu/loaded_launch.h"
#include "taper/backends/cpu/row_loop.h"

namespace taper::detail::cpu {
namespace {

using runtime::Frame;

class SingleKernel final : public LoadedKernel {
 public:
  explicit SingleKernel(const runtime::KernelStep& step) : launch_(step, 0) {}

  void run(const Frame& frame) const override { launch_.run(frame); }

 private:
  LoadedLaunch launch_;
};

/// The threads start once, and share out pieces that alone would be too small for them.
class PiecewiseKernel final : public LoadedKernel {
 public:
  explicit PiecewiseKernel(const runtime::KernelStep& step) {
    for (size_t i = 0; i < step.launches.size(); ++i) pieces_.emplace_back(step, i);
  }

  void run(const Frame& frame) const override {
    struct Task {
      const LoadedLaunch* piece;
      int part;
      int parts;
    };
    SmallVector<Task, 64> tasks;
    double work = 0;
    for (const LoadedLaunch& piece : pieces_) {
      work += piece.work(frame);
      const int parts = piece.choose_parts(frame);
      for (int part = 0; part < parts; ++part) tasks.push_back({&piece, part, parts});
    }
    for_each_task(threads_for(work), std::ssize(tasks), [&](int64_t number, int) {
      const auto [piece, part, parts] = tasks[number];
      piece->run_part(frame, part, parts);
    });
  }

 private:
  std::vector<LoadedLaunch> pieces_;
};

}  // namespace

std::unique_ptr<LoadedKernel> load_kernel_step(const runtime::KernelStep& step) {
  if (step.row_loop) return load_row_loop(step, *step.row_loop);
  if (step.launches.size() == 1) return std::make_unique<SingleKernel>(step);
  return std::make_unique<PiecewiseKernel>(step);
}

}  // namespace taper::detail::cpu

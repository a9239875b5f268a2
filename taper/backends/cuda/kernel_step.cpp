#include "taper/backends/cuda/kernel_step.h"

#include <omp.h>

#include <cstdlib>
#include <set>

#include "taper/backends/cpu/parallel.h"
#include "taper/backends/cuda/codegen/kernel_image.h"
#include "taper/backends/cuda/stream.h"
#include "taper/core/base/fail.h"

namespace taper::detail::cuda {
namespace {

KernelImage image_of(const runtime::KernelStep& step) {
  if (step.code.size() != 1) fail<IoError>("a GPU kernel's bytes are damaged.");
  return parse_kernel_image(step.code.front());
}

class GpuKernel final : public LoadedKernel {
 public:
  explicit GpuKernel(const runtime::KernelStep& step)
      : step_(step), image_(image_of(step)), functions_(image_.modules.size()) {
    std::vector<CheckError> checks;
    for (const runtime::Launch& launch : step.launches) {
      addresses_.insert(addresses_.end(), launch.addresses.begin(), launch.addresses.end());
      checks.insert(checks.end(), launch.checks.begin(), launch.checks.end());
    }
    has_checks_ = !checks.empty();
    const StreamLock lock;
    tag_ = Stream::of(lock).failures().tag_for(checks);
  }

  void run(const runtime::Frame& frame) const override {
    KernelRun work = configure_for(frame);
    if (work.launches.empty()) return;
    const StreamLock lock;
    Stream& stream = Stream::of(lock);
    const Scratch scratch(work.scratch_bytes);
    work.bind(reinterpret_cast<uint64_t>(stream.failures().record()), tag_,
              reinterpret_cast<uint64_t>(scratch.data()));
    stream.failures().note_work(has_checks_);
    for (const auto& [module, blocks, threads, parameters] : work.launches) {
      FunctionHandle& function = functions_[module];
      if (function == nullptr) function = load_kernel(image_.modules[module], kernel_entry);
      launch(function, {.blocks = {blocks, 1, 1}, .threads = threads},
             std::as_bytes(std::span(parameters.data(), parameters.size())));
    }
    if ((has_checks_ && frame.is_eager) || are_launches_blocking()) stream.wait(tag_);
  }

 private:
  KernelRun configure_for(const runtime::Frame& frame) const {
    SmallVector<Word, 64> numbers;
    for (const size_t slot : step_.sizes) numbers.push_back(frame.slots[slot]);
    SmallVector<uint64_t, 32> addresses;
    for (const size_t address : addresses_)
      addresses.push_back(reinterpret_cast<uint64_t>(frame.addresses[address]));
    return configure(image_, numbers, addresses);
  }

  const runtime::KernelStep& step_;
  KernelImage image_;
  std::vector<size_t> addresses_;
  bool has_checks_ = false;
  int64_t tag_ = 0;
  mutable std::vector<FunctionHandle> functions_;  // Guarded by the StreamLock.
};

}  // namespace

std::unique_ptr<LoadedKernel> load_kernel_step(const runtime::KernelStep& step) {
  return std::make_unique<GpuKernel>(step);
}

void preload_modules(const runtime::CompiledGraph& graph) {
  std::set<std::string> distinct;
  for (const runtime::Step& step : graph.steps) {
    const auto* kernel = std::get_if<runtime::KernelStep>(&step);
    if (kernel != nullptr) distinct.insert(std::move(image_of(*kernel).modules.front()));
  }
  const std::vector<std::string> texts(distinct.begin(), distinct.end());
  cpu::for_each_task(omp_get_num_procs(), std::ssize(texts),
                     [&](int64_t task, int) { load_kernel(texts[task], kernel_entry); });
}

bool are_launches_blocking() {
  static const bool is_asked = [] {
    const char* value = std::getenv("CUDA_LAUNCH_BLOCKING");
    return value != nullptr && std::string_view(value) == "1";
  }();
  return is_asked;
}

}  // namespace taper::detail::cuda

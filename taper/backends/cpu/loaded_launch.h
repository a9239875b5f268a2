#pragma once

#include "taper/backends/cpu/loader/machine_code.h"
#include "taper/backends/cpu/parallel.h"
#include "taper/core/base/fail.h"
#include "taper/core/loop/interpreter.h"
#include "taper/runtime/backend.h"

namespace taper::detail::cpu {

/// Runs one launch.
class LoadedLaunch {
 public:
  LoadedLaunch(const runtime::KernelStep& step, size_t index) : launch_(step.launches[index]) {
    if (step.interpreted.empty()) {
      code_ = load_object(step.code[index]);
      entry_ = code_->entry;
    } else {
      interpreter_ = std::make_unique<loop::Interpreter>(step.interpreted[index]);
    }
  }

  const runtime::Launch& launch() const { return launch_; }

  /// In the units of `work_per_task`.
  double work(const runtime::Frame& frame) const {
    return static_cast<double>(frame.slots[launch_.points]) * launch_.work_per_point;
  }

  /// How many tasks it is worth. Zero if it has nothing to do.
  int choose_parts(const runtime::Frame& frame) const {
    // Enough that a thread which falls behind leaves the others little to wait for.
    constexpr int parts_per_thread = 16;
    const Word points = frame.slots[launch_.parallel_points];
    if (points == 0) return 0;
    const double worth = work(frame) / work_per_task;
    if (worth < 2) return 1;
    const int threads = get_num_threads();
    if (threads == 1 || entry_ == nullptr) return 1;
    const Word most = std::min<Word>(points, Word{threads} * parts_per_thread);
    const auto parts = static_cast<int>(std::clamp<double>(worth, 1, static_cast<double>(most)));
    return parts > threads ? parts - (parts % threads) : parts;
  }

  /// `locals` has the memory of each local buffer.
  void run_part(const runtime::Frame& frame, int part, int parts,
                std::span<const ThreadScratch> locals = {}, int thread = 0) const {
    ensure(locals.size() == launch_.locals.size(), "a kernel is given memory for its locals");
    SmallVector<Word, 32> parameters;
    for (const size_t slot : launch_.parameters) parameters.push_back(frame.slots[slot]);
    SmallVector<void*, 32> buffers;
    for (const size_t address : launch_.addresses) buffers.push_back(frame.addresses[address]);
    for (size_t i = 0; i < locals.size(); ++i)
      buffers[launch_.locals[i].buffer] = locals[i].of(thread);

    call(buffers, parameters, part, parts);
  }

  /// A blocked kernel takes its block as the part.
  void call(std::span<void* const> buffers, std::span<const Word> parameters, int64_t part,
            int64_t parts) const {
    loop::Failure failure;
    if (entry_ != nullptr) {
      entry_(buffers.data(), parameters.data(), part, parts, &failure);
    } else {
      failure = interpreter_->run(buffers, parameters, part);
    }
    if (failure.check >= 0)
      launch_.checks[failure.check].raise(failure.values[0], failure.values[1]);
  }

  void run(const runtime::Frame& frame) const {
    const int parts = choose_parts(frame);
    if (parts == 0) return;
    const int threads = parts == 1 ? 1 : std::min(parts, get_num_threads());
    SmallVector<ThreadScratch, 4> locals;
    for (const auto& local : launch_.locals) locals.emplace_back(frame.slots[local.bytes], threads);
    for_each_task(threads, parts, [&](int64_t part, int thread) {
      run_part(frame, static_cast<int>(part), parts, locals, thread);
    });
  }

 private:
  // Copies, so that all a run reads lies together: the kernels before it empty the caches.
  KernelEntry entry_ = nullptr;  // Null for the interpreter.
  runtime::Launch launch_;
  std::shared_ptr<const MachineCode> code_;
  std::unique_ptr<loop::Interpreter> interpreter_;
};

}  // namespace taper::detail::cpu

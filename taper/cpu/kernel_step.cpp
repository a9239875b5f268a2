#include "taper/cpu/kernel_step.h"

#include "taper/base/fail.h"
#include "taper/cpu/parallel.h"
#include "taper/schedule/layout.h"
#include "taper/schedule/stage.h"

namespace taper::detail::cpu {

KernelStep::KernelStep(const schedule::Launch& launch, Code code, FrameLayout& layout)
    : code_(std::move(code)),
      throwers_(launch.throwers),
      parallel_points_(layout.slot_of(launch.parallel_points)),
      points_(layout.slot_of(launch.points)) {
  for (const schedule::BufferId id : launch.buffers) {
    const schedule::Buffer& buffer = layout.buffer(id);
    const bool is_local = buffer.home == schedule::Home::Local;
    if (is_local)
      locals_.push_back({addresses_.size(), layout.slot_of(schedule::bytes_of(buffer.type))});
    addresses_.push_back(is_local ? 0 : layout.address_of(id));
  }
  for (const Scalar& argument : launch.arguments) parameters_.push_back(layout.slot_of(argument));
  for (const loop::Instruction& instruction : launch.kernel.code) {
    work_per_point_ += schedule::cost_of(instruction);
  }
}

int KernelStep::choose_parts(const Frame& frame) const {
  // Enough that a thread which falls behind leaves the others little to wait for.
  constexpr int parts_per_thread = 16;
  const double work = static_cast<double>(frame.slots[points_]) * work_per_point_;
  if (work < 2 * work_per_task) return 1;
  const int threads = get_num_threads();
  if (threads == 1 || !std::holds_alternative<std::shared_ptr<const MachineCode>>(code_)) return 1;
  const double worth = work / work_per_task;
  const Word most = std::min<Word>(frame.slots[parallel_points_], Word{threads} * parts_per_thread);
  const auto parts = static_cast<int>(std::clamp<double>(worth, 1, static_cast<double>(most)));
  return parts > threads ? parts - (parts % threads) : parts;
}

loop::Failure KernelStep::run_part(std::span<void* const> buffers, std::span<const Word> parameters,
                                   int part, int parts) const {
  if (const auto* interpreter = std::get_if<loop::Interpreter>(&code_))
    return interpreter->run(buffers, parameters);
  loop::Failure failure;
  std::get<std::shared_ptr<const MachineCode>>(code_)->entry(buffers.data(), parameters.data(),
                                                             part, parts, &failure);
  return failure;
}

void KernelStep::run(const Frame& frame) const {
  if (frame.slots[parallel_points_] == 0) return;
  const int parts = choose_parts(frame);
  const int threads = parts == 1 ? 1 : std::min(parts, get_num_threads());
  SmallVector<Word, 32> parameters;
  for (const size_t slot : parameters_) parameters.push_back(frame.slots[slot]);
  SmallVector<ThreadScratch, 4> scratch;
  for (const Local& local : locals_) scratch.emplace_back(frame.slots[local.bytes], threads);

  for_each_task(threads, parts, [&](int64_t part, int thread) {
    SmallVector<void*, 32> buffers;
    for (const size_t address : addresses_) buffers.push_back(frame.addresses[address]);
    for (size_t i = 0; i < locals_.size(); ++i) buffers[locals_[i].buffer] = scratch[i].of(thread);
    const loop::Failure failure = run_part(buffers, parameters, static_cast<int>(part), parts);
    if (failure.check < 0) return;
    throwers_[failure.check](failure.values[0], failure.values[1]);
    broken_invariant("a failed check throws");
  });
}

}  // namespace taper::detail::cpu

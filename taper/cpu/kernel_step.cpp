#include "taper/cpu/kernel_step.h"

#include "taper/base/fail.h"
#include "taper/cpu/parallel.h"
#include "taper/loop/interpreter.h"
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

int KernelStep::choose_threads(const Frame& frame) const {
  if (!std::holds_alternative<std::shared_ptr<const MachineCode>>(code_)) return 1;
  const int threads = threads_for(static_cast<double>(frame.slots[points_]) * work_per_point_);
  return static_cast<int>(std::clamp<Word>(frame.slots[parallel_points_], 1, threads));
}

loop::Failure KernelStep::run_part(std::span<void* const> buffers, std::span<const Word> parameters,
                                   int part, int parts) const {
  if (const auto* kernel = std::get_if<std::unique_ptr<const loop::Kernel>>(&code_)) {
    return loop::interpret(**kernel, buffers, parameters);
  }
  loop::Failure failure;
  std::get<std::shared_ptr<const MachineCode>>(code_)->entry(buffers.data(), parameters.data(),
                                                             part, parts, &failure);
  return failure;
}

void KernelStep::run(const Frame& frame) const {
  if (frame.slots[parallel_points_] == 0) return;
  const int threads = choose_threads(frame);
  SmallVector<Word, 32> parameters;
  for (const size_t slot : parameters_) parameters.push_back(frame.slots[slot]);
  SmallVector<PartScratch, 4> scratch;
  for (const Local& local : locals_) scratch.emplace_back(frame.slots[local.bytes], threads);

  run_in_parts(threads, [&](int part, int parts) {
    SmallVector<void*, 32> buffers;
    for (const size_t address : addresses_) buffers.push_back(frame.addresses[address]);
    for (size_t i = 0; i < locals_.size(); ++i) buffers[locals_[i].buffer] = scratch[i].of(part);
    const loop::Failure failure = run_part(buffers, parameters, part, parts);
    if (failure.check < 0) return;
    throwers_[failure.check](failure.values[0], failure.values[1]);
    broken_invariant("a failed check throws");
  });
}

}  // namespace taper::detail::cpu

#include "taper/cpu/kernel_step.h"

#include "taper/base/fail.h"
#include "taper/schedule/layout.h"
#include "taper/schedule/stage.h"

namespace taper::detail::cpu {

KernelStep::KernelStep(const schedule::Launch& launch, Code code, FrameLayout& layout)
    : code_(std::move(code)),
      throwers_(launch.throwers),
      parallel_points_(layout.slot_of(launch.parallel_points)),
      points_(layout.slot_of(launch.points)) {
  if (const auto* machine = std::get_if<std::shared_ptr<const MachineCode>>(&code_))
    entry_ = (*machine)->entry;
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
  if (frame.slots[parallel_points_] == 0) return 0;
  const double worth = work(frame) / work_per_task;
  if (worth < 2) return 1;
  const int threads = get_num_threads();
  if (threads == 1 || entry_ == nullptr) return 1;
  const Word most = std::min<Word>(frame.slots[parallel_points_], Word{threads} * parts_per_thread);
  const auto parts = static_cast<int>(std::clamp<double>(worth, 1, static_cast<double>(most)));
  return parts > threads ? parts - (parts % threads) : parts;
}

void KernelStep::run_part(const Frame& frame, int part, int parts,
                          std::span<const ThreadScratch> locals, int thread) const {
  ensure(locals.size() == locals_.size(), "a kernel is given memory for its local buffers");
  SmallVector<Word, 32> parameters;
  for (const size_t slot : parameters_) parameters.push_back(frame.slots[slot]);
  SmallVector<void*, 32> buffers;
  for (const size_t address : addresses_) buffers.push_back(frame.addresses[address]);
  for (size_t i = 0; i < locals.size(); ++i) buffers[locals_[i].buffer] = locals[i].of(thread);

  loop::Failure failure;
  if (entry_ != nullptr) {
    entry_(buffers.data(), parameters.data(), part, parts, &failure);
  } else {
    failure = std::get<loop::Interpreter>(code_).run(buffers, parameters);
  }
  if (failure.check < 0) return;
  throwers_[failure.check](failure.values[0], failure.values[1]);
  broken_invariant("a failed check throws");
}

void KernelStep::run(const Frame& frame) const {
  const int parts = choose_parts(frame);
  if (parts == 0) return;
  const int threads = parts == 1 ? 1 : std::min(parts, get_num_threads());
  SmallVector<ThreadScratch, 4> locals;
  for (const Local& local : locals_) locals.emplace_back(frame.slots[local.bytes], threads);
  for_each_task(threads, parts, [&](int64_t part, int thread) {
    run_part(frame, static_cast<int>(part), parts, locals, thread);
  });
}

void PiecewiseStep::run(const Frame& frame) const {
  struct Task {
    const KernelStep* piece;
    int part;
    int parts;
  };
  SmallVector<Task, 64> tasks;
  double work = 0;
  for (const KernelStep& piece : pieces) {
    work += piece.work(frame);
    const int parts = piece.choose_parts(frame);
    for (int part = 0; part < parts; ++part) tasks.push_back({&piece, part, parts});
  }
  for_each_task(threads_for(work), std::ssize(tasks), [&](int64_t number, int) {
    const auto [piece, part, parts] = tasks[number];
    piece->run_part(frame, part, parts);
  });
}

}  // namespace taper::detail::cpu

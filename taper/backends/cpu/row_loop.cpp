#include "taper/backends/cpu/row_loop.h"

#include <immintrin.h>

#include <atomic>
#include <thread>

#include "taper/backends/cpu/loaded_launch.h"
#include "taper/backends/cpu/matmul/matrix.h"
#include "taper/backends/cpu/sparse_launch.h"

namespace taper::detail::cpu {
namespace {

/// A number that threads share, in cache lines of its own.
struct alignas(128) SharedCount {
  std::atomic<int64_t> value = 0;
};

struct LaunchOfLoop {
  LoadedLaunch dense;
  std::optional<SparseLaunch> sparse;
};

/// One run of a loop. Threads take a stream's blocks in order, so one only ever waits for a block
/// that another is working on, however few threads OpenMP grants.
class RowLoopRun {
 public:
  RowLoopRun(const std::vector<LaunchOfLoop>& launches, int64_t ordered_count,
             const runtime::Frame& frame, int64_t blocks, int64_t streams)
      : launches_(launches),
        frame_(frame),
        blocks_(blocks),
        stream_length_(ceil_div(blocks, streams)),
        ordered_count_(ordered_count),
        taken_(streams),
        passed_(streams * ordered_count) {
    end_.value = blocks;
    for (const auto& [dense, sparse] : launches) {
      for (const size_t slot : dense.launch().parameters) parameters_.push_back(frame.slots[slot]);
      if (sparse) terms_.push_back(sparse->find_terms(frame));
    }
  }

  /// Goes through all streams, from `first` on. `times` is empty, or sums the seconds of each
  /// launch.
  void take_blocks(int64_t first, std::byte* memory, std::span<double> times) {
    const std::vector<void*> buffers = find_buffers(memory);
    for (int64_t i = 0; i < std::ssize(taken_); ++i) {
      const int64_t stream = (first + i) % std::ssize(taken_);
      while (true) {
        const int64_t number = taken_[stream].value++;
        const int64_t block = (stream * stream_length_) + number;
        if (number >= stream_length_ || block >= end_.value) break;
        try {
          run_block(block, buffers, times);
        } catch (...) {
          note_failure(block);
        }
      }
    }
  }

  /// Throws the error of the first block that failed.
  void finish() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void note_failure(int64_t block) {
    const std::scoped_lock lock(mutex_);
    if (block > end_.value) return;
    error_ = std::current_exception();
    end_.value = block;
  }

  std::vector<void*> find_buffers(std::byte* memory) const {
    std::vector<void*> buffers;
    auto terms = terms_.begin();
    for (const auto& [dense, sparse] : launches_) {
      const size_t first = buffers.size();
      for (const size_t address : dense.launch().addresses)
        buffers.push_back(frame_.addresses[address]);
      for (const auto& [buffer, offset] : dense.launch().in_block)
        buffers[first + buffer] = memory + offset;
      if (sparse) std::ranges::copy(terms++->buffers, std::back_inserter(buffers));
    }
    return buffers;
  }

  /// Returns false if an earlier block has failed, so that the turn never comes.
  bool wait_for_turn(const SharedCount& turn, int64_t block) const {
    constexpr int spins_before_yielding = 1 << 10;
    const int64_t ahead = block % stream_length_;
    for (int spins = 0; turn.value.load(std::memory_order_acquire) != ahead; ++spins) {
      if (end_.value < block) return false;
      spins < spins_before_yielding ? _mm_pause() : std::this_thread::yield();
    }
    return true;
  }

  void run_block(int64_t block, std::span<void* const> buffers, std::span<double> times) {
    std::span<const Word> parameters = parameters_;
    auto turn = passed_.begin() + (block / stream_length_ * ordered_count_);
    auto terms = terms_.begin();
    double start = times.empty() ? 0 : seconds_now();
    for (size_t i = 0; i < launches_.size(); ++i) {
      const auto& [dense, sparse] = launches_[i];
      const runtime::Launch& launch = dense.launch();
      if (launch.is_ordered && !wait_for_turn(*turn, block)) return;
      const auto own = parameters.first(launch.parameters.size());
      const bool skips_zeros = sparse && terms++->memory != nullptr;
      if (!skips_zeros || !sparse->try_run(buffers, own, block))
        dense.call(buffers.first(launch.addresses.size()), own, block, blocks_);
      if (launch.is_ordered)
        turn++->value.store((block % stream_length_) + 1, std::memory_order_release);
      buffers =
          buffers.subspan(launch.addresses.size() + (sparse ? SparseTerms().buffers.size() : 0));
      parameters = parameters.subspan(launch.parameters.size());
      if (!times.empty()) {
        const double end = seconds_now();
        times[i] += end - std::exchange(start, end);
      }
    }
  }

  /// The number of blocks, or the first that has failed.
  SharedCount end_;
  const std::vector<LaunchOfLoop>& launches_;
  const runtime::Frame& frame_;
  int64_t blocks_;
  int64_t stream_length_;
  int64_t ordered_count_;
  std::vector<Word> parameters_;
  std::vector<SparseTerms> terms_;
  /// For each stream: how many of its blocks have been taken, and have passed each ordered launch.
  std::vector<SharedCount> taken_;
  std::vector<SharedCount> passed_;
  std::mutex mutex_;
  std::exception_ptr error_;
};

class RowLoopKernel final : public LoadedKernel {
 public:
  RowLoopKernel(const runtime::KernelStep& step, const runtime::RowLoop& loop) : loop_(loop) {
    size_t next_code = step.launches.size();
    for (size_t i = 0; i < step.launches.size(); ++i) {
      launches_.push_back({{step, i}, {}});
      if (const auto& sparse = step.launches[i].sparse)
        launches_.back().sparse.emplace(
            *sparse, std::span(step.code).subspan(std::exchange(next_code, next_code + 2), 2));
      if (step.launches[i].is_ordered) ++ordered_count_;
    }
  }

  void run(const runtime::Frame& frame) const override {
    const Word blocks = frame.slots[loop_.block_count];
    if (blocks == 0) return;
    double work = 0;
    for (const LaunchOfLoop& launch : launches_) work += launch.dense.work(frame);
    const auto threads =
        static_cast<int>(std::min<Word>(threads_for(work * static_cast<double>(blocks)), blocks));
    const ThreadScratch memory(loop_.block_bytes, threads);
    std::span<double> times;
    if (frame.launch_times != nullptr)
      times = *frame.launch_times = std::vector<double>(launches_.size());

    // Without turns to take, each thread starts on the rows that it had in the loop before.
    const int64_t streams = ordered_count_ > 0 ? loop_.streams : threads;
    RowLoopRun run(launches_, ordered_count_, frame, blocks, streams);
    for_each_task(threads, threads, [&](int64_t task, int thread) {
      run.take_blocks(task * streams / threads, memory.of(thread),
                      thread == 0 ? times : std::span<double>());
    });
    run.finish();
  }

 private:
  runtime::RowLoop loop_;
  std::vector<LaunchOfLoop> launches_;
  int64_t ordered_count_ = 0;
};

}  // namespace

std::unique_ptr<LoadedKernel> load_row_loop(const runtime::KernelStep& step,
                                            const runtime::RowLoop& loop) {
  return std::make_unique<RowLoopKernel>(step, loop);
}

}  // namespace taper::detail::cpu

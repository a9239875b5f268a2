#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

namespace indicators {
class ProgressBar;
}

namespace gpt {

/// Reports training on stdout: with a bar on a terminal, and otherwise with a line now and then.
class Progress {
 public:
  /// mpirun shows its ranks a terminal even when it writes to a file, so they may not draw.
  Progress(int64_t last_step, int64_t tokens_per_step, bool may_draw);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void finished_step(int64_t step, float loss);

 private:
  int64_t last_step_;
  int64_t tokens_per_step_;
  int64_t steps_seen_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::unique_ptr<indicators::ProgressBar> bar_;
};

}  // namespace gpt

#include "examples/gpt/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <indicators/progress_bar.hpp>
#include <iostream>

namespace gpt {

namespace option = indicators::option;

constexpr int64_t steps_per_line = 20;

Progress::Progress(int64_t last_step, int64_t tokens_per_step, bool may_draw)
    : last_step_(last_step), tokens_per_step_(tokens_per_step) {
  if (!may_draw || isatty(STDOUT_FILENO) == 0) return;
  bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth{24},
                                                   option::MaxProgress{last_step});
}

Progress::~Progress() {
  // An error message should start on a line of its own.
  if (bar_ && steps_seen_ > 0 && !bar_->is_completed()) std::cout << '\n' << std::flush;
}

void Progress::finished_step(int64_t step, float loss) {
  const auto now = std::chrono::steady_clock::now();
  const double seconds = std::chrono::duration<double>(now - start_).count();
  const bool is_first = steps_seen_++ == 0;
  // The first step compiles, so the rate leaves it out.
  if (is_first) start_ = now;
  const auto tokens = static_cast<double>((steps_seen_ - 1) * tokens_per_step_);
  const std::string speed = is_first ? fmt::format("first call {:.1f} s", seconds)
                                     : fmt::format("{:.0f} tokens/s", tokens / seconds);
  const std::string status =
      fmt::format("step {}/{}  loss {:.4f}  {}", step, last_step_, loss, speed);

  if (bar_) {
    bar_->set_option(option::PostfixText{status});
    bar_->set_progress(step);
  } else if (is_first || step % steps_per_line == 0 || step == last_step_) {
    std::cout << status << '\n' << std::flush;
  }
}

}  // namespace gpt

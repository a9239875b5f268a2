#include "taper/formats/io/autosave.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <optional>
#include <utility>

#include "taper/core/base/fail.h"
#include "taper/formats/io/launcher.h"
#include "taper/formats/io/save_timer.h"
#include "taper/formats/io/stop_signals.h"

namespace taper {

struct Autosave::State {
  using Clock = std::chrono::steady_clock;

  State(std::function<void(int64_t)> save, AutosaveOptions options)
      : save(std::move(save)),
        options(std::move(options)),
        timer(this->options.seconds, launched_processes() > 0) {}

  /// The seconds since the last call.
  double lap() {
    const Clock::time_point before = std::exchange(lap_start, Clock::now());
    return std::chrono::duration<double>(lap_start - before).count();
  }

  /// A launcher that dies, as mpirun does of SIGQUIT, passes no signal on, and its ranks soon end.
  bool has_lost_parent() {
    const pid_t before = std::exchange(parent, getppid());
    return parent != before;
  }

  std::function<void(int64_t)> save;
  AutosaveOptions options;
  detail::SaveTimer timer;
  Clock::time_point lap_start = Clock::now();
  std::optional<detail::StopSignals> signals;
  pid_t parent = getppid();
  int stopped_by = 0;
};

Autosave::Autosave(std::function<void(int64_t)> save, AutosaveOptions options) {
  if (!save) detail::fail<ValueError>("Autosave: save is an empty function");
  if (options.steps < 1 || !(options.seconds >= 0)) {
    detail::fail<ValueError>("Autosave: steps {} must be at least 1, and seconds {} at least 0",
                             options.steps, options.seconds);
  }
  state_ = std::make_unique<State>(std::move(save), std::move(options));
}

Autosave::~Autosave() = default;

void Autosave::after_step(int64_t step, int64_t last_step) {
  State& state = *state_;
  // The first step compiles, and until it ends there is nothing to lose.
  if (!state.signals) state.signals.emplace();
  state.timer.stepped(state.lap());

  const bool is_due = state.has_lost_parent() || state.timer.is_due();
  // One number lets the ranks agree on both: the signal, and in its lowest bit whether to save.
  int wish = (2 * detail::StopSignals::received()) + (is_due ? 1 : 0);
  if (state.options.highest) wish = state.options.highest(wish);
  const bool is_last = step >= last_step;
  if (wish == 0 && !is_last && step % state.options.steps != 0) return;
  state.save(step);
  state.timer.saved(state.lap());
  if (!is_last) state.stopped_by = wish / 2;
}

bool Autosave::is_stopped() const { return state_->stopped_by != 0; }

void Autosave::end_if_stopped() {
  if (!is_stopped()) return;
  std::fflush(nullptr);
  detail::StopSignals::end_by(state_->stopped_by);
}

}  // namespace taper

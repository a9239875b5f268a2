#pragma once

// Saves a training run often enough, and when a signal ends it. See docs/modules.md.

#include <cstdint>
#include <functional>
#include <memory>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

struct AutosaveOptions {
  /// It saves at each multiple of this step.
  int64_t steps = 500;
  /// And after this long, unless saving would then take more than a twentieth of the time.
  double seconds = 30;
  /// For a run on several ranks: returns the highest of the numbers that they pass.
  std::function<int(int)> highest;
};

/// Calls `save` between the steps of a run.
///
/// From the end of the first step and for as long as it lives, it catches SIGINT, SIGTERM, SIGHUP,
/// SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU and SIGPIPE, so that the step can finish and be
/// saved. Pressing Ctrl-C again ends the process at once. A process has one of these at a time.
///
/// A launcher such as mpirun kills its ranks a moment after it signals them. Where a step and a
/// save take longer than that, this saves as often as a twentieth of the time allows.
class Autosave {
 public:
  explicit Autosave(std::function<void(int64_t step)> save, AutosaveOptions options = {});
  Autosave(const Autosave&) = delete;
  Autosave& operator=(const Autosave&) = delete;
  ~Autosave();

  /// Call it after each step, on all ranks. It saves if that is due, and always after the last.
  void after_step(int64_t step, int64_t last_step);

  /// Whether a signal has cut the run short. The latest step is then saved.
  bool is_stopped() const;

  /// If so, ends the process by that signal, which a shell or a scheduler should see. Of several
  /// ranks only one should call it, as the launcher then ends the others.
  void end_if_stopped();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taper

TAPER_API_END

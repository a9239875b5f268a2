#pragma once

#include <algorithm>
#include <cstdint>

namespace taper::detail {

/// Decides from how long steps and saves take when a run is saved next. Times are in seconds.
class SaveTimer {
 public:
  SaveTimer(double interval, bool has_launcher)
      : interval_(interval), has_launcher_(has_launcher) {}

  void stepped(double seconds) {
    unsaved_ += seconds;
    step_ = seconds;
  }

  void saved(double seconds) {
    // The first save may compile kernels, and so says little about the next.
    save_ = saves_++ == 0 ? 0 : seconds;
    unsaved_ = 0;
  }

  /// Whether one more step would leave too much unsaved.
  bool is_due() const {
    const bool may_be_killed = has_launcher_ && (saves_ < 2 || step_ + save_ > time_after_signal);
    return unsaved_ + step_ >= std::max(may_be_killed ? 0 : interval_, steps_per_save * save_);
  }

 private:
  /// Open MPI sends SIGKILL a quarter of a second after SIGTERM.
  static constexpr double time_after_signal = 0.1;
  /// The least ratio of the time in steps to the time in saves.
  static constexpr double steps_per_save = 20;

  double interval_;
  bool has_launcher_;
  int64_t saves_ = 0;
  double unsaved_ = 0;
  double step_ = 0;
  double save_ = 0;
};

}  // namespace taper::detail

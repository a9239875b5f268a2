#pragma once

#include <csignal>
#include <map>

namespace taper::detail {

/// While it lives, the signals that usually end a process are only noted.
class StopSignals {
 public:
  /// Throws ValueError if there is another.
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  /// The first that has come, or 0.
  static int received();

  /// Does what the signal does by default.
  static void end_by(int signal);

 private:
  std::map<int, struct sigaction> replaced_;
};

}  // namespace taper::detail

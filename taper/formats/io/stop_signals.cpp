#include "taper/formats/io/stop_signals.h"

#include <atomic>
#include <cstdint>
#include <ctime>

#include "taper/core/base/fail.h"

namespace taper::detail {
namespace {

std::atomic<bool> catches_signals = false;
std::atomic<int> first_signal = 0;
std::atomic<int64_t> first_signal_ms = 0;

void note_signal(int signal) {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t now_ms = (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
  int64_t first_ms = 0;
  if (first_signal_ms.compare_exchange_strong(first_ms, now_ms)) {
    first_signal = signal;
    return;
  }
  // Only a person who presses Ctrl-C again means to lose the step. `timeout` and a closing terminal
  // send their signal twice at once, and the kernel repeats SIGXCPU and SIGPIPE.
  if (signal == SIGINT && now_ms - first_ms > 200) StopSignals::end_by(signal);
}

}  // namespace

StopSignals::StopSignals() {
  if (catches_signals.exchange(true)) fail<ValueError>("a process has one Autosave at a time");
  first_signal = 0;
  first_signal_ms = 0;
  struct sigaction action = {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal :
       {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGPIPE}) {
    struct sigaction& before = replaced_[signal];
    sigaction(signal, nullptr, &before);
    // Whoever ignores these, as nohup does, wants the run to outlive its terminal or its reader.
    const bool stays = (signal == SIGHUP || signal == SIGPIPE) && before.sa_handler == SIG_IGN;
    if (!stays) sigaction(signal, &action, nullptr);
  }
}

StopSignals::~StopSignals() {
  for (const auto& [signal, before] : replaced_) sigaction(signal, &before, nullptr);
  catches_signals = false;
}

int StopSignals::received() { return first_signal; }

void StopSignals::end_by(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace taper::detail

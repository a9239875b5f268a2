#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>

#include "taper/formats/io/save_timer.h"
#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// Which of 100 steps are saved, if steps and saves take that many seconds.
std::vector<int> saves_of(detail::SaveTimer timer, double step, double save) {
  std::vector<int> saved;
  for (int i = 1; i <= 100; ++i) {
    timer.stepped(step);
    if (!timer.is_due()) continue;
    timer.saved(save);
    saved.push_back(i);
  }
  return saved;
}

TEST(SaveTimer, saves_before_the_interval_is_over_unless_that_takes_too_long) {
  EXPECT_THAT(saves_of({30, false}, 1, 0.5), ElementsAre(29, 58, 87));
  EXPECT_THAT(saves_of({30, false}, 1, 2), ElementsAre(29, 58, 97));
  EXPECT_THAT(saves_of({30, false}, 0.125, 0.5), IsEmpty());
}

TEST(SaveTimer, under_a_launcher_it_does_not_count_on_time_after_a_signal) {
  EXPECT_EQ(saves_of({30, true}, 2, 0.125).size(), 100);
  EXPECT_THAT(saves_of({30, true}, 0.5, 1), ElementsAre(1, 2, 41, 80));
  EXPECT_THAT(saves_of({30, true}, 0.01, 0.01), ElementsAre(1, 2));
}

/// Raises `signal` twice in the fourth of seven steps.
std::vector<int64_t> run_with_signal(int signal, bool ends = false) {
  std::vector<int64_t> saved;
  Autosave autosave([&](int64_t step) { saved.push_back(step); }, {.steps = 3, .seconds = 1e9});
  for (int64_t step = 1; step <= 7 && !autosave.is_stopped(); ++step) {
    if (step == 4) std::raise(signal);
    if (step == 4 && signal != SIGINT) std::raise(signal);
    autosave.after_step(step, 7);
  }
  if (ends) autosave.end_if_stopped();
  return saved;
}

TEST(Autosave, each_usual_signal_saves_the_step_and_stops) {
  EXPECT_THAT(run_with_signal(0), ElementsAre(3, 6, 7));
  for (const int signal :
       {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGPIPE}) {
    const auto inherited = std::signal(signal, SIG_DFL);
    EXPECT_THAT(run_with_signal(signal), ElementsAre(3, 4)) << signal;
    EXPECT_EQ(std::signal(signal, inherited), SIG_DFL);
  }
  EXPECT_EXIT(run_with_signal(SIGUSR1, true), ::testing::KilledBySignal(SIGUSR1), "");
}

TEST(Autosave, a_run_under_nohup_outlives_its_terminal) {
  const auto inherited = std::signal(SIGHUP, SIG_IGN);
  EXPECT_THAT(run_with_signal(SIGHUP), ElementsAre(3, 6, 7));
  std::signal(SIGHUP, inherited);
}

TEST(Autosave, follows_the_time_and_the_other_ranks) {
  std::vector<int64_t> saved;
  const auto note = [&](int64_t step) { saved.push_back(step); };
  Autosave(note, {.seconds = 0}).after_step(1, 9);
  Autosave(note, {.seconds = 1e9}).after_step(2, 9);
  int of_others = 0;
  {
    Autosave signalled(note, {.highest = [&](int own) { return of_others = own; }});
    signalled.after_step(3, 9);
    std::raise(SIGTERM);
    signalled.after_step(4, 9);
  }
  Autosave other(note, {.highest = [&](int own) { return std::max(own, of_others); }});
  other.after_step(5, 9);
  EXPECT_TRUE(other.is_stopped());
  EXPECT_THAT(saved, ElementsAre(1, 4, 5));
  test::expect_error<ValueError>([&] { Autosave(note, {}).after_step(1, 9); }, "one Autosave");
  test::expect_error<ValueError>([&] { Autosave(note, {.steps = 0}); }, "at least 1");
}

TEST(Launcher, only_the_processes_of_one_launch_count) {
  const auto count_with = [](const std::map<const char*, const char*>& variables) {
    for (const auto& [name, value] : variables) setenv(name, value, 1);
    const int64_t count = launched_processes();
    for (const auto& [name, value] : variables) unsetenv(name);
    return count;
  };
  EXPECT_EQ(count_with({{"SLURM_NTASKS", "4"}}), 0);
  EXPECT_EQ(count_with({{"SLURM_STEP_NUM_TASKS", "4"}}), 4);
  EXPECT_EQ(count_with({{"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PTY_PORT", "1"}}), 0);
  EXPECT_EQ(count_with({{"SLURM_STEP_NUM_TASKS", "4"}, {"OMPI_COMM_WORLD_SIZE", "1"}}), 1);
  EXPECT_EQ(count_with({{"PMI_SIZE", "3"}}), 3);
}

}  // namespace
}  // namespace taper

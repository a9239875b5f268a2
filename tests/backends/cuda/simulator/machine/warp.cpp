#include "tests/backends/cuda/simulator/machine/warp.h"

#include <algorithm>
#include <limits>

namespace simulator {
namespace {

// A warp that spins on another's write must let that one run.
constexpr int steps_per_turn = 1 << 16;

// Lanes that are at the same step.
struct Path {
  int step = 0;
  Mask lanes = 0;
  int yields_at = std::numeric_limits<int>::max();  // The rank at which other lanes wait.
};

Path first_path(Warp& warp) {
  Mask ready = warp.alive & ~warp.at_barrier & ~warp.gathering;
  Path path{warp.next_steps[first_lane(ready)]};
  auto lanes_at = [&](int step) {
    Mask lanes = 0;
    for (int lane = 0; lane < warp_size; ++lane) {
      lanes |= Mask{warp.next_steps[lane] == step} << lane;
    }
    return lanes;
  };
  const std::vector<Step>& steps = warp.block->launch.kernel->steps;
  for (Mask rest = ready & ~lanes_at(path.step); rest != 0;) {
    int step = warp.next_steps[first_lane(rest)];
    rest &= ~lanes_at(step);
    if (steps[step].rank < steps[path.step].rank) std::swap(step, path.step);
    path.yields_at = std::min(path.yields_at, steps[step].rank);
  }
  path.lanes = lanes_at(path.step) & warp.alive & ~warp.at_barrier;
  warp.gathering &= ~path.lanes;
  return path;
}

void park(Warp& warp, Mask lanes, int step) {
  for (int lane = 0; lane < warp_size; ++lane) {
    warp.next_steps[lane] = lanes >> lane & 1 ? step : warp.next_steps[lane];
  }
}

bool are_all_members_here(Warp& warp, const Step& step, Mask lanes) {
  const auto* members = warp.read<Mask>(step.sources[0]);
  Mask needed = 0;
  for_each_lane(lanes, [&](int lane) {
    if ((members[lane] & lane_bit(lane)) == 0) {
      warp.fault(lane, Result::IllegalInstruction, "the thread is not in its own member mask");
    }
    needed |= members[lane];
  });
  return (needed & warp.alive & ~lanes) == 0;
}

// Returns the step that all the lanes go to, or parks them and returns nothing.
std::optional<int> follow_branch(Warp& warp, const Step& step, Mask lanes) {
  if (step.targets.size() == 1) return step.targets[0];
  const auto* choices = warp.read<uint32_t>(step.sources[0]);
  uint32_t first = choices[first_lane(lanes)];
  Mask others = 0;
  for (int lane = 0; lane < warp_size; ++lane) others |= Mask{choices[lane] != first} << lane;
  if ((others & lanes) == 0 && first < step.targets.size()) return step.targets[first];
  for_each_lane(lanes, [&](int lane) {
    if (choices[lane] >= step.targets.size()) {
      warp.fault(lane, Result::IllegalInstruction, "the index is past the last branch target");
    }
    warp.next_steps[lane] = step.targets[choices[lane]];
  });
  return std::nullopt;
}

// Runs until the lanes part, wait, exit or come up to others, and says how many steps that took.
int run_path(Warp& warp, Path path) {
  const Step* steps = warp.block->launch.kernel->steps.data();
  int taken = 0;
  int64_t instructions = 0;
  for (bool running = true; running; ++taken) {
    const Step& step = steps[path.step];
    if (step.rank >= path.yields_at || taken == steps_per_turn) {
      park(warp, path.lanes, path.step);
      break;
    }
    warp.current = &step;
    instructions += step.is_first;
    switch (step.flow) {
      case Step::Flow::Gather:
        if (!are_all_members_here(warp, step, path.lanes)) {
          park(warp, path.lanes, path.step);
          // Lanes that came here earlier may be all that is missing.
          bool joined = false;
          for_each_lane(warp.gathering,
                        [&](int lane) { joined |= warp.next_steps[lane] == path.step; });
          if (!joined) warp.gathering |= path.lanes;
          running = false;
          break;
        }
        [[fallthrough]];
      case Step::Flow::Next:
        step.run(warp, step, path.lanes);
        ++path.step;
        break;
      case Step::Flow::Branch: {
        std::optional<int> target = follow_branch(warp, step, path.lanes);
        running = target.has_value();
        path.step = target.value_or(0);
        break;
      }
      case Step::Flow::Barrier:
        park(warp, path.lanes, path.step);
        warp.at_barrier |= path.lanes;
        running = false;
        break;
      case Step::Flow::Exit:
        warp.alive &= ~path.lanes;
        warp.gathering = 0;  // No lane waits for one that has exited.
        running = false;
        break;
    }
  }
  warp.block->control.counts.thread_instructions += instructions * std::popcount(path.lanes);
  return taken;
}

std::string_view line_of(std::string_view text, int line) {
  while (--line > 0) text.remove_prefix(text.find('\n') + 1);
  text.remove_prefix(text.find_first_not_of(" \t"));
  return text.substr(0, text.find('\n'));
}

std::string coordinates(Dim3 point) {
  return concat("(", point.x, ", ", point.y, ", ", point.z, ")");
}

}  // namespace

void Warp::run() {
  int taken = 0;
  while (can_run() && taken < steps_per_turn) taken += run_path(*this, first_path(*this));
  block->steps += taken;
  if (alive != 0 && block->steps > block->control.settings.steps_per_block) {
    fault(first_lane(alive), Result::LaunchTimeout, "the block seems never to end");
  }
}

void Warp::fault(int lane, Result result, std::string_view what) const {
  const Kernel& kernel = *block->launch.kernel;
  fail(result, what, "\n  in kernel ", kernel.name, ", block ", coordinates(block->index),
       ", thread ", coordinates(block->launch.block.point(index * warp_size + lane)),
       "\n  at line ", current->line, ": ", line_of(*kernel.ptx, current->line));
}

}  // namespace simulator

// LLVM may lay a block out after the one that it leads to, so the order of the text would let some
// lanes run ahead of the others for good. The ranks are a weak topological order (Bourdoncle,
// 1993): each step comes after those that lead to it, and a loop comes whole before what follows
// it.

#include <algorithm>
#include <limits>

#include "tests/backends/cuda/simulator/machine/kernel.h"

namespace simulator {
namespace {

// A node is a run of steps with one way in and one way out, named by its first step.
class StepRanker {
 public:
  explicit StepRanker(std::vector<Step>& steps)
      : steps_(steps), is_target_(steps.size()), depth_(steps.size()) {
    for (const Step& step : steps) {
      for (int target : step.targets) is_target_[target] = true;
    }
  }

  void run() {
    visit(0);
    int rank = 0;
    for (auto node = reversed_.rbegin(); node != reversed_.rend(); ++node) {
      for (int at = *node, last = last_step(*node); at <= last; ++at) steps_[at].rank = rank++;
    }
  }

 private:
  static constexpr int done = std::numeric_limits<int>::max();

  bool ends_path(int at) const {
    return steps_[at].flow == Step::Flow::Branch || steps_[at].flow == Step::Flow::Exit;
  }

  int last_step(int at) const {
    while (!ends_path(at) && !is_target_[at + 1]) ++at;
    return at;
  }

  std::vector<int> successors(int node) const {
    int last = last_step(node);
    return ends_path(last) ? steps_[last].targets : std::vector{last + 1};
  }

  // Returns the least depth that `node` leads back to.
  int visit(int node) {
    stack_.push_back(node);
    depth_[node] = ++visits_;
    int least = done;
    for (int next : successors(node)) {
      least = std::min(least, depth_[next] == 0 ? visit(next) : depth_[next]);
    }
    if (least < depth_[node]) return least;

    // The node is in no loop or is the head of one, whose body is now ordered without it.
    depth_[node] = done;
    for (; stack_.back() != node; stack_.pop_back()) depth_[stack_.back()] = 0;
    stack_.pop_back();
    for (int next : successors(node)) {
      if (depth_[next] == 0) visit(next);
    }
    reversed_.push_back(node);
    return done;
  }

  std::vector<Step>& steps_;
  std::vector<bool> is_target_;
  std::vector<int> depth_, stack_, reversed_;
  int visits_ = 0;
};

}  // namespace

void rank_steps(std::vector<Step>& steps) { StepRanker(steps).run(); }

}  // namespace simulator

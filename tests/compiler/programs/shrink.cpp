#include "tests/compiler/programs/shrink.h"

#include <algorithm>
#include <set>

#include "tests/compiler/programs/vocabulary.h"

namespace taper::test {
namespace {

using Defined = std::set<Var>;

/// Drops the steps that lack an operand, and returns what is defined after the rest.
Defined prune(Steps& steps, Defined defined) {
  Steps kept;
  for (Step& step : steps) {
    if (!std::ranges::all_of(step.operands, [&](Var var) { return defined.contains(var); }))
      continue;
    if (step.result) defined.insert(*step.result);
    kept.push_back(std::move(step));
  }
  steps = std::move(kept);
  return defined;
}

void prune(Program& program) {
  Defined inside = prune(program.captures, {});
  std::vector<Defined> outside;
  for (Program::Call& call : program.calls) {
    const Defined& defined = outside.emplace_back(prune(call.before, inside));
    std::erase_if(program.parameters, [&](Var var) { return !defined.contains(var); });
  }
  inside.insert(program.parameters.begin(), program.parameters.end());
  inside = prune(program.body, inside);
  std::erase_if(program.results,
                [&](const auto& result) { return !inside.contains(result.inside); });
  for (size_t i = 0; i < outside.size(); ++i) {
    for (const Program::Result& result : program.results) outside[i].insert(result.outside);
    prune(program.calls[i].after, outside[i]);
  }
}

std::vector<Steps*> blocks_of(Program& program) {
  std::vector<Steps*> blocks = {&program.captures, &program.body};
  for (Program::Call& call : program.calls)
    blocks.insert(blocks.end(), {&call.before, &call.after});
  return blocks;
}

class Shrinker {
 public:
  Shrinker(Program program, const std::function<bool(const Program&)>& fails)
      : program_(std::move(program)), fails_(fails) {}

  Program run() {
    do {
      has_shrunk_ = false;
      drop_each([](Program& program) -> auto& { return program.calls; });
      drop_each([](Program& program) -> auto& { return program.results; });
      for (size_t block = blocks_of(program_).size(); block-- > 0;) {
        const auto steps = [block](Program& program) -> Steps& {
          return *blocks_of(program)[block];
        };
        drop_each(steps);
        bypass_each(steps);
      }
    } while (has_shrunk_);
    return std::move(program_);
  }

 private:
  void attempt(const std::function<void(Program&)>& change) {
    Program candidate = program_;
    change(candidate);
    prune(candidate);
    if (!fails_(candidate)) return;
    program_ = std::move(candidate);
    has_shrunk_ = true;
  }

  template <class List>
  void drop_each(const List& list) {
    for (size_t i = list(program_).size(); i-- > 0;) {
      if (i < list(program_).size())
        attempt([&](Program& program) { list(program).erase(list(program).begin() + i); });
    }
  }

  /// Lets a step's result be its first operand.
  void bypass_each(const std::function<Steps&(Program&)>& steps) {
    for (size_t i = 0; i < steps(program_).size(); ++i) {
      const Step& step = steps(program_)[i];
      if (!step.result || step.operands.empty()) continue;
      Step bypass = STEP(same, step.operands.front());
      bypass.result = step.result;
      if (bypass.expression != step.expression)
        attempt([&](Program& program) { steps(program)[i] = bypass; });
    }
  }

  Program program_;
  const std::function<bool(const Program&)>& fails_;
  bool has_shrunk_ = false;
};

}  // namespace

Program shrink(Program program, const std::function<bool(const Program&)>& fails) {
  return Shrinker(std::move(program), fails).run();
}

}  // namespace taper::test

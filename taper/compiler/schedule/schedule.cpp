#include "taper/compiler/schedule/schedule.h"

#include "taper/compiler/schedule/arena.h"
#include "taper/compiler/schedule/assemble.h"
#include "taper/compiler/schedule/batch.h"
#include "taper/compiler/schedule/fuse.h"
#include "taper/compiler/schedule/in_place.h"
#include "taper/compiler/schedule/lower.h"
#include "taper/compiler/schedule/merge_matmuls.h"
#include "taper/compiler/schedule/overlap.h"
#include "taper/compiler/schedule/rows/loops.h"
#include "taper/compiler/schedule/slices.h"
#include "taper/compiler/schedule/split.h"

namespace taper::detail::schedule {

Plan make_plan(const Graph& graph, Device device) {
  const Backend& backend = backend_of(device);
  Plan plan{.device = device, .target = backend.target()};
  for (const Graph::Write& write : graph.writes) plan.written_inputs.push_back(write.input);
  std::optional<Graph> rewritten;
  const auto latest = [&]() -> const Graph& { return rewritten ? *rewritten : graph; };
  for (const auto pass : {merge_matmuls, simplify_slices, start_collectives_early}) {
    if (std::optional<Graph> next = pass(latest())) rewritten = std::move(next);
  }
  const std::optional<LoopedGraph> looped = form_row_loops(latest(), backend);
  std::vector<Task> tasks = looped ? lower(looped->graph, looped->loops, backend, plan)
                                   : lower(latest(), {}, backend, plan);
  split_reductions(tasks, plan);
  split_off_checks(tasks, plan);
  assemble(fuse(std::move(tasks), plan), plan);
  wait_for_collectives_late(plan);
  place_in_place(plan);
  batch_launches(plan);
  plan_arena(plan);
  verify(plan);
  return plan;
}

}  // namespace taper::detail::schedule

#include "taper/compiler/schedule/schedule.h"

#include "taper/compiler/schedule/arena.h"
#include "taper/compiler/schedule/assemble.h"
#include "taper/compiler/schedule/batch.h"
#include "taper/compiler/schedule/fuse.h"
#include "taper/compiler/schedule/in_place.h"
#include "taper/compiler/schedule/lower.h"
#include "taper/compiler/schedule/merge_matmuls.h"
#include "taper/compiler/schedule/overlap.h"
#include "taper/compiler/schedule/split.h"

namespace taper::detail::schedule {

Plan make_plan(const Graph& graph, Device device) {
  const Backend& backend = backend_of(device);
  Plan plan{.device = device, .target = backend.target()};
  for (const Graph::Write& write : graph.writes) plan.written_inputs.push_back(write.input);
  const std::optional<Graph> merged = merge_matmuls(graph);
  const Graph& rewritten = merged ? *merged : graph;
  const std::optional<Graph> reordered = start_collectives_early(rewritten);
  std::vector<Task> tasks = lower(reordered ? *reordered : rewritten, backend, plan);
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

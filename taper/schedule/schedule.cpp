#include "taper/schedule/schedule.h"

#include "taper/schedule/arena.h"
#include "taper/schedule/assemble.h"
#include "taper/schedule/fuse.h"
#include "taper/schedule/in_place.h"
#include "taper/schedule/lower.h"
#include "taper/schedule/merge_products.h"
#include "taper/schedule/split.h"

namespace taper::detail::schedule {

Plan make_plan(const Graph& graph, const Target& target) {
  Plan plan;
  const std::optional<Graph> merged = merge_products(graph);
  std::vector<Task> tasks = lower(merged ? *merged : graph, target, plan);
  split_reductions(tasks, plan);
  split_off_checks(tasks, plan);
  assemble(fuse(std::move(tasks), plan), plan);
  place_in_place(plan);
  plan_arena(plan);
  verify(plan);
  return plan;
}

}  // namespace taper::detail::schedule

#pragma once

#include <optional>
#include <vector>

#include "taper/compiler/schedule/stage.h"

namespace taper::detail::schedule {

/// Stages that run as one kernel. A row is one point of the parallel loops.
struct Group {
  struct Member {
    Stage stage;
    /// Whether the stage runs once in each row, outside the serial loops.
    bool is_per_row = false;
    /// How many passes over the serial loops must end before it can run.
    int pass = 0;
  };

  explicit Group(Stage first);

  /// Adds the stage and returns true, if its loops fit the group's and it reads the group's results
  /// only where the same point or row has stored them.
  bool try_add(Stage& stage, size_t max_instructions);

  const Member* producer_of(BufferId buffer) const;

  /// The group's loops, which subdivide those of every member.
  Loops loops;
  std::vector<Member> members;
};

/// Expresses the symbols of `coarse` by those of `fine`, whose loops subdivide them.
Substitution express(const Loops& coarse, const Loops& fine);

}  // namespace taper::detail::schedule

#pragma once

#include <optional>
#include <utility>

#include "taper/compiler/schedule/loop_body.h"

namespace taper::detail::schedule {

/// Where the elements of the values so far come from. Each value is in one of the maps.
struct Sources {
  ValueMap<Location> locations;
  ValueMap<const Node*> inlined;

  const Location* find(const Tensor& value) const;
};

/// Builds one stage, in which inlined values are computed and the others are loaded.
class StageBuilder : public LoopBody {
 public:
  explicit StageBuilder(const Sources& sources) : sources_(sources) {}

  loop::Expr load(const Tensor& tensor, const Index& at) override;
  loop::Expr load(const Location& location, const Index& at);

  /// Adds a node to the stage's label.
  const Node& note(const Node& node) { return *nodes_.emplace_back(&node); }

  /// Ends the stage, and arranges its loops.
  Stage store(const Location& target, const Index& at, const loop::Expr& value, Coverage coverage);
  /// Ends it with its loops as they were opened.
  Stage store_at(BufferId buffer, const SymInt& place, const loop::Expr& value, Coverage coverage);

 private:
  const Sources& sources_;
  std::vector<const Node*> nodes_;
  ValueMap<SmallVector<std::pair<Index, loop::Expr>, 1>> computed_;
};

/// What a nest that combines stores in place of `old`.
loop::Expr combine(loop::Reduction reduction, const loop::Expr& old, const loop::Expr& value);

// Each of these gives a stage that stores to `target`, with its loops arranged.

/// Computes a Map, Reduce or View node.
Stage compute_stage(const Sources& sources, const Node& node, const Location& target);
/// Reads a value, in a buffer or inlined.
Stage read_stage(const Sources& sources, const Tensor& value, const Location& target);
/// Runs one nest of a Write node.
Stage write_stage(const Sources& sources, const Node& node, const WriteNest& write,
                  const Location& target);
/// Copies all of a buffer that is laid out like the target.
Stage copy_stage(BufferId source, const Location& target);

/// Where the result of a View node lies, if that is at fixed strides in a buffer.
std::optional<Location> locate_view(const Sources& sources, const Node& node);

}  // namespace taper::detail::schedule

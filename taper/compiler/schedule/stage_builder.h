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

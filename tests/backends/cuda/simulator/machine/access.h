// Turns a warp's addresses into pointers. Every access is checked and counted here.
#pragma once

#include "tests/backends/cuda/simulator/machine/warp.h"
#include "tests/backends/cuda/simulator/ptx/types.h"

namespace simulator {

/// What a generic address adds to an address in `space`.
constexpr uint64_t window_of(Space space) {
  bool has_window = space == Space::Shared || space == Space::Local || space == Space::Parameter;
  return has_window ? 0x1800'0000'0000 + (static_cast<uint64_t>(space) << 32) : 0;
}

constexpr Space space_of(uint64_t generic_address) {
  for (Space space : {Space::Shared, Space::Local, Space::Parameter}) {
    if (generic_address >> 32 == window_of(space) >> 32) return space;
  }
  return Space::Global;
}

struct Address {
  Space space;
  Value base;
  uint64_t offset;

  PerLane<uint64_t> evaluate(const Warp& warp) const;
};

/// The bytes that a lane loads or stores at once.
using Chunk = std::array<std::byte, 16>;

struct Request {
  Space space;
  int bytes;
  Use use;
  const PerLane<Chunk>* stored = nullptr;  ///< What a plain store is about to write.
};

/// Faults unless each of `lanes` may make the access.
PerLane<std::byte*> locate(Warp& warp, Mask lanes, const PerLane<uint64_t>& addresses,
                           const Request& request);

}  // namespace simulator

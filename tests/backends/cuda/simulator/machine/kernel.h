// A kernel as it is executed: its PTX, decoded once into steps that each act on a whole warp.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace simulator {

struct Warp;

inline constexpr int warp_size = 32;

template <typename T>
using PerLane = std::array<T, warp_size>;

/// A bit for each lane of a warp.
using Mask = uint32_t;
inline constexpr Mask all_lanes = ~Mask{0};

constexpr Mask lane_bit(int lane) { return Mask{1} << lane; }
constexpr int first_lane(Mask lanes) { return std::countr_zero(lanes); }

template <typename Visit>
void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
}

/// Where the 32 lanes of a register or a constant lie. Each has 32 or 64 bits. A predicate is 0 or
/// 1, and the bits above a value of 8 or 16 are arbitrary.
struct Value {
  uint32_t offset = 0;
  bool constant = false;
  bool wide = false;

  bool operator==(const Value&) const = default;
};

/// A PTX instruction becomes one step or a few.
struct Step {
  enum class Flow {
    Next,
    Gather,   ///< Runs once all lanes that the mask `sources[0]` names are here.
    Branch,   ///< Goes to `targets[sources[0]]`.
    Barrier,  ///< Waits for the block. Then `run`, if there is one, runs on each warp.
    Exit,
  };

  std::function<void(Warp&, const Step&, Mask)> run;
  Flow flow = Flow::Next;
  Value result;
  std::array<Value, 4> sources;
  std::vector<int> targets;
  int rank = 0;             ///< Of the lanes that have diverged, those of the least rank go first.
  int line = 0;             ///< In the PTX.
  bool is_first = false;    ///< Of its instruction.
  bool is_aligned = false;  ///< Whether all threads must reach a barrier by this very step.
};

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;

  uint64_t volume() const { return uint64_t{x} * y * z; }
  uint32_t operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  /// The point of this box whose position is `index`, where x varies fastest.
  Dim3 point(uint64_t index) const {
    return {static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
            static_cast<uint32_t>(index / x / y)};
  }
  bool operator==(const Dim3&) const = default;
};

// Where a block's two kinds of shared memory begin. Neither runs into the other or holds zero.
inline constexpr uint32_t static_shared_start = 0x400;
inline constexpr uint32_t dynamic_shared_start = 0x10000;

// An H100's limits.
inline constexpr int max_block_threads = 1024;
inline constexpr int max_parameter_bytes = 32764;
inline constexpr int default_shared_bytes = 48 * 1024;
inline constexpr int max_shared_bytes = 227 * 1024;
inline constexpr int multiprocessor_threads = 2048;
inline constexpr int multiprocessor_blocks = 32;
inline constexpr int multiprocessor_shared_bytes = 228 * 1024;

struct Kernel {
  struct Parameter {
    uint32_t offset, bytes;
  };

  std::string name;
  std::shared_ptr<const std::string> ptx;  ///< Of the whole module.
  int target = 0;
  std::vector<Step> steps;
  std::vector<uint64_t> constants;
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t register_bytes = 0;  ///< Of a warp.
  uint32_t local_bytes = 0;     ///< Of a thread.
  uint32_t static_shared_bytes = 0;
  uint64_t max_threads = max_block_threads;
  std::optional<Dim3> required_block;
  bool is_unloaded = false;

  // For the search for races.
  int smallest_shared_access = 16;
  int smallest_global_access = 16;
  bool has_fence = false;
};

/// Sets each step's rank, so that lanes which part at a branch meet again as early as they can.
void rank_steps(std::vector<Step>& steps);

struct Launch {
  std::shared_ptr<const Kernel> kernel;
  Dim3 grid, block;
  uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;
};

}  // namespace simulator

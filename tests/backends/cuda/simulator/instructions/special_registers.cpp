#include "tests/backends/cuda/simulator/instructions/instruction.h"

namespace simulator {
namespace {

using SpecialRegister = uint32_t (*)(const Warp& warp, int lane, int axis);

uint32_t thread_index(const Warp& warp, int lane, int axis) {
  const Dim3& block = warp.block->launch.block;
  uint32_t thread = warp.index * warp_size + lane;
  if (thread < block.x) return axis == 0 ? thread : 0;
  return block.point(thread)[axis];
}

template <SpecialRegister Read>
void read_each_lane(Warp& warp, const Step& step, Mask lanes) {
  int axis = warp.get(step.sources[0], 0);
  PerLane<uint32_t> values;
  for (int lane = 0; lane < warp_size; ++lane) values[lane] = Read(warp, lane, axis);
  auto* result = warp.write<uint32_t>(step.result);
  for (int lane = 0; lane < warp_size; ++lane) {
    result[lane] = lanes >> lane & 1 ? values[lane] : result[lane];
  }
}

uint32_t block_size(const Warp& warp, int, int axis) { return warp.block->launch.block[axis]; }
uint32_t block_index(const Warp& warp, int, int axis) { return warp.block->index[axis]; }
uint32_t grid_size(const Warp& warp, int, int axis) { return warp.block->launch.grid[axis]; }
uint32_t lane_index(const Warp&, int lane, int) { return lane; }
uint32_t own_lane(const Warp&, int lane, int) { return lane_bit(lane); }
uint32_t lower_lanes(const Warp&, int lane, int) { return lane_bit(lane) - 1; }
uint32_t own_and_lower_lanes(const Warp&, int lane, int) { return lane_bit(lane) * 2 - 1; }
uint32_t own_and_higher_lanes(const Warp&, int lane, int) { return all_lanes << lane; }
uint32_t higher_lanes(const Warp&, int lane, int) { return all_lanes << lane << 1; }
uint32_t dynamic_shared_size(const Warp& warp, int, int) {
  return warp.block->launch.dynamic_shared_bytes;
}

}  // namespace

std::optional<Value> read_special_register(Builder& builder, std::string_view name) {
  static const std::unordered_map<std::string_view, void (*)(Warp&, const Step&, Mask)> readers{
      {"%tid.", read_each_lane<thread_index>},
      {"%ntid.", read_each_lane<block_size>},
      {"%ctaid.", read_each_lane<block_index>},
      {"%nctaid.", read_each_lane<grid_size>},
      {"%laneid", read_each_lane<lane_index>},
      {"%lanemask_eq", read_each_lane<own_lane>},
      {"%lanemask_lt", read_each_lane<lower_lanes>},
      {"%lanemask_le", read_each_lane<own_and_lower_lanes>},
      {"%lanemask_ge", read_each_lane<own_and_higher_lanes>},
      {"%lanemask_gt", read_each_lane<higher_lanes>},
      {"%dynamic_smem_size", read_each_lane<dynamic_shared_size>}};
  if (name == "WARP_SZ") return builder.constant(warp_size);
  int axis = 0;
  if (name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z")) {
    axis = name.back() - 'x';
    name.remove_suffix(1);
  }
  auto reader = readers.find(name);
  if (reader == readers.end()) return std::nullopt;
  Value result = builder.temporary(false);
  builder.append({.run = reader->second, .result = result, .sources = {builder.constant(axis)}});
  return result;
}

}  // namespace simulator

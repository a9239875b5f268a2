// `cp.async`. The destination holds poison from the copy until the wait that completes it.

#include <cstring>

#include "tests/backends/cuda/simulator/instructions/instruction.h"

namespace simulator {
namespace {

// Finds a source that is shorter than its copy, but must be aligned as the whole is.
std::byte* locate_part(Warp& warp, int lane, uint64_t address, uint32_t bytes, int alignment) {
  if (address % alignment != 0) {
    warp.fault(lane, Result::MisalignedAddress,
               concat("the source ", hex(address), " is misaligned"));
  }
  const Memory& memory = warp.block->memory;
  const Region* region = memory.find(address, bytes);
  if (!region) warp.fault(lane, Result::IllegalAddress, memory.explain(address, bytes));
  ++warp.block->control.counts.sectors_read;
  return region->at(address);
}

void begin_copy(Instruction& in) {
  bool bypasses_l1 = in.require({"ca", "cg"}) == "cg";
  in.take_cache_hints();
  if (in.take_space() != Space::Shared || in.take_space() != Space::Global) {
    refuse("the copy must go from global to shared memory");
  }
  int bytes = static_cast<int>(literal_bits(in.operand(2), b32));
  if (bytes != 16 && (bypasses_l1 || (bytes != 4 && bytes != 8))) refuse("the size is not allowed");
  Address to = in.address(0, Space::Shared, bytes), from = in.address(1, Space::Global, bytes);
  // With a size of the source, the rest is filled with zeros, and may lie past an allocation.
  Value source_bytes = in.operand_count() > 3 ? in.source(3, b32) : in.constant(bytes);

  in.builder.append({[=](Warp& warp, const Step&, Mask lanes) {
    PerLane<uint64_t> targets = to.evaluate(warp), sources = from.evaluate(warp);
    const auto* sizes = warp.read<uint32_t>(source_bytes);
    Mask whole = 0;
    for_each_lane(lanes, [&](int lane) {
      if (std::cmp_greater(sizes[lane], bytes)) {
        warp.fault(lane, Result::IllegalInstruction, "the source is larger than the copy");
      }
      whole |= Mask{std::cmp_equal(sizes[lane], bytes)} << lane;
    });
    PerLane<std::byte*> read = locate(warp, whole, sources, {Space::Global, bytes, Use::Read});
    PerLane<std::byte*> written = locate(warp, lanes, targets, {Space::Shared, bytes, Use::Write});
    for_each_lane(lanes, [&](int lane) {
      PendingCopy copy{
          lane, warp.committed_groups[lane], static_cast<uint32_t>(targets[lane]), bytes, {}};
      if ((whole & lane_bit(lane)) == 0 && sizes[lane] > 0) {
        read[lane] = locate_part(warp, lane, sources[lane], sizes[lane], bytes);
      }
      if (sizes[lane] > 0) std::memcpy(copy.data.data(), read[lane], sizes[lane]);
      poison({written[lane], static_cast<size_t>(bytes)});
      warp.pending_copies.push_back(copy);
    });
  }});
}

void commit_copies(Warp& warp, const Step& /*step*/, Mask lanes) {
  for_each_lane(lanes, [&](int lane) { ++warp.committed_groups[lane]; });
}

// Completes all but the newest `sources[0]` of each lane's groups.
void wait_for_copies(Warp& warp, const Step& step, Mask lanes) {
  uint64_t newest = warp.get(step.sources[0], 0);
  std::erase_if(warp.pending_copies, [&](const PendingCopy& copy) {
    if ((lanes & lane_bit(copy.lane)) == 0) return false;
    if (copy.group + newest >= warp.committed_groups[copy.lane]) return false;
    PerLane<uint64_t> addresses{};
    addresses[copy.lane] = copy.address;
    Request request{Space::Shared, copy.bytes, Use::Write};
    std::byte* target = locate(warp, lane_bit(copy.lane), addresses, request)[copy.lane];
    std::memcpy(target, copy.data.data(), copy.bytes);
    return true;
  });
}

void async_copy(Instruction& in) {
  in.require({"async"});
  std::string_view action = in.take_any({"commit_group", "wait_group", "wait_all"});
  if (action.empty()) return begin_copy(in);
  if (action != "wait_group") in.builder.append({commit_copies});
  if (action == "commit_group") return;
  uint64_t newest = action == "wait_all" ? 0 : literal_bits(in.operand(0), b32);
  in.builder.append({.run = wait_for_copies, .sources = {in.constant(newest)}});
}

}  // namespace

Rules async_copy_rules() { return {{"cp", async_copy}}; }

}  // namespace simulator

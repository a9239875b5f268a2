#include "tests/backends/cuda/simulator/machine/access.h"

#include <cstring>

namespace simulator {
namespace {

class Locator {
 public:
  Locator(Warp& warp, const Request& request, PerLane<std::byte*>& pointers)
      : warp_(warp), block_(*warp.block), request_(request), pointers_(pointers) {}

  void locate(Space space, Mask lanes, const PerLane<uint64_t>& addresses) {
    switch (space) {
      case Space::Generic: return generic(lanes, addresses);
      case Space::Shared: return shared(lanes, addresses);
      case Space::Local: return local(lanes, addresses);
      case Space::Parameter: return parameter(lanes, addresses);
      default: return global(lanes, addresses);
    }
  }

 private:
  void generic(Mask lanes, PerLane<uint64_t> addresses) {
    while (lanes != 0) {
      Space space = space_of(addresses[first_lane(lanes)]);
      Mask alike = 0;
      for_each_lane(lanes, [&](int lane) {
        if (space_of(addresses[lane]) != space) return;
        alike |= lane_bit(lane);
        addresses[lane] -= window_of(space);
      });
      locate(space, alike, addresses);
      lanes &= ~alike;
    }
  }

  void global(Mask lanes, const PerLane<uint64_t>& addresses) {
    const Region* region = nullptr;
    for_each_lane(lanes, [&](int lane) {
      uint64_t address = addresses[lane];
      if (!region || !region->holds(address, request_.bytes)) {
        region = block_.memory.find(address, request_.bytes);
        if (!region) {
          warp_.fault(lane, Result::IllegalAddress, block_.memory.explain(address, request_.bytes));
        }
      }
      pointers_[lane] = region->at(address);
    });
    if (request_.space == Space::Constant) return;
    block_.sectors.count(lanes, addresses, request_.use);
    if (block_.control.settings.global_races != 0) check_races(Space::Global, lanes, addresses);
  }

  void shared(Mask lanes, const PerLane<uint64_t>& addresses) {
    uint32_t static_bytes = block_.launch.kernel->static_shared_bytes;
    for_each_lane(lanes, [&](int lane) {
      uint32_t address = addresses[lane];
      if (address < dynamic_shared_start) {
        check_bounds(lane, "static shared memory", int64_t{address} - static_shared_start,
                     static_bytes);
      } else {
        check_bounds(lane, "dynamic shared memory", address - dynamic_shared_start,
                     block_.launch.dynamic_shared_bytes);
      }
      pointers_[lane] = block_.shared + address;
    });
    check_races(Space::Shared, lanes, addresses);
  }

  void local(Mask lanes, const PerLane<uint64_t>& addresses) {
    const Kernel& kernel = *block_.launch.kernel;
    for_each_lane(lanes, [&](int lane) {
      check_bounds(lane, "local memory", addresses[lane], kernel.local_bytes);
      size_t frame = kernel.register_bytes + size_t{kernel.local_bytes} * lane;
      pointers_[lane] = warp_.registers + frame + addresses[lane];
    });
  }

  void parameter(Mask lanes, const PerLane<uint64_t>& addresses) {
    if (is_write(request_.use)) {
      warp_.fault(first_lane(lanes), Result::InvalidAddressSpace, "parameters are read-only");
    }
    const std::vector<std::byte>& parameters = block_.launch.parameters;
    for_each_lane(lanes, [&](int lane) {
      check_bounds(lane, "the parameters", addresses[lane], parameters.size());
      pointers_[lane] = const_cast<std::byte*>(parameters.data()) + addresses[lane];
    });
  }

  void check_bounds(int lane, const char* memory, int64_t offset, int64_t size) const {
    if (offset < 0 || offset > size - request_.bytes) report_bounds(lane, memory, offset, size);
  }

  [[noreturn, gnu::cold]] void report_bounds(int lane, const char* memory, int64_t offset,
                                             int64_t size) const {
    warp_.fault(
        lane, Result::IllegalAddress,
        concat("the access of ", request_.bytes, " bytes is out of bounds: it is at offset ",
               offset, " of the ", size, " bytes of ", memory));
  }

  // Threads may all store the same value.
  bool stores_what_is_there(Mask lanes, int lane) const {
    if (!request_.stored) return false;
    // The lanes of one store write together, so an earlier one's value is not in memory yet.
    const void* there = pointers_[lane];
    for_each_lane(lanes & (lane_bit(lane) - 1), [&](int other) {
      if (pointers_[other] == pointers_[lane]) there = &(*request_.stored)[other];
    });
    return std::memcmp(there, &(*request_.stored)[lane], request_.bytes) == 0;
  }

  void check_races(Space space, Mask lanes, const PerLane<uint64_t>& addresses) const {
    RaceDetector::Access access{space == Space::Global, warp_.index, warp_.current->line,
                                request_.bytes, request_.use};
    for_each_lane(block_.races.note(access, lanes, addresses), [&](int lane) {
      RaceDetector::Race race = block_.races.race_of(lane);
      if (race.is_of_two_writes && stores_what_is_there(lanes, lane)) return;
      warp_.fault(lane, Result::LaunchFailed,
                  concat("race in ", access.is_global ? "global" : "shared", " memory at ",
                         hex(addresses[lane]), ": nothing orders this ",
                         is_write(request_.use) ? "write" : "read",
                         " after another thread's access at line ", race.line));
    });
  }

  Warp& warp_;
  Block& block_;
  const Request request_;
  PerLane<std::byte*>& pointers_;
};

}  // namespace

PerLane<uint64_t> Address::evaluate(const Warp& warp) const {
  PerLane<uint64_t> addresses;
  for (int lane = 0; lane < warp_size; ++lane) addresses[lane] = warp.get(base, lane) + offset;
  return addresses;
}

PerLane<std::byte*> locate(Warp& warp, Mask lanes, const PerLane<uint64_t>& addresses,
                           const Request& request) {
  Mask misaligned = 0;
  for (int lane = 0; lane < warp_size; ++lane) {
    misaligned |= Mask{(addresses[lane] & (request.bytes - 1)) != 0} << lane;
  }
  if ((misaligned & lanes) != 0) {
    int lane = first_lane(misaligned & lanes);
    warp.fault(lane, Result::MisalignedAddress,
               concat("the access of ", request.bytes, " bytes at ", hex(addresses[lane]),
                      " is misaligned"));
  }
  PerLane<std::byte*> pointers;
  Locator(warp, request, pointers).locate(request.space, lanes, addresses);
  return pointers;
}

}  // namespace simulator

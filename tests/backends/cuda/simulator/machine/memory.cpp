#include "tests/backends/cuda/simulator/machine/memory.h"

#include "tests/backends/cuda/simulator/error.h"

namespace simulator {
namespace {

constexpr uint64_t allocation_alignment = 256;  // All that the driver promises.
constexpr uint64_t allocation_gap = 1 << 20;

uint64_t aligned_for_allocation(uint64_t address) {
  return (address + allocation_alignment - 1) & -allocation_alignment;
}

}  // namespace

void poison(std::span<std::byte> bytes) {
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = i % 2 == 0 ? std::byte{poison_word & 0xff} : std::byte{poison_word >> 24};
  }
}

Region& Memory::allocate(Region::Kind kind, uint64_t bytes) {
  Region region{.kind = kind, .size = bytes};
  region.owned.resize(bytes + allocation_alignment);
  poison(region.owned);
  auto host = reinterpret_cast<uint64_t>(region.owned.data());
  region.data = region.owned.data() + (aligned_for_allocation(host) - host);
  if (region.is_on_host()) {
    region.start = aligned_for_allocation(host);
  } else {
    region.start = next_ + allocation_gap;
    next_ = aligned_for_allocation(region.start + bytes + allocation_gap);
  }
  if (kind == Region::Kind::Device) device_bytes_ += bytes;
  return regions_.emplace(region.start, std::move(region)).first->second;
}

void Memory::register_host(void* start, uint64_t bytes) {
  auto address = reinterpret_cast<uint64_t>(start);
  const Region* last = at_or_before(address + bytes - 1);
  if (last && last->start + last->size > address) {
    fail(Result::HostMemoryAlreadyRegistered, "some of the range is already pinned");
  }
  regions_[address] = {Region::Kind::Registered, address, bytes, static_cast<std::byte*>(start)};
}

void Memory::release(uint64_t start) {
  Region& region = regions_.at(start);
  if (region.kind == Region::Kind::Device) device_bytes_ -= region.size;
  if (region.is_on_host()) {
    regions_.erase(start);
  } else {
    region = {Region::Kind::Freed, start, region.size};
  }
}

const Region* Memory::at_or_before(uint64_t address) const {
  auto after = regions_.upper_bound(address);
  return after == regions_.begin() ? nullptr : &std::prev(after)->second;
}

const Region* Memory::find(uint64_t address, uint64_t bytes) const {
  const Region* region = at_or_before(address);
  return region && region->holds(address, bytes) ? region : nullptr;
}

std::string Memory::explain(uint64_t address, uint64_t bytes) const {
  std::string access = concat("the access of ", bytes, " bytes at ", hex(address));
  bool on_device = is_device_address(address);
  const Region* region = at_or_before(on_device ? address + allocation_gap : address);
  if (!region || (!on_device && address - region->start > region->size)) {
    return concat(access, " is in no device memory and no pinned memory");
  }
  return concat(access,
                region->kind == Region::Kind::Freed ? " is after free" : " is out of bounds",
                ": it is at offset ", static_cast<int64_t>(address - region->start),
                " of an allocation of ", region->size, " bytes");
}

}  // namespace simulator

// The memory that the device can reach.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace simulator {

/// Fills memory with a pattern that is a NaN in each floating-point type, and a large integer.
void poison(std::span<std::byte> bytes);
inline constexpr uint32_t poison_word = 0x7ff77ff7;

struct Region {
  enum class Kind { Device, Variable, Pinned, Registered, Freed };

  Kind kind;
  uint64_t start, size;
  std::byte* data;
  std::vector<std::byte> owned;

  bool holds(uint64_t address, uint64_t bytes) const {
    return kind != Kind::Freed && address - start <= size && bytes <= size - (address - start);
  }
  bool is_on_host() const { return kind == Kind::Pinned || kind == Kind::Registered; }
  std::byte* at(uint64_t address) const { return data + (address - start); }
};

/// Device addresses lie where the host has nothing mapped, so it crashes if it reads one. They have
/// gaps between them and are never used twice, so a stray access finds no other allocation.
class Memory {
 public:
  Region& allocate(Region::Kind kind, uint64_t bytes);
  void register_host(void* start, uint64_t bytes);
  void release(uint64_t start);

  /// The region that holds all of these bytes, or null.
  const Region* find(uint64_t address, uint64_t bytes) const;
  /// Says what is wrong with an access that `find` does not know.
  std::string explain(uint64_t address, uint64_t bytes) const;

  bool is_device_address(uint64_t address) const { return address >= first && address < next_; }
  uint64_t device_bytes() const { return device_bytes_; }

 private:
  static constexpr uint64_t first = 0x2000'0000'0000;

  const Region* at_or_before(uint64_t address) const;

  std::map<uint64_t, Region> regions_;
  uint64_t next_ = first;
  uint64_t device_bytes_ = 0;
};

}  // namespace simulator

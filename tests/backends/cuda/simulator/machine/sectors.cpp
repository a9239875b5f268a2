#include "tests/backends/cuda/simulator/machine/sectors.h"

#include <algorithm>
#include <utility>

namespace simulator {

bool SectorCounter::is_new(Table& table, uint64_t sector) const {
  // The hash keeps rows whose distance is a power of two from pushing each other out.
  Entry& entry = table[(sector + (sector >> 7) * 0x9e37'79b1) % table.size()];
  Entry old = std::exchange(entry, {sector, block_});
  return old.sector != sector || old.block != block_;
}

void SectorCounter::count(Mask lanes, const PerLane<uint64_t>& addresses, Use use) {
  constexpr int sector_bytes = 32;
  PerLane<uint64_t> sectors;
  auto* end = sectors.begin();
  uint64_t last = -1;
  for_each_lane(lanes, [&](int lane) {
    uint64_t sector = *end = addresses[lane] / sector_bytes;
    end += std::exchange(last, sector) != sector;
  });
  if (!std::is_sorted(sectors.begin(), end)) {
    std::sort(sectors.begin(), end);
    end = std::unique(sectors.begin(), end);
  }
  auto add = [&](int64_t& by_request, int64_t& by_block, Table& table) {
    by_request += end - sectors.begin();
    by_block += std::count_if(sectors.begin(), end, [&](uint64_t s) { return is_new(table, s); });
  };
  if (is_read(use)) add(counts_.sectors_read, counts_.block_sectors_read, read_);
  if (is_write(use)) add(counts_.sectors_written, counts_.block_sectors_written, written_);
}

}  // namespace simulator

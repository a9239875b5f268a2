#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace taper::detail::cpu {

/// Maps keys to bytes across processes, for this build of the library and this user alone. Nothing
/// here throws for a file's sake: whatever cannot be read, trusted or written is a miss.
class DiskCache {
 public:
  static constexpr int64_t default_capacity = int64_t{256} << 20;

  /// Keeps about `capacity` bytes under `root`, dropping what was used least recently. An empty
  /// `root` keeps nothing.
  explicit DiskCache(std::string root, int64_t capacity = default_capacity);

  /// TAPER_CACHE_DIR, else `taper` in XDG_CACHE_HOME or ~/.cache.
  static std::string default_root();

  std::optional<std::string> find(std::string_view key) const;
  void insert(std::string_view key, std::string_view value) const;

 private:
  std::string root_;
  int64_t capacity_;
};

}  // namespace taper::detail::cpu

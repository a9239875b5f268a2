#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

namespace taper::detail {

/// Hands out names that differ from each other, each in constant time.
class UniqueNames {
 public:
  bool contains(const std::string& name) const { return taken_.contains(name); }

  /// `wish` if that name is free, and otherwise `wish_1`, `wish_2` and so on.
  std::string take(const std::string& wish) {
    std::string name = wish;
    while (!taken_.insert(name).second) name = wish + '_' + std::to_string(++suffixes_[wish]);
    return name;
  }

  void release(const std::string& name) { taken_.erase(name); }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, size_t> suffixes_;
};

}  // namespace taper::detail

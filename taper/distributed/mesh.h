#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/distributed/group.h"

TAPER_API_BEGIN

namespace taper::distributed {

/// Ranks laid out as an array. Along each dimension, this process is in one group.
class DeviceMesh {
 public:
  /// The world in row-major order, so that neighbouring ranks share the groups of the last
  /// dimension. One size may be -1. Every rank must make this call.
  explicit DeviceMesh(std::vector<int64_t> sizes, std::vector<std::string> names = {});
  /// One dimension.
  DeviceMesh(const Group& group) : groups_{group} {}

  /// The groups of this process, one for each dimension.
  const std::vector<Group>& groups() const { return groups_; }
  const Group& operator[](std::string_view name) const;

  /// This mesh with one more dimension, whose group shares only this process with the others.
  DeviceMesh extended_by(const Group& group) const;

  /// Names do not count.
  bool operator==(const DeviceMesh& other) const { return groups_ == other.groups_; }

 private:
  std::vector<Group> groups_;
  std::vector<std::string> names_;
};

/// This process's groups, as in "[[0, 2], [0, 1]]".
std::string to_string(const DeviceMesh& mesh);

}  // namespace taper::distributed

TAPER_API_END

#include "taper/distributed/mesh.h"

#include <algorithm>

#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/join.h"
#include "taper/distributed/runtime.h"

namespace taper::distributed {
namespace {

using detail::fail;
using detail::join;

Dims listed(const std::vector<int64_t>& numbers) { return {numbers.begin(), numbers.end()}; }

std::vector<int64_t> sizes_for_world(const std::vector<int64_t>& given) {
  std::vector<int64_t> sizes = given;
  const auto open = std::ranges::find(sizes, -1);
  if (open != sizes.end()) *open = 1;
  int64_t left = world_size();
  for (const int64_t size : sizes) left = size > 0 && left % size == 0 ? left / size : 0;
  if (open != sizes.end() && left != 0) *open = std::exchange(left, 1);
  if (sizes.empty() || left != 1)
    fail<ValueError>("DeviceMesh: the sizes {} do not hold the job's {} ranks", listed(given),
                     world_size());
  return sizes;
}

}  // namespace

DeviceMesh::DeviceMesh(std::vector<int64_t> sizes, std::vector<std::string> names)
    : names_(std::move(names)) {
  detail::refuse_while_tracing("making a DeviceMesh");
  sizes = sizes_for_world(sizes);
  if (!names_.empty() && names_.size() != sizes.size())
    fail<ValueError>("DeviceMesh: the sizes {} need as many names, not [{}]", listed(sizes),
                     join(names_));
  int64_t stride = world_size();
  for (const int64_t size : sizes) {
    stride /= size;
    const int64_t first = rank() - (rank() / stride % size * stride);
    std::vector<int> members(size);
    for (int64_t i = 0; i < size; ++i) members[i] = static_cast<int>(first + (i * stride));
    groups_.emplace_back(detail::mpi::Runtime::instance().subgroup(
        members, fmt::format("DeviceMesh({})", listed(sizes))));
  }
}

const Group& DeviceMesh::operator[](std::string_view name) const {
  const auto found = std::ranges::find(names_, name);
  if (found == names_.end())
    fail<ValueError>("the mesh has no dimension {:?}; its names are [{}]", name, join(names_));
  return groups_[found - names_.begin()];
}

DeviceMesh DeviceMesh::extended_by(const Group& group) const {
  for (const Group& own : groups_) {
    std::vector<int64_t> shared;
    std::ranges::set_intersection(own.members(), group.members(), std::back_inserter(shared));
    if (shared.size() != 1) {
      fail<ValueError>("the groups {} and {} overlap, so they are not two dimensions of a mesh",
                       listed(own.members()), listed(group.members()));
    }
  }
  DeviceMesh extended = *this;
  extended.groups_.push_back(group);
  return extended;
}

std::string to_string(const DeviceMesh& mesh) {
  std::vector<std::string> groups;
  for (const Group& group : mesh.groups()) groups.push_back(to_string(listed(group.members())));
  return fmt::format("[{}]", join(groups));
}

}  // namespace taper::distributed

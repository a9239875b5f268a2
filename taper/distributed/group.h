#pragma once

// The processes of a job. The first call of anything here starts MPI, and without a launcher the
// job has one process.

#include <chrono>
#include <cstdint>
#include <vector>

#include "taper/core/base/error.h"
#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper::distributed {

/// Ranks that disagree about a collective, or one that does not come in time.
class DistributedError : public Error {
  using Error::Error;
};

/// Processes that make collectives together. A DeviceMesh gives groups other than the world.
class Group {
 public:
  static Group world();

  /// Internal.
  explicit Group(int64_t id) : id_(id) {}
  /// What stands for the group in a graph.
  int64_t id() const { return id_; }

  /// This process's position among the members.
  int64_t rank() const;
  int64_t size() const;
  /// Their ranks in the world.
  std::vector<int64_t> members() const;

  bool operator==(const Group&) const = default;

 private:
  int64_t id_;
};

int64_t rank();
int64_t world_size();

/// Returns once every member has called it.
void barrier(const Group& group = Group::world());

/// How long a collective waits for the other ranks. It starts as the seconds in the environment
/// variable TAPER_DISTRIBUTED_TIMEOUT, or else as ten minutes.
void set_timeout(std::chrono::duration<double> timeout);

/// Counts this process's collectives since it started.
struct Traffic {
  int64_t collectives = 0;
  /// How many of them it has waited for.
  int64_t waits = 0;
  /// The elements that it gave MPI for other ranks, in bytes.
  int64_t bytes_sent = 0;
};

Traffic traffic();

}  // namespace taper::distributed

TAPER_API_END

#pragma once

#include <mpi.h>

#include <chrono>
#include <functional>
#include <vector>

namespace taper::detail::mpi {

using Seconds = std::chrono::duration<double>;

struct Communicator {
  MPI_Comm handle = MPI_COMM_NULL;
  /// Their ranks in the world.
  std::vector<int> members;
  /// This process's position among them.
  int rank = 0;

  int size() const { return static_cast<int>(members.size()); }
};

/// Calls `is_done` until it returns true, or returns false after `limit`.
using Poll = std::function<bool(const std::function<bool()>& is_done, Seconds limit)>;

inline bool is_complete(MPI_Request& request) {
  int flag = 0;
  MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
  return flag != 0;
}

}  // namespace taper::detail::mpi

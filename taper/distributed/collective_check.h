#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "taper/distributed/communicator.h"

namespace taper::detail::mpi {

/// Checks that all members are making the same collective call, before any tensor's memory is given
/// to MPI. So ranks that disagree get an error instead of wrong values or a hang.
class CollectiveCheck {
 public:
  /// `world` is a communicator of all ranks that nothing else uses.
  CollectiveCheck(MPI_Comm world, Poll poll);

  /// Returns once each member has called it with the same description. Throws DistributedError,
  /// naming the ranks, if they differ or one does not come in time.
  void hold(const Communicator& group, const std::string& description, Seconds timeout);

  /// Whether a check has timed out. MPI cannot cancel it, so all later ones fail too.
  bool is_broken() const { return !breakage_.empty(); }

 private:
  using Text = std::array<char, 256>;

  bool has_roll_call() const;
  /// Tells every rank which call this one is in, and learns the same of the ranks that are waiting
  /// in a check.
  std::map<int, std::string> call_roll();
  [[noreturn]] void give_up(const Communicator& group, Seconds timeout);
  [[noreturn]] void explain_disagreement(const Communicator& group, Seconds timeout);
  void complete(MPI_Request& request, const Communicator& group, Seconds timeout);

  MPI_Comm world_;
  Poll poll_;
  std::string breakage_;
  // These outlive a check, since MPI still has them after a timeout.
  Text own_text_ = {};
  std::vector<Text> all_texts_;
  std::array<uint64_t, 2> hash_bounds_ = {};
};

}  // namespace taper::detail::mpi

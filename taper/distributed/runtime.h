#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "taper/core/tensor/operator.h"
#include "taper/distributed/collective_check.h"

namespace taper::detail::mpi {

/// Owns MPI, and the one thread that calls it. MPI's nonblocking collectives advance only while
/// somebody tests them, so that thread is what lets them go on while the caller computes. It runs
/// them one at a time, in the order of their submission.
class Runtime {
 public:
  /// Returns once a request of a transfer has completed.
  using Complete = std::function<void(MPI_Request& request)>;
  using Transfer = std::function<void(const Complete& complete)>;

  struct Counters {
    std::atomic<int64_t> collectives = 0;
    std::atomic<int64_t> waits = 0;
    std::atomic<int64_t> bytes_sent = 0;
  };

  static constexpr int64_t world_id = 0;

  /// Starts MPI, unless the program has. It is never destroyed.
  static Runtime& instance();

  /// Throws ValueError for an unknown id.
  const Communicator& communicator(int64_t id) const;
  /// The id of the group of these world ranks, which include this one. Every rank of the world
  /// calls it at once, with the same description.
  int64_t subgroup(const std::vector<int>& members, std::string description);

  /// Runs `transfer`, which may be empty, once all members have submitted the same description.
  std::unique_ptr<Work> submit(const Communicator& group, std::string description,
                               Transfer transfer);

  void set_timeout(Seconds timeout);

  Counters counters;

 private:
  struct Job {
    /// Without one the job does nothing, and only shows that those before it are done.
    const Communicator* group = nullptr;
    std::string description;
    Transfer transfer;
    Seconds timeout;
    std::promise<void> outcome;
  };
  class Submitted;

  Runtime();

  std::unique_ptr<Work> enqueue(Job job);
  /// Throws DistributedError if no collective can run any more.
  void expect_usable() const;
  [[noreturn]] void serve();
  /// Finishes making Taper's own communicators, or throws DistributedError after the job's timeout.
  void connect(const Job& job);
  void run(Job& job);
  bool poll(const std::function<bool()>& is_done, Seconds limit, Seconds spin);
  /// Ends MPI, or the whole job unless all went well.
  void at_exit(int status);
  /// Lets all collectives finish, while a program that calls MPI_Finalize itself still has MPI.
  void at_finalize();
  /// Returns once all ranks are about to end MPI.
  void meet_at_exit();

  int process_;
  std::atomic<Seconds> timeout_;
  /// The request for a communicator of Taper's own. The first collective makes it.
  std::optional<MPI_Request> duplicating_;
  MPI_Comm check_handle_ = MPI_COMM_NULL;
  std::string connection_error_;
  /// Empty until all ranks have connected.
  std::optional<CollectiveCheck> check_;
  std::atomic<bool> has_ended_ = false;
  /// How many threads are blocked on a job. Until one is, polling must leave the cores to them.
  std::atomic<int> waiters_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable news_;
  std::deque<Job> jobs_;
  std::deque<Communicator> communicators_;
};

}  // namespace taper::detail::mpi

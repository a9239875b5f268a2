// Jobs that go wrong, one for each argument. test_jobs.py reads how they end.

#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "taper/distributed/distributed.h"
#include "taper/taper.h"

namespace {

using namespace taper::distributed;  // NOLINT(google-build-using-namespace)

void reduce(const Group& group = Group::world()) {
  wait_tensor(all_reduce(taper::ones({3}), ReduceOp::Sum, group));
}

void reduce_in_world() { reduce(); }

void with_own_mpi(int level) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, level, &provided);
  const taper::Tensor total = all_reduce(taper::ones({}));
  MPI_Barrier(MPI_COMM_WORLD);
  std::printf("the sum is %d\n", total.item<int>());
  MPI_Finalize();
}

void print_failure(const std::function<void()>& action) {
  try {
    action();
  } catch (const DistributedError& error) {
    std::printf("refused: %s\n", error.what());
  }
}

/// A program that ends MPI itself, whoever started it.
void as_host(const std::string& fault) {
  int provided = 0;
  if (fault != "host_only_ends") MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  taper::Tensors unread;
  if (fault == "host_never_comes") {
    if (rank() == 0) set_timeout(std::chrono::milliseconds(200));
    if (rank() == 0) print_failure(reduce_in_world);
    MPI_Barrier(MPI_COMM_WORLD);
  } else {
    for (int i = 0; i < 20; ++i) unread.push_back(all_reduce(taper::ones({1 << 16})));
    if (fault == "host_ends_early" && rank() == 0) print_failure(reduce_in_world);
  }
  MPI_Finalize();
  if (!unread.empty()) std::printf("the sum is %d\n", unread.back()[0].item<int>());
  print_failure(reduce_in_world);
}

void run(const std::string& fault) {
  if (fault.starts_with("host_")) return as_host(fault);
  if (fault == "never_starts" && std::string(std::getenv("OMPI_COMM_WORLD_RANK")) == "1")
    std::this_thread::sleep_for(std::chrono::hours(1));
  if (fault == "own_mpi") return with_own_mpi(MPI_THREAD_MULTIPLE);
  if (fault == "own_mpi_without_threads") return with_own_mpi(MPI_THREAD_SINGLE);
  const bool is_last = rank() == world_size() - 1;
  if (fault == "absent" && is_last) std::this_thread::sleep_for(std::chrono::hours(1));
  if (fault == "exits" && is_last) return;
  if (fault == "throws" && is_last) throw std::runtime_error("the last rank gives up");
  if (fault == "killed" && is_last) std::raise(SIGKILL);
  if (fault == "forks") {
    if (fork() == 0) return print_failure(reduce_in_world);
    wait(nullptr);
  }
  if (fault == "other_group") {
    const DeviceMesh square({2, 2});
    set_timeout(std::chrono::seconds(2));
    return reduce(square.groups()[is_last ? 0 : 1]);
  }
  reduce();
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  run(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

#include "taper/distributed/runtime.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <thread>

#include "taper/core/base/fail.h"
#include "taper/distributed/collective.h"

namespace taper::detail::mpi {
namespace {

using distributed::DistributedError;
using Clock = std::chrono::steady_clock;

constexpr Seconds forever{std::numeric_limits<double>::infinity()};
constexpr Seconds brief_spin = std::chrono::milliseconds(1);

Seconds initial_timeout() {
  const char* const variable = std::getenv("TAPER_DISTRIBUTED_TIMEOUT");
  if (variable == nullptr) return std::chrono::minutes(10);
  const std::string_view text = variable;
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  if (error != std::errc() || end != text.end() || !(seconds > 0))
    fail<ValueError>("TAPER_DISTRIBUTED_TIMEOUT is {:?}, but must be seconds above 0", text);
  return Seconds(seconds);
}

/// MPI_Init_thread returns only once every rank has called it, and nothing can interrupt it.
int init_mpi(Seconds timeout) {
  // A launcher may take a while to start all ranks, however short the timeout of collectives is.
  const Seconds limit = std::clamp<Seconds>(timeout, Seconds(30), std::chrono::years(1));
  std::promise<void> started;
  const std::jthread watchdog([limit, outcome = started.get_future()] {
    if (outcome.wait_for(limit) == std::future_status::ready) return;
    fmt::print(stderr, "taper: starting MPI timed out after {} s: not all ranks have started it\n",
               limit.count());
    std::fflush(nullptr);
    _exit(1);
  });
  int level = 0;
  // A program that finds MPI started may go on to call it beside Taper's thread.
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  started.set_value();
  return level;
}

/// Returns whether it was this call that started MPI.
bool start_mpi(Seconds timeout) {
  int is_started = 0;
  int is_ended = 0;
  int level = 0;
  MPI_Initialized(&is_started);
  MPI_Finalized(&is_ended);
  if (is_ended != 0) fail<DistributedError>("the program has already called MPI_Finalize");
  if (is_started == 0) {
    if (init_mpi(timeout) < MPI_THREAD_SERIALIZED)
      fail<DistributedError>("Taper calls MPI from a thread of its own, which this MPI forbids");
    return true;
  }
  MPI_Query_thread(&level);
  if (level < MPI_THREAD_MULTIPLE) {
    fail<DistributedError>(
        "Taper calls MPI from a thread of its own, so a program that starts MPI must do so by "
        "MPI_Init_thread with MPI_THREAD_MULTIPLE");
  }
  return false;
}

void end_job(int status, std::string_view reason = {}) {
  if (!reason.empty()) fmt::print(stderr, "taper: {}\n", reason);
  std::fflush(nullptr);
  MPI_Abort(MPI_COMM_WORLD, status);
}

}  // namespace

class Runtime::Submitted final : public Work {
 public:
  Submitted(Runtime& runtime, std::shared_future<void> outcome)
      : runtime_(runtime), outcome_(std::move(outcome)) {}
  ~Submitted() override {
    if (getpid() != runtime_.process_) return;  // A forked child has no thread to wait for.
    block();
    if (was_awaited_ || std::uncaught_exceptions() != 0) return;
    try {
      outcome_.get();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "taper: a collective whose result was never used failed: %s\n",
                   error.what());
    }
  }

  void wait() override {
    if (!was_awaited_.exchange(true)) ++runtime_.counters.waits;
    if (!is_ready()) runtime_.expect_usable();
    block();
    try {
      outcome_.get();
    } catch (const DistributedError& error) {
      throw DistributedError(error);  // A copy, since dispatch adds to the message.
    }
  }

 private:
  bool is_ready() const { return outcome_.wait_for(Seconds(0)) == std::future_status::ready; }

  void block() const {
    if (is_ready()) return;
    ++runtime_.waiters_;
    runtime_.news_.notify_one();
    outcome_.wait();
    --runtime_.waiters_;
  }

  Runtime& runtime_;
  std::shared_future<void> outcome_;
  std::atomic<bool> was_awaited_ = false;
};

Runtime& Runtime::instance() {
  static auto* const runtime = new Runtime();
  return *runtime;
}

Runtime::Runtime() : process_(getpid()), timeout_(initial_timeout()) {
  const bool owns_mpi = start_mpi(timeout_);
  Communicator& world = communicators_.emplace_back();
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  world.members.resize(size);
  std::iota(world.members.begin(), world.members.end(), 0);
  register_collectives();
  std::thread([this] { serve(); }).detach();

  // MPI_Finalize deletes the attributes of MPI_COMM_SELF before it does anything else.
  const auto on_delete = [](MPI_Comm /*comm*/, int /*key*/, void* self, void* /*state*/) -> int {
    static_cast<Runtime*>(self)->at_finalize();
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
  if (!owns_mpi) return;
  // All ranks are here now. Connecting at once lets a later timeout name the one that is missing.
  enqueue({.group = &world, .description = "starting", .timeout = forever})->wait();
  on_exit([](int status, void* self) { static_cast<Runtime*>(self)->at_exit(status); }, this);
}

void Runtime::meet_at_exit() {
  enqueue({.group = &communicator(world_id), .description = "exit", .timeout = forever})->wait();
}

// MPI_Finalize waits for every rank, and the others may be waiting for this one.
void Runtime::at_exit(int status) {
  if (getpid() != process_ || has_ended_) return;  // A forked child is no rank.
  if (status != 0 && communicator(world_id).size() > 1) return end_job(status);
  try {
    std::fflush(nullptr);
    meet_at_exit();
  } catch (const DistributedError& error) {
    return end_job(1, error.what());
  }
  has_ended_ = true;
  MPI_Finalize();
}

void Runtime::at_finalize() {
  if (has_ended_) return;
  enqueue({})->wait();
  // A rank that still wants a collective gets its error now, and may then come to the exit too.
  while (check_ && !check_->is_broken() && !has_ended_) {
    try {
      meet_at_exit();
      has_ended_ = true;
    } catch (const DistributedError&) {
      continue;
    }
  }
  has_ended_ = true;
}

void Runtime::expect_usable() const {
  if (has_ended_) fail<DistributedError>("no collective can follow MPI_Finalize");
  if (getpid() != process_) fail<DistributedError>("a forked child is no rank of the job");
}

const Communicator& Runtime::communicator(int64_t id) const {
  const std::scoped_lock lock(mutex_);
  if (id < 0 || id >= std::ssize(communicators_)) fail<ValueError>("there is no group {}", id);
  return communicators_[id];
}

int64_t Runtime::subgroup(const std::vector<int>& members, std::string description) {
  const Communicator& world = communicator(world_id);
  int64_t id = 0;
  const auto find_or_make = [&](const Complete& /*complete*/) {
    // Only this thread changes the list. All members of a group have it in theirs, or none does.
    id =
        std::ranges::find(communicators_, members, &Communicator::members) - communicators_.begin();
    if (id < std::ssize(communicators_)) return;
    Communicator made{.members = members};
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group chosen = MPI_GROUP_NULL;
    MPI_Comm_group(world.handle, &all);
    MPI_Group_incl(all, made.size(), members.data(), &chosen);
    MPI_Comm_create_group(world.handle, chosen, 0, &made.handle);
    MPI_Comm_rank(made.handle, &made.rank);
    MPI_Group_free(&chosen);
    MPI_Group_free(&all);
    const std::scoped_lock lock(mutex_);
    communicators_.push_back(std::move(made));
  };
  submit(world, std::move(description), find_or_make)->wait();
  return id;
}

void Runtime::set_timeout(Seconds timeout) {
  if (!(timeout.count() > 0))
    fail<ValueError>("set_timeout: {} seconds must be above 0", timeout.count());
  timeout_ = timeout;
}

std::unique_ptr<Work> Runtime::submit(const Communicator& group, std::string description,
                                      Transfer transfer) {
  ++counters.collectives;
  // Two members tell the groups of a mesh apart.
  if (&group != &communicator(world_id) && group.size() > 1) {
    description += fmt::format(" in the group [{}, {}{}]", group.members[0], group.members[1],
                               group.size() > 2 ? ", ..." : "");
  }
  return enqueue({&group, std::move(description), std::move(transfer), timeout_});
}

std::unique_ptr<Work> Runtime::enqueue(Job job) {
  expect_usable();
  std::shared_future<void> outcome = job.outcome.get_future();
  {
    const std::scoped_lock lock(mutex_);
    // On the caller's thread, so that it keeps its order among the program's own collectives.
    if (job.group != nullptr && !duplicating_)
      MPI_Comm_idup(MPI_COMM_WORLD, &communicators_[world_id].handle, &duplicating_.emplace());
    jobs_.push_back(std::move(job));
  }
  news_.notify_one();
  return std::make_unique<Submitted>(*this, std::move(outcome));
}

void Runtime::serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    news_.wait(lock, [&] { return !jobs_.empty(); });
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    try {
      run(job);
      job.outcome.set_value();
    } catch (...) {
      job.outcome.set_exception(std::current_exception());
    }
  }
}

void Runtime::connect(const Job& job) {
  if (!connection_error_.empty())
    fail<DistributedError>("no collective can follow this one: {}", connection_error_);
  const Communicator& world = communicator(world_id);
  const auto complete = [&] {
    if (poll([&] { return is_complete(*duplicating_); }, job.timeout, brief_spin)) return;
    connection_error_ = fmt::format(
        "{} on rank {} timed out after {} s: not all ranks have started their first collective",
        job.description, world.rank, job.timeout.count());
    throw DistributedError(connection_error_);
  };
  complete();
  MPI_Comm_set_errhandler(world.handle, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_idup(world.handle, &check_handle_, &*duplicating_);
  complete();
  check_.emplace(check_handle_, [this](const std::function<bool()>& is_done, Seconds limit) {
    return poll(is_done, limit, brief_spin);
  });
}

void Runtime::run(Job& job) {
  if (job.group == nullptr) return;
  const Transfer transfer = std::move(job.transfer);  // It owns tensors, which end with this call.
  if (!check_) connect(job);
  check_->hold(*job.group, job.description, job.timeout);
  if (!transfer) return;
  transfer([&](MPI_Request& request) {
    if (poll([&] { return is_complete(request); }, job.timeout, forever)) return;
    // MPI may still write to the tensors, so there is no safe way back to the caller.
    end_job(1,
            fmt::format("{} on rank {} timed out after {} s: another rank stopped in the middle",
                        job.description, job.group->members[job.group->rank], job.timeout.count()));
  });
}

bool Runtime::poll(const std::function<bool()>& is_done, Seconds limit, Seconds spin) {
  constexpr Seconds shortest_nap = std::chrono::microseconds(20);
  constexpr Seconds longest_nap = std::chrono::milliseconds(1);
  const Clock::time_point start = Clock::now();
  while (!is_done()) {
    const Seconds elapsed = Clock::now() - start;
    if (elapsed > limit) return false;
    if (waiters_ > 0 && elapsed < spin) {
      std::this_thread::yield();
    } else {
      std::unique_lock lock(mutex_);
      news_.wait_for(lock, std::clamp(elapsed / 8, shortest_nap, longest_nap));
    }
  }
  return true;
}

}  // namespace taper::detail::mpi

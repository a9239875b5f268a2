#include "taper/distributed/collective_check.h"

#include <algorithm>
#include <ranges>

#include "taper/core/base/fail.h"
#include "taper/core/base/join.h"
#include "taper/distributed/group.h"

namespace taper::detail::mpi {
namespace {

using distributed::DistributedError;

/// Ranks that wait in a check answer within milliseconds.
constexpr Seconds time_to_answer{1};
constexpr size_t most_ranks_named = 8;

}  // namespace

CollectiveCheck::CollectiveCheck(MPI_Comm world, Poll poll)
    : world_(world), poll_(std::move(poll)) {}

void CollectiveCheck::hold(const Communicator& group, const std::string& description,
                           Seconds timeout) {
  if (is_broken()) fail<DistributedError>("no collective can follow this one: {}", breakage_);
  own_text_ = {};
  description.copy(own_text_.data(), own_text_.size() - 1);
  if (has_roll_call()) give_up(group, timeout);

  const uint64_t hash = std::hash<std::string>()(description);
  hash_bounds_ = {hash, ~hash};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, hash_bounds_.data(), 2, MPI_UINT64_T, MPI_MAX, group.handle,
                 &request);
  complete(request, group, timeout);
  if (hash_bounds_[0] != ~hash_bounds_[1]) explain_disagreement(group, timeout);
}

void CollectiveCheck::complete(MPI_Request& request, const Communicator& group, Seconds timeout) {
  poll_([&] { return is_complete(request) || has_roll_call(); }, timeout);
  if (request != MPI_REQUEST_NULL) give_up(group, timeout);
}

void CollectiveCheck::explain_disagreement(const Communicator& group, Seconds timeout) {
  all_texts_.resize(group.members.size());
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallgather(own_text_.data(), sizeof(Text), MPI_CHAR, all_texts_.data(), sizeof(Text),
                 MPI_CHAR, group.handle, &request);
  complete(request, group, timeout);
  // Descriptions that differ only past the end of a Text leave the last rank to be named.
  const auto other = std::find_if(all_texts_.begin(), all_texts_.end() - 1,
                                  [&](const Text& text) { return text != all_texts_.front(); });
  fail<DistributedError>(
      "rank {} called {}, but rank {} called {}. The ranks of a group must make the same "
      "collectives in the same order.",
      group.members.front(), all_texts_.front().data(), group.members[other - all_texts_.begin()],
      other->data());
}

bool CollectiveCheck::has_roll_call() const {
  int flag = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, 0, world_, &flag, MPI_STATUS_IGNORE);
  return flag != 0;
}

std::map<int, std::string> CollectiveCheck::call_roll() {
  int size = 0;
  MPI_Comm_size(world_, &size);
  for (int rank = 0; rank < size; ++rank) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(own_text_.data(), sizeof(Text), MPI_CHAR, rank, 0, world_, &request);
    MPI_Request_free(&request);
  }
  std::map<int, std::string> answers;
  const auto listen = [&] {
    while (has_roll_call()) {
      Text text = {};
      MPI_Status status;
      MPI_Recv(text.data(), sizeof(Text), MPI_CHAR, MPI_ANY_SOURCE, 0, world_, &status);
      answers[status.MPI_SOURCE] = text.data();
    }
    return false;  // The others need this rank to make progress for the whole time.
  };
  poll_(listen, time_to_answer);
  return answers;
}

void CollectiveCheck::give_up(const Communicator& group, Seconds timeout) {
  const bool is_first = !has_roll_call();
  const std::map<int, std::string> answers = call_roll();
  const std::string own = own_text_.data();
  std::vector<std::string> causes;
  const auto blame = [&](int rank) {
    const auto answer = answers.find(rank);
    if (answer == answers.end()) {
      causes.push_back(fmt::format("rank {} has not started it", rank));
    } else if (answer->second != own) {
      causes.push_back(fmt::format("rank {} waits in {}", rank, answer->second));
    }
  };
  std::ranges::for_each(group.members, blame);
  if (causes.empty()) std::ranges::for_each(std::views::keys(answers), blame);
  if (causes.empty()) causes.emplace_back("not all ranks came in time");
  if (causes.size() > most_ranks_named) {
    causes[most_ranks_named] = fmt::format("and {} more", causes.size() - most_ranks_named);
    causes.resize(most_ranks_named + 1);
  }
  breakage_ = fmt::format("{} on rank {} timed out {}: {}", own, group.members[group.rank],
                          is_first ? fmt::format("after {} s", timeout.count()) : "with another",
                          join(causes, "; "));
  throw DistributedError(breakage_);
}

}  // namespace taper::detail::mpi

#include "taper/distributed/group.h"

#include "taper/compiler/trace/assume.h"
#include "taper/distributed/runtime.h"

namespace taper::distributed {

using detail::mpi::Runtime;

Group Group::world() { return Group(Runtime::world_id); }

int64_t Group::rank() const { return Runtime::instance().communicator(id_).rank; }
int64_t Group::size() const { return Runtime::instance().communicator(id_).size(); }

std::vector<int64_t> Group::members() const {
  const std::vector<int>& members = Runtime::instance().communicator(id_).members;
  return {members.begin(), members.end()};
}

int64_t rank() { return Group::world().rank(); }
int64_t world_size() { return Group::world().size(); }

void barrier(const Group& group) {
  detail::refuse_while_tracing("a barrier");
  Runtime& runtime = Runtime::instance();
  runtime.submit(runtime.communicator(group.id()), "barrier", {})->wait();
}

void set_timeout(std::chrono::duration<double> timeout) {
  Runtime::instance().set_timeout(timeout);
}

Traffic traffic() {
  const Runtime::Counters& counters = Runtime::instance().counters;
  return {counters.collectives, counters.waits, counters.bytes_sent};
}

}  // namespace taper::distributed

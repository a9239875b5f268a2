#include "tests/backends/cuda/simulator/driver/work.h"

#include <cstring>

namespace simulator {
namespace {

thread_local bool in_host_call = false;

struct Performer {
  Memory& memory;
  Executor& executor;

  // A graph may outlive the memory that it names.
  std::byte* bytes_at(uint64_t address, uint64_t bytes) const {
    if (const Region* region = memory.find(address, bytes)) return region->at(address);
    if (memory.is_device_address(address)) {
      fail(Result::IllegalAddress, "in a copy or a memset, ", memory.explain(address, bytes));
    }
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void operator()(std::monostate /*nothing*/) const {}

  void operator()(const Launch& launch) const {
    if (launch.kernel->is_unloaded) {
      fail(Result::IllegalInstruction, "the module of ", launch.kernel->name, " was unloaded");
    }
    executor.run(launch);
  }

  void operator()(const Copy& copy) const {
    const std::byte* from =
        copy.staged.empty() ? bytes_at(copy.from, copy.bytes) : copy.staged.data();
    std::memmove(bytes_at(copy.to, copy.bytes), from, copy.bytes);
  }

  void operator()(const Fill& fill) const {
    std::byte* to = bytes_at(fill.to, fill.count * fill.element_bytes);
    for (uint64_t i = 0; i < fill.count * fill.element_bytes; ++i) {
      to[i] = static_cast<std::byte>(fill.value >> (i & (fill.element_bytes - 1)) * 8);
    }
  }

  void operator()(const HostCall& call) const {
    in_host_call = true;
    call.function(call.argument);
    in_host_call = false;
  }

  void operator()(const Timestamp& stamp) const { *stamp.time = std::chrono::steady_clock::now(); }

  void operator()(const std::shared_ptr<const Graph>& graph) const {
    for (const Graph::Node& node : graph->nodes) std::visit(*this, node.work);
  }
};

}  // namespace

void perform(const Work& work, Memory& memory, Executor& executor) {
  std::visit(Performer{memory, executor}, work);
}

bool is_in_host_call() { return in_host_call; }

}  // namespace simulator

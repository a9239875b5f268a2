// What a stream or a graph can ask the device to do.
#pragma once

#include <chrono>
#include <deque>
#include <variant>

#include "tests/backends/cuda/simulator/machine/executor.h"

namespace simulator {

/// Each address is of device memory or of the host's.
struct Copy {
  uint64_t to, from, bytes;
  std::vector<std::byte> staged;  ///< What pageable memory held when the copy was asked for.
};

struct Fill {
  uint64_t to, count;
  uint32_t value;
  int element_bytes;
};

struct HostCall {
  void (*function)(void*);
  void* argument;
};

struct Timestamp {
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

struct Graph;

/// An empty one only waits.
using Work = std::variant<std::monostate, Launch, Copy, Fill, HostCall, Timestamp,
                          std::shared_ptr<const Graph>>;

struct Graph : std::enable_shared_from_this<Graph> {
  struct Node {
    Work work;
    std::vector<int> after;        ///< Earlier nodes.
    std::vector<void*> arguments;  ///< What `cuGraphKernelNodeGetParams` last handed out.
  };
  std::deque<Node> nodes;  ///< Their addresses are their handles.
};

/// Does the work now. Throws a `Failure` if the device would fault.
void perform(const Work& work, Memory& memory, Executor& executor);

/// Whether this thread is inside a `HostCall`, and so must not call the driver.
bool is_in_host_call();

}  // namespace simulator

#pragma once

// The part of NVIDIA's driver API that Taper uses, declared after cuda.h so that the build needs no
// CUDA. Calls need the context, which a StreamLock or a ContextScope makes current.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace taper::detail::cuda {

using ContextHandle = struct OpaqueContext*;
using EventHandle = struct OpaqueEvent*;
using FunctionHandle = struct OpaqueFunction*;
using GraphHandle = struct OpaqueGraph*;
using GraphExecHandle = struct OpaqueGraphExec*;
using ModuleHandle = struct OpaqueModule*;
using NodeHandle = struct OpaqueNode*;
using StreamHandle = struct OpaqueStream*;

/// `CUresult`, with the values that Taper tells apart.
enum class Status : int {  // NOLINT(performance-enum-size)
  Success = 0,
  OutOfMemory = 2,
  StubLibrary = 34,
  NoDevice = 100,
};

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
struct KernelNodeParameters {
  FunctionHandle function = nullptr;
  std::array<unsigned, 3> grid = {};
  std::array<unsigned, 3> block = {};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  void* kernel = nullptr;
  ContextHandle context = nullptr;
};

/// `CUgraphExecUpdateResultInfo`.
struct GraphUpdateInfo {
  int result = 0;
  NodeHandle node = nullptr;
  NodeHandle from_node = nullptr;
};

/// Entry points, in which a `std::byte*` stands for a `CUdeviceptr`.
struct Driver {
  Status (*get_error_name)(Status, const char**);
  Status (*get_error_string)(Status, const char**);

  Status (*ctx_get_current)(ContextHandle*);
  Status (*ctx_set_current)(ContextHandle);

  Status (*mem_alloc)(std::byte**, size_t);
  Status (*mem_free)(std::byte*);
  Status (*mem_get_info)(size_t* free, size_t* total);
  Status (*mem_host_alloc)(std::byte**, size_t, unsigned flags);
  Status (*memcpy_to_device)(std::byte* to, const std::byte* from, size_t, StreamHandle);
  Status (*memcpy_to_host)(std::byte* to, const std::byte* from, size_t, StreamHandle);
  Status (*memcpy_on_device)(std::byte* to, const std::byte* from, size_t, StreamHandle);
  Status (*memset)(std::byte*, unsigned char, size_t, StreamHandle);

  Status (*module_load)(ModuleHandle*, const char*, unsigned, int* options, void** values);
  Status (*module_get_function)(FunctionHandle*, ModuleHandle, const char*);
  Status (*func_set_attribute)(FunctionHandle, int attribute, int value);
  Status (*launch_kernel)(FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned, unsigned shared_bytes, StreamHandle, void** parameters,
                          void** extra);

  Status (*stream_create)(StreamHandle*, unsigned flags);
  Status (*stream_synchronize)(StreamHandle);
  Status (*event_create)(EventHandle*, unsigned flags);
  Status (*event_record)(EventHandle, StreamHandle);
  Status (*event_synchronize)(EventHandle);

  Status (*stream_begin_capture)(StreamHandle, int mode);
  Status (*stream_get_capture_info)(StreamHandle, int* status, uint64_t* id, GraphHandle*,
                                    const NodeHandle** last_nodes, size_t* count);
  Status (*stream_end_capture)(StreamHandle, GraphHandle*);
  Status (*graph_get_nodes)(GraphHandle, NodeHandle*, size_t* count);
  Status (*graph_destroy)(GraphHandle);
  Status (*graph_instantiate)(GraphExecHandle*, GraphHandle, uint64_t flags);
  Status (*graph_exec_destroy)(GraphExecHandle);
  Status (*graph_exec_update)(GraphExecHandle, GraphHandle, GraphUpdateInfo*);
  Status (*graph_exec_set_kernel)(GraphExecHandle, NodeHandle, const KernelNodeParameters*);
  Status (*graph_launch)(GraphExecHandle, StreamHandle);
};

/// The first GPU that CUDA_VISIBLE_DEVICES shows.
struct Gpu {
  std::string name;
  int compute_capability = 0;  // As 90 for 9.0.
  int multiprocessors = 0;
  int max_shared_bytes = 0;  // For one block.
  int driver_version = 0;    // As 13000 for CUDA 13.0.
  /// The primary one, which other libraries in the process share.
  ContextHandle context = nullptr;
};

/// These open the driver on first use. They throw DeviceError without a usable GPU, and in a child
/// that was forked after that use.
const Driver& driver();
const Gpu& gpu();

/// Whether this is such a child. Destructors ask, since they cannot throw.
bool is_forked_child();

[[noreturn]] void fail_in_driver(Status status, std::string_view action);

/// Throws OutOfMemoryError or DeviceError. `action` completes "CUDA could not ...".
inline void check(Status status, std::string_view action) {
  if (status != Status::Success) [[unlikely]] {
    fail_in_driver(status, action);
  }
}

/// Makes the context current on this thread, and afterwards puts back any that the host had there.
class ContextScope {
 public:
  ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  ContextHandle hosts_ = nullptr;
};

}  // namespace taper::detail::cuda

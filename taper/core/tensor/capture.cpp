#include "taper/core/tensor/capture.h"

#include <atomic>

#include "taper/core/base/fail.h"
#include "taper/core/base/trace_context.h"
#include "taper/core/tensor/device_runtime.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {
namespace {

std::atomic<uint64_t> last_capture_id = 0;

}  // namespace

Capture::Capture() : id_(++last_capture_id) {}

Capture*& Capture::current() { return trace_context.capture; }

const Tensor& resolve(const Tensor& tensor) {
  if (!tensor.defined()) fail<ValueError>("expected a tensor, but got an undefined one");
  const Storage& storage = *tensor.handle()->storage;
  Capture* capture = trace_context.capture;
  if (!storage.is_fake) {
    if (capture == nullptr) return tensor;
    if (!has_memory(storage.device)) throw DeviceInTrace(storage.device, tensor.handle()->storage);
    return capture->proxy_for(tensor);
  }
  if (storage.trace_id != 0 && (capture == nullptr || capture->id() != storage.trace_id)) {
    fail<TraceError>(
        "a tensor {} escaped from a compiled function, and has no values outside it. Return it, "
        "or update state in place: `state.copy_(state * 0.9)` instead of `state = state * 0.9`.",
        to_string(tensor.handle()->type));
  }
  return tensor;
}

}  // namespace taper::detail

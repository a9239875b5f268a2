#include <algorithm>

#include "tests/backends/cuda/simulator/driver/entry.h"

namespace simulator {
namespace {

struct ErrorText {
  Result result;
  const char* name;
  const char* description;
};

constexpr auto error_texts = std::to_array<ErrorText>({
    {Result::Success, "CUDA_SUCCESS", "no error"},
    {Result::InvalidValue, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {Result::OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {Result::NotInitialized, "CUDA_ERROR_NOT_INITIALIZED", "the driver is not initialized"},
    {Result::NoDevice, "CUDA_ERROR_NO_DEVICE", "no device is visible"},
    {Result::InvalidDevice, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {Result::InvalidContext, "CUDA_ERROR_INVALID_CONTEXT", "invalid context"},
    {Result::InvalidPtx, "CUDA_ERROR_INVALID_PTX", "the PTX was refused"},
    {Result::UnsupportedPtxVersion, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "the PTX is too new"},
    {Result::InvalidHandle, "CUDA_ERROR_INVALID_HANDLE", "invalid handle"},
    {Result::IllegalState, "CUDA_ERROR_ILLEGAL_STATE", "not possible in this state"},
    {Result::NotFound, "CUDA_ERROR_NOT_FOUND", "no symbol has that name"},
    {Result::NotReady, "CUDA_ERROR_NOT_READY", "the work has not finished"},
    {Result::IllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS", "illegal memory access"},
    {Result::LaunchTimeout, "CUDA_ERROR_LAUNCH_TIMEOUT", "a kernel did not end"},
    {Result::ContextIsDestroyed, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "the context is destroyed"},
    {Result::HostMemoryAlreadyRegistered, "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED",
     "the memory is already pinned"},
    {Result::HostMemoryNotRegistered, "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED",
     "the memory is not registered"},
    {Result::IllegalInstruction, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "illegal instruction"},
    {Result::MisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"},
    {Result::InvalidAddressSpace, "CUDA_ERROR_INVALID_ADDRESS_SPACE", "invalid address space"},
    {Result::LaunchFailed, "CUDA_ERROR_LAUNCH_FAILED", "a kernel failed"},
    {Result::NotPermitted, "CUDA_ERROR_NOT_PERMITTED", "not permitted"},
    {Result::NotSupported, "CUDA_ERROR_NOT_SUPPORTED", "not supported"},
    {Result::CaptureUnsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
     "not permitted in a capture"},
    {Result::CaptureInvalidated, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "the capture has failed"},
    {Result::CaptureMerge, "CUDA_ERROR_STREAM_CAPTURE_MERGE", "two captures would merge"},
    {Result::CaptureUnmatched, "CUDA_ERROR_STREAM_CAPTURE_UNMATCHED",
     "the capture began elsewhere"},
    {Result::CaptureUnjoined, "CUDA_ERROR_STREAM_CAPTURE_UNJOINED",
     "the capture has unjoined work"},
    {Result::CaptureIsolation, "CUDA_ERROR_STREAM_CAPTURE_ISOLATION",
     "a capture waits for outside work"},
    {Result::CaptureImplicit, "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT",
     "the default stream waits for a capture"},
    {Result::CapturedEvent, "CUDA_ERROR_CAPTURED_EVENT", "the event belongs to a capture"},
    {Result::CaptureWrongThread, "CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD",
     "another thread began the capture"},
    {Result::GraphUpdateFailure, "CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE",
     "the graphs differ too much"},
});

Result look_up_error(Result result, const char* ErrorText::* part, const char** text) {
  if (!text) return Result::InvalidValue;
  const auto* found = std::ranges::find(error_texts, result, &ErrorText::result);
  *text = found == error_texts.end() ? nullptr : found->*part;
  return *text ? Result::Success : Result::InvalidValue;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
SIMULATOR_ENTRY cuGetErrorName(Result result, const char** name) {
  return look_up_error(result, &ErrorText::name, name);
}

SIMULATOR_ENTRY cuGetErrorString(Result result, const char** description) {
  return look_up_error(result, &ErrorText::description, description);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace simulator

// The driver's result codes, and the exception that carries one to an entry point.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace simulator {

/// `CUresult`.
enum class Result {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidContext = 201,
  InvalidPtx = 218,
  UnsupportedPtxVersion = 222,
  InvalidHandle = 400,
  IllegalState = 401,
  NotFound = 500,
  NotReady = 600,
  IllegalAddress = 700,
  LaunchTimeout = 702,
  ContextIsDestroyed = 709,
  HostMemoryAlreadyRegistered = 712,
  HostMemoryNotRegistered = 713,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  InvalidAddressSpace = 717,
  LaunchFailed = 719,
  NotPermitted = 800,
  NotSupported = 801,
  CaptureUnsupported = 900,
  CaptureInvalidated = 901,
  CaptureMerge = 902,
  CaptureUnmatched = 903,
  CaptureUnjoined = 904,
  CaptureIsolation = 905,
  CaptureImplicit = 906,
  CapturedEvent = 907,
  CaptureWrongThread = 908,
  GraphUpdateFailure = 910,
};

struct Failure {
  Result result;
  std::string message;
};

/// An address, for `concat`.
std::string hex(uint64_t value);

template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  auto append = [&]<typename Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Result result, const Parts&... parts) {
  throw Failure{result, concat(parts...)};
}

/// Rejects the module that is being loaded.
template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Result::InvalidPtx, parts...);
}

}  // namespace simulator

#pragma once

#include <cstdint>

#include "taper/core/tensor/tensor.h"

namespace taper::detail {

/// Maps real tensors to their proxies while a thread traces, so that tracing changes no real
/// tensor. A proxy is a fake tensor with the real one's layout and autograd state.
class Capture {
 public:
  Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  virtual ~Capture() = default;

  /// The calling thread's capture, or null. Set it with a ScopedValue.
  static Capture*& current();

  /// Never zero and never reused. The storages of this capture's proxies carry it.
  uint64_t id() const { return id_; }

  /// The same proxy each time, alive as long as the capture.
  virtual const Tensor& proxy_for(const Tensor& real) = 0;

 private:
  uint64_t id_;
};

/// The tensor that operators see: `tensor`, or its proxy inside a trace. Throws for an undefined
/// tensor, and for a proxy outside its trace.
const Tensor& resolve(const Tensor& tensor);

}  // namespace taper::detail

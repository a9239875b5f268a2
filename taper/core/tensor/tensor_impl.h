#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>

#include "taper/core/base/export.h"
#include "taper/core/tensor/allocator.h"
#include "taper/core/tensor/slot.h"
#include "taper/core/tensor/tensor_type.h"

namespace taper::detail {

TAPER_API uint64_t stamp_of_new_storage();

/// The memory that a tensor and its aliases share.
struct Storage {
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  TAPER_API ~Storage();

  std::byte* data = nullptr;
  SymInt bytes;
  /// Counts writes, so that autograd notices a saved tensor changing.
  std::atomic<uint64_t> version = 0;
  /// Counts the calls of `data_ptr`, after which the caller may write.
  std::atomic<uint64_t> exposures = 0;
  /// The number of the latest trace, if another thread was tracing when this was made. Else zero.
  uint64_t made_beside_trace = is_anyone_watching() ? stamp_of_new_storage() : 0;

  /// A fake storage has a size but no data.
  bool is_fake = false;
  /// The trace whose proxies these tensors are, or zero.
  uint64_t trace_id = 0;

  Device device = Device::Cpu;
  /// What a device without memory has in place of `data`.
  std::shared_ptr<void> on_device;

  /// From `from_blob`, so that its owner may write to it at any time.
  bool is_blob = false;
  bool is_borrowed = false;
  Allocation allocation;             // Unless it is borrowed.
  std::function<void()> on_release;  // If it is.
};

/// How a view was made, which decides whether autograd can follow a write through it.
enum class ViewOrigin : uint8_t { Operator, NoGrad, CustomFunction };

struct TensorImpl {
  TensorType type;
  std::shared_ptr<Storage> storage;

  /// For a view, the tensor whose history it shares. A base is never a view itself.
  Tensor base;
  ViewOrigin view_origin = ViewOrigin::Operator;

  /// For each dispatch slot, the interceptor that this tensor carries, such as its autograd state.
  std::array<std::shared_ptr<Interceptor>, slot_count> interceptors;

  std::shared_ptr<Interceptor>& interceptor(Slot slot) {
    return interceptors[static_cast<size_t>(slot)];
  }

  /// Stops being a view. The origin goes too, since views of this tensor would inherit it.
  void forget_base() {
    base = {};
    view_origin = ViewOrigin::Operator;
  }
};

inline const TensorType& type_of(const Tensor& tensor) { return tensor.impl().type; }
inline bool is_fake(const Tensor& tensor) { return tensor.impl().storage->is_fake; }

/// The first element's address. The tensor must be real, and on a device with memory.
inline std::byte* address_of(const TensorImpl& impl) {
  return impl.storage->data + (impl.type.offset.value() * itemsize(impl.type.dtype));
}

/// On the device of the storage.
TAPER_API Tensor make_tensor(TensorType type, std::shared_ptr<Storage> storage);
/// A real tensor with uninitialized elements, even inside a trace.
TAPER_API Tensor allocate_tensor(TensorType type);
TAPER_API Tensor make_fake(TensorType type);

/// Another tensor for the same elements, without history or base. It bypasses dispatch.
TAPER_API Tensor shallow_alias(const Tensor& tensor);

}  // namespace taper::detail

#pragma once

// A C++ function cannot be asked what it captures. But each use of a Tensor handle goes through the
// handle's own code, so a trace can learn which handles it read, and a handle can tell the programs
// that depend on it when it changes.

#include <unordered_map>
#include <vector>

#include "taper/core/base/scoped_value.h"
#include "taper/core/tensor/tensor.h"

namespace taper::detail {

struct Storage;

/// A weak reference from a program to a Watchable object. It tells whether the object still exists.
struct Watch {
  /// For a Tensor handle: what it holds now. Undefined once it is gone.
  Tensor tensor() const;

  std::atomic<bool> is_alive = true;
  /// The address of that tensor's state, which can be compared without a lock.
  std::atomic<const TensorImpl*> address = nullptr;

  // Guarded by the mutex that all watches share.
  std::weak_ptr<TensorImpl> held;
  std::shared_ptr<Watch> owned_by_object;
};

/// A Tensor variable from outside a traced function that the function read.
struct CapturedVariable {
  std::shared_ptr<Watch> watch;
  /// What it held. Null if it was undefined.
  std::shared_ptr<TensorImpl> value;
};

/// Collects the variables that a traced function captures. While it exists, the Tensor handles that
/// this thread makes count as the function's own, and not as captured.
class CapturedVariables {
 public:
  CapturedVariables();
  CapturedVariables(const CapturedVariables&) = delete;
  CapturedVariables& operator=(const CapturedVariables&) = delete;
  ~CapturedVariables();

  /// Until the end of the scope, reads on this thread are recorded, or are not. They start off, so
  /// that the tracer's own handles stay out.
  static ScopedValue<bool> record_reads(bool is_on);

  /// Throws TraceError if another thread made the storage during this trace, since later calls
  /// would not repeat that thread's work.
  void refuse_from_other_thread(const Tensor& captured) const;

  /// Throws TraceError, and undoes it, if the function left another tensor in a variable that it
  /// read. Later calls would not repeat the assignment.
  void refuse_assignments();

  std::vector<CapturedVariable> list() const;

  /// The value of `made_beside_trace` for a new Storage, which `refuse_from_other_thread` reads.
  static uint64_t stamp_new_storage();

 private:
  friend class taper::Tensor;
  friend class Watchable;

  struct Read {
    CapturedVariable variable;
    Tensor* handle = nullptr;
    bool was_changed_here = false;
  };

  void note_change(const Watch& watch);

  uint64_t number_;
  ScopedValue<CapturedVariables*> current_;
  std::vector<Read> reads_;
  std::unordered_map<const Watch*, size_t> positions_;
};

}  // namespace taper::detail

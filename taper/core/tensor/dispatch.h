#pragma once

#include <array>

#include "taper/core/base/export.h"
#include "taper/core/base/scoped_value.h"
#include "taper/core/tensor/argument.h"
#include "taper/core/tensor/slot.h"

namespace taper::detail {

struct Operator;
struct Storage;

/// Handles calls at one slot, either for a whole thread (a mode) or for the tensors that carry it.
///
/// Operators that `intercept` calls enter at the same slot, so it either unwraps its tensors or
/// calls `redispatch`. A mode does not see its own calls.
class Interceptor {
 public:
  Interceptor() = default;
  Interceptor(const Interceptor&) = delete;
  Interceptor& operator=(const Interceptor&) = delete;
  virtual ~Interceptor() = default;

  /// Whether to be given this composite undecomposed. If not, its body runs, and this interceptor
  /// sees the operators in it. Overrides and autocast never see inside a body.
  virtual bool keeps(const Operator& op, Arguments arguments) const = 0;

  virtual Results intercept(const Operator& op, Arguments arguments) = 0;
};

/// Sends a call to the first slot with an interceptor, or to the device.
TAPER_API Results dispatch(const Operator& op, Arguments arguments);

/// Passes a call on to the slots after `slot`.
Results redispatch(Slot slot, const Operator& op, Arguments arguments);

/// Whether the device runs this composite itself, so that a trace should not decompose it.
bool device_keeps(const Operator& op, Arguments arguments);

/// Installs a mode on this thread until the end of the scope. Modes of one slot nest, and the
/// innermost sees a call first.
class ModeScope {
 public:
  TAPER_API ModeScope(Slot slot, Interceptor& mode);
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;
  TAPER_API ~ModeScope();

  Interceptor& mode() const { return mode_; }
  const ModeScope* outer() const { return outer_; }

 private:
  Slot slot_;
  Interceptor& mode_;
  const ModeScope* outer_;
};

struct DispatchState {
  /// Calls skip the slots before this one.
  Slot first_slot = Slot::Override;
  std::array<const ModeScope*, slot_count> modes = {};
  bool grad_enabled = true;
  /// Null while autocast is off. It is not among the modes, since compiled programs guard on it.
  Interceptor* autocast = nullptr;
  /// The device of calls without tensors. While an operator runs, it is that of its arguments.
  Device default_device = Device::Cpu;
  /// While an in-place operator computes its result: the storage that it will then overwrite.
  const Storage* overwritten = nullptr;

  bool has_modes() const { return modes != decltype(modes){}; }
};

/// The calling thread's state.
TAPER_API DispatchState& dispatch_state();

}  // namespace taper::detail

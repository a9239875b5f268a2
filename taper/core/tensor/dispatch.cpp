#include "taper/core/tensor/dispatch.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/base/float_environment.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/ragged.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/device_runtime.h"
#include "taper/core/tensor/emulation.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/overlap.h"
#include "taper/core/tensor/recent_calls.h"
#include "taper/core/tensor/subclass_state.h"

namespace taper {
namespace detail {
namespace {

thread_local DispatchState thread_state;

/// What a call's tensors bring to it: for each slot, the first interceptor that one carries.
struct Carried {
  std::array<Interceptor*, slot_count> interceptors = {};
  bool any_fake = false;
  /// That of the last tensor.
  std::optional<Device> device;
  bool mixes_devices = false;
  /// Whether emulation.h has to see the call.
  bool is_emulated = false;

  explicit Carried(Arguments arguments) {
    for (const Argument& argument : arguments) is_emulated |= !is_native(dtype_named_by(argument));
    for_each_tensor(arguments, [&](const Tensor& tensor) {
      const TensorImpl& impl = tensor.impl();
      mixes_devices |= device && device != impl.storage->device;
      device = impl.storage->device;
      any_fake |= impl.storage->is_fake;
      is_emulated |= !is_native(impl.type.dtype) || impl.type.is_conjugate;
      for (size_t slot = 0; slot < slot_count; ++slot) {
        if (interceptors[slot] == nullptr) interceptors[slot] = impl.interceptors[slot].get();
      }
      // A view follows its base, which may have gained a history since the view was made.
      Interceptor*& autograd = interceptors[static_cast<size_t>(Slot::Autograd)];
      if (autograd == nullptr && impl.base.defined()) {
        autograd = impl.base.handle()->interceptor(Slot::Autograd).get();
      }
    });
  }
};

Results decompose(Slot slot, const Operator& op, Arguments arguments) {
  const ScopedValue entry(thread_state.first_slot, std::max(slot, Slot::Autograd));
  return op.body(arguments);
}

/// Runs an in-place form straight into its first argument, if that gives the same result.
bool try_in_place(const Operator& functional, Arguments arguments) {
  if (functional.form != Form::Map && functional.form != Form::Write) return false;
  const TensorImpl& self = arguments[0].tensor().impl();
  const TensorType type = functional.infer(arguments).front();
  if (type.dtype != self.type.dtype || !identical(type.sizes, self.type.sizes) ||
      may_overlap_itself(self.type)) {
    return false;
  }
  const AddressRange written = address_range(self);
  bool overlaps = false;
  for_each_tensor(arguments.subspan(1), [&](const Tensor& other) {
    overlaps |= written.intersects(address_range(other.impl()));
  });
  if (overlaps) return false;
  ++self.storage->version;
  runtime_of(self.type.device).run_in_place(functional, arguments);
  return true;
}

Results run_on_runtime(DeviceRuntime& runtime, const Operator& op, Arguments arguments) {
  const bool is_split = op.form == Form::Composite && !runtime.keeps(op, arguments);
  return is_split ? decompose(thread_state.first_slot, op, arguments) : runtime.run(op, arguments);
}

Results run_on_device(const Operator& op, Arguments arguments, const Carried& carried) {
  const bool fake = carried.any_fake;
  const Device device = thread_state.default_device;
  if (device != Device::Cpu && !fake && !has_memory(device) && &op != &transfer_operator())
    return run_on_runtime(runtime_of(device), op, arguments);
  if (op.form == Form::View) {
    return {make_tensor(op.infer(arguments).front(), arguments[0].tensor().impl().storage)};
  }
  if (Tensor repeated = fake ? Tensor() : repeat_call(op, arguments, device); repeated.defined()) {
    Results results;
    results.push_back(std::move(repeated));
    return results;
  }
  if (op.form == Form::Mutation) {
    if (fake && !is_fake(arguments[0].tensor()))
      fail<TraceError>("a fake tensor has no values to write to a real one.");
    op.run({}, arguments);
    return {arguments[0].tensor()};
  }
  if (op.form == Form::Composite) {
    if (op.in_place_form_of != nullptr && !fake && !carried.is_emulated &&
        try_in_place(*op.in_place_form_of, arguments)) {
      return {arguments[0].tensor()};
    }
    if (!device_keeps(op, arguments)) return decompose(thread_state.first_slot, op, arguments);
  }
  if (!fake && &op == &transfer_operator()) return {run_transfer(arguments)};
  if (!fake) return runtime_of(device).run(op, arguments);
  Results results;
  for (const TensorType& type : result_types(op, arguments)) results.push_back(make_fake(type));
  return results;
}

void refuse_ragged_numbers(Arguments arguments) {
  for (const Argument& argument : arguments) {
    if (const auto* number = argument.get_if<Scalar>()) {
      if (!number->is_constant()) refuse_ragged_size(*number);
    } else if (const auto* list = argument.get_if<Shape>()) {
      for (const SymInt& item : *list) {
        if (!item.is_constant()) refuse_ragged_size(item);
      }
    }
  }
}

Results route(const Operator& op, Arguments arguments) {
  DispatchState& state = thread_state;
  const Carried carried(arguments);
  if (carried.mixes_devices) [[unlikely]] {
    return route(op, gather_on_one_device(op, arguments));
  }
  // The tensors that a body or a rule makes from nothing join the arguments.
  const ScopedValue device(state.default_device, carried.device.value_or(state.default_device));
  // Guards name the operator that the user called. Eager calls make none, and skip this.
  std::optional<ScopedValue<std::string_view>> running;
  if (carried.any_fake || state.modes[static_cast<size_t>(Slot::Trace)] != nullptr) [[unlikely]] {
    ShapeEnv* shapes = ShapeEnv::current();
    if (shapes != nullptr && shapes->running_operator().empty()) {
      running.emplace(shapes->running_operator(), op.schema.name);
    }
  }
  const bool has_wrapper = carried.interceptors[static_cast<size_t>(Slot::Subclass)] != nullptr;
  if (!has_wrapper) {
    refuse_ragged_numbers(arguments);
  } else if (state.first_slot > Slot::Subclass) {
    for_each_tensor(arguments, [](const Tensor& x) { refuse_wrapper(x, "functionalized"); });
  }
  for (auto index = static_cast<size_t>(state.first_slot); index < slot_count; ++index) {
    const auto slot = static_cast<Slot>(index);
    if (has_wrapper && slot == std::max(state.first_slot, Slot::Autograd)) [[unlikely]] {
      if (std::optional<Results> results = rewrite_for_wrappers(op, arguments))
        return std::move(*results);
    }
    if (carried.is_emulated && slot >= Slot::Autograd) [[unlikely]] {
      if (std::optional<Results> results = emulate(slot, op, arguments)) return std::move(*results);
    }
    const ModeScope* scope = state.modes[index];
    Interceptor* interceptor = scope != nullptr ? &scope->mode() : carried.interceptors[index];
    if (slot == Slot::Autocast) interceptor = state.autocast;
    if (interceptor == nullptr) continue;
    if (op.form == Form::Composite && !interceptor->keeps(op, arguments)) {
      return decompose(slot, op, arguments);
    }
    const ScopedValue entry(state.first_slot, slot);
    const ScopedValue hidden(state.modes[index], scope != nullptr ? scope->outer() : nullptr);
    return interceptor->intercept(op, arguments);
  }
  return run_on_device(op, arguments, carried);
}

void link_to_base(const Tensor& view, const Tensor& source) {
  TensorImpl& impl = view.impl();
  const TensorImpl& parent = source.impl();
  if (impl.storage != parent.storage) return;  // An interceptor made a copy or a graph value.
  if (&impl == &parent) return;
  impl.base = parent.base.defined() ? parent.base : resolve(source);
  impl.view_origin = thread_state.grad_enabled ? parent.view_origin : ViewOrigin::NoGrad;
}

}  // namespace

bool device_keeps(const Operator& op, Arguments arguments) {
  // The lazy device runs its graphs on the CPU.
  const Device device = thread_state.default_device;
  return op.infer != nullptr &&
         runtime_of(has_memory(device) ? device : Device::Cpu).keeps(op, arguments);
}

Results dispatch(const Operator& op, Arguments arguments) {
  const DefaultFloatEnvironment environment;
  try {
    Results results = route(op, arguments);
    if (op.form == Form::View && !op.detaches) link_to_base(results[0], arguments[0].tensor());
    return results;
  } catch (Error& error) {
    error.set_operator(op.schema.name);
    throw;
  }
}

Results redispatch(Slot slot, const Operator& op, Arguments arguments) {
  const ScopedValue entry(thread_state.first_slot, static_cast<Slot>(static_cast<int>(slot) + 1));
  return dispatch(op, arguments);
}

ModeScope::ModeScope(Slot slot, Interceptor& mode)
    : slot_(slot),
      mode_(mode),
      outer_(std::exchange(thread_state.modes[static_cast<size_t>(slot)], this)) {}

ModeScope::~ModeScope() { thread_state.modes[static_cast<size_t>(slot_)] = outer_; }

DispatchState& dispatch_state() { return thread_state; }

}  // namespace detail

bool is_grad_enabled() { return detail::thread_state.grad_enabled; }

GradMode::GradMode(bool enabled)
    : previous_(std::exchange(detail::thread_state.grad_enabled, enabled)) {}

GradMode::~GradMode() { detail::thread_state.grad_enabled = previous_; }

}  // namespace taper

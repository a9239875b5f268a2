#include "taper/runtime/guards.h"

#include <algorithm>

#include "taper/autograd/history.h"
#include "taper/ops/autocast.h"

namespace taper::detail::runtime {
namespace {

bool autograd_matches(const InputGuard& guard, const Tensor& real) {
  const TensorImpl& impl = *real.handle();
  if (impl.interceptors[static_cast<size_t>(Slot::Autograd)] == nullptr && !impl.base.defined())
    return !guard.requires_grad;
  const Edge edge = history(real);
  if (!guard.requires_grad || !edge) return !guard.requires_grad && !edge;
  if (find_state(real)->is_leaf() != guard.is_leaf) return false;
  if (!guard.hooks) return true;
  const Hooks& hooks = edge.node->results[edge.result].hooks;
  return std::equal(hooks.begin(), hooks.end(), guard.hooks->begin(), guard.hooks->end(),
                    [](const auto& hook, uint64_t id) { return hook.first == id; });
}

bool all_differ(const CallFrame& frame) {
  SmallVector<const TensorImpl*, 16> identities;
  for (const Tensor& tensor : frame.tensors) identities.push_back(tensor.handle().get());
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): any order finds repeats.
  std::sort(identities.begin(), identities.end());
  return std::adjacent_find(identities.begin(), identities.end()) == identities.end();
}

/// Whether no two elements are this stride apart, so that any value gives the same tensor.
bool is_idle_stride(const LayoutField& field, const TensorType& real) {
  return field.kind == LayoutField::Kind::Stride &&
         (real.sizes[field.dim] == 1 || numel(real.sizes) == 0);
}

/// One call against one program's guards.
struct GuardCheck {
  using enum Mismatch::Kind;

  std::optional<Mismatch> check_call() const {
    const DispatchState& state = dispatch_state();
    if (state.grad_enabled != guards.grad_enabled) return Mismatch{GradMode};
    if (!(arguments.constants == guards.constants)) {
      // Equal beginnings describe equal structures, so neither list is the start of the other.
      const auto* const differing =
          std::ranges::mismatch(guards.constants, arguments.constants).in1;
      return Mismatch{Constant, static_cast<size_t>(differing - guards.constants.begin())};
    }
    if (state.default_device != guards.default_device || autocast_dtype() != guards.autocast)
      return Mismatch{ThreadState};
    for (size_t i = 0; i < environment.assumptions.size(); ++i) {
      if (!environment.assumptions[i].holds()) return Mismatch{Assumption, i};
    }
    return std::nullopt;
  }

  std::optional<Mismatch> bind_scalar(size_t index) const {
    const ScalarGuard& guard = guards.scalars[index];
    if (arguments.scalars[index].dtype() != guard.dtype) return Mismatch{ScalarType, index};
    const Word value = frame.slots[guard.symbol] = arguments.scalars[index].repr().bits();
    if (value < guard.range.lower || value > guard.range.upper) return Mismatch{ScalarRange, index};
    return std::nullopt;
  }

  Tensor fetch(const InputSource& source) const {
    switch (source.kind) {
      case SourceKind::Argument: return arguments.tensors[source.index];
      case SourceKind::Captured: return environment.captured[source.index].now();
      case SourceKind::GradOf: return frame.tensors[source.index].grad();
      case SourceKind::InnerOf:
        return inner_of(*frame.tensors[source.index].handle())->tensors[source.position];
      case SourceKind::BaseOf: break;
    }
    return frame.tensors[source.index].handle()->base;
  }

  bool subclass_matches(const InputGuard& guard, const TensorImpl& real) const {
    if (!same_subclass(override_in(real), environment.override_at(guard.function_override)))
      return false;
    const InnerTensors* inner = inner_of(real);
    if (inner == nullptr || !guard.wrapper) return inner == nullptr && !guard.wrapper;
    return inner->tensors.size() == guard.inner_count &&
           same_subclass(inner->subclass.get(), environment.wrapper_at(guard.wrapper));
  }

  std::optional<Mismatch> bind_input(size_t index) const {
    const InputGuard& guard = guards.inputs[index];
    const Tensor& real = frame.tensors.emplace_back(fetch(guard.source));
    if (!real.defined() || real.handle()->storage->is_fake) return Mismatch{AbsentInput, index};
    const TensorImpl& impl = *real.handle();
    if (!subclass_matches(guard, impl)) return Mismatch{Subclass, index};
    if (guard.wrapper) inner_of(impl)->subclass->settle();
    if (impl.type.dtype != guard.dtype || impl.type.sizes.size() != guard.rank ||
        impl.type.device != guard.device || impl.type.is_conjugate != guard.is_conjugate)
      return Mismatch{InputType, index};
    for (const auto& [field, value] : guard.constants) {
      if (field.of(impl) != value) return Mismatch{ConstantField, index, field};
    }
    for (const auto& [field, symbol, scale, shift, range] : guard.bindings) {
      const int64_t shifted = field.of(impl) - shift;
      const int64_t value = frame.slots[symbol] = scale > 1 ? shifted / scale : shifted;
      if (value < range.lower || value > range.upper) return Mismatch{Range, index, field};
    }
    if (!autograd_matches(guard, real)) return Mismatch{History, index};
    if (guard.first_in_storage) {
      const auto origin = impl.base.defined() ? std::optional(impl.view_origin) : std::nullopt;
      if (origin != guard.view_origin || !real.is_alias_of(frame.tensors[*guard.first_in_storage]))
        return Mismatch{View, index};
    }
    return std::nullopt;
  }

  std::optional<Mismatch> check_formulas() const {
    try {
      guards.formulas.run(frame.slots);
    } catch (const ValueError&) {
      // Only a failed condition lets a later expression overflow or divide by zero.
      return Mismatch{Condition};
    }
    for (size_t i = 0; i < guards.inputs.size(); ++i) {
      const TensorImpl& impl = *frame.tensors[i].handle();
      for (const auto& [field, slot, expected] : guards.inputs[i].computed) {
        if (field.of(impl) != frame.slots[slot] && !is_idle_stride(field, impl.type))
          return Mismatch{ComputedField, i, field};
      }
    }
    for (const ConditionGuard& condition : guards.conditions) {
      if (frame.slots[condition.slot] == 0) return Mismatch{Condition};
    }
    return std::nullopt;
  }

  std::optional<Mismatch> check_aliasing() const {
    for (size_t i = 0; i < guards.duplicates.size(); ++i) {
      const auto& [source, input] = guards.duplicates[i];
      if (fetch(source).handle() != frame.tensors[input].handle()) return Mismatch{Duplicate, i};
    }
    for (const auto& [first, other] : guards.equally_ragged) {
      if (ragged_size_from(frame.tensors[first]) != ragged_size_from(frame.tensors[other]))
        return Mismatch{RaggedSize, other};
    }
    for (const size_t input : guards.without_grad) {
      if (frame.tensors[input].grad().defined()) return Mismatch{PresentGrad, input};
    }
    if (guards.inputs_must_differ && !all_differ(frame)) return Mismatch{Overlap};
    if (const auto views = guards.hidden_bases.that_matter(frame.tensors); !views.empty())
      return Mismatch{HiddenBase, views.front()};
    if (guards.memories.empty()) return std::nullopt;
    SmallVector<Claim, 8> claims;
    for (const InputMemory& memory : guards.memories)
      claims.push_back({memory.range(*frame.tensors[memory.input].handle()), memory.must_be_apart});
    return find_conflicts(claims).empty() ? std::nullopt : std::optional(Mismatch{Overlap});
  }

  const Guards& guards;
  const Environment& environment;
  const FlatValues& arguments;
  CallFrame& frame;
};

}  // namespace

std::optional<Mismatch> Guards::check(const Environment& environment, const FlatValues& arguments,
                                      CallFrame& frame) const {
  const GuardCheck call{*this, environment, arguments, frame};
  if (auto mismatch = call.check_call()) return mismatch;
  frame.tensors.clear();
  frame.slots.resize(formulas.slot_count);
  for (size_t i = 0; i < scalars.size(); ++i) {
    if (auto mismatch = call.bind_scalar(i)) return mismatch;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (auto mismatch = call.bind_input(i)) return mismatch;
  }
  if (needs_formulas) {
    if (auto mismatch = call.check_formulas()) return mismatch;
  }
  return depends_on_aliasing ? call.check_aliasing() : std::nullopt;
}

}  // namespace taper::detail::runtime

#include "taper/compiler/aot/guards.h"

#include <algorithm>

#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/grad_mode.h"

namespace taper::detail {
namespace {

Tensor fetch_captured(const Source& source) {
  const Watch* variable = source.variable.get();
  const bool is_same = variable == nullptr || variable->address == source.captured.handle().get();
  return is_same ? source.captured : variable->tensor();
}

Tensor fetch(const Source& source, const FlatValues& arguments, const Frame& frame) {
  switch (source.kind) {
    case Source::Kind::Argument: return arguments.tensors[source.index];
    case Source::Kind::Captured: return fetch_captured(source);
    case Source::Kind::GradOf: return frame.tensors[source.index].grad();
    case Source::Kind::InnerOf:
      return inner_of(*frame.tensors[source.index].handle())->tensors[source.position];
    case Source::Kind::BaseOf: break;
  }
  return frame.tensors[source.index].impl().base;
}

bool subclass_matches(const Input& input, const TensorImpl& real) {
  if (!same_subclass(override_in(real), input.function_override.get())) return false;
  const InnerTensors* inner = inner_of(real);
  if (inner == nullptr || input.inner == nullptr) return inner == nullptr && input.inner == nullptr;
  return inner->tensors.size() == input.inner_inputs.size() &&
         same_subclass(inner->subclass.get(), input.inner->subclass.get());
}

bool autograd_matches(const Input& input, const Tensor& real) {
  const TensorImpl& impl = *real.handle();
  if (impl.interceptors[static_cast<size_t>(Slot::Autograd)] == nullptr && !impl.base.defined())
    return input.node == nullptr;
  const Edge edge = history(real);
  if (input.node == nullptr || !edge) return input.node == nullptr && !edge;
  if (find_state(real)->is_leaf() != input.is_leaf) return false;
  if (!input.node->was_target) return true;
  // A backward pass inside the function has run these hooks.
  const Hooks& hooks = edge.node->results[edge.result].hooks;
  return std::equal(hooks.begin(), hooks.end(), input.hooks.begin(), input.hooks.end(),
                    [](const auto& hook, uint64_t id) { return hook.first == id; });
}

bool all_differ(const Frame& frame) {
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

}  // namespace

Guards::Guards(const Trace& trace, const FlatValues& arguments, bool inputs_must_differ,
               Evaluator& evaluator)
    : evaluator_(evaluator),
      grad_enabled_(is_grad_enabled()),
      constants_(arguments.constants),
      duplicates_(trace.inputs.duplicates),
      without_grad_(trace.inputs.without_grad),
      equally_ragged_(trace.inputs.equally_ragged),
      buffers_(trace.inputs.buffers),
      hidden_bases_(trace.inputs),
      assumptions_(trace.assumptions),
      inputs_must_differ_(inputs_must_differ) {
  for (const size_t slot : trace.scalar_arguments)
    scalars_.emplace_back(slot, trace.symbols[slot].dtype());
  for (const Input& input : trace.inputs.tensors) add_input(input, trace.symbols, evaluator);
  for (const InputBuffer& buffer : buffers_) is_written_.push_back(buffer.must_be_apart());
  writes_any_ = std::ranges::any_of(is_written_, std::identity());
  for (const SymBool& condition : trace.shapes.guards())
    condition_slots_.push_back(evaluator.add(condition));
  slot_count_ = evaluator.slot_count();
  has_conditions_ =
      !condition_slots_.empty() ||
      std::ranges::any_of(inputs_, [](const InputGuard& guard) { return !guard.computed.empty(); });
  // Hidden bases matter only beside a change of an input's elements, layout or history.
  depends_on_aliasing_ = !duplicates_.empty() || !equally_ragged_.empty() ||
                         !without_grad_.empty() || inputs_must_differ_ || writes_any_ ||
                         std::ranges::any_of(buffers_, &InputBuffer::has_new_version) ||
                         std::ranges::any_of(trace.inputs.tensors, &Input::has_new_history);
}

void Guards::add_input(const Input& input, const std::vector<Scalar>& symbols,
                       Evaluator& evaluator) {
  using enum LayoutField::Kind;
  InputGuard& guard = inputs_.emplace_back(&input);
  guard.is_in_whole_storage = buffers_[input.buffer].is_whole_storage();
  const bool has_fixed_sizes = std::ranges::all_of(input.type.sizes, &SymInt::is_constant);
  const auto add = [&](LayoutField field) {
    const SymInt& value = field.of(input.type, input.storage_bytes);
    const bool binds_itself = std::ranges::any_of(input.bindings, [&](const Binding& binding) {
      return binding.field == field && identical(symbols[binding.symbol], value);
    });
    if (value.is_constant() && (has_fixed_sizes || field.kind != Stride)) {
      guard.constants.emplace_back(field, value.value());
    } else if (!binds_itself) {
      guard.computed.emplace_back(field, evaluator.add(at_nominal_length(value)));
    }
  };
  for (const LayoutField::Kind kind : {Size, Stride}) {
    for (size_t d = 0; d < input.type.sizes.size(); ++d) add({kind, d});
  }
  add({Offset});
  add({StorageBytes});
}

std::optional<Mismatch> Guards::check(const FlatValues& arguments, Frame& frame) const {
  using enum Mismatch::Kind;
  if (is_grad_enabled() != grad_enabled_) return Mismatch{GradMode};
  if (!(arguments.constants == constants_)) {
    // Equal beginnings describe equal structures, so neither list is the start of the other.
    const auto* const differing = std::ranges::mismatch(constants_, arguments.constants).in1;
    return Mismatch{Constant, static_cast<size_t>(differing - constants_.begin())};
  }
  for (size_t i = 0; i < assumptions_.size(); ++i) {
    if (!assumptions_[i].holds()) return Mismatch{Assumption, i};
  }
  frame.tensors.clear();
  frame.slots.resize(slot_count_);
  for (size_t i = 0; i < scalars_.size(); ++i) {
    if (arguments.scalars[i].dtype() != scalars_[i].second) return Mismatch{ScalarType, i};
    frame.slots[scalars_[i].first] = arguments.scalars[i].repr().bits();
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (auto mismatch = bind_input(i, arguments, frame)) return mismatch;
  }
  if (auto mismatch = check_conditions(frame)) return mismatch;
  if (!depends_on_aliasing_) return std::nullopt;
  return check_aliasing(arguments, frame);
}

bool Guards::can_hold_again() const {
  const auto is_gone = [](const Source& source) {
    return source.variable != nullptr && !source.variable->is_alive;
  };
  return std::ranges::none_of(assumptions_, &Assumption::has_ended) &&
         std::ranges::none_of(inputs_,
                              [&](const auto& one) { return is_gone(one.input->source); }) &&
         std::ranges::none_of(duplicates_, [&](const auto& one) { return is_gone(one.first); });
}

std::optional<Mismatch> Guards::bind_input(size_t index, const FlatValues& arguments,
                                           Frame& frame) const {
  using enum Mismatch::Kind;
  const InputGuard& guard = inputs_[index];
  const Input& input = *guard.input;
  const Tensor& real = frame.tensors.emplace_back(fetch(input.source, arguments, frame));
  if (!real.defined() || real.handle()->storage->is_fake) return Mismatch{AbsentInput, index};
  const TensorImpl& impl = *real.handle();
  if (!subclass_matches(input, impl)) return Mismatch{Subclass, index};
  if (input.inner != nullptr) inner_of(impl)->subclass->settle();
  if (impl.type.dtype != input.type.dtype || impl.type.dim() != input.type.dim() ||
      impl.type.device != input.type.device)
    return Mismatch{InputType, index};
  for (const auto& [field, value] : guard.constants) {
    if (field.of(impl) != value) return Mismatch{ConstantField, index, field};
  }
  for (const auto& [field, symbol, scale, shift, range] : input.bindings) {
    const int64_t shifted = field.of(impl) - shift;
    const int64_t value = frame.slots[symbol] = scale > 1 ? shifted / scale : shifted;
    if (value < range.lower || value > range.upper) return Mismatch{Range, index, field};
  }
  if (!autograd_matches(input, real)) return Mismatch{History, index};
  if (guard.is_in_whole_storage) {
    const auto origin = impl.base.defined() ? std::optional(impl.view_origin) : std::nullopt;
    if (origin != input.view_origin ||
        !real.is_alias_of(frame.tensors[buffers_[input.buffer].input]))
      return Mismatch{View, index};
  }
  return std::nullopt;
}

std::optional<Mismatch> Guards::check_conditions(Frame& frame) const {
  if (!has_conditions_) return std::nullopt;
  try {
    evaluator_.run(frame.slots);
  } catch (const ValueError&) {
    // Only a failed condition lets a later expression overflow or divide by zero.
    return Mismatch{Mismatch::Kind::Condition};
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorImpl& impl = *frame.tensors[i].handle();
    for (const auto& [field, slot] : inputs_[i].computed) {
      if (field.of(impl) != frame.slots[slot] && !is_idle_stride(field, impl.type))
        return Mismatch{Mismatch::Kind::ComputedField, i, field};
    }
  }
  for (const size_t slot : condition_slots_) {
    if (frame.slots[slot] == 0) return Mismatch{Mismatch::Kind::Condition};
  }
  return std::nullopt;
}

std::optional<Mismatch> Guards::check_aliasing(const FlatValues& arguments,
                                               const Frame& frame) const {
  using enum Mismatch::Kind;
  for (size_t i = 0; i < duplicates_.size(); ++i) {
    const auto& [source, input] = duplicates_[i];
    if (fetch(source, arguments, frame).handle() != frame.tensors[input].handle())
      return Mismatch{Duplicate, i};
  }
  for (const auto& [first, other] : equally_ragged_) {
    if (ragged_size_from(frame.tensors[first]) != ragged_size_from(frame.tensors[other]))
      return Mismatch{RaggedSize, other};
  }
  for (const size_t input : without_grad_) {
    if (frame.tensors[input].grad().defined()) return Mismatch{PresentGrad, input};
  }
  if (inputs_must_differ_ && !all_differ(frame)) return Mismatch{Overlap};
  if (const auto views = hidden_bases_.that_matter(frame.tensors); !views.empty())
    return Mismatch{HiddenBase, views.front()};
  if (!writes_any_) return std::nullopt;
  SmallVector<Claim, 8> claims;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    claims.push_back(
        {buffer_range(buffers_[i], *frame.tensors[buffers_[i].input].handle()), is_written_[i]});
  }
  return find_conflicts(claims).empty() ? std::nullopt : std::optional(Mismatch{Overlap});
}

}  // namespace taper::detail

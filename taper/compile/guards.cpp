#include "taper/compile/guards.h"

#include <algorithm>

#include "taper/symbolic/algebra.h"
#include "taper/tensor/grad_mode.h"

namespace taper::detail {
namespace {

/// Visits the integers of a layout in a fixed order, while `visit` returns true.
template <class Visitor>
bool all_fields(const TensorType& type, const SymInt& storage_bytes, Visitor visit) {
  return std::all_of(type.sizes.begin(), type.sizes.end(), visit) &&
         std::all_of(type.strides.begin(), type.strides.end(), visit) && visit(type.offset) &&
         visit(storage_bytes);
}

Tensor fetch(const Source& source, const FlatValues& arguments, const Frame& frame) {
  switch (source.kind) {
    case Source::Kind::Argument: return arguments.tensors[source.index];
    case Source::Kind::Captured: return source.captured;
    case Source::Kind::GradOf: return frame.tensors[source.index].grad();
    case Source::Kind::BaseOf: break;
  }
  return frame.tensors[source.index].impl().base;
}

bool autograd_matches(const Input& input, const Tensor& real) {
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
  std::sort(identities.begin(), identities.end());
  return std::adjacent_find(identities.begin(), identities.end()) == identities.end();
}

}  // namespace

Guards::Guards(const Trace& trace, const FlatValues& arguments, bool inputs_must_differ,
               Evaluator& evaluator)
    : evaluator_(evaluator),
      grad_enabled_(is_grad_enabled()),
      constants_(arguments.constants),
      duplicates_(trace.inputs.duplicates),
      without_grad_(trace.inputs.without_grad),
      buffers_(trace.inputs.buffers),
      hidden_bases_(trace.inputs),
      assumptions_(trace.assumptions),
      inputs_must_differ_(inputs_must_differ) {
  std::vector<bool> is_bound(trace.symbols.size());
  for (const size_t slot : trace.scalar_arguments) {
    scalars_.emplace_back(slot, trace.symbols[slot].dtype());
    is_bound[slot] = true;
  }
  for (const Input& input : trace.inputs.tensors) {
    InputGuard& guard = inputs_.emplace_back(&input, std::vector<Field>(),
                                             buffers_[input.buffer].is_whole_storage());
    all_fields(input.type, input.storage_bytes, [&](const SymInt& field) {
      if (field.is_constant()) {
        guard.fields.push_back({Field::Kind::Constant, field.value()});
        return true;
      }
      const size_t slot = evaluator.add(field);
      const bool binds = is_symbol(field) && !is_bound[slot];
      if (binds) is_bound[slot] = true;
      guard.fields.push_back(
          {binds ? Field::Kind::Bind : Field::Kind::Compare, static_cast<int64_t>(slot)});
      return true;
    });
  }
  for (const InputBuffer& buffer : buffers_) is_written_.push_back(buffer.is_written());
  for (const SymBool& condition : trace.shapes.guards())
    condition_slots_.push_back(evaluator.add(condition));
}

bool Guards::match(const FlatValues& arguments, Frame& frame) const {
  if (is_grad_enabled() != grad_enabled_ || !(arguments.constants == constants_)) return false;
  if (!std::all_of(assumptions_.begin(), assumptions_.end(),
                   [](const Assumption& a) { return a.holds(); }))
    return false;
  frame.tensors.clear();
  frame.slots.resize(evaluator_.slot_count());
  for (size_t i = 0; i < scalars_.size(); ++i) {
    if (arguments.scalars[i].dtype() != scalars_[i].second) return false;
    frame.slots[scalars_[i].first] = arguments.scalars[i].repr().bits();
  }
  return bind_inputs(arguments, frame) && conditions_hold(frame) &&
         aliasing_holds(arguments, frame);
}

bool Guards::bind_inputs(const FlatValues& arguments, Frame& frame) const {
  for (const InputGuard& guard : inputs_) {
    const Input& input = *guard.input;
    const Tensor& real = frame.tensors.emplace_back(fetch(input.source, arguments, frame));
    if (!real.defined()) return false;
    const TensorImpl& impl = real.impl();
    if (impl.type.dtype != input.type.dtype || impl.type.dim() != input.type.dim()) return false;
    const Field* next = guard.fields.data();
    const auto bind = [&](const SymInt& actual) {
      const auto [kind, value] = *next++;
      if (kind == Field::Kind::Bind) frame.slots[value] = actual.value();
      return kind != Field::Kind::Constant || actual.value() == value;
    };
    if (!all_fields(impl.type, impl.storage->bytes, bind) || !autograd_matches(input, real))
      return false;
    if (guard.is_in_whole_storage) {
      const auto origin = impl.base.defined() ? std::optional(impl.view_origin) : std::nullopt;
      if (origin != input.view_origin ||
          !real.is_alias_of(frame.tensors[buffers_[input.buffer].input]))
        return false;
    }
  }
  return true;
}

bool Guards::conditions_hold(Frame& frame) const {
  try {
    evaluator_.run(frame.slots);
  } catch (const ValueError&) {
    return false;  // Only a failed condition lets a later expression overflow or divide by zero.
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorImpl& impl = *frame.tensors[i].handle();
    const Field* next = inputs_[i].fields.data();
    const auto compare = [&](const SymInt& actual) {
      const auto [kind, value] = *next++;
      return kind != Field::Kind::Compare || actual.value() == frame.slots[value];
    };
    if (!all_fields(impl.type, impl.storage->bytes, compare)) return false;
  }
  return std::all_of(condition_slots_.begin(), condition_slots_.end(),
                     [&](size_t slot) { return frame.slots[slot] != 0; });
}

bool Guards::aliasing_holds(const FlatValues& arguments, const Frame& frame) const {
  for (const auto& [source, input] : duplicates_) {
    if (fetch(source, arguments, frame).handle() != frame.tensors[input].handle()) return false;
  }
  for (const size_t input : without_grad_) {
    if (frame.tensors[input].grad().defined()) return false;
  }
  if (inputs_must_differ_ && !all_differ(frame)) return false;
  if (!hidden_bases_.that_matter(frame.tensors).empty()) return false;
  if (std::find(is_written_.begin(), is_written_.end(), true) == is_written_.end()) return true;
  SmallVector<Claim, 8> claims;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    claims.push_back(
        {buffer_range(buffers_[i], *frame.tensors[buffers_[i].input].handle()), is_written_[i]});
  }
  return find_conflicts(claims).empty();
}

}  // namespace taper::detail

#include "taper/compiler/trace/inputs.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/capture.h"

namespace taper::detail {
namespace {

/// Runs `action` with real tensors visible as themselves.
template <class Action>
auto outside_trace(Action action) {
  const ScopedValue<Capture*> real(Capture::current(), nullptr);
  return action();
}

TensorType with_each_field(TensorType type, const std::function<SymInt(const SymInt&)>& change) {
  for (Shape* fields : {&type.sizes, &type.strides}) {
    for (SymInt& field : *fields) field = change(field);
  }
  type.offset = change(type.offset);
  return type;
}

}  // namespace

Results InputNode::backward(const Results& /*grads*/, std::span<const bool> /*needed*/) {
  if (is_leaf_) return {};
  fail<TraceError>(
      "backward() inside a compiled function reached a tensor {} whose history was made outside "
      "it. Compute that tensor inside, detach() it, or call backward() on the function's result.",
      to_string(results[0].type));
}

void InputNode::note_visit(bool is_target) {
  if (function_has_returned) return;
  was_reached = true;
  was_target = was_target || is_target;
}

runtime::InputMemory InputBuffer::memory() const {
  return {input, is_whole_storage() ? std::optional(value.handle()->type) : std::nullopt,
          is_wrapper, must_be_apart()};
}

const Tensor& Inputs::proxy(const Source& source, const Tensor& real, const TensorDynamism& spec) {
  const auto unrecorded = CapturedVariables::record_reads(false);
  const TensorImpl* identity = real.handle().get();
  const bool is_captured = source.kind == Source::Kind::Captured;
  if (const auto known = captured_.find(real.handle()); is_captured && known != captured_.end()) {
    return tensors[known->second].proxy;
  }
  if (const auto input = is_captured ? input_now_held_as(real) : std::nullopt)
    return tensors[*input].proxy;
  size_t index = 0;
  if (const auto known = by_identity_.find(identity); known != by_identity_.end()) {
    index = known->second;
    duplicates.emplace_back(source, index);
  } else {
    index = add(source, real, spec);
  }
  if (is_captured) captured_.emplace(real.handle(), index);
  return tensors[index].proxy;
}

// A backward pass may be traced after a variable has been given another tensor.
std::optional<size_t> Inputs::input_now_held_as(const Tensor& real) const {
  for (const auto& [variable, input] : followed_) {
    if (variable->address == real.handle().get()) return input;
  }
  return std::nullopt;
}

bool Inputs::follow(const CapturedVariable& variable) {
  const auto found = variable.value != nullptr ? captured_.find(variable.value) : captured_.end();
  if (found == captured_.end()) return false;
  const size_t index = found->second;
  followed_.emplace_back(variable.watch, index);
  const auto is_free = [](const Source& source) {
    return source.kind == Source::Kind::Captured && source.variable == nullptr;
  };
  Source* source = &tensors[index].source;
  if (source->kind != Source::Kind::Captured) {
    const auto duplicate = std::ranges::find_if(
        duplicates, [&](const auto& one) { return one.second == index && is_free(one.first); });
    if (duplicate != duplicates.end()) source = &duplicate->first;
  }
  // Several variables held this tensor, and have to go on agreeing.
  if (!is_free(*source)) {
    const Source another{.kind = Source::Kind::Captured, .captured = Tensor(variable.value)};
    source = &duplicates.emplace_back(another, index).first;
  }
  source->variable = variable.watch;
  return true;
}

size_t Inputs::add(const Source& source, const Tensor& real, const TensorDynamism& spec) {
  if (!takes_wrappers) refuse_wrapper(real, "an input of a graph");
  const size_t index = tensors.size();
  tensors.push_back({.source = source, .name = spec.name, .real = real});
  by_identity_.emplace(real.handle().get(), index);
  Results inner = add_inner(index, spec);
  if (whole_.contains(real.handle()->storage)) {
    place_in_whole_storage(index);
  } else {
    place_alone(index, spec);
  }
  mirror_subclass(index, std::move(inner));
  mirror_autograd(index);
  return index;
}

Results Inputs::add_inner(size_t index, const TensorDynamism& spec) {
  Results proxies;
  const InnerTensors* real = inner_of(*tensors[index].real.handle());
  for (size_t i = 0; real != nullptr && i < real->tensors.size(); ++i) {
    const Source source{.kind = Source::Kind::InnerOf, .index = index, .position = i};
    proxies.push_back(
        proxy(source, real->tensors[i], i < spec.inner.size() ? spec.inner[i] : TensorDynamism()));
    tensors[index].inner_inputs.push_back(by_identity_.at(real->tensors[i].handle().get()));
  }
  return proxies;
}

void Inputs::mirror_subclass(size_t index, Results inner) {
  Input& input = tensors[index];
  TensorImpl& real = *input.real.handle();
  TensorImpl& impl = *input.proxy.handle();
  impl.interceptor(Slot::Override) = real.interceptor(Slot::Override);
  input.function_override = override_of(input.proxy);
  if (inner_of(real) == nullptr) return;
  buffers[input.buffer].is_wrapper = true;
  mirror_ragged_size(index, inner);
  input.inner = std::make_shared<InnerTensors>(inner_of(real)->subclass, std::move(inner));
  impl.interceptor(Slot::Subclass) = input.inner;
}

// The proxy's ragged size is that of the proxy for its offsets, so no call has to pass one.
void Inputs::mirror_ragged_size(size_t index, const Results& inner) {
  Input& input = tensors[index];
  const TensorImpl& real = *input.real.handle();
  const std::optional<size_t> source = outside_trace(
      [&] { return source_of_ragged_size(real.type.sizes, inner_of(real)->tensors); });
  if (!source) return;
  const auto [first, is_first] = first_ragged_.emplace(*ragged_size_in(real.type.sizes), index);
  if (!is_first) {
    equally_ragged.emplace_back(first->second, index);
    adopt_ragged_size(inner[*source], *ragged_size_in(tensors[first->second].type.sizes));
  }
  const SymInt size = ragged_size_from(inner[*source]);
  input.proxy.handle()->type = input.type = with_each_field(input.type, [&](const SymInt& field) {
    return substitute(field, [&](const Scalar& symbol) {
      return has_ragged_size(symbol) ? std::optional<Scalar>(size) : std::nullopt;
    });
  });
}

bool Inputs::is_in_argument(const Source& source) const {
  return source.kind == Source::Kind::InnerOf ? is_in_argument(tensors[source.index].source)
                                              : source.kind == Source::Kind::Argument;
}

// For a gradient, its owner. For a part of one, the same part of the owner if there is one.
const Input* Inputs::input_differentiated_by(const Source& source) const {
  if (source.kind == Source::Kind::GradOf) return &tensors[source.index];
  if (source.kind != Source::Kind::InnerOf) return nullptr;
  const Input* owner = input_differentiated_by(tensors[source.index].source);
  if (owner == nullptr || source.position >= owner->inner_inputs.size()) return owner;
  return &tensors[owner->inner_inputs[source.position]];
}

SymbolicLayout Inputs::layout_of(const Input& input, const TensorDynamism& spec) {
  const TensorImpl& real = *input.real.handle();
  if (is_in_argument(input.source)) return symbols_.layout(real, spec);
  if (const Input* differentiated = input_differentiated_by(input.source)) {
    const Input& owner = *differentiated;
    const bool follows_owner = !std::ranges::all_of(owner.type.sizes, &SymInt::is_constant) &&
                               owner.real.handle()->type.sizes == real.type.sizes;
    if (follows_owner) return symbols_.layout(real, owner.type.sizes, owner.name + ".grad()");
  }
  return {real.type, real.storage->bytes};
}

void Inputs::place_alone(size_t index, const TensorDynamism& spec) {
  Input& input = tensors[index];
  auto [type, storage_bytes, bindings] = layout_of(input, spec);
  input.type = on_device(std::move(type), input.real.handle()->type.device);
  input.storage_bytes = std::move(storage_bytes);
  input.bindings = std::move(bindings);
  input.type.is_conjugate = input.real.handle()->type.is_conjugate;
  const TensorType stored = without_conjugate(input.type);
  const Tensor value = make_fake(without_offset(stored));
  input.proxy = functionalizer_.wrap(value, stored, input.storage_bytes);
  if (input.type.is_conjugate) input.proxy = functionalizer_.wrap_alias(input.proxy, input.type);
  input.buffer = buffers.size();
  buffers.push_back(
      {index, value, functionalizer_.storage_of(input.proxy), input.proxy.impl().storage.get()});
  buffers.back().contents->is_partial = true;
}

void Inputs::place_in_whole_storage(size_t index) {
  Input& input = tensors[index];
  const TensorImpl& real = *input.real.handle();
  input.type = real.type;
  const TensorType extent = with_each_field(real.type, at_nominal_length);
  const bool has_room = (span(extent) * itemsize(extent.dtype) < real.storage->bytes).value();
  if (has_room && is_in_argument(input.source))
    input.type.offset =
        symbols_.any_value(input.bindings, {LayoutField::Kind::Offset}, real, input.name);
  input.storage_bytes = real.storage->bytes;
  const auto [first, is_first] = first_in_storage_.emplace(real.storage.get(), index);
  if (is_first) {
    const Tensor value =
        make_fake(on_device(storage_layout(extent, whole_.at(real.storage)), extent.device));
    input.proxy = functionalizer_.wrap(value, type_of(value), input.storage_bytes);
    input.buffer = buffers.size();
    buffers.push_back(
        {index, value, functionalizer_.storage_of(input.proxy), input.proxy.impl().storage.get()});
  }
  input.proxy = functionalizer_.wrap_alias(tensors[first->second].proxy, input.type);
  input.buffer = tensors[first->second].buffer;
  if (real.base.defined()) {
    input.view_origin = real.view_origin;
    input.proxy.impl().base = proxy({Source::Kind::BaseOf, index}, real.base);
    input.proxy.impl().view_origin = real.view_origin;
  }
}

void Inputs::mirror_autograd(size_t index) {
  Input& input = tensors[index];
  const Edge edge = outside_trace([&] { return history(input.real); });
  input.is_leaf = outside_trace([&] { return input.real.is_leaf(); });
  if (edge) {
    input.node = make_grad_node<InputNode>(input.is_leaf);
    if (input.is_leaf) {
      make_leaf(input.proxy, input.node);
    } else {
      set_history(input.proxy, add_result(input.node, input.type));
    }
    const Hooks& hooks = input.node->results[0].hooks = edge.node->results[edge.result].hooks;
    for (const auto& [id, hook] : hooks) input.hooks.push_back(id);
  }
  input.autograd = make_state(input.proxy);
  input.epoch = input.autograd->epoch;
  // A captured view may be met only after its base was written, and has to follow that write.
  if (input.view_origin)
    input.autograd->base_epoch =
        tensors[by_identity_.at(input.real.handle()->base.handle().get())].epoch;
  input.autograd->defer_grad([this, index] {
    const Tensor& real = tensors[index].real;
    if (!real.defined()) fail<TraceError>("a compiled backward pass cannot read a tensor's grad()");
    const Tensor grad = outside_trace([&] { return real.grad(); });
    if (grad.defined()) return proxy({Source::Kind::GradOf, index}, grad);
    without_grad.push_back(index);
    return Tensor();
  });
}

std::optional<WholeStorages> Inputs::storages_for_retry() const {
  WholeStorages whole = whole_;
  const auto take_whole = [&](const InputBuffer& buffer) {
    const Input& input = tensors[buffer.input];
    const int64_t needed = input.proxy.handle()->storage->bytes.value();
    int64_t& bytes = whole[input.real.handle()->storage];
    bytes = std::max(bytes, needed);
  };
  std::vector<Claim> claims;
  for (const InputBuffer& buffer : buffers) {
    if (buffer.contents->lacked_elements || buffer.is_whole_storage()) take_whole(buffer);
    claims.push_back({buffer.memory().range(*tensors[buffer.input].real.handle()),
                      buffer.must_be_apart(), claims.size()});
  }
  for (const auto& [a, b] : find_conflicts(claims)) {
    if (tensors[buffers[a].input].real.handle()->storage !=
        tensors[buffers[b].input].real.handle()->storage) {
      fail<TraceError>(
          "a compiled function writes to memory that two calls of from_blob have wrapped. Wrap it "
          "once, and pass views of that tensor.");
    }
    take_whole(buffers[a]);
    take_whole(buffers[b]);
  }
  const runtime::HiddenBases bases = hidden_bases();
  for (const size_t input : outside_trace([&] { return bases.that_matter(reals()); }))
    take_whole(buffers[tensors[input].buffer]);
  return whole != whole_ ? std::optional(whole) : std::nullopt;
}

runtime::HiddenBases Inputs::hidden_bases() const {
  runtime::HiddenBases bases;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].has_new_history()) bases.with_new_history.push_back(i);
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    const InputBuffer& buffer = buffers[tensors[i].buffer];
    if (!buffer.is_whole_storage() && (buffer.has_new_version() || !bases.with_new_history.empty()))
      bases.suspects.push_back({i, tensors[i].has_new_history(), buffer.has_new_version()});
  }
  return bases;
}

runtime::OutsideHistory Inputs::outside_history() const {
  runtime::OutsideHistory outside;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Input& input = tensors[i];
    if (input.node == nullptr) continue;
    if (input.node->was_target) outside.targets.push_back(i);
    if (input.node->was_reached && !input.is_leaf) outside.cut.push_back(i);
  }
  return outside;
}

void Inputs::check_outside_history() const {
  const runtime::OutsideHistory outside = outside_history();
  outside_trace([&] { outside.check(reals()); });
}

Tensors Inputs::reals() const {
  Tensors reals;
  for (const Input& input : tensors) reals.push_back(input.real);
  return reals;
}

void Inputs::finish() {
  for (Input& input : tensors) {
    if (!captured_.contains(input.real.handle())) by_identity_.erase(input.real.handle().get());
    input.real = {};
    if (input.node == nullptr) continue;
    input.node->function_has_returned = true;
    for (const uint64_t id : input.hooks) input.node->results[0].hooks.erase(id);
  }
  whole_.clear();
}

void Inputs::release_captured() {
  for (Input& input : tensors) input.source.captured = input.real = {};
  duplicates.clear();
  by_identity_.clear();
}

}  // namespace taper::detail

#include "taper/compiler/aot/build_boundary.h"

#include "taper/core/symbolic/algebra.h"

namespace taper::detail {

BoundaryBuilder::Snapshot::Snapshot(const Tensor& proxy)
    : type(type_of(proxy)),
      storage_bytes(proxy.handle()->storage->bytes),
      wrapper(wrapper_of(proxy)),
      function_override(override_of(proxy)) {}

BoundaryBuilder::BoundaryBuilder(Trace& trace, const FlatValues& results)
    : boundary_{.result_constants = results.constants}, result_scalars_(results.scalars) {
  // A captured tensor that is only returned, or only stored as a gradient, becomes an input here.
  for (const Tensor& tensor : results.tensors) resolve(tensor);
  const std::deque<Input>& inputs = trace.inputs.tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    known_.emplace(key_of(inputs[i].proxy), Reference{true, i});
    storages_.emplace(inputs[i].proxy.impl().storage.get(), Reference{true, i});
    if (const std::shared_ptr<InputNode>& node = inputs[i].node) {
      boundary_.differentiated_inputs.push_back(i);
      input_edges.push_back({node});
    }
  }
  boundary_.outside_history = trace.inputs.outside_history();
  for (const bool views : {false, true}) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].proxy.impl().base.defined() == views) record_change(trace, inputs[i], i);
    }
  }
  for (const Tensor& tensor : results.tensors)
    boundary_.result_tensors.push_back(export_tensor(trace, tensor));
  for (size_t i = 0; i < inputs.size(); ++i) record_grad(trace, inputs[i].proxy, {true, i});
  for (size_t i = 0; i < made_proxies_.size(); ++i)
    record_grad(trace, Tensor(made_proxies_[i]), {false, i});
  known_ = {};
  storages_ = {};
  made_proxies_ = {};
}

void BoundaryBuilder::record_change(Trace& trace, const Input& input, size_t index) {
  const TensorImpl& impl = input.proxy.impl();
  const bool is_rewrapped =
      input.inner != nullptr &&
      (inner_of(impl) != input.inner.get() || !identical(impl.storage->bytes, input.storage_bytes));
  if (!input.has_new_history() && identical(impl.type, input.type) && !is_rewrapped) return;
  const Edge edge = history(input.proxy);
  const AutogradState& state = *input.autograd;
  runtime::Boundary::Change change{
      .input = index,
      .wrapping = export_wrapping(trace, input.proxy),
      .loses_base = input.view_origin && !impl.base.defined(),
      .renews_leaf = input.node != nullptr && input.is_leaf && state.leaf != input.node};
  if (state.leaf != input.node) export_former_leaf(input.proxy, {true, index});
  // A view that has only followed its base will do the same outside.
  if (!state.follows_base && edge.node != input.node)
    change.loses_history = !export_history(input.proxy, {true, index});
  boundary_.changes.push_back(std::move(change));
  changed_.emplace_back(input.proxy);
}

void BoundaryBuilder::export_former_leaf(const Tensor& proxy, Reference owner) {
  const AutogradState* state = find_state(proxy);
  if (state == nullptr || state->leaf == nullptr || state->edge.node == state->leaf) return;
  input_edges.push_back({state->leaf});
  boundary_.new_leaves.push_back({owner, true});
}

bool BoundaryBuilder::export_history(const Tensor& proxy, Reference owner) {
  const Edge edge = history(proxy);
  if (!edge) return false;
  const AutogradState& state = *find_state(proxy);
  if (state.is_leaf()) {
    input_edges.push_back(edge);
    boundary_.new_leaves.push_back({owner});
    return false;
  }
  output_edges.push_back(edge);
  differentiable_outputs.push_back(proxy);
  boundary_.history_takers.push_back(owner);
  return true;
}

void BoundaryBuilder::record_grad(Trace& trace, const Tensor& proxy, Reference owner) {
  AutogradState* state = find_state(proxy);
  if (state == nullptr || state->grad_is_deferred()) return;
  const Tensor grad = state->grad();
  if (grad.defined()) {
    boundary_.grads.emplace_back(owner, export_tensor(trace, grad));
    if (state->grad_condition.defined())
      boundary_.grad_conditions.emplace_back(owner, export_tensor(trace, state->grad_condition));
  } else if (owner.is_input) {
    boundary_.grads.emplace_back(owner, std::nullopt);
  }
}

std::optional<BoundaryBuilder::Wrapping> BoundaryBuilder::export_wrapping(Trace& trace,
                                                                          const Tensor& proxy) {
  const InnerTensors* inner = inner_of(proxy);
  if (inner == nullptr) return std::nullopt;
  Wrapping wrapping{.ragged_source = source_of_ragged_size(proxy.sizes(), inner->tensors)};
  for (const Tensor& part : inner->tensors) wrapping.inner.push_back(export_tensor(trace, part));
  return wrapping;
}

BoundaryBuilder::Reference BoundaryBuilder::export_tensor(Trace& trace, const Tensor& tensor) {
  const Tensor& proxy = resolve(tensor);
  if (const auto found = known_.find(key_of(proxy)); found != known_.end()) return found->second;
  const TensorImpl& impl = proxy.impl();
  runtime::Boundary::Made made{.wrapping = export_wrapping(trace, proxy),
                               .view_origin = impl.view_origin};
  if (impl.base.defined()) made.base = export_tensor(trace, impl.base);
  const Reference reference{false, boundary_.made.size()};
  const auto [storage, is_new] = storages_.emplace(
      impl.storage.get(), made.wrapping ? reference : Reference{false, output_values.size()});
  made.storage = storage->second;
  if (is_new) trace.possible_aliases.expose(proxy);
  if (is_new && !made.wrapping) {
    output_values.push_back(trace.storage_value(proxy));
    output_storages.push_back(trace.functionalizer.storage_of(proxy));
    made.is_output_itself = identical(type_of(output_values.back()), impl.type);
  }
  export_former_leaf(proxy, reference);
  export_history(proxy, reference);
  boundary_.made.push_back(std::move(made));
  made_.emplace_back(proxy);
  made_proxies_.push_back(proxy);
  known_.emplace(key_of(proxy), reference);
  return reference;
}

runtime::Boundary BoundaryBuilder::finish(const Trace& trace, const std::vector<Scalar>& symbols,
                                          runtime::Environment& environment) {
  boundary_.input_count = trace.inputs.tensors.size();
  Evaluator evaluator(symbols);
  const auto complete = [&](auto& tensor, const Snapshot& snapshot) {
    tensor.layout = runtime::TypeFormula::of(snapshot.type, evaluator);
    if (!tensor.wrapping) return;
    tensor.wrapping->subclass = *environment.add_wrapper(snapshot.wrapper);
    if (snapshot.storage_bytes.is_constant()) {
      tensor.wrapping->storage_bytes = snapshot.storage_bytes.value();
    } else {
      tensor.wrapping->storage_bytes_slot = evaluator.add(snapshot.storage_bytes);
    }
  };
  for (size_t i = 0; i < changed_.size(); ++i) complete(boundary_.changes[i], changed_[i]);
  for (size_t i = 0; i < made_.size(); ++i) {
    complete(boundary_.made[i], made_[i]);
    boundary_.made[i].function_override = environment.add_override(made_[i].function_override);
  }
  for (const Scalar& scalar : result_scalars_)
    boundary_.result_scalars.emplace_back(scalar.dtype(), evaluator.add(scalar));
  // A frame already starts with the symbols that the call gave.
  if (evaluator.slot_count() != trace.symbols.size()) boundary_.formulas = evaluator.formulas();
  return std::move(boundary_);
}

}  // namespace taper::detail

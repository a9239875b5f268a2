#include "taper/compiler/aot/boundary.h"

#include <algorithm>

#include "taper/core/symbolic/algebra.h"

namespace taper::detail {

// Recording.

Boundary::Boundary(Trace& trace, const FlatValues& results)
    : result_numbers_{{}, results.scalars, results.constants} {
  // A captured tensor that is only returned, or only stored as a gradient, becomes an input here.
  for (const Tensor& tensor : results.tensors) resolve(tensor);
  const std::deque<Input>& inputs = trace.inputs.tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    known_.emplace(key_of(inputs[i].proxy), Reference{true, i});
    storages_.emplace(inputs[i].proxy.impl().storage.get(), Reference{true, i});
    if (const std::shared_ptr<InputNode>& node = inputs[i].node) {
      differentiated_inputs_.push_back(i);
      input_edges.push_back({node});
    }
  }
  outside_history_ = OutsideHistory(trace.inputs);
  for (const bool views : {false, true}) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].proxy.impl().base.defined() == views) record_change(trace, inputs[i], i);
    }
  }
  for (const Tensor& tensor : results.tensors)
    result_tensors_.push_back(export_tensor(trace, tensor));
  for (size_t i = 0; i < inputs.size(); ++i) record_grad(trace, inputs[i].proxy, {true, i});
  for (size_t i = 0; i < made_proxies_.size(); ++i)
    record_grad(trace, Tensor(made_proxies_[i]), {false, i});
  known_ = {};
  storages_ = {};
  made_proxies_ = {};
}

void Boundary::record_change(Trace& trace, const Input& input, size_t index) {
  const TensorImpl& impl = input.proxy.impl();
  const bool is_rewrapped =
      input.inner != nullptr &&
      (inner_of(impl) != input.inner.get() || !identical(impl.storage->bytes, input.storage_bytes));
  if (!input.has_new_history() && identical(impl.type, input.type) && !is_rewrapped) return;
  const Edge edge = history(input.proxy);
  const AutogradState& state = *input.autograd;
  Change change{.input = index,
                .layout = TypeFormula(impl.type),
                .wrapping = export_wrapping(trace, input.proxy),
                .loses_base = input.view_origin && !impl.base.defined(),
                .renews_leaf = input.node != nullptr && input.is_leaf && state.leaf != input.node};
  if (state.leaf != input.node) export_former_leaf(input.proxy, {true, index});
  // A view that has only followed its base will do the same outside.
  if (!state.follows_base && edge.node != input.node)
    change.history = export_history(input.proxy, {true, index});
  changes_.push_back(std::move(change));
}

void Boundary::export_former_leaf(const Tensor& proxy, Reference owner) {
  const AutogradState* state = find_state(proxy);
  if (state == nullptr || state->leaf == nullptr || state->edge.node == state->leaf) return;
  input_edges.push_back({state->leaf});
  new_leaves_.push_back({owner, true});
}

Boundary::History Boundary::export_history(const Tensor& proxy, Reference owner) {
  const Edge edge = history(proxy);
  if (!edge) return History::None;
  const AutogradState& state = *find_state(proxy);
  if (state.is_leaf()) {
    input_edges.push_back(edge);
    new_leaves_.push_back({owner});
    return History::Leaf;
  }
  output_edges.push_back(edge);
  differentiable_outputs.push_back(proxy);
  history_takers_.push_back(owner);
  return History::Result;
}

void Boundary::record_grad(Trace& trace, const Tensor& proxy, Reference owner) {
  AutogradState* state = find_state(proxy);
  if (state == nullptr || state->grad_is_deferred()) return;
  const Tensor grad = state->grad();
  if (grad.defined()) {
    grads_.emplace_back(owner, export_tensor(trace, grad));
    if (state->grad_condition.defined())
      grad_conditions_.emplace_back(owner, export_tensor(trace, state->grad_condition));
  } else if (owner.is_input) {
    grads_.emplace_back(owner, std::nullopt);
  }
}

std::optional<Boundary::Wrapping> Boundary::export_wrapping(Trace& trace, const Tensor& proxy) {
  const InnerTensors* inner = inner_of(proxy);
  if (inner == nullptr) return std::nullopt;
  Wrapping wrapping{.subclass = inner->subclass,
                    .ragged_source = source_of_ragged_size(proxy.sizes(), inner->tensors),
                    .storage_bytes = proxy.impl().storage->bytes};
  for (const Tensor& part : inner->tensors) wrapping.inner.push_back(export_tensor(trace, part));
  return wrapping;
}

Boundary::Reference Boundary::export_tensor(Trace& trace, const Tensor& tensor) {
  const Tensor& proxy = resolve(tensor);
  if (const auto found = known_.find(key_of(proxy)); found != known_.end()) return found->second;
  const TensorImpl& impl = proxy.impl();
  Made made{.layout = TypeFormula(impl.type),
            .wrapping = export_wrapping(trace, proxy),
            .function_override = proxy.impl().interceptor(Slot::Override),
            .view_origin = impl.view_origin};
  if (impl.base.defined()) made.base = export_tensor(trace, impl.base);
  const Reference reference{false, made_.size()};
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
  made.history = export_history(proxy, reference);
  made_.push_back(std::move(made));
  made_proxies_.push_back(proxy);
  known_.emplace(key_of(proxy), reference);
  return reference;
}

bool Boundary::depends_on_identity() const {
  return !changes_.empty() || !grads_.empty() || outside_history_.has_targets();
}

void Boundary::link(const Trace& trace, const std::vector<Scalar>& symbols) {
  input_count_ = trace.inputs.tensors.size();
  Evaluator& evaluator = evaluator_.emplace(symbols);
  const auto link_type = [&](TypeFormula& layout, std::optional<Wrapping>& wrapping) {
    layout.link(evaluator);
    if (wrapping && !wrapping->storage_bytes.is_constant())
      wrapping->storage_bytes_slot = evaluator.add(wrapping->storage_bytes);
  };
  for (Change& change : changes_) link_type(change.layout, change.wrapping);
  for (Made& made : made_) link_type(made.layout, made.wrapping);
  for (const Scalar& scalar : result_numbers_.scalars)
    result_scalar_slots_.push_back(evaluator.add(scalar));
  // A frame already starts with the symbols that the call gave.
  if (evaluator.slot_count() == trace.symbols.size() && symbols.size() == trace.symbols.size())
    evaluator_.reset();
}

// Restoring.

const Tensor& Boundary::at(const Frame& frame, Reference reference) const {
  return frame.tensors[reference.is_input ? reference.index : input_count_ + reference.index];
}

Edges Boundary::before_run(const Frame& frame) const {
  if (outside_history_.has_targets()) outside_history_.check(frame.tensors);
  // Gradients that are about to be replaced make room for the new ones.
  for (const auto& [owner, grad] : grads_) {
    if (owner.is_input && grad && !grad->is_input) make_state(at(frame, owner))->set_grad({});
  }
  Edges edges;
  if (!output_edges.empty()) {
    for (const size_t input : differentiated_inputs_)
      edges.push_back(history(frame.tensors[input]));
  }
  return edges;
}

void Boundary::after_run(Frame& frame, DifferentiableProgram& program,
                         const DifferentiableProgram::Run& run, Edges& edges,
                         FlatValues& results) const {
  if (evaluator_) {
    frame.slots.clear();
    for (const Word symbol : run.symbols) frame.slots.push_back(symbol);
    frame.slots.resize(evaluator_->slot_count());
    evaluator_->run(frame.slots);
  }
  for (const Change& change : changes_) apply(change, frame);
  rebuild(frame, run.outputs);
  for (const Change& change : changes_) {
    if (!change.wrapping) continue;
    frame.tensors[change.input].handle()->interceptor(Slot::Subclass) =
        std::make_shared<InnerTensors>(change.wrapping->subclass,
                                       inner_tensors_of(*change.wrapping, frame));
  }
  for (const auto& [owner, is_former] : new_leaves_) {
    const Tensor& leaf = at(frame, owner);
    if (is_former) set_history(leaf, {});
    edges.push_back(history(leaf.requires_grad_()));
    if (is_former) set_history(leaf, {});
  }
  if (!output_edges.empty()) {
    const std::shared_ptr<GradNode> node =
        program.make_node(run.saved, std::move(edges), run.symbols);
    for (const Reference owner : history_takers_)
      set_history(at(frame, owner), add_result(node, type_of(at(frame, owner))));
  }
  for (const auto& [owner, grad] : grads_)
    make_state(at(frame, owner))->set_grad(grad ? at(frame, *grad) : Tensor());
  for (const auto& [owner, condition] : grad_conditions_)
    make_state(at(frame, owner))->set_grad_if(at(frame, owner).grad(), at(frame, condition));

  for (const int64_t constant : result_numbers_.constants) results.constants.push_back(constant);
  for (const Reference reference : result_tensors_) results.tensors.push_back(at(frame, reference));
  for (size_t i = 0; i < result_scalar_slots_.size(); ++i) {
    results.scalars.emplace_back(result_numbers_.scalars[i].dtype(),
                                 SymValue(frame.slots[result_scalar_slots_[i]]));
  }
}

Results Boundary::inner_tensors_of(const Wrapping& wrapping, const Frame& frame) const {
  Results inner;
  for (const Reference part : wrapping.inner) inner.push_back(at(frame, part));
  return inner;
}

void Boundary::apply(const Change& change, const Frame& frame) {
  const Tensor& real = frame.tensors[change.input];
  TensorImpl& impl = real.impl();
  impl.type = change.layout.evaluate(frame.slots, ragged_size_in(impl.type.sizes).value_or(0));
  if (change.wrapping) impl.storage->bytes = change.wrapping->bytes_in(frame);
  if (change.loses_base) impl.forget_base();
  if (change.history == History::None || change.history == History::Leaf) set_history(real, {});
  if (change.renews_leaf) renew_leaf(real);
  retype(real);
}

Tensor Boundary::rebuild_wrapper(const Made& made, const Frame& frame) const {
  const Wrapping& wrapping = *made.wrapping;
  Results inner = inner_tensors_of(wrapping, frame);
  const SymInt ragged =
      wrapping.ragged_source ? ragged_size_from(inner[*wrapping.ragged_source]) : 0;
  const bool is_first =
      !made.storage.is_input && input_count_ + made.storage.index == frame.tensors.size();
  std::shared_ptr<Storage> storage = is_first
                                         ? make_wrapper_storage(wrapping.bytes_in(frame), inner)
                                         : at(frame, made.storage).handle()->storage;
  return assemble_wrapper(wrapping.subclass, std::move(inner),
                          made.layout.evaluate(frame.slots, ragged), std::move(storage));
}

void Boundary::rebuild(Frame& frame, const Results& outputs) const {
  for (const Made& made : made_) {
    Tensor tensor;
    if (made.wrapping) {
      tensor = rebuild_wrapper(made, frame);
    } else if (made.is_output_itself) {
      tensor = outputs[made.storage.index];
    } else {
      const Tensor& owner =
          made.storage.is_input ? frame.tensors[made.storage.index] : outputs[made.storage.index];
      tensor = make_tensor(made.layout.evaluate(frame.slots), owner.handle()->storage);
    }
    if (made.function_override)
      tensor.handle()->interceptor(Slot::Override) = made.function_override;
    if (made.base) {
      const Tensor& parent = at(frame, *made.base);
      const TensorImpl& parent_impl = *parent.handle();
      tensor.handle()->base = parent_impl.base.defined() ? parent_impl.base : parent;
      tensor.handle()->view_origin =
          made.view_origin == ViewOrigin::Operator ? parent_impl.view_origin : made.view_origin;
    }
    frame.tensors.push_back(std::move(tensor));
  }
}

}  // namespace taper::detail

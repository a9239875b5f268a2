#include "taper/compile/boundary.h"

#include <algorithm>

#include "taper/symbolic/algebra.h"

namespace taper::detail {
namespace {

/// The sizes, then the strides, then the offset.
SymInt& field(TensorType& type, size_t position) {
  const size_t rank = type.sizes.size();
  if (position < rank) return type.sizes[position];
  return position < 2 * rank ? type.strides[position - rank] : type.offset;
}

}  // namespace

void Boundary::Layout::link(Evaluator& evaluator) {
  for (size_t position = 0; position <= 2 * type.sizes.size(); ++position) {
    SymInt& value = field(type, position);
    if (!value.is_constant()) slots.emplace_back(position, evaluator.add(std::exchange(value, 0)));
  }
}

TensorType Boundary::Layout::evaluate(const Frame& frame) const {
  TensorType result = type;
  for (const auto& [position, slot] : slots) field(result, position) = frame.slots[slot];
  return result;
}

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
      if (inputs[i].proxy.impl().base.defined() == views) record_change(inputs[i], i);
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

void Boundary::record_change(const Input& input, size_t index) {
  const TensorImpl& impl = input.proxy.impl();
  if (!input.has_new_history() && identical(impl.type, input.type)) return;
  const Edge edge = history(input.proxy);
  const AutogradState& state = *input.autograd;
  Change change{.input = index,
                .layout = {impl.type},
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
  history_takers_.push_back(owner);
  return History::Result;
}

void Boundary::record_grad(Trace& trace, const Tensor& proxy, Reference owner) {
  AutogradState* state = find_state(proxy);
  if (state == nullptr || state->grad_is_deferred()) return;
  const Tensor grad = state->grad();
  if (grad.defined()) {
    grads_.emplace_back(owner, export_tensor(trace, grad));
  } else if (owner.is_input) {
    grads_.emplace_back(owner, std::nullopt);
  }
}

Boundary::Reference Boundary::export_tensor(Trace& trace, const Tensor& tensor) {
  const Tensor& proxy = resolve(tensor);
  if (const auto found = known_.find(key_of(proxy)); found != known_.end()) return found->second;
  const TensorImpl& impl = proxy.impl();
  const auto [storage, is_new] =
      storages_.emplace(impl.storage.get(), Reference{false, output_values.size()});
  Made made{storage->second, {impl.type}, {}, impl.view_origin};
  if (is_new) {
    trace.possible_aliases.expose(proxy);
    output_values.push_back(trace.storage_value(proxy));
    output_storages.push_back(trace.functionalizer.storage_of(proxy));
  }
  if (impl.base.defined()) made.base = export_tensor(trace, impl.base);
  const Reference reference{false, made_.size()};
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
  for (Change& change : changes_) change.layout.link(evaluator);
  for (Made& made : made_) made.layout.link(evaluator);
  for (const Scalar& scalar : result_numbers_.scalars)
    result_scalar_slots_.push_back(evaluator.add(scalar));
}

// Restoring.

const Tensor& Boundary::at(const Frame& frame, Reference reference) const {
  return frame.tensors[reference.is_input ? reference.index : input_count_ + reference.index];
}

Edges Boundary::before_run(const Frame& frame) const {
  outside_history_.check(frame.tensors);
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

FlatValues Boundary::after_run(Frame& frame, DifferentiableProgram& program,
                               DifferentiableProgram::Run run, Edges edges) const {
  frame.slots = {run.symbols.begin(), run.symbols.end()};
  frame.slots.resize(evaluator_->slot_count());
  evaluator_->run(frame.slots);
  for (const Change& change : changes_) apply(change, frame);
  rebuild(frame, run.outputs);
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

  FlatValues results = result_numbers_;
  for (const Reference reference : result_tensors_) results.tensors.push_back(at(frame, reference));
  for (size_t i = 0; i < results.scalars.size(); ++i) {
    results.scalars[i] = {results.scalars[i].dtype(),
                          SymValue(frame.slots[result_scalar_slots_[i]])};
  }
  return results;
}

void Boundary::apply(const Change& change, const Frame& frame) {
  const Tensor& real = frame.tensors[change.input];
  TensorImpl& impl = real.impl();
  impl.type = change.layout.evaluate(frame);
  if (change.loses_base) {
    impl.base = {};
    impl.view_origin = ViewOrigin::Operator;
  }
  if (change.history == History::None || change.history == History::Leaf) set_history(real, {});
  if (change.renews_leaf) renew_leaf(real);
  retype(real);
}

void Boundary::rebuild(Frame& frame, const Results& outputs) const {
  for (const Made& made : made_) {
    const Tensor& owner =
        made.storage.is_input ? frame.tensors[made.storage.index] : outputs[made.storage.index];
    Tensor tensor = make_tensor(made.layout.evaluate(frame), owner.handle()->storage);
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

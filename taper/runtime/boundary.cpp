#include "taper/runtime/boundary.h"

#include "taper/autograd/history.h"
#include "taper/core/symbolic/ragged.h"

namespace taper::detail::runtime {
namespace {

/// The work of `after_run`.
struct Restorer {
  using Wrapping = Boundary::Wrapping;

  const Tensor& at(Boundary::Reference reference) const {
    return frame.tensors[reference.index + (reference.is_input ? 0 : boundary.input_count)];
  }

  SymInt storage_bytes_of(const Wrapping& wrapping) const {
    return wrapping.storage_bytes_slot ? frame.slots[*wrapping.storage_bytes_slot]
                                       : wrapping.storage_bytes;
  }

  Results inner_tensors_of(const Wrapping& wrapping) const {
    Results inner;
    for (const Boundary::Reference part : wrapping.inner) inner.push_back(at(part));
    return inner;
  }

  void apply(const Boundary::Change& change) const {
    const Tensor& real = frame.tensors[change.input];
    TensorImpl& impl = *real.handle();
    impl.type = change.layout.evaluate(frame.slots, ragged_size_in(impl.type.sizes).value_or(0));
    if (change.wrapping) impl.storage->bytes = storage_bytes_of(*change.wrapping);
    if (change.loses_base) impl.forget_base();
    if (change.loses_history) set_history(real, {});
    if (change.renews_leaf) renew_leaf(real);
    retype(real);
  }

  void wrap_again(size_t input, const Wrapping& wrapping) const {
    frame.tensors[input].handle()->interceptor(Slot::Subclass) = std::make_shared<InnerTensors>(
        environment.wrappers[wrapping.subclass], inner_tensors_of(wrapping));
  }

  Tensor rebuild_wrapper(const Boundary::Made& made) const {
    const Wrapping& wrapping = *made.wrapping;
    Results inner = inner_tensors_of(wrapping);
    const SymInt ragged =
        wrapping.ragged_source ? ragged_size_from(inner[*wrapping.ragged_source]) : 0;
    const bool is_first =
        !made.storage.is_input && boundary.input_count + made.storage.index == frame.tensors.size();
    std::shared_ptr<Storage> storage = is_first
                                           ? make_wrapper_storage(storage_bytes_of(wrapping), inner)
                                           : at(made.storage).handle()->storage;
    return assemble_wrapper(environment.wrappers[wrapping.subclass], std::move(inner),
                            made.layout.evaluate(frame.slots, ragged), std::move(storage));
  }

  void rebuild(const Boundary::Made& made, const Results& outputs) const {
    Tensor tensor;
    if (made.wrapping) {
      tensor = rebuild_wrapper(made);
    } else if (made.is_output_itself) {
      tensor = outputs[made.storage.index];
    } else {
      const Tensor& owner =
          made.storage.is_input ? frame.tensors[made.storage.index] : outputs[made.storage.index];
      tensor = make_tensor(made.layout.evaluate(frame.slots), owner.handle()->storage);
    }
    if (made.function_override)
      tensor.handle()->interceptor(Slot::Override) = environment.overrides[*made.function_override];
    if (made.base) {
      const Tensor& parent = at(*made.base);
      const TensorImpl& parent_impl = *parent.handle();
      tensor.handle()->base = parent_impl.base.defined() ? parent_impl.base : parent;
      tensor.handle()->view_origin =
          made.view_origin == ViewOrigin::Operator ? parent_impl.view_origin : made.view_origin;
    }
    frame.tensors.push_back(std::move(tensor));
  }

  void restore_autograd(const ForwardPass::Run& run, Edges& edges) const {
    for (const auto& [owner, is_former] : boundary.new_leaves) {
      const Tensor& leaf = at(owner);
      if (is_former) set_history(leaf, {});
      edges.push_back(history(leaf.requires_grad_()));
      if (is_former) set_history(leaf, {});
    }
    if (!boundary.history_takers.empty()) {
      const std::shared_ptr<GradNode> node =
          environment.backward->make_node(run.saved, std::move(edges), run.symbols);
      for (const Boundary::Reference owner : boundary.history_takers)
        set_history(at(owner), add_result(node, type_of(at(owner))));
    }
    for (const auto& [owner, grad] : boundary.grads)
      make_state(at(owner))->set_grad(grad ? at(*grad) : Tensor());
    for (const auto& [owner, condition] : boundary.grad_conditions)
      make_state(at(owner))->set_grad_if(at(owner).grad(), at(condition));
  }

  const Boundary& boundary;
  const Environment& environment;
  CallFrame& frame;
};

}  // namespace

Edges Boundary::before_run(const CallFrame& frame) const {
  if (!outside_history.targets.empty()) outside_history.check(frame.tensors);
  // Gradients that are about to be replaced make room for the new ones.
  for (const auto& [owner, grad] : grads) {
    if (owner.is_input && grad && !grad->is_input)
      make_state(frame.tensors[owner.index])->set_grad({});
  }
  Edges edges;
  if (!history_takers.empty()) {
    for (const size_t input : differentiated_inputs) edges.push_back(history(frame.tensors[input]));
  }
  return edges;
}

void Boundary::after_run(const Environment& environment, CallFrame& frame,
                         const ForwardPass::Run& run, Edges& edges, FlatValues& results) const {
  if (formulas) {
    frame.slots.clear();
    for (const Word symbol : run.symbols) frame.slots.push_back(symbol);
    frame.slots.resize(formulas->slot_count);
    formulas->run(frame.slots);
  }
  const Restorer restorer{*this, environment, frame};
  for (const Change& change : changes) restorer.apply(change);
  for (const Made& tensor : made) restorer.rebuild(tensor, run.outputs);
  for (const Change& change : changes) {
    if (change.wrapping) restorer.wrap_again(change.input, *change.wrapping);
  }
  restorer.restore_autograd(run, edges);

  for (const int64_t constant : result_constants) results.constants.push_back(constant);
  for (const Reference reference : result_tensors)
    results.tensors.push_back(restorer.at(reference));
  for (const auto& [dtype, slot] : result_scalars)
    results.scalars.emplace_back(dtype, SymValue(frame.slots[slot]));
}

}  // namespace taper::detail::runtime

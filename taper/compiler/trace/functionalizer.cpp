#include "taper/compiler/trace/functionalizer.h"

#include <algorithm>

#include "taper/autograd/engine.h"
#include "taper/compiler/trace/functional_view.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/mutation.h"

namespace taper::detail {
namespace {

/// What makes a tensor a wrapper. While its functionalizer is installed, that sees calls first.
/// This one is left with the wrappers that outlive it, such as those saved for backward.
class WrapperState final : public Interceptor {
 public:
  WrapperState(const Functionalizer& owner, FunctionalView view)
      : owner(owner.id()), view(std::move(view)) {}

  bool keeps(const Operator& op, Arguments arguments) const override {
    return device_keeps(op, arguments);
  }

  Results intercept(const Operator& op, Arguments arguments) override;

  uint64_t owner;
  FunctionalView view;
};

WrapperState* state_of(const Tensor& tensor) {
  return static_cast<WrapperState*>(tensor.impl().interceptor(Slot::Functionalize).get());
}

Results WrapperState::intercept(const Operator& op, Arguments arguments) {
  if (op.form == Form::Mutation && state_of(arguments[0].tensor()) != nullptr) {
    fail<TraceError>("a tensor that escaped from a functionalized function cannot be modified");
  }
  return dispatch(op, map_tensors(arguments, [](const Tensor& tensor) {
                    WrapperState* state = state_of(tensor);
                    return state != nullptr ? state->view.read() : tensor;
                  }));
}

Tensor make_wrapper(const Functionalizer& owner, const TensorType& type,
                    std::shared_ptr<Storage> storage, FunctionalView view) {
  Tensor wrapper = make_tensor(type, std::move(storage));
  wrapper.handle()->interceptor(Slot::Functionalize) =
      std::make_shared<WrapperState>(owner, std::move(view));
  return wrapper;
}

FunctionalView& view_of(const Functionalizer& owner, const Tensor& wrapper) {
  if (!owner.owns(wrapper)) {
    fail<InternalError>(
        "cannot unwrap {}: it is not a functional tensor. Was a result left unwrapped?",
        to_string(type_of(wrapper)));
  }
  return state_of(wrapper)->view;
}

std::atomic<uint64_t> last_id = 0;

}  // namespace

TensorType storage_layout(const TensorType& tensor, const SymInt& bytes) {
  // Loading a bool changes any byte but 0 and 1, which an alias of another dtype would notice.
  const bool dtype_suits = tensor.dtype != DType::Bool && bytes % itemsize(tensor.dtype) == 0;
  const DType dtype = dtype_suits ? tensor.dtype : DType::UInt8;
  const SymInt count = bytes / itemsize(dtype);
  if (dtype_suits && is_dense(tensor) && numel(tensor.sizes) == count)
    return {dtype, tensor.sizes, tensor.strides};
  return contiguous_type(dtype, {count});
}

Functionalizer::Functionalizer(uint64_t trace_id) : id_(++last_id), trace_id_(trace_id) {}

Tensor Functionalizer::wrap(const Tensor& value, const TensorType& layout,
                            const SymInt& bytes) const {
  if (owns(value))
    fail<InternalError>("cannot wrap {}: it is already a functional tensor", to_string(layout));
  auto storage = std::make_shared<Storage>();
  storage->bytes = bytes;
  storage->is_fake = true;
  storage->trace_id = trace_id_;
  storage->device = value.handle()->storage->device;
  return make_wrapper(*this, layout, std::move(storage),
                      {std::make_shared<FunctionalStorage>(layout, value), layout});
}

Tensor Functionalizer::wrap(const Tensor& value, const TensorType& layout) const {
  return wrap(value, layout, numel(layout.sizes) * itemsize(layout.dtype));
}

Tensor Functionalizer::wrap_result(const Tensor& value, const TensorType& layout) const {
  Tensor wrapper = wrap(value, layout);
  storage_of(wrapper)->region = open_regions_.back();
  return wrapper;
}

Tensor Functionalizer::wrap_alias(const Tensor& wrapper, const TensorType& layout) const {
  return make_wrapper(*this, layout, wrapper.impl().storage, {storage_of(wrapper), layout});
}

bool Functionalizer::owns(const Tensor& tensor) const {
  const WrapperState* state = state_of(tensor);
  return state != nullptr && state->owner == id_;
}

Tensor Functionalizer::unwrap(const Tensor& wrapper) const {
  refuse_wrapper(resolve(wrapper), "a value in a graph, or one that leaves cond or while_loop");
  FunctionalView& view = view_of(*this, wrapper);
  if (view.storage()->region == open_regions_.back()) return view.read();
  check_visible(wrapper);
  // Reading a copy keeps this region's values out of a wrapper that outlives it.
  return FunctionalView(view).read();
}

bool Functionalizer::is_in_gradient_region() const {
  return backward_depth() > 0 && open_regions_.size() > 1;
}

void Functionalizer::check_visible(const Tensor& wrapper) const {
  if (is_in_gradient_region() ||
      std::ranges::count(open_regions_, storage_of(wrapper)->region) != 0)
    return;
  fail<TraceError>(
      "a tensor {} escaped from a branch of cond or from while_loop, and has no values outside it. "
      "Return it from there instead of assigning it to a captured variable.",
      to_string(type_of(wrapper)));
}

void Functionalizer::replace(const Tensor& wrapper, const Tensor& value) const {
  if (owns(value))
    fail<InternalError>(
        "cannot replace a functional tensor's value with another functional tensor");
  view_of(*this, wrapper).write(value, type_of(wrapper));
}

const std::shared_ptr<FunctionalStorage>& Functionalizer::storage_of(const Tensor& wrapper) const {
  return view_of(*this, wrapper).storage();
}

bool Functionalizer::keeps(const Operator& op, Arguments arguments) const {
  return device_keeps(op, arguments);
}

Results Functionalizer::intercept(const Operator& op, Arguments arguments) {
  if (op.form == Form::Mutation) {
    mutate(op, arguments);
    return {arguments[0].tensor()};
  }
  if (op.form == Form::View) {
    const Tensor& self = arguments[0].tensor();
    if (!owns(self)) return dispatch(op, arguments);
    const TensorType type = op.infer(arguments).front();
    return {make_wrapper(*this, type, self.impl().storage,
                         view_of(*this, self).then(op, arguments, type))};
  }
  const TensorTypes types = op.infer(arguments);
  Results results =
      dispatch(op, map_tensors(arguments, [&](const Tensor& tensor) { return read(tensor); }));
  for (size_t i = 0; i < results.size(); ++i) results[i] = wrap_result(results[i], types[i]);
  return results;
}

void Functionalizer::mutate(const Operator& op, Arguments arguments) const {
  const Tensor& self = arguments[0].tensor();
  if (!owns(self)) {
    fail<TraceError>(
        "cannot mutate a plain tensor inside a functionalized function. Pass it as an argument "
        "instead of capturing it.");
  }
  if (storage_of(self)->region != open_regions_.back()) {
    check_visible(self);
    fail<TraceError>(
        "a compiled cond or while_loop cannot change a tensor {} that was made outside the branch "
        "or the iteration. Change a clone() and return it; copy_ the result afterwards if need be.",
        to_string(type_of(self)));
  }
  if (&op == &write_operator()) {
    const auto* source = arguments[1].get_if<Tensor>();
    // Someone else may change a plain tensor later, so its present contents are copied.
    const Operand value = source == nullptr
                              ? Operand(arguments[1].scalar())
                              : Operand(owns(*source) ? unwrap(*source) : clone(*source));
    replace(self, conform(value, self));
  } else if (&op == &set_layout_operator()) {
    self.impl().interceptor(Slot::Functionalize) =
        arguments[1].tensor().impl().interceptor(Slot::Functionalize);
  } else {
    grow(*storage_of(self), arguments[1].scalar().to_int());
  }
  op.run({}, arguments);
}

Tensor Functionalizer::read(const Tensor& tensor) const {
  return owns(tensor) ? unwrap(tensor) : tensor;
}

}  // namespace taper::detail

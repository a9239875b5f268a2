#include "taper/compiler/aot/tangent_spec.h"

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/symbolic/ragged.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/ops/view/copy.h"

namespace taper::detail {
namespace {

TensorType dense_like(const Tensor& tensor) { return type_like(type_of(tensor), tensor.dtype()); }

/// `tangent` with its dimensions dense and in `order`.
Tensor in_order(const Tensor& tangent, const Dims& order) {
  const TensorType wanted = dense_type(tangent.dtype(), tangent.sizes(), order);
  if (type_of(tangent).is_conjugate) return convert(tangent, wanted.dtype, wanted.strides);
  for (int64_t d = 0; d < wanted.dim(); ++d) {
    if (wanted.sizes[d] > 1 && wanted.strides[d] != tangent.stride(d))
      return convert(tangent, wanted.dtype, wanted.strides);
  }
  return tangent;
}

void check_conversion(const Subclass& subclass, const Tensor& from, const Tensor& to) {
  if (to.defined() && to.dtype() == from.dtype() && expect_equal(to.sizes(), from.sizes())) return;
  fail<AutogradError>("{} must keep the dtype and sizes {}{} when it converts a tangent",
                      subclass.name(), from.dtype(), from.sizes());
}

}  // namespace

TangentSpec::TangentSpec(const Tensor& model, const TensorType& plain_type)
    : subclass_(wrapper_of(model)),
      type_(subclass_ != nullptr ? dense_like(model) : plain_type),
      order_(memory_order(type_)) {
  if (is_wrapper()) ragged_source_ = source_of_ragged_size(type_.sizes, inner_of(model)->tensors);
}

TangentSpec TangentSpec::for_tangent_of(const Tensor& output, const TensorType& plain_type) {
  Tensor model = output;
  if (const std::shared_ptr<const WrapperSubclass> subclass = wrapper_of(output)) {
    const NoGrad no_grad;
    model = subclass->traced_tangent(output);
    check_conversion(*subclass, output, model);
  }
  TangentSpec tangent_spec(model, plain_type);
  if (!tangent_spec.is_wrapper()) {
    tangent_spec.value_ = make_fake(tangent_spec.type_);
    return tangent_spec;
  }
  for (const Tensor& part : inner_of(model)->tensors)
    tangent_spec.inner_.push_back(for_tangent_of(part, dense_like(part)));
  return tangent_spec;
}

TangentSpec TangentSpec::flatten(Trace& trace, const Tensor& gradient, const TensorType& plain_type,
                                 Tensors& values) {
  TangentSpec tangent_spec(gradient, plain_type);
  if (!tangent_spec.is_wrapper()) {
    values.push_back(trace.output_value(gradient, plain_type));
    return tangent_spec;
  }
  for (const Tensor& part : inner_of(gradient)->tensors)
    tangent_spec.inner_.push_back(flatten(trace, part, dense_like(part), values));
  return tangent_spec;
}

Tensor TangentSpec::make_tangent(Trace& trace, std::span<const bool>& is_plain,
                                 Tensors& values) const {
  bool came_plain = !is_wrapper();
  if (is_wrapper() && !is_plain.empty()) {
    came_plain = is_plain.front();
    is_plain = is_plain.subspan(1);
  }
  if (came_plain) {
    const Tensor& value = values.emplace_back(is_wrapper() ? make_fake(type_) : value_);
    return trace.functionalizer.wrap(value, type_);
  }
  Results inner;
  for (const TangentSpec& part : inner_)
    inner.push_back(part.make_tangent(trace, is_plain, values));
  if (ragged_source_) adopt_ragged_size(inner[*ragged_source_], *ragged_size_in(type_.sizes));
  return assemble_wrapper(subclass_, std::move(inner), type_);
}

void TangentSpec::link(Evaluator& evaluator) {
  formula_ = runtime::TypeFormula::of(type_, evaluator);
  for (TangentSpec& part : inner_) part.link(evaluator);
}

Tensor TangentSpec::with_expected_subclass(const Tensor& tangent) const {
  const WrapperSubclass* given = wrapper_subclass_in(tangent.impl());
  // A plain tangent needs no conversion: a backward pass is traced for it, as eager mode would run.
  if (given == nullptr || same_subclass(given, subclass_.get())) return tangent;
  const NoGrad no_grad;
  Tensor converted = given->coerce_tangent(tangent, subclass_.get());
  if (!converted.defined() ||
      !same_subclass(wrapper_subclass_in(converted.impl()), subclass_.get())) {
    fail<AutogradError>(
        "a compiled function expects {} as a tangent, but got {}, whose coerce_tangent does not "
        "convert it",
        describe_subclass(subclass_.get()), given->name());
  }
  check_conversion(*given, tangent, converted);
  return converted;
}

// The engine has checked only the outermost sizes, and kernels rely on the inner ones.
void TangentSpec::check_inner(const Tensor& tangent, std::span<const Word> slots) const {
  const TensorType expected =
      formula_.evaluate(slots, ragged_size_in(tangent.sizes()).value_or(-1));
  if (tangent.dtype() == expected.dtype && tangent.sizes() == expected.sizes) return;
  fail<AutogradError>("a compiled function expects {}{} inside a tangent, but got {}{}",
                      expected.dtype, expected.sizes, tangent.dtype(), tangent.sizes());
}

void TangentSpec::coerce(const Tensor& tangent, std::span<const Word> slots,
                         FlatTangents& flat) const {
  const Tensor fitting = with_expected_subclass(tangent);
  const InnerTensors* inner = inner_of(fitting);
  if (is_wrapper()) flat.is_plain.push_back(inner == nullptr);
  if (inner == nullptr) {
    flat.leaves.push_back(in_order(fitting, order_));
    return;
  }
  if (inner->tensors.size() != inner_.size()) {
    fail<AutogradError>("a compiled function expects {} inner tensors in {}, but got {}",
                        inner_.size(), subclass_->name(), inner->tensors.size());
  }
  inner->subclass->settle();
  for (size_t i = 0; i < inner_.size(); ++i) {
    inner_[i].check_inner(inner->tensors[i], slots);
    inner_[i].coerce(inner->tensors[i], slots, flat);
  }
}

Tensor TangentSpec::assemble(std::span<Tensor>& leaves, std::span<const Word> slots,
                             const std::optional<SymInt>& ragged) const {
  if (!is_wrapper()) {
    Tensor leaf = std::move(leaves.front());
    leaves = leaves.subspan(1);
    return leaf;
  }
  Results inner;
  for (const TangentSpec& part : inner_) inner.push_back(part.assemble(leaves, slots, ragged));
  SymInt size;
  if (ragged_source_) {
    // The offsets that a program returns are a copy.
    if (ragged) adopt_ragged_size(inner[*ragged_source_], *ragged);
    size = ragged_size_from(inner[*ragged_source_]);
  }
  return assemble_wrapper(subclass_, std::move(inner), formula_.evaluate(slots, size));
}

}  // namespace taper::detail

#include "taper/core/tensor/operator_call.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper {
namespace {

using detail::fail;
using detail::Form;

/// The operators that mutate trust the composites around them, which a handler goes past.
void check_mutation(const detail::Operator& op, detail::Arguments arguments) {
  const Tensor& self = arguments[0].tensor();
  const auto* source = arguments[1].get_if<Tensor>();
  if (op.traits.kind == detail::OpKind::SetLayout) {
    if (!self.is_alias_of(arguments[1].tensor()))
      fail<ValueError>("set_layout_: the new layout must be that of a view of the tensor");
  } else if (source != nullptr &&
             !detail::expect_equal(detail::broadcast_shapes(self.sizes(), source->sizes()),
                                   self.sizes())) {
    fail<ShapeError>("a value with sizes {} cannot be written to sizes {}", source->sizes(),
                     self.sizes());
  }
}

/// A wrapper asks for the room that it needs itself, and an inner tensor may already have more.
bool grows_nothing(const detail::Operator& op, detail::Arguments arguments) {
  return op.traits.kind == detail::OpKind::GrowStorage &&
         detail::surely(arguments[1].scalar().to_int() <=
                        arguments[0].tensor().impl().storage->bytes);
}

}  // namespace

const Schema& OperatorCall::schema() const { return op_->schema; }

// Any other primitive with a tensor says where to look by a dimension, an offset or a list.
bool OperatorCall::is_pointwise() const {
  const auto locates = [](const Schema::Parameter& parameter) {
    const Schema::Type& type = parameter.type;
    return type.is_list || type.is(Schema::Kind::Int) || type.is(Schema::Kind::SymInt);
  };
  const std::vector<Schema::Parameter>& parameters = op_->schema.parameters;
  return op_->form == Form::Map && std::ranges::none_of(parameters, locates) && !tensors().empty();
}

bool OperatorCall::is_view() const { return op_->form == Form::View; }

Tensors OperatorCall::tensors() const {
  Tensors tensors;
  detail::for_each_tensor(arguments_, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

OperatorCall OperatorCall::map(const std::function<Tensor(const Tensor&)>& replace) const {
  return {*op_, detail::map_tensors(arguments_, replace)};
}

OuterType OperatorCall::result_type(size_t position) const {
  if (op_->infer == nullptr)
    fail<ValueError>("result_type: {} is not a primitive", op_->schema.qualified_name());
  detail::TensorTypes types = op_->infer(arguments_);
  if (position >= types.size())
    fail<IndexError>("result_type: there are {} results, so none is number {}", types.size(),
                     position);
  detail::TensorType& type = types[position];
  return {type.dtype, std::move(type.sizes), std::move(type.strides)};
}

Tensors OperatorCall::run() const {
  if (op_->form == Form::Mutation) {
    check_mutation(*op_, arguments_);
    if (grows_nothing(*op_, arguments_)) return {arguments_[0].tensor()};
  }
  detail::Results results = detail::dispatch(*op_, arguments_);
  return {std::make_move_iterator(results.begin()), std::make_move_iterator(results.end())};
}

size_t OperatorCall::position_of(std::string_view parameter) const {
  const std::vector<Schema::Parameter>& parameters = op_->schema.parameters;
  const auto found = std::ranges::find(parameters, parameter, &Schema::Parameter::name);
  if (found == parameters.end())
    fail<ValueError>("there is no parameter {:?} in {}", parameter, op_->schema);
  return found - parameters.begin();
}

}  // namespace taper

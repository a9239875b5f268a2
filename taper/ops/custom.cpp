#include "taper/ops/custom.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/custom_schema.h"
#include "taper/ops/registry.h"
#include "taper/ops/view/copy.h"

namespace taper::detail {
namespace {

/// The tensors that have a place among the gradients: absent ones too.
Results tensor_arguments(const Schema& schema, Arguments arguments) {
  Results tensors;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (schema.parameters[i].type.is(Schema::Kind::Tensor))
      tensors.push_back(arguments[i].tensor());
    if (const auto* list = arguments[i].get_if<Tensors>()) {
      for (const Tensor& tensor : *list) tensors.push_back(tensor);
    }
  }
  return tensors;
}

/// The rules of a Host primitive, made of the user's functions and checked at each use.
class CustomRules {
 public:
  explicit CustomRules(CustomDefinition definition)
      : definition_(std::move(definition)), schema_(read_custom_schema(definition_)) {
    if (!definition_.shape || !definition_.kernel) {
      fail<ValueError>("the operator {} has no {}", schema().qualified_name(),
                       definition_.shape ? "kernel" : "shape rule");
    }
  }

  const Schema& schema() const { return schema_; }

  TensorTypes infer(Arguments arguments) const {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Schema::Parameter& parameter = schema().parameters[i];
      if (arguments[i].is_none() && !parameter.type.is_optional)
        fail<ValueError>("{} is undefined, but the schema does not allow that", parameter.name);
    }
    // Operators that the rule calls give types, and leave no node in a trace.
    const ScopedValue unobserved(dispatch_state(), {.grad_enabled = false});
    const std::vector<ResultType> results = definition_.shape(
        map_tensors(arguments, [](const Tensor& tensor) { return make_fake(type_of(tensor)); }));
    if (const auto count = schema_.result_count(); count && results.size() != *count) {
      fail<ValueError>("its shape rule gave {} results, but its schema has {}", results.size(),
                       *count);
    }
    TensorTypes types;
    for (const auto& [dtype, sizes] : results) {
      check_sizes(sizes);
      types.push_back(contiguous_type(dtype, sizes));
    }
    return types;
  }

  void run(const Results& results, Arguments arguments) const {
    const ScopedValue unobserved(dispatch_state(), {.grad_enabled = false});
    const ArgumentList operands = map_tensors(
        arguments, [](const Tensor& tensor) { return contiguous(shallow_alias(tensor)); });
    const uint64_t writes = writes_to(operands);
    const Tensors computed = definition_.kernel(operands);
    if (writes_to(operands) != writes)
      fail<ValueError>("its kernel changed an argument; change a clone() and return that");
    if (computed.size() != results.size()) {
      fail<ValueError>("its kernel returned {} results, but its shape rule gave {}",
                       computed.size(), results.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      check_result(computed[i], results[i], i);
      copy_(results[i], computed[i]);
      results[i].impl().storage->version = 0;
    }
  }

  void vjp(Tape& tape, Arguments arguments) const {
    const Results& results = tape.results();
    ArgumentList saved(arguments.begin(), arguments.end());
    saved.emplace_back(definition_.saves_results ? Tensors(results.begin(), results.end())
                                                 : Tensors());
    std::vector<ResultType> types;
    for (const Tensor& result : results) types.push_back({result.dtype(), result.sizes()});
    tape.gradients(
        tensor_arguments(schema(), arguments),
        [this, types](const Results& grads, std::span<const bool> needed, Arguments values) {
          GradientContext context{.results = values.back().tensors(),
                                  .needs_input_grad = {needed.begin(), needed.end()}};
          for (size_t i = 0; i < grads.size(); ++i)
            context.grads.push_back(grads[i].defined() ? grads[i]
                                                       : zeros(types[i].sizes, types[i].dtype));
          return gradients(context, values.first(values.size() - 1));
        },
        std::move(saved));
  }

 private:
  static uint64_t writes_to(Arguments arguments) {
    uint64_t writes = 0;
    for_each_tensor(arguments, [&](const Tensor& x) { writes += x.impl().storage->version; });
    return writes;
  }

  static void check_result(const Tensor& computed, const Tensor& expected, size_t position) {
    if (!computed.defined())
      fail<ValueError>("its kernel returned an undefined tensor as result {}", position);
    if (computed.dtype() == expected.dtype() && computed.sizes() == expected.sizes()) return;
    std::string message = fmt::format(
        "its kernel returned {}{} as result {}, but its shape rule gave {}{}", computed.dtype(),
        computed.sizes(), position, expected.dtype(), expected.sizes());
    if (computed.dtype() != expected.dtype()) throw DTypeError(std::move(message));
    throw ShapeError(std::move(message));
  }

  Results gradients(const GradientContext& context, Arguments arguments) const {
    if (!definition_.gradient) {
      fail<AutogradError>("the operator {} has no gradient. Give it one, or detach its arguments.",
                          schema().qualified_name());
    }
    const Tensors gradients = definition_.gradient(context, arguments);
    if (gradients.size() != context.needs_input_grad.size()) {
      fail<AutogradError>("the gradient of {} returned {} tensors for {} tensor arguments",
                          schema().qualified_name(), gradients.size(),
                          context.needs_input_grad.size());
    }
    return {gradients.begin(), gradients.end()};
  }

  CustomDefinition definition_;
  Schema schema_;
};

}  // namespace

const Operator& define_custom(CustomDefinition definition) {
  const auto rules = std::make_shared<const CustomRules>(std::move(definition));
  Operator op{.schema = rules->schema(), .form = Form::Host};
  op.infer = [rules](Arguments arguments) { return rules->infer(arguments); };
  op.run = [rules](const Results& out, Arguments arguments) { rules->run(out, arguments); };
  op.vjp = [rules](Tape& tape, Arguments arguments) { rules->vjp(tape, arguments); };
  return Registry::add_custom(std::move(op));
}

Tensors call_custom(const Operator& op, Arguments arguments) {
  const Results results = dispatch(op, arguments);
  return {results.begin(), results.end()};
}

}  // namespace taper::detail

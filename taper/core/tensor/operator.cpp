#include "taper/core/tensor/operator.h"

#include <algorithm>
#include <deque>

#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"
#include "taper/core/tensor/definition.h"

namespace taper::detail {

bool Operator::writes_arguments() const {
  return std::any_of(schema.parameters.begin(), schema.parameters.end(),
                     [](const Schema::Parameter& parameter) { return parameter.is_written; });
}

bool Operator::is_internal() const { return schema.name_space == "prims"; }

Operator& new_operator(Schema schema) {
  static Mutex mutex;
  static std::deque<Operator> operators;
  const std::scoped_lock lock(mutex);
  return operators.emplace_back(std::move(schema));
}

Operator& new_operator(std::string_view schema, size_t arity, const OperatorTraits& traits) {
  Operator& op = new_operator(Schema::parse(schema));
  if (op.schema.parameters.size() != arity) {
    fail<InternalError>("the schema '{}' does not have its function's {} parameters", schema,
                        arity);
  }
  for (const std::string_view name : {traits.result_sizes, traits.selector}) {
    if (!name.empty() &&
        std::ranges::count(op.schema.parameters, name, &Schema::Parameter::name) == 0)
      fail<InternalError>("the schema '{}' has no parameter {}", schema, name);
  }
  op.traits = traits;
  return op;
}

}  // namespace taper::detail

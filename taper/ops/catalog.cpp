#include "taper/ops/catalog.h"

namespace taper::detail {

Results Catalog::results_of(const Tensor& result) { return {result}; }
Results Catalog::results_of(const Tensors& results) { return {results.begin(), results.end()}; }

void Catalog::add_erased(std::string_view schema, size_t arity, Invoker invoker, Erased body,
                         const OperatorTraits& traits, InPlace in_place) {
  Operator& op = new_operator(schema, arity, traits);
  op.body = [invoker, body](Arguments arguments) { return invoker(body, arguments); };
  registry_.insert(op);
  if (in_place == InPlace::Too) registry_.insert(make_in_place_form(op));
}

}  // namespace taper::detail

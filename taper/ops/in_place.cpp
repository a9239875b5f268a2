#include "taper/ops/in_place.h"

#include <algorithm>
#include <array>
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/overlap.h"
#include "taper/ops/view/mutation.h"

namespace taper::detail {
namespace {

Results run_in_place(const Operator& functional, Arguments arguments) {
  const Tensor& self = arguments[0].tensor();
  check_no_broadcast(self);
  for_each_tensor(arguments.subspan(1),
                  [&](const Tensor& other) { check_no_partial_overlap(self, other); });
  const Tensor result = [&] {
    const ScopedValue<const Storage*> overwritten(dispatch_state().overwritten,
                                                  self.impl().storage.get());
    return dispatch(functional, arguments).front();
  }();
  if (result.is_same(self)) return {self};
  if (!expect_equal(result.sizes(), self.sizes())) {
    fail<ShapeError>("a result with sizes {} cannot be written in place to sizes {}",
                     result.sizes(), self.sizes());
  }
  if (!can_cast(result.dtype(), self.dtype())) {
    fail<DTypeError>("a {} result cannot be written in place to a {} tensor", result.dtype(),
                     self.dtype());
  }
  overwrite(self, result, OldContents::Used);
  return {self};
}

}  // namespace

const Operator& make_in_place_form(const Operator& functional) {
  Schema schema = functional.schema;
  schema.overload = in_place_overload(functional.schema.name, functional.schema.overload);
  schema.name += '_';
  schema.parameters.front().name = "self";
  schema.parameters.front().is_written = true;
  schema.returns = {{.alias = "a!"}};
  Operator& op = new_operator(std::move(schema));
  op.traits = functional.traits.of_derived_form();
  op.in_place_form_of = &functional;
  op.body = [&functional](Arguments arguments) { return run_in_place(functional, arguments); };
  return op;
}

std::string_view in_place_overload(std::string_view name, std::string_view overload) {
  struct Exception {
    std::string_view name;
    std::string_view in_place_overload;
  };
  static constexpr auto exceptions =
      std::to_array<Exception>({{"floor_divide", "Tensor"},
                                {"ldexp.Tensor", ""},
                                {"transpose.int", ""},
                                {"pow.Tensor_Tensor", "Tensor"},
                                {"float_power.Tensor_Tensor", "Tensor"}});
  const std::string whole = fmt::format("{}{}{}", name, overload.empty() ? "" : ".", overload);
  const auto* found = std::ranges::find(exceptions, whole, &Exception::name);
  return found != exceptions.end() ? found->in_place_overload : overload;
}

bool is_out_form(const Schema& schema) {
  const auto& parameters = schema.parameters;
  return !parameters.empty() && parameters.back().is_written && parameters.back().is_keyword_only;
}

}  // namespace taper::detail

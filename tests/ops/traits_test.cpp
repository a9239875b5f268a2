// Holds operators to the traits that they declare, in the calls that the table's rows make.

#include <set>

#include "taper/compiler/aot/emit.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/registry.h"
#include "tests/ops/recorder.h"
#include "tests/ops/table.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using detail::Linearity;

bool has_number_as_operand(const Recorder::Call& call) {
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (call.op->schema.parameters[i].type.is(Schema::Kind::Tensor) &&
        call.arguments[i].get_if<Scalar>() != nullptr)
      return true;
  }
  return false;
}

/// The first call of each operator that `is_wanted`.
std::vector<Recorder::Call> first_calls(bool (*is_wanted)(const Recorder::Call&)) {
  std::set<const detail::Operator*> seen;
  std::vector<Recorder::Call> found;
  for (const Family& family : families()) {
    for (const Row& row : family.rows()) {
      if (row.has(ReadsValues)) continue;
      Tensors inputs;
      for (const Tensor& x : row.make_inputs())
        inputs.push_back(detail::make_fake(detail::type_of(x)));
      for (const Recorder::Call& call : Recorder::calls_of([&] { row.function(inputs); })) {
        if (is_wanted(call) && seen.insert(call.op).second) found.push_back(call);
      }
    }
  }
  return found;
}

/// The result for other values, which are `of_u * u + of_v * v` in the floating tensor at `varied`,
/// or in all of them. The tensors of integers are zeros, and so valid positions.
Tensor result_for(const Recorder::Call& call, std::optional<int> varied, double of_u, double of_v) {
  int position = 0;
  const auto arguments = detail::map_tensors(call.arguments, [&](const Tensor& x) {
    const SymInt span = x.storage_offset() + detail::span(detail::type_of(x));
    Tensor values = zeros({span}, x.dtype());
    if (is_floating(x.dtype())) {
      const Tensor u = arange(span, x.dtype()) + ++position;
      values = !varied || *varied == position ? (of_u * u) + (of_v * cos(u)) : u;
    }
    return as_strided(values, x.sizes(), x.strides(), x.storage_offset());
  });
  return dispatch(*call.op, arguments).front();
}

TEST(Traits, linear_operators_are_linear) {
  const detail::ScopedValue engine(detail::current_engine(), detail::Engine::Interpreter);
  const auto calls = first_calls([](const Recorder::Call& call) {
    bool has_floats = false;
    detail::for_each_tensor(call.arguments,
                            [&](const Tensor& x) { has_floats |= x.dtype() == DType::Float64; });
    return call.op->traits.linearity != Linearity::Unknown && has_floats &&
           !has_number_as_operand(call);
  });
  EXPECT_GT(calls.size(), 20U);
  for (const Recorder::Call& call : calls) {
    SCOPED_TRACE(call.op->schema.qualified_name());
    using Choices = std::vector<std::optional<int>>;
    for (const auto varied :
         call.op->traits.linearity == Linearity::Linear ? Choices(1) : Choices{1, 2}) {
      expect_close(result_for(call, varied, 2, -3),
                   (2 * result_for(call, varied, 1, 0)) - (3 * result_for(call, varied, 0, 1)));
    }
  }
}

TEST(Traits, a_role_needs_its_parameter) {
  expect_error<InternalError>(
      [] { detail::new_operator("prims::f(Tensor self) -> Tensor", 1, {.selector = "mask"}); },
      "has no parameter mask");
}

}  // namespace
}  // namespace taper::test

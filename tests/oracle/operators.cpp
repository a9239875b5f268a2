// Describes Taper's operators to test_operators.py: the signature of each name, and what comes of
// the calls that the operator table makes. It prints one JSON value for each line.

#include <fmt/format.h>

#include <set>

#include "taper/compiler/aot/emit.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/join.h"
#include "taper/core/tensor/number_list.h"
#include "taper/ops/autocast.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/registry.h"
#include "tests/ops/recorder.h"
#include "tests/ops/table.h"

namespace taper::test {
namespace {

using detail::Argument;
using detail::Registry;

template <class Items, class Write>
std::string json_list(const Items& items, const Write& write) {
  std::vector<std::string> texts;
  for (const auto& item : items) texts.push_back(write(item));
  return fmt::format("[{}]", detail::join(texts));
}

std::string json_of(const Scalar& number) {
  if (number.dtype() == DType::Bool) return fmt::format("{}", number.to_bool().value());
  if (!is_floating(number.dtype())) return fmt::format("{}", number.to_int().value());
  return fmt::format(R"({{"float": "{}"}})", number.to_float().value());
}

std::string json_of(const Tensor& x) {
  if (!x.defined()) return "null";
  if (is_complex(x.dtype())) {
    return fmt::format(R"({{"re": {}, "im": {}}})", json_of(taper::real(x)), json_of(imag(x)));
  }
  return fmt::format(
      R"({{"dtype": "{}", "sizes": {}, "values": {}}})", x.dtype(), x.sizes(),
      json_list(x.to_vector<double>(), [](double value) { return json_of(Scalar(value)); }));
}

std::string json_of(const Argument& argument, DType item_dtype) {
  if (const auto* x = argument.get_if<Tensor>()) return json_of(*x);
  if (const auto* number = argument.get_if<Scalar>()) return json_of(*number);
  if (const auto* text = argument.get_if<std::string>()) return fmt::format("{:?}", *text);
  if (const auto* dtype = argument.get_if<DType>())
    return fmt::format(R"({{"dtype": "{}"}})", *dtype);
  if (const auto* tensors = argument.get_if<Tensors>())
    return json_list(*tensors, [](const Tensor& x) { return json_of(x); });
  const auto numbers = detail::unbox_numbers(argument, item_dtype);
  return numbers ? json_list(*numbers, [](const Scalar& item) { return json_of(item); }) : "null";
}

/// Each result's dtype and whether it requires a gradient, or null if the call is refused. Of the
/// floating tensors, only the one at `tracked` requires a gradient.
std::string outcome_of(const Recorder::Call& call, DType floats, int tracked = -1) {
  const auto arguments = detail::map_tensors(call.arguments, [&](const Tensor& x) {
    if (!is_floating(x.dtype())) return x.clone();
    return x.detach().to(floats).clone().requires_grad_(tracked-- == 0).clone();
  });
  try {
    return json_list(dispatch(*call.op, arguments), [](const Tensor& y) {
      return y.defined() ? fmt::format(R"(["{}", {}])", y.dtype(), y.requires_grad()) : "null";
    });
  } catch (const Error&) {
    return "null";
  }
}

void print_call(const Recorder::Call& call) {
  const Schema& schema = call.op->schema;
  std::vector<std::string> arguments;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    arguments.push_back(fmt::format("{:?}: {}", schema.parameters[i].name,
                                    json_of(call.arguments[i], detail::item_dtype(schema, i))));
  }
  const auto under_autocast = [&](DType floats) {
    const Autocast autocast(DType::BFloat16);
    return outcome_of(call, floats);
  };
  std::vector<std::string> tracked;
  detail::for_each_tensor(call.arguments, [&](const Tensor& x) {
    if (is_floating(x.dtype()))
      tracked.push_back(outcome_of(call, DType::Float32, static_cast<int>(tracked.size())));
  });
  fmt::println(R"({{"call": {:?}, "arguments": {{{}}}, "plain": {}, "tracked": [{}], )"
               R"("autocast": {}, "autocast_narrow": {}}})",
               schema.qualified_name(), detail::join(arguments), outcome_of(call, DType::Float32),
               detail::join(tracked), under_autocast(DType::Float32),
               under_autocast(DType::BFloat16));
}

void print_names() {
  const Registry& registry = Registry::instance();
  for (const auto& [name, op] : registry.operators()) {
    if (op->schema.name_space != "aten") continue;
    fmt::println(R"({{"name": {:?}, "means": {:?}, "signature": {:?}}})", name,
                 op->schema.qualified_name(), to_string(registry.signature(name)));
  }
}

/// Of each row its first call, and those of operators that no earlier row has called.
void print_calls() {
  const detail::ScopedValue engine(detail::current_engine(), detail::Engine::Interpreter);
  std::set<const detail::Operator*> seen;
  for (const Family& family : families()) {
    for (const Row& row : family.rows()) {
      const Tensors inputs = row.make_inputs();
      const auto calls = Recorder::calls_of([&] { row.function(inputs); });
      for (const Recorder::Call& call : calls) {
        const bool is_new = seen.insert(call.op).second;
        if (call.op->schema.name_space == "aten" && (is_new || &call == &calls.front()))
          print_call(call);
      }
    }
  }
}

}  // namespace
}  // namespace taper::test

int main() {
  taper::test::print_names();
  taper::test::print_calls();
}

#include "tests/fuzz/targets/exercise.h"

#include <cstdlib>
#include <exception>
#include <stdexcept>

#include "taper/compiler/aot/emit.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/taper.h"
#include "tests/fuzz/targets/targets.h"

namespace taper::test {
namespace {

using detail::Engine;

[[maybe_unused]] const int has_guard_pages = setenv("TAPER_GUARD_PAGES", "1", /*replace=*/1);

/// A model may rightly take any time and memory. While this lives, one that takes much is stopped.
class WorkLimit final : public detail::Interceptor {
 public:
  struct Reached {};

  bool keeps(const detail::Operator& op, detail::Arguments arguments) const override {
    return device_keeps(op, arguments);
  }

  detail::Results intercept(const detail::Operator& op, detail::Arguments arguments) override {
    spend(cost_of_a_call);
    for_each_tensor(arguments, touch);
    // No tensor's sizes show how much this fills.
    if (op.schema.name == "grow_storage_") spend_on({arguments[1].scalar().to_int()});
    if (op.form != detail::Form::View) {
      for_each_tensor(arguments, [&](const Tensor& x) { spend_on(x.sizes()); });
      for (const detail::TensorType& type : op.infer(arguments)) spend_on(type.sizes);
    }
    return redispatch(slot, op, arguments);
  }

 private:
  static constexpr detail::Slot slot = detail::Slot::Functionalize;
  static constexpr double cost_of_a_call = 20;

  void spend_on(const Shape& sizes) {
    double steps = 1;
    for (const SymInt& size : sizes) steps *= std::max(static_cast<double>(size.value()), 1.0);
    spend(steps);
  }

  void spend(double steps) {
    left_ -= steps;
    if (left_ < 0) throw Reached();
  }

  double left_ = 100'000;
  detail::ModeScope scope_{slot, *this};
};

void run_both_ways(const LoadedModel& model) {
  manual_seed(0);
  Tensors sources = model.parameters;
  sources.insert(sources.end(), model.inputs.begin(), model.inputs.end());
  Tensors totals;
  for (const Tensor& output : model.function(model.inputs)) {
    if (!output.defined()) continue;
    touch(output);
    if (const Tensor total = output.sum(); total.requires_grad()) totals.push_back(total);
  }
  std::erase_if(sources, [](const Tensor& x) { return !x.requires_grad(); });
  if (totals.empty() || sources.empty()) return;
  for (const Tensor& gradient : grad(totals, sources, {.allow_unused = true})) {
    if (gradient.defined()) touch(gradient);
  }
}

/// Code generation takes a hundred times as long as the rest, so few inputs get it.
void run_again(size_t hash, const std::function<LoadedModel()>& load) {
  const bool is_compiled = hash % 4 == 0;
  const bool is_machine_code = hash / 4 % 32 == 0;
  if (!is_compiled && !is_machine_code) return;
  const detail::ScopedValue engine(detail::current_engine(),
                                   is_machine_code ? Engine::MachineCode : Engine::Interpreter);
  LoadedModel model = load();
  if (is_compiled) model.function = compile(model.function, {.dynamic = Dynamic::Always});
  is_refused([&] { run_both_ways(model); });
}

}  // namespace

void exercise(std::string_view input, const std::function<LoadedModel()>& load) {
  const detail::ScopedValue engine(detail::current_engine(), Engine::Interpreter);
  const LoadedModel model = load();
  std::exception_ptr refusal;
  try {
    const WorkLimit limit;
    run_both_ways(model);
  } catch (const WorkLimit::Reached&) {
    return;
  } catch (const Error&) {
    // What eager mode refuses is what a compiled program must not run.
    refusal = std::current_exception();
  }
  run_again(std::hash<std::string_view>()(input), load);
  if (refusal) std::rethrow_exception(refusal);
}

void touch(const Tensor& tensor) {
  const detail::TensorImpl& impl = tensor.impl();
  if (std::ranges::any_of(tensor.sizes(), [](const SymInt& size) { return size.value() == 0; }))
    return;
  const auto is_negative = [](const SymInt& number) { return number.value() < 0; };
  const int64_t bytes = (span(impl.type) * itemsize(tensor.dtype())).value();
  if (std::ranges::any_of(tensor.sizes(), is_negative) ||
      std::ranges::any_of(tensor.strides(), is_negative) || is_negative(impl.type.offset) ||
      bytes > (impl.storage->bytes - (impl.type.offset * itemsize(tensor.dtype()))).value()) {
    throw std::logic_error(to_string(impl.type) + " lies outside its storage");
  }
  const volatile std::byte* first = address_of(impl);
  [[maybe_unused]] const std::byte ends = first[0] | first[bytes - 1];
}

}  // namespace taper::test

#include "taper/trace/trace.h"

#include "taper/autograd/engine.h"
#include "taper/base/fail.h"
#include "taper/ops/copy.h"
#include "taper/tensor/grad_mode.h"
#include "taper/trace/assume.h"

namespace taper::detail {

Trace::Trace(WholeStorages whole_storages)
    : functionalizer(id()), inputs(functionalizer, std::move(whole_storages), argument_symbols) {}

Trace::Session::Session(Trace& trace)
    : capture_(Capture::current(), &trace),
      draws_(DrawSource::current(), &trace),
      shapes_(ShapeEnv::current(), &trace.shapes),
      aliases_(PossibleAliases::current(), &trace.possible_aliases),
      keeper_(current_saved_value_keeper(), nullptr),
      dispatch_(dispatch_state(), {.grad_enabled = is_grad_enabled()}),
      functionalize_(Slot::Functionalize, trace.functionalizer),
      record_(Slot::Trace, trace) {}

Scalar Trace::run_time_scalar(const Scalar& value, const ScalarFreedom& freedom) {
  scalar_arguments.push_back(symbols.size());
  return argument_symbols.scalar(value, freedom);
}

Tensor Trace::with_type(const std::function<Tensor()>& value, const TensorType& type) {
  const ScopedValue values_only(dispatch_state().first_slot, Slot::Trace);
  const Tensor present = value();
  return identical(type_of(present), type) ? present : convert(present, type.dtype, type.strides);
}

Tensor Trace::output_value(const Tensor& proxy, const TensorType& type) {
  return with_type([&] { return functionalizer.unwrap(proxy); }, type);
}

Tensor Trace::storage_value(const Tensor& proxy) {
  const FunctionalStorage& storage = *functionalizer.storage_of(proxy);
  return with_type([&] { return storage.value; }, storage.layout);
}

std::vector<Graph::Write> Trace::writes() const {
  std::vector<Graph::Write> writes;
  for (size_t i = 0; i < inputs.buffers.size(); ++i) {
    if (inputs.buffers[i].is_written()) writes.push_back({i, inputs.buffers[i].contents->value});
  }
  return writes;
}

Tensors Trace::checks() const {
  Tensors results;
  for (size_t i = 0; i < recording.size(); ++i) {
    if (recording[i].op->is_check) results.push_back(recording[i].results.front());
  }
  return results;
}

void Trace::assume(const void* key, Assumption assumption) {
  if (assumed_.insert(key).second) assumptions.push_back(std::move(assumption));
}

const Tensor& Trace::proxy_for(const Tensor& real) {
  return inputs.proxy({.kind = Source::Kind::Captured, .captured = real}, real);
}

Draw Trace::next() {
  if (!seed_symbol) {
    seed_symbol = symbols.size();
    symbols.emplace_back(make_int_symbol("seed"));
    symbols.emplace_back(make_int_symbol("draws"));
  }
  return {symbols[*seed_symbol].to_int(), symbols[*seed_symbol + 1].to_int() + draw_count++};
}

bool Trace::keeps(const Operator& op, Arguments arguments) const {
  return device_keeps(op, arguments);
}

Results Trace::intercept(const Operator& op, Arguments arguments) {
  return recording.add(op, arguments, backward_depth());
}

std::shared_ptr<Trace> trace_until_settled(const std::function<void(Trace&)>& run) {
  // One attempt finds the conflicts and one more those that whole storages add. Only storages made
  // anew by each run could go on.
  constexpr int most_attempts = 8;
  WholeStorages whole;
  bool aliases_matter = false;
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    auto trace = std::make_shared<Trace>(whole);
    const Trace::Session session(*trace);
    const ScopedValue aliases(PossibleAliases::current(),
                              aliases_matter ? nullptr : &trace->possible_aliases);
    try {
      trace->shapes.run_and_validate([&] { run(*trace); });
    } catch (const Error&) {
      // The error may come from what the attempt has misjudged.
      if (!trace->inputs.storages_for_retry()) throw;
    }
    for (const Input& input : trace->inputs.tensors) trace->possible_aliases.expose(input.proxy);
    if (trace->possible_aliases.can_be_told_apart()) {
      aliases_matter = true;
    } else if (std::optional<WholeStorages> retry = trace->inputs.storages_for_retry()) {
      whole = std::move(*retry);
    } else {
      return trace;
    }
  }
  fail<TraceError>(
      "a compiled function wraps memory with from_blob and then aliases it in ways that need its "
      "whole storage. Call from_blob outside the function.");
}

bool is_tracing() { return Trace::current() != nullptr; }

void assume(const void* key, std::string description, std::function<bool()> holds) {
  ensure(is_tracing(), "assumptions are made while tracing");
  Trace::current()->assume(key, {std::move(description), std::move(holds)});
}

void refuse_while_tracing(std::string_view action) {
  if (is_tracing()) {
    fail<TraceError>(
        "{} is not possible inside a compiled function, since later calls would not repeat it. Do "
        "it before or after the call.",
        action);
  }
}

}  // namespace taper::detail

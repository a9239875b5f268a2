#include "taper/compiler/trace/trace.h"

#include "taper/autograd/engine.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/emulated_values.h"
#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/indexing/data_dependent.h"
#include "taper/ops/view/copy.h"

namespace taper::detail {

Trace::Trace(WholeStorages whole_storages, const ShapeEnv& outer)
    : shapes(outer),
      functionalizer(id()),
      inputs(functionalizer, std::move(whole_storages), argument_symbols) {
  shapes.set_check_recorder(
      [this](const SymBool& condition, Fault fault, const GuardOrigin& origin) {
        Node node = make_check(condition, fault, origin.operator_name);
        node.location = origin.location;
        append(std::move(node));
      });
}

Trace::Session::Session(Trace& trace)
    : context_(trace_context, {.capture = &trace,
                               .shapes = &trace.shapes,
                               .draws = &trace,
                               .possible_aliases = &trace.possible_aliases,
                               .watching = trace_context.watching}),
      dispatch_(dispatch_state(),
                {.grad_enabled = is_grad_enabled(),
                 .autocast = dispatch_state().autocast,
                 .default_device = has_memory(default_device()) ? default_device() : Device::Cpu}),
      functionalize_(Slot::Functionalize, trace.functionalizer),
      record_(Slot::Trace, trace) {}

Scalar Trace::run_time_scalar(const Scalar& value, const ScalarDynamism& spec) {
  scalar_arguments.push_back(symbols.size());
  return argument_symbols.scalar(value, spec);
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
  functionalizer.check_visible(proxy);
  const FunctionalStorage& storage = *functionalizer.storage_of(proxy);
  return with_type([&] { return storage.value; }, storage.layout);
}

const Node& Trace::append(Node node) {
  if (!nested_histories.empty() && !functionalizer.is_in_gradient_region()) {
    for (const Scalar& symbol : symbols_read_by(node)) {
      const std::optional<size_t> position = recording.definer(symbol);
      if (!position || !recording.is_nested(*position)) continue;
      fail<TraceError>(
          "the number {} escaped from a branch of cond or from while_loop, and has no value "
          "outside it. Return it from there in a tensor.",
          symbol);
    }
  }
  node.backward_depth = backward_depth();
  node.origin = origin_of_next_node();
  if (location != nullptr) node.location = *location;
  if (records_locations && node.location.return_addresses().empty())
    node.location = SourceLocation::capture();
  if (extension != nullptr) extension->annotate(node);
  return recording.append(std::move(node));
}

// A gradient belongs to the module whose history it is computed for.
std::shared_ptr<const fx::Origin> Trace::origin_of_next_node() {
  auto present = origin;
  if (present == nullptr && backward_depth() > 0)
    present = std::prev(origins_by_sequence_.upper_bound(running_sequence()))->second;
  if (present != origins_by_sequence_.rbegin()->second)
    origins_by_sequence_.emplace(present_sequence(), present);
  return present;
}

std::vector<Graph::Write> Trace::writes() const {
  std::vector<Graph::Write> writes;
  for (size_t i = 0; i < inputs.buffers.size(); ++i) {
    if (inputs.buffers[i].is_written()) writes.push_back({i, inputs.buffers[i].contents->value});
  }
  return writes;
}

void Trace::assume(const void* key, Assumption assumption) {
  if (assumed_.insert(key).second) assumptions.push_back(std::move(assumption));
}

void Trace::follow(const CapturedVariables& variables) {
  std::erase_if(assumptions, [](const Assumption& one) { return one.has_ended(); });
  for (const CapturedVariable& variable : variables.list()) {
    if (inputs.follow(variable)) continue;
    // The function can only have asked whether it is defined.
    const std::shared_ptr<const Watch> watch = variable.watch;
    if (variable.value == nullptr) {
      assumptions.push_back(
          {"a captured tensor is undefined", [watch] { return watch->address == nullptr; }, watch});
    } else {
      assumptions.push_back({"an unused captured tensor is defined",
                             [watch] { return watch->address != nullptr || !watch->is_alive; }});
    }
  }
}

const Tensor& Trace::proxy_for(const Tensor& real) {
  return inputs.proxy({.kind = Source::Kind::Captured, .captured = real}, real);
}

Draw Trace::next(int64_t count) {
  if (extension != nullptr) return extension->next_draw(count);
  if (!seed_symbol) {
    seed_symbol = symbols.size();
    symbols.emplace_back(make_int_symbol("seed"));
    symbols.emplace_back(make_int_symbol("draws"));
  }
  const int64_t earlier = std::exchange(draw_count, draw_count + count);
  return {symbols[*seed_symbol].to_int(), symbols[*seed_symbol + 1].to_int() + earlier};
}

bool Trace::keeps(const Operator& op, Arguments arguments) const {
  return device_keeps(op, arguments);
}

Results Trace::intercept(const Operator& op, Arguments arguments) {
  if (Tensor known = undone_pairing(recording, op, arguments); known.defined()) return {known};
  const bool is_item = &op == &item_operator();
  const Node* node = recording.find(op, arguments, backward_depth());
  if (node == nullptr) node = &append(is_item ? make_item(arguments) : make_node(op, arguments));
  if (is_item) answer_item(node->symbols.front());
  return node->results;
}

Node Trace::make_item(Arguments arguments) {
  Range range;
  range.lower = unbox<std::optional<int64_t>>(arguments[1]).value_or(range.lower);
  range.upper = unbox<std::optional<int64_t>>(arguments[2]).value_or(range.upper);
  Node node = make_node(item_operator(), arguments);
  node.symbols = {ShapeEnv::current()->make_data_symbol(arguments[0].tensor().dtype(), range)};
  return node;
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
      if (!trace->inputs.storages_for_retry()) {
        trace->inputs.check_outside_history();
        throw;
      }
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

void assume(const Watchable& object, std::string_view description, std::function<bool()> holds) {
  if (!is_tracing()) return;
  const std::shared_ptr<const Watch> watch = object.watch();
  Trace::current()->assume(watch.get(), {std::string(description), std::move(holds), watch});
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

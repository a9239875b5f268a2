#include "taper/compiler/fx/interpreter.h"

#include <algorithm>

#include "taper/compiler/fx/calls.h"
#include "taper/compiler/fx/inference.h"
#include "taper/compiler/fx/symbol_values.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/indirect.h"
#include "taper/compiler/trace/control_flow.h"
#include "taper/compiler/trace/trace.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/generator.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/overlap.h"
#include "taper/ops/indexing/data_dependent.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/view/copy.h"

namespace taper::fx {

using detail::as_arguments;
using detail::as_tensors;
using detail::fail;
using detail::FxAccess;
using detail::key_of;
using detail::SymbolValues;

namespace {

Scalar as_number(const Argument& argument) {
  return argument.kind() == Argument::Kind::Tensor ? item(argument.tensor()) : argument.number();
}

Arguments run_operator(const detail::Operator& op, const Arguments& arguments) {
  detail::ArgumentList operands = detail::to_dispatch(op.schema, arguments);
  if (&op == &detail::item_operator()) {
    if (arguments[0].kind() == Argument::Kind::Number) return {arguments[0]};
    using Bound = std::optional<int64_t>;
    return {detail::read_item(operands[0].tensor(), detail::unbox<Bound>(operands[1]),
                              detail::unbox<Bound>(operands[2]))};
  }
  if (&op == &detail::draw_operator()) {
    const auto count = detail::unbox<int64_t>(operands[0]);
    if (count < 0 || count > std::numeric_limits<int32_t>::max())
      fail<ValueError>("cannot take {} draws", count);
    const detail::Draw draw = detail::next_draw(count);
    return {draw.seed, draw.counter};
  }
  // The tensors need not have the strides of their types.
  if (op.view_or_copy != nullptr) return {op.view_or_copy(operands)};
  if (op.form == detail::Form::Host)
    operands = map_tensors(operands, [](const Tensor& operand) { return contiguous(operand); });
  std::optional<detail::UncheckedCall> unchecked;
  if (op.schema.name_space == "prims") unchecked.emplace();
  return as_arguments(dispatch(op, operands));
}

void run_check(const detail::Node& node, const Arguments& arguments) {
  const auto fault = static_cast<detail::Fault>(arguments[1].number().to_int().value());
  if (expect(arguments[0].number().to_bool(), fault)) return;
  const std::string& subject = arguments[2].text();
  const Scalar& condition = node.arguments[0].scalar();
  std::string message =
      condition.is_constant()
          ? subject
          : fmt::format("{} failed: it needs {}", subject.empty() ? "a check" : subject, condition);
  if (fault == detail::Fault::Shape) throw ShapeError(std::move(message));
  if (fault == detail::Fault::Index) throw IndexError(std::move(message));
  if (fault == detail::Fault::Autograd) throw AutogradError(std::move(message));
  throw ValueError(std::move(message));
}

/// `cond` and `while_loop` take a draw for their regions. A traced graph has a node for that.
class NoDraws final : detail::DrawSource {
  detail::Draw next(int64_t /*count*/) override { return {}; }

  detail::ScopedValue<DrawSource*> installed_{DrawSource::current(), this};
};

/// Until the end of the scope, what a trace records comes from where `node` does.
class InheritedOrigin {
 public:
  explicit InheritedOrigin(const detail::Node& node) {
    detail::Trace* trace = detail::Trace::current();
    if (trace == nullptr) return;
    if (node.origin != nullptr) origin_.emplace(trace->origin, node.origin);
    if (!node.location.return_addresses().empty())
      location_.emplace(trace->location, &node.location);
  }

 private:
  std::optional<detail::ScopedValue<std::shared_ptr<const Origin>>> origin_;
  std::optional<detail::ScopedValue<const detail::SourceLocation*>> location_;
};

template <class Action>
void blaming_input(const detail::Label& input, Action action) {
  try {
    action();
  } catch (Error& error) {
    error.set_operator('%' + input.name);
    throw;
  }
}

bool may_draw(const detail::Node& node) {
  return node.effects.has_effect || node.op == &detail::draw_operator() ||
         std::ranges::any_of(node.regions, [](const auto& region) {
           return std::ranges::any_of(region->nodes, may_draw);
         });
}

}  // namespace

/// One run of one graph, region or submodule.
class Interpreter::Run {
 public:
  enum class Role : uint8_t { Main, Submodule, Region };

  Run(Interpreter& owner, const Graph& graph, Role role)
      : owner_(owner),
        state_(FxAccess::state(graph)),
        snapshot_(state_->valid_snapshot()),
        ir_(snapshot_->ir),
        role_(role),
        symbols_(role == Role::Region ? owner.symbols_->only(ir_.symbols) : SymbolValues()),
        current_(owner.symbols_, &symbols_) {}

  Arguments operator()(const Arguments& inputs) {
    bind_inputs(inputs);
    const Tensors targets = set_aside_written();
    for (size_t i = 0; i < ir_.nodes.size(); ++i) {
      step(ir_.nodes[i], FxAccess::node(state_, snapshot_->ids[i]));
      for (const detail::ValueKey expired : snapshot_->last_uses[i]) values_.erase(expired);
    }
    write_back(targets);
    Arguments outputs;
    for (const Tensor& output : ir_.outputs) outputs.push_back(values_.at(key_of(output)));
    return outputs;
  }

 private:
  void bind_inputs(const Arguments& inputs) {
    const auto expected = std::ranges::count(ir_.labels, nullptr, &detail::Label::attribute);
    if (std::ssize(inputs) != expected)
      fail<ValueError>("the graph takes {} inputs, but got {}", expected, inputs.size());
    auto next = inputs.begin();
    for (size_t i = 0; i < ir_.inputs.size(); ++i) {
      const detail::Label& label = ir_.labels[i];
      Argument actual = label.attribute == nullptr ? *next++ : content_of(i);
      if (label.symbol) {
        blaming_input(label, [&] { symbols_.bind(*label.symbol, as_number(actual)); });
        actual = symbols_.evaluate(*label.symbol);
      }
      values_.emplace(key_of(ir_.inputs[i]), std::move(actual));
    }
    std::vector<Type> types;
    for (size_t i = 0; i < ir_.inputs.size(); ++i) {
      types.push_back(labelled_type(ir_.inputs, ir_.labels, i));
      blaming_input(ir_.labels[i], [&] { symbols_.learn(types[i], input(i)); });
    }
    for (size_t i = 0; i < ir_.inputs.size() && role_ != Role::Region; ++i) {
      if (symbols_.fits(types[i], input(i))) continue;
      fail<ShapeError>("%{} must be {}, but is {}", ir_.labels[i].name, to_string(types[i]),
                       to_string(input(i)));
    }
  }

  Argument& input(size_t position) { return values_.at(key_of(ir_.inputs[position])); }

  Argument content_of(size_t position) const {
    Argument content =
        role_ == Role::Main
            ? owner_.read_attribute(FxAccess::value(state_, state_->id_of(ir_.inputs[position])))
            : *ir_.labels[position].attribute;
    if (content.kind() == Argument::Kind::None) {
      fail<ValueError>("the attribute %{} holds nothing. Call set_attribute first.",
                       ir_.labels[position].name);
    }
    return content;
  }

  /// Nodes read copies of what is written, since results and autograd may keep what they read.
  Tensors set_aside_written() {
    if (!ir_.writes.empty()) check_no_overlap();
    Tensors targets;
    for (const auto& write : ir_.writes)
      input(write.input) = clone(targets.emplace_back(input(write.input).tensor()));
    return targets;
  }

  void check_no_overlap() {
    std::vector<detail::Claim> claims(ir_.inputs.size());
    for (size_t i = 0; i < claims.size(); ++i) {
      claims[i].owner = i;
      if (input(i).kind() == Argument::Kind::Tensor && !detail::is_fake(input(i).tensor()))
        claims[i].range = address_range(input(i).tensor().impl());
    }
    for (const auto& write : ir_.writes) claims[write.input].is_written = true;
    const auto conflicts = find_conflicts(claims);
    if (conflicts.empty()) return;
    fail<ValueError>("%{} and %{} overlap, but the graph writes to one of them",
                     ir_.labels[conflicts[0].first].name, ir_.labels[conflicts[0].second].name);
  }

  void write_back(const Tensors& targets) const {
    for (size_t i = 0; i < targets.size(); ++i) {
      // Parameters and buffers are state, which gains no history.
      const bool is_state = targets[i].is_leaf() && (targets[i].requires_grad() ||
                                                     ir_.labels[ir_.writes[i].input].attribute);
      const GradMode mode(is_grad_enabled() && !is_state);
      copy_(targets[i], values_.at(key_of(ir_.writes[i].value)).tensor());
    }
  }

  void step(const detail::Node& node, const Node& handle) {
    const Arguments arguments = blaming(node, [&] {
      return to_toolkit(
          node.op->schema, node.arguments,
          [&](const Tensor& token) { return values_.at(key_of(token)); },
          [&](const Scalar& number) { return symbols_.evaluate(number); });
    });
    const InheritedOrigin origin(node);
    const Arguments results = owner_.run_node(handle, arguments);
    blaming(node, [&] { define(node, results); });
  }

  void define(const detail::Node& node, const Arguments& results) {
    const bool gives_numbers =
        node.op == &detail::item_operator() || node.op == &detail::draw_operator();
    const size_t count = gives_numbers ? node.symbols.size() : node.results.size();
    if (results.size() != count) fail<ValueError>("gave {} results, not {}", results.size(), count);
    for (size_t i = 0; i < count; ++i) {
      if (gives_numbers) {
        symbols_.bind(node.symbols[i], results[i].number());
        continue;
      }
      values_.emplace(key_of(node.results[i]), results[i]);
      if (!node.symbols.empty())
        symbols_.learn(labelled_type(node.results, node.labels, i), results[i]);
    }
  }

  Interpreter& owner_;
  std::shared_ptr<detail::GraphState> state_;
  std::shared_ptr<const detail::GraphState::Snapshot> snapshot_;
  const detail::Graph& ir_;
  Role role_;
  SymbolValues symbols_;
  detail::ScopedValue<const SymbolValues*> current_;
  detail::ValueMap<Argument> values_;
};

Arguments Interpreter::run(const Arguments& inputs) {
  // A graph names no device, so the tensors that it makes from nothing follow its inputs.
  std::optional<DefaultDevice> device;
  for (const Argument& input : inputs) {
    if (device || input.kind() != Argument::Kind::Tensor) continue;
    const Device own = input.tensor().device();
    if (own != Device::Cpu && detail::has_memory(own)) device.emplace(own);
  }
  return Run(*this, graph_, Run::Role::Main)(inputs);
}

Argument Interpreter::read_attribute(const Value& attribute) {
  return graph_.attribute(attribute.name());
}

// An error inside a region or submodule already names its node.
Arguments Interpreter::run_node(const Node& node, const Arguments& arguments) {
  const auto& [state, id] = FxAccess::part(node);
  const detail::Node& own = state->node(id).node;
  if (symbols_ == nullptr || arguments.size() != own.arguments.size())
    fail<ValueError>("{} runs within run(), on {} arguments", describe(own), own.arguments.size());

  if (own.op == &detail::call_operator()) {
    const Arguments rest(arguments.begin() + 1, arguments.end());
    if (arguments[0].kind() == Argument::Kind::Graph)
      return Run(*this, arguments[0].graph(), Run::Role::Submodule)(rest);
    return blaming(own, [&] { return arguments[0].function()(rest); });
  }
  if (own.regions.empty()) {
    return blaming(own, [&]() -> Arguments {
      if (own.op == &detail::getitem_operator()) {
        const Arguments& items = arguments[0].list();
        const Type type = node.argument("self").value().type();
        return {items[detail::position_of_key(arguments[1], type, items.size())]};
      }
      if (own.op != &detail::check_operator()) return run_operator(*own.op, arguments);
      run_check(own, arguments);
      return {};
    });
  }

  const std::vector<Graph> regions = node.regions();
  const auto run_region = [&](size_t position, const Tensors& carried) {
    Arguments inputs = as_arguments(carried);
    inputs.insert(inputs.end(), arguments[1].list().begin(), arguments[1].list().end());
    return as_tensors(Run(*this, regions[position], Run::Role::Region)(inputs));
  };
  std::optional<NoDraws> no_draws;
  if (!may_draw(own)) no_draws.emplace();
  if (own.op == &detail::cond_operator()) {
    return as_arguments(cond(
        arguments[0].number().to_bool(), [&] { return run_region(0, {}); },
        [&] { return run_region(1, {}); }));
  }
  return as_arguments(while_loop([&](const Tensors& now) { return run_region(0, now).at(0); },
                                 [&](const Tensors& now) { return run_region(1, now); },
                                 as_tensors(arguments[0].list())));
}

}  // namespace taper::fx

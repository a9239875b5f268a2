// The calls that run subgraphs, in terms of Taper's own control flow and autograd.

#include <algorithm>
#include <map>
#include <span>

#include "taper/autograd/checkpoint.h"
#include "taper/autograd/function.h"
#include "taper/autograd/history.h"
#include "taper/compiler/trace/control_flow.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/formats/aten/binding.h"
#include "taper/ops/autocast.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/data_dependent.h"
#include "taper/ops/view/rearrange.h"

namespace taper::detail::aten {
namespace {

Values values_from(const Values& values, size_t first) {
  return {values.begin() + static_cast<ptrdiff_t>(first), values.end()};
}

Values joined(Values front, const Values& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

bool truth_of(const Value& value) { return value.number().to_bool().value(); }

/// Carries a list of values through an interface that takes only tensors, by keeping the rest.
class Carrier {
 public:
  /// Numbers that change with a branch or an iteration must travel as tensors too.
  enum class Numbers : bool { Stay, Travel };

  explicit Carrier(Numbers numbers = Numbers::Stay) : numbers_(numbers) {}

  Tensors pack(const Values& values) {
    Tensors tensors;
    places_.clear();
    for (const Value& value : values) {
      const auto* number = numbers_ == Numbers::Travel ? value.get_if<Scalar>() : nullptr;
      if (number != nullptr) {
        tensors.push_back(scalar_tensor(*number, number->dtype()));
        places_.push_back({Kind::Number});
      } else if (const auto* tensor = value.get_if<Tensor>()) {
        tensors.push_back(*tensor);
        places_.push_back({Kind::Tensor});
      } else {
        places_.push_back({Kind::Kept, value});
      }
    }
    return tensors;
  }

  Values unpack(const Tensors& tensors) const {
    Values values;
    size_t next = 0;
    for (const auto& [kind, kept] : places_) {
      if (kind == Kind::Kept) {
        values.push_back(kept);
      } else {
        const Tensor& tensor = tensors.at(next++);
        values.push_back(kind == Kind::Number ? Value{item(tensor)} : value_of(tensor));
      }
    }
    return values;
  }

  /// Of one value per place, those where `pack` found a tensor.
  Tensors select(const Values& values) const {
    if (values.size() != places_.size()) {
      fail<ValueError>("a subgraph gives {} values instead of {}", values.size(), places_.size());
    }
    Tensors tensors;
    for (size_t i = 0; i < values.size(); ++i) {
      if (places_[i].kind == Kind::Tensor) tensors.push_back(values[i].tensor());
    }
    return tensors;
  }

  /// The reverse of `select`, with None in the other places.
  Values spread(const Tensors& tensors) const {
    Values values = unpack(tensors);
    for (size_t i = 0; i < values.size(); ++i) {
      if (places_[i].kind != Kind::Tensor) values[i] = {};
    }
    return values;
  }

 private:
  enum class Kind : uint8_t { Kept, Tensor, Number };
  struct Place {
    Kind kind;
    Value kept;
  };

  Numbers numbers_;
  std::vector<Place> places_;
};

Value run_set_grad_enabled(const Values& arguments, const Regions& /*regions*/) {
  dispatch_state().grad_enabled = truth_of(arguments[0]);
  return {};
}

Value run_with_grad_mode(const Values& arguments, const Regions& regions) {
  const GradMode mode(truth_of(arguments[0]));
  return {regions[0](values_from(arguments, 2))};
}

Value run_with_autocast(const Values& arguments, const Regions& regions) {
  const DType requested = arguments[1].is_none() ? DType::BFloat16 : arguments[1].dtype();
  // PyTorch turns autocast off for a dtype that it cannot cast to.
  const bool is_on = truth_of(arguments[2]) && compute_dtype(requested) != requested;
  std::optional<Autocast> autocast;
  if (arguments[0].text() == "cpu")
    autocast.emplace(is_on ? std::optional(requested) : std::nullopt);
  return {regions[0](values_from(arguments, 5))};
}

Value run_subgraph(const Values& arguments, const Regions& regions) {
  return {regions[0](values_from(arguments, 2))};
}

/// Where the predicate is a tensor, `torch.cond` gives zeros as the gradient of an operand that the
/// taken branch does not use. This node's inputs are the results of a cond, and then its operands.
class UnusedOperandsNode final : public GradNode {
 public:
  static void attach(const Tensors& results, const Values& operands) {
    const auto node = make_grad_node<UnusedOperandsNode>();
    for (const Tensor& result : results) node->inputs.push_back(history(result));
    for (const Value& operand : operands) {
      const auto* tensor = operand.get_if<Tensor>();
      if (tensor != nullptr && tensor->requires_grad() && inner_of(*tensor) == nullptr)
        node->inputs.push_back(history(*tensor));
    }
    if (node->inputs.size() == results.size()) return;
    for (const Tensor& result : results) {
      const Edge edge = add_result(node, type_of(result));
      if (result.requires_grad() || is_floating(result.dtype())) set_history(result, edge);
    }
  }

  std::string_view name() const override { return "torch.cond"; }

  Results backward(const Results& grads, std::span<const bool> needed) override {
    Results gradients = grads;
    for (size_t i = grads.size(); i < inputs.size(); ++i) {
      const TensorType& type = inputs[i].node->results[inputs[i].result].type;
      const DefaultDevice device(type.device);
      gradients.push_back(needed[i] ? zeros(type.sizes, type.dtype) : Tensor());
    }
    return gradients;
  }
};

Value run_cond(const Values& arguments, const Regions& regions) {
  Carrier results(Carrier::Numbers::Travel);
  const auto branch = [&](size_t which) -> std::function<Tensors()> {
    return [&, which] { return results.pack(regions[which](arguments[3].list())); };
  };
  const auto* tensor = arguments[0].get_if<Tensor>();
  const Tensors tensors = tensor != nullptr
                              ? cond(*tensor, branch(0), branch(1))
                              : cond(arguments[0].number().to_bool(), branch(0), branch(1));
  if (tensor != nullptr && is_grad_enabled())
    UnusedOperandsNode::attach(tensors, arguments[3].list());
  return {results.unpack(tensors)};
}

Value run_while_loop(const Values& arguments, const Regions& regions) {
  Carrier state(Carrier::Numbers::Travel);
  const Tensors first = state.pack(arguments[2].list());
  const auto run = [&](size_t which, const Tensors& now, Carrier results) {
    return results.pack(regions[which](joined(state.unpack(now), arguments[3].list())));
  };
  const Carrier fresh(Carrier::Numbers::Travel);
  const auto condition = [&](const Tensors& now) {
    const Tensors results = run(0, now, fresh);
    if (results.size() != 1) fail<ValueError>("a loop's condition gives {} values", results.size());
    return results.front();
  };
  const auto body = [&](const Tensors& now) { return run(1, now, fresh); };
  return {state.unpack(while_loop(condition, body, first))};
}

/// Unrolls over the first dimension of `scanned`. The graph returns the new `carried`, then rows,
/// of which any may be None.
Values unrolled(const ImportedGraph& step, Values carried, const Values& scanned,
                const Values& operands) {
  const int64_t count = scanned.empty() ? 0 : scanned[0].defined_tensor().size(0).value();
  if (count == 0) fail<ShapeError>("needs at least one row to run over");
  std::vector<Tensors> rows;
  for (int64_t i = 0; i < count; ++i) {
    Values inputs = carried;
    for (const Value& whole : scanned) inputs.push_back({whole.defined_tensor()[i]});
    const Values outputs = step(joined(std::move(inputs), operands));
    if (outputs.size() < carried.size()) fail<ValueError>("the step drops a carried value");
    std::copy_n(outputs.begin(), carried.size(), carried.begin());
    rows.resize(outputs.size() - carried.size());
    for (size_t k = 0; k < rows.size(); ++k) {
      const Value& row = outputs[carried.size() + k];
      if (!row.is_none()) rows[k].push_back(row.defined_tensor());
    }
  }
  for (const Tensors& parts : rows)
    carried.push_back(parts.empty() ? Value() : Value{stack(parts)});
  return carried;
}

Value run_map(const Values& arguments, const Regions& regions) {
  return {unrolled(regions[0], {}, arguments[1].list(), arguments[2].list())};
}

Value run_scan(const Values& arguments, const Regions& regions) {
  return {unrolled(regions[0], arguments[1].list(), arguments[2].list(), arguments[3].list())};
}

Value run_checkpoint(const Values& arguments, const Regions& regions) {
  Carrier operands;
  const Tensors inputs = operands.pack(values_from(arguments, 1));
  const auto results = std::make_shared<Carrier>();
  const std::function<Tensors(const Tensors&)> function = [operands, results,
                                                           body = regions[0]](const Tensors& in) {
    return results->pack(body(operands.unpack(in)));
  };
  const Tensors outputs = checkpoint(function, inputs);
  return {results->unpack(outputs)};
}

Value run_register_hook(const Values& arguments, const Regions& regions) {
  arguments[0].defined_tensor().register_hook(
      [hook = regions[0], operands = values_from(arguments, 2)](const Tensor& gradient) {
        const Values results = hook(joined({value_of(gradient)}, operands));
        return results.empty() ? Tensor() : results.front().tensor();
      });
  return {};
}

struct SubgraphFunction : Function {
  SubgraphFunction(const Regions& regions, const Value& non_differentiable, const Value& dirty)
      : regions(regions), non_differentiable(non_differentiable.list()), dirty(dirty.list()) {}

  Tensors forward(ForwardContext& context, const Tensors& inputs) override {
    const Values both = regions[0](operands.unpack(inputs));
    if (both.size() != 2) fail<ValueError>("a Function's forward graph must return two lists");
    const Values& outputs = both[0].list();
    const auto at = [&](const Values& positions) {
      Tensors tensors;
      for (const Value& position : positions) {
        const int64_t i = position.number().to_int().value();
        if (i < 0 || i >= std::ssize(outputs)) fail<IndexError>("a Function has no result {}", i);
        if (const auto* tensor = outputs[i].get_if<Tensor>()) tensors.push_back(*tensor);
      }
      return tensors;
    };
    context = {saved.pack(both[1].list()), at(dirty), at(non_differentiable)};
    return results->pack(outputs);
  }

  Tensors backward(const BackwardContext& context, const Tensors& grads) const override {
    return operands.select(regions[1](joined(results->spread(grads), saved.unpack(context.saved))));
  }

  Regions regions;
  Values non_differentiable;
  Values dirty;
  Carrier operands;
  Carrier saved;
  std::shared_ptr<Carrier> results = std::make_shared<Carrier>();
};

/// Its two keywords come last.
Value run_function(const Values& arguments, const Regions& regions) {
  SubgraphFunction function(regions, arguments.end()[-2], arguments.back());
  const Tensors inputs = function.operands.pack({arguments.begin() + 2, arguments.end() - 2});
  const auto results = function.results;
  const Tensors outputs = Function::apply(std::move(function), inputs);
  return {results->unpack(outputs)};
}

struct HigherOrder {
  /// A letter per leading argument: 'g' for a subgraph and '.' for anything else.
  std::string_view arguments;
  Value (*run)(const Values&, const Regions&) = nullptr;
  /// Each is an empty list unless it is given.
  std::vector<std::string_view> keywords;
};

}  // namespace

bool sets_autocast(const Call& call) {
  if (call.target != "higher_order.wrap_with_autocast" || call.arguments.empty()) return false;
  const auto* device = call.arguments.front().get_if<std::string>();
  return device != nullptr && *device == "cpu";
}

bool runs_inline(const Call& call) {
  return call.target.starts_with("higher_order.wrap_with_") ||
         call.target == "higher_order.invoke_subgraph";
}

std::optional<Binding> bind_higher_order(const Call& call) {
  static const std::map<std::string_view, HigherOrder> known = {
      {"torch._set_grad_enabled", {".", run_set_grad_enabled}},
      {"higher_order.wrap_with_set_grad_enabled", {".g", run_with_grad_mode}},
      {"higher_order.wrap_with_autocast", {"....g", run_with_autocast}},
      {"higher_order.invoke_subgraph", {"g.", run_subgraph}},
      {"higher_order.cond", {".gg.", run_cond}},
      {"higher_order.while_loop", {"gg..", run_while_loop}},
      {"higher_order.map_impl", {"g..", run_map}},
      {"higher_order.scan", {"g...", run_scan}},
      {"higher_order.tag_activation_checkpoint", {"g", run_checkpoint}},
      {"higher_order.register_hook", {".g", run_register_hook}},
      {"higher_order.autograd_function_apply",
       {"gg", run_function, {"non_differentiable_idx", "dirty_idx"}}},
  };
  const auto found = known.find(call.target);
  if (found == known.end()) return std::nullopt;
  const auto& [pattern, run, keywords] = found->second;

  Values arguments = call.arguments;
  if (arguments.size() < pattern.size()) fail<ValueError>("with too few arguments");
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_graph = arguments[i].get_if<std::shared_ptr<const Graph>>() != nullptr;
    if (is_graph != (i < pattern.size() && pattern[i] == 'g')) {
      fail<ValueError>("{} a subgraph as argument {}", is_graph ? "with" : "without", i);
    }
  }
  arguments.resize(arguments.size() + keywords.size(), {Values()});
  for (const auto& [name, value] : call.keywords) {
    const auto position = std::ranges::find(keywords, name);
    if (position == keywords.end()) fail<ValueError>("with the argument {:?}", name);
    arguments[call.arguments.size() + (position - keywords.begin())] = value;
  }
  return Binding{std::move(arguments), run};
}

}  // namespace taper::detail::aten

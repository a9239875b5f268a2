#include "taper/compiler/fx/tracer.h"

#include <algorithm>

#include "taper/compiler/fx/calls.h"
#include "taper/compiler/fx/inference.h"
#include "taper/compiler/graph/indirect.h"
#include "taper/compiler/trace/region.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/real_mode.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/in_place.h"

namespace taper::detail {
namespace {

class OpaqueNode final : public GradNode {
 public:
  explicit OpaqueNode(std::string name) : name_(std::move(name)) {}

  std::string_view name() const override { return name_; }

  Results backward(const Results& /*grads*/, std::span<const bool> /*needed*/) override {
    fail<TraceError>(
        "{} stays one node, so the traced function cannot differentiate it. Trace through it, or "
        "differentiate the graph's results.",
        name_);
  }

 private:
  std::string name_;
};

void attach_opaque_history(const std::string& name, const Tensors& operands, const Tensors& results,
                           const AbstractResult& abstract, const Edges& hidden_sources) {
  const auto node = make_grad_node<OpaqueNode>(name);
  node->inputs = hidden_sources;
  for (const Tensor& operand : operands) node->inputs.push_back(history(operand));
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) continue;
    const Edge edge = add_result(node, type_of(results[i]));
    if (abstract.results[i].requires_grad) set_history(results[i], edge);
  }
}

Tensors tensors_among(Arguments arguments) {
  Tensors tensors;
  for_each_tensor(arguments, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

std::vector<ValueSpec> specs_of(const Tensors& tensors) {
  const bool has_history = dispatch_state().first_slot <= Slot::Autograd;
  std::vector<ValueSpec> specs;
  for (const Tensor& tensor : tensors)
    specs.push_back({type_of(tensor), has_history && tensor.requires_grad()});
  return specs;
}

/// Gives the inputs of regions that stand for functions and objects their types.
void label_regions(Node& node, const ValueSet& objects) {
  for (auto& region : node.regions) {
    const auto is_object = [&](const Tensor& input) { return objects.contains(key_of(input)); };
    if (std::ranges::none_of(region->inputs, is_object)) continue;
    Graph labelled = *region;
    for (const Tensor& input : labelled.inputs) {
      labelled.labels.push_back({"input"});
      if (is_object(input)) labelled.labels.back().type = fx::Type::Kind::Object;
    }
    region = std::make_shared<const Graph>(std::move(labelled));
  }
}

}  // namespace

Tracer::Tracer(Trace& trace, const fx::TraceOptions& options) : trace_(trace), options_(options) {
  for (const std::string& name : options.keep) {
    for (const Operator* op : known_operators_named(name)) {
      if (op->form == Form::Composite && !op->writes_arguments()) kept_.insert(op);
    }
  }
  for (const auto& [name, function] : options.decompositions) {
    if (!function) fail<ValueError>("the decomposition of {} is empty", name);
    const std::vector<const Operator*> overloads = known_operators_named(name);
    for (const Operator* op : overloads) {
      // An out= form calls the functional one.
      if (overloads.size() == 1 || !is_out_form(op->schema)) decompositions_[op] = &function;
    }
  }
  if (!kept_.empty() || !decompositions_.empty()) {
    scopes_[0].emplace(Slot::Autograd, above_autograd_);
    scopes_[1].emplace(Slot::Subclass, below_autograd_);
  }
  trace.extension = this;
  trace.records_locations = true;
}

Tracer::~Tracer() { trace_.extension = nullptr; }

Tracer* Tracer::current() {
  const Trace* trace = Trace::current();
  return trace != nullptr ? static_cast<Tracer*>(trace->extension) : nullptr;
}

Tensor Tracer::value_of(const Tensor& tensor) const {
  if (!trace_.functionalizer.owns(tensor)) {
    fail<TraceError>("a fake tensor {} was captured. Pass it to the traced function as an example.",
                     to_string(type_of(tensor)));
  }
  const ScopedValue values_only(dispatch_state().first_slot, Slot::Trace);
  return trace_.functionalizer.unwrap(tensor);
}

void Tracer::annotate(Node& node) {
  label_regions(node, is_object_);
  if (!options_.on_node) return;
  fx::Origin origin = node.origin != nullptr ? *node.origin : fx::Origin();
  options_.on_node(node.op->schema, origin.tags);
  node.origin = std::make_shared<const fx::Origin>(std::move(origin));
}

Draw Tracer::next_draw(int64_t count) {
  Node node{&draw_operator(), {count}};
  node.symbols = {make_int_symbol("seed"), make_int_symbol("counter")};
  const std::vector<Scalar>& symbols = trace_.append(std::move(node)).symbols;
  return {symbols[0].to_int(), symbols[1].to_int()};
}

bool Tracer::is_leaf(const nn::Module& module, const std::string& path) {
  return options_.is_leaf && options_.is_leaf(module, path);
}

Tensors Tracer::call_leaf(const nn::Module& module, const ModuleFunction& function,
                          const Tensors& arguments) {
  const fx::Argument& callee =
      leaves_.try_emplace({&module, arguments.size()}, function).first->second;
  return record_call(trace_.origin->module_path, callee, as_arguments(arguments));
}

bool Tracer::Mode::keeps(const Operator& op, Arguments arguments) const {
  return tracer_.kept_.contains(&op) || tracer_.decomposition_of(op) != nullptr ||
         (slot_ == Slot::Autograd && op.vjp != nullptr) || device_keeps(op, arguments);
}

Results Tracer::Mode::intercept(const Operator& op, Arguments arguments) {
  if (tracer_.decomposition_of(op) != nullptr) {
    const ModeScope again(slot_, *this);
    return tracer_.decompose(op, arguments);
  }
  if (!tracer_.kept_.contains(&op)) return dispatch(op, arguments);
  const Tensors results = tracer_.record_opaque(
      op.schema.name, {&op, {arguments.begin(), arguments.end()}}, call_on_tensors(op, arguments));
  return {results.begin(), results.end()};
}

const fx::Function* Tracer::decomposition_of(const Operator& op) const {
  const auto found = decompositions_.find(&op);
  return found != decompositions_.end() && !being_decomposed_.contains(&op) ? found->second
                                                                            : nullptr;
}

Results Tracer::decompose(const Operator& op, Arguments arguments) {
  const fx::Function& function = *decomposition_of(op);
  const AbstractResult expected = evaluate_abstractly(
      call_on_tensors(op, arguments), specs_of(tensors_among(arguments)), *ShapeEnv::current());
  const fx::Arguments given = to_toolkit(op.schema, arguments, std::identity());

  std::unordered_set<const Operator*> active = being_decomposed_;
  active.insert(&op);
  const ScopedValue scope(being_decomposed_, std::move(active));
  Results results;
  for (const fx::Argument& result : function(given)) results.push_back(result.tensor());

  const auto has_type = [](const Tensor& result, const ValueSpec& wanted) {
    if (wanted.is_absent) return !result.defined();
    return result.defined() && result.dtype() == wanted.type.dtype &&
           could_be_equal(result.sizes(), wanted.type.sizes);
  };
  if (!std::ranges::equal(results, expected.results, has_type))
    fail<TraceError>("the decomposition does not give the operator's dtypes and sizes");
  return results;
}

Tensor Tracer::token_for(const std::string& name, const fx::Argument& object) {
  const auto [known, is_new] = tokens_by_identity_.try_emplace(FxAccess::identity(object));
  if (is_new) {
    Label& label = object_labels_.emplace_back(attribute_label(name, object));
    known->second = object_tokens_.emplace_back(make_token(attribute_type(object), label));
    is_object_.insert(key_of(known->second));
  }
  return known->second;
}

Tensors Tracer::record_call(const std::string& name, const fx::Argument& callee,
                            const fx::Arguments& arguments) {
  Node node{&call_operator(), {token_for(name, callee)}};
  ValueMap<fx::Argument> objects;
  for (const fx::Argument& argument : arguments) {
    node.arguments.push_back(to_dispatch(node.op->schema, node.arguments.size(), argument,
                                         [&](const fx::Argument& item) {
                                           if (item.kind() == fx::Argument::Kind::Tensor)
                                             return item.tensor();
                                           Tensor token = token_for("constant", item);
                                           objects.emplace(key_of(token), item);
                                           return token;
                                         }));
  }
  const auto call = [&, all = node.arguments](const Tensors& tensors) {
    auto next = tensors.begin();
    const fx::Arguments given =
        to_toolkit(call_operator().schema, Arguments(all).subspan(1), [&](const Tensor& tensor) {
          return objects.contains(key_of(tensor)) ? objects.at(key_of(tensor)) : *next++;
        });
    return as_tensors(callee.function()(given));
  };
  return record_opaque(name, std::move(node), call);
}

AbstractResult Tracer::evaluate_or_run(const std::string& name, const fx::TensorFunction& call,
                                       const Tensors& operands) const {
  try {
    return evaluate_abstractly(call, specs_of(operands), *ShapeEnv::current());
  } catch (const TraceError& error) {
    if (!options_.fall_back_to_real) {
      fail<TraceError>(
          "{} has no shape rule, as it cannot run on fake tensors. Set "
          "TraceOptions::fall_back_to_real to run it on zeros. It failed with: {}",
          name, error.what());
    }
  }
  std::vector<TensorType> types;
  bool requires_grad = false;
  for (const Tensor& operand : operands) {
    Shape sizes;
    for (const SymInt& size : operand.sizes()) sizes.push_back(size.value());
    types.push_back(contiguous_type(operand.dtype(), sizes));
    requires_grad |= is_grad_enabled() && operand.requires_grad();
  }
  ShapeEnv* const shapes = ShapeEnv::current();
  const RealMode real;
  // The call's other arguments may be symbolic numbers, and reading one adds a guard.
  const ScopedValue guards(ShapeEnv::current(), shapes);
  Tensors blanks;
  for (const TensorType& type : types) blanks.push_back(zeros(type.sizes, type.dtype));
  AbstractResult abstract;
  for (const Tensor& result : call(blanks)) {
    abstract.results.push_back(
        result.defined()
            ? ValueSpec{type_of(result), requires_grad && is_differentiable(result.dtype())}
            : ValueSpec{.is_absent = true});
  }
  return abstract;
}

Tensors Tracer::record_opaque(const std::string& name, Node node, const fx::TensorFunction& call) {
  trace_for_regions(name);
  Tensors operands = tensors_among(node.arguments);
  std::erase_if(operands, [&](const Tensor& token) { return is_object_.contains(key_of(token)); });
  const AbstractResult abstract = evaluate_or_run(name, call, operands);
  if (abstract.effects.writes_operands)
    fail<TraceError>("{} cannot stay one node, since it changes its arguments", name);
  for (const SymBool& guard : abstract.guards) guard.value();
  Edges hidden_sources;
  for (const auto& [real, is_written] : abstract.captured) {
    hidden_captures_.try_emplace(real.handle()->storage.get(), name, false).first->second.second |=
        is_written;
    hidden_sources.push_back(history(real));
  }

  node.arguments = map_tensors(node.arguments, [&](const Tensor& operand) {
    return is_object_.contains(key_of(operand)) ? operand : value_of(operand);
  });
  node.symbols = abstract.symbols;
  node.effects = abstract.effects;
  node.effects.has_effect |= node.op == &call_operator();
  node.effects.returns_aliases |= node.op == &call_operator() || node.op->schema.may_return_alias();
  for (const ValueSpec& result : abstract.results) {
    node.results.push_back(make_fake(result.type));
    node.labels.push_back({node.op->schema.name});
    if (result.is_absent) node.labels.back().type = fx::Type();
  }

  const Functionalizer& functionalizer = trace_.functionalizer;
  Tensors all = operands;
  for (const Tensor& value : trace_.append(std::move(node)).results) {
    const ValueSpec& spec = abstract.results[all.size() - operands.size()];
    if (spec.is_absent) {
      all.emplace_back();
      continue;
    }
    const std::optional<size_t> alias = spec.alias_of;
    const auto storage = functionalizer.storage_of(
        all.emplace_back(functionalizer.wrap_result(value, type_of(value))));
    const TensorType& type = type_of(value);
    storage->is_partial = alias || !identical(type, type_like(type, type.dtype));
    opaque_results_.emplace_back(name, storage);
    if (!alias) continue;
    const auto other = functionalizer.storage_of(all[*alias]);
    hidden_aliases_.push_back({name, {storage, other}, other->writes});
  }
  const Tensors results(all.begin() + std::ssize(operands), all.end());
  if (dispatch_state().first_slot <= Slot::Autograd && is_grad_enabled())
    attach_opaque_history(name, operands, results, abstract, hidden_sources);
  return results;
}

// A graph makes its writes when it ends, and a called function makes its own at once.
void Tracer::check_captured() const {
  for (const InputBuffer& buffer : trace_.inputs.buffers) {
    const Tensor& real = trace_.inputs.tensors[buffer.input].real;
    const auto hidden = hidden_captures_.find(real.handle()->storage.get());
    if (hidden == hidden_captures_.end()) continue;
    const auto& [name, is_written] = hidden->second;
    if (buffer.is_written() || (is_written && buffer.contents->was_read)) {
      fail<TraceError>(
          "{} cannot stay one node: it shares a tensor {} with the code around it, and one of "
          "them writes to that",
          name, to_string(real.handle()->type));
    }
  }
}

void Tracer::finish(Graph& graph) const {
  check_captured();
  for (const auto& [name, storages, writes] : hidden_aliases_) {
    if (storages[0]->writes + storages[1]->writes != writes)
      fail<TraceError>("{} cannot stay one node: it returns an alias, which is then written", name);
  }
  for (const auto& [name, storage] : opaque_results_) {
    if (storage->lacked_elements)
      fail<TraceError>("{} cannot stay one node: its result's whole storage is used", name);
  }
  graph.inputs.insert(graph.inputs.end(), object_tokens_.begin(), object_tokens_.end());
  graph.labels.insert(graph.labels.end(), object_labels_.begin(), object_labels_.end());
}

}  // namespace taper::detail

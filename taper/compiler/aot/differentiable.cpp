#include "taper/compiler/aot/differentiable.h"

#include <algorithm>

#include "taper/autograd/engine.h"
#include "taper/compiler/aot/journal.h"
#include "taper/compiler/graph/tighten.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/unique_names.h"
#include "taper/core/symbolic/ragged.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/view/copy.h"

namespace taper::detail {
namespace {

const TensorType& type_at(const Edge& edge) { return edge.node->results[edge.result].type; }

/// The layout in which gradients cross a program's boundary: that of the tensor they belong to.
TensorType gradient_type(const Edge& edge) { return type_like(type_at(edge), type_at(edge).dtype); }

/// The slots of `evaluator`, if there is one.
Words slots_of(const std::optional<Evaluator>& evaluator, std::span<const Word> symbols) {
  return evaluator ? runtime::evaluate_slots(evaluator->formulas(), symbols) : Words();
}

/// Only wrappers need an evaluator.
void link_tangent_spec(TangentSpec& tangent_spec, std::optional<Evaluator>& evaluator,
                       const std::vector<Scalar>& symbols) {
  if (!tangent_spec.is_wrapper()) return;
  if (!evaluator) evaluator.emplace(symbols);
  tangent_spec.link(*evaluator);
}

/// The inputs of `tight` that stand for frozen tensors which the trace does not write.
ValueSet weights_of(const Trace& trace, const Pipeline& pipeline, const Graph& graph,
                    const Graph& tight) {
  ValueSet frozen;
  for (const InputBuffer& buffer : trace.inputs.buffers) {
    if (pipeline.freezes(trace.inputs.tensors[buffer.input].source) && !buffer.is_written())
      frozen.insert(key_of(buffer.value));
  }
  ValueSet weights;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (frozen.contains(key_of(graph.inputs[i]))) weights.insert(key_of(tight.inputs[i]));
  }
  return weights;
}

/// Appends the value of each condition to `values`, unless it is there, and gives its position.
std::vector<std::optional<size_t>> add_conditions(Trace& trace, const Conditions& conditions,
                                                  size_t count, Tensors& values) {
  std::vector<std::optional<size_t>> positions(count);
  ValueMap<size_t> known;
  for (size_t i = 0; i < count; ++i) {
    if (!conditions[i].defined()) continue;
    const Tensor value = trace.output_value(conditions[i], type_of(conditions[i]));
    const auto [found, is_new] = known.emplace(key_of(value), values.size());
    if (is_new) values.push_back(value);
    positions[i] = found->second;
  }
  return positions;
}

uint64_t writes_to_inputs(const Trace& trace) {
  uint64_t writes = 0;
  for (const InputBuffer& buffer : trace.inputs.buffers) writes += buffer.contents->writes;
  return writes;
}

}  // namespace

Joint trace_joint(Trace& trace, Edges input_edges, Edges output_edges, const Tensors& outputs) {
  Joint joint{std::move(input_edges),
              std::move(output_edges),
              {.begin = trace.recording.size()},
              trace.draw_count};
  trace.recording.start_section();
  const ShapeEnv::Scope checks_of_this_pass(*ShapeEnv::current());
  // A rule that fails must do so only if a backward pass comes to need it, as in eager mode.
  BackwardPass pass{.roots = joint.output_edges,
                    .targets = joint.input_edges,
                    .retain_graph = true,
                    .skips_failures = true};
  for (size_t i = 0; i < outputs.size(); ++i) {
    joint.tangents.push_back(
        TangentSpec::for_tangent_of(outputs[i], gradient_type(joint.output_edges[i])));
    std::span<const bool> none_plain;
    pass.seeds.push_back(
        joint.tangents.back().make_tangent(trace, none_plain, joint.section.tangents));
  }
  Conditions conditions;
  const Tensors gradients = run_backward(pass, conditions);
  add_conditions(trace, conditions, gradients.size(), joint.section.gradients);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined())
      TangentSpec::flatten(trace, gradients[i], gradient_type(joint.input_edges[i]),
                           joint.section.gradients);
  }
  joint.section.end = trace.recording.size();
  return joint;
}

struct DifferentiableProgram::Backward {
  /// Takes the saved values, then the tangents that are defined.
  std::shared_ptr<DifferentiableProgram> program;
  struct Gradient {
    size_t input;
    bool has_history;
    TangentSpec tangent_spec;
    /// The output without which it does not exist.
    std::optional<size_t> condition;
  };
  /// The program gives so many bools, and then the gradients in order.
  size_t condition_count = 0;
  std::vector<Gradient> gradients;
  std::optional<Evaluator> gradient_evaluator;
  /// What it assumes beyond the guards of its forward pass.
  runtime::Expressions guards;
};

class DifferentiableProgram::CompiledNode final : public GradNode {
 public:
  CompiledNode(std::shared_ptr<DifferentiableProgram> program, const Results& saved,
               std::span<const Word> symbols)
      : program_(std::move(program)), symbols_(symbols.begin(), symbols.end()) {
    for (const Tensor& tensor : saved) saved_.emplace_back(tensor);
  }

  std::string_view name() const override { return "a compiled function"; }

  Results backward(const Results& grads, std::span<const bool> needed) override {
    Request request{.needed = {needed.begin(), needed.end()}, .create_graph = is_grad_enabled()};
    for (const Tensor& grad : grads) request.tangents.push_back(kind_of(grad));
    FlatTangents tangents;
    const Words slots = slots_of(program_->tangent_evaluator_, symbols_);
    for (size_t i = 0; i < grads.size(); ++i) {
      if (grads[i].defined()) program_->joint_.tangents[i].coerce(grads[i], slots, tangents);
    }
    request.is_plain = std::move(tangents.is_plain);
    const Backward& pass = program_->backward_for(request, symbols_);

    Tensors arguments(saved_.size());
    for (size_t i = 0; i < saved_.size(); ++i) {
      if (pass.program->uses_input(i)) arguments[i] = saved_[i].unpack(name());
    }
    arguments.insert(arguments.end(), tangents.leaves.begin(), tangents.leaves.end());
    Run run = pass.program->pass_->run(arguments, symbols_);

    std::shared_ptr<GradNode> node;
    if (is_grad_enabled()) {
      Edges edges = inputs;
      for (const Tensor& grad : grads) {
        if (kind_of(grad) == Tangent::WithHistory) edges.push_back(history(grad));
      }
      node = pass.program->make_node(run.saved, std::move(edges), run.symbols);
    }
    Results gradients(inputs.size());
    const Words gradient_slots = slots_of(pass.gradient_evaluator, run.symbols);
    std::span<Tensor> leaves = run.outputs;
    Flags holds;
    for (const Tensor& condition : leaves.first(pass.condition_count))
      holds.push_back(condition.item<bool>());
    leaves = leaves.subspan(pass.condition_count);
    for (const auto& [input, has_history, tangent_spec, condition] : pass.gradients) {
      const std::optional<SymInt> ragged = tangent_spec.is_wrapper() && inputs[input]
                                               ? ragged_size_in(type_at(inputs[input]).sizes)
                                               : std::nullopt;
      Tensor gradient = tangent_spec.assemble(leaves, gradient_slots, ragged);
      if (has_history) set_history(gradient, add_result(node, type_of(gradient)));
      if (!condition || holds[*condition]) gradients[input] = std::move(gradient);
    }
    return gradients;
  }

  void release() override {
    for (SavedTensor& tensor : saved_) tensor.release();
  }

 private:
  static Tangent kind_of(const Tensor& grad) {
    if (!grad.defined()) return Tangent::Absent;
    return is_grad_enabled() && history(grad) ? Tangent::WithHistory : Tangent::Plain;
  }

  std::shared_ptr<DifferentiableProgram> program_;
  std::vector<SavedTensor> saved_;
  SmallVector<Word, 8> symbols_;
};

DifferentiableProgram::DifferentiableProgram(std::shared_ptr<Trace> trace, const ShapeEnv& shapes,
                                             Forward forward, Joint joint,
                                             std::shared_ptr<const Pipeline> pipeline)
    : trace_(std::move(trace)),
      pipeline_(std::move(pipeline)),
      shapes_(shapes),
      joint_(std::move(joint)),
      is_used_(forward.graph.inputs.size()) {
  const Recording& recording = trace_->recording;
  Graph& graph = forward.graph;
  pass_->output_count = graph.outputs.size();
  const auto cut_nodes = [&] {
    graph.nodes = recording.cut(graph, forward.effects, forward.begin);
  };
  cut_nodes();
  pipeline_->lap("Autograd and partition");
  if (forward.direction == Direction::Forward && pipeline_->is_watched()) show_traced(forward);
  saved_values_ = choose_saved_values(recording, graph, joint_.section, forward.shareable,
                                      pipeline_->may_recompute());
  plan_saving(graph, forward.shareable);
  name_saved(graph);
  if (graph.outputs.size() != pass_->output_count) cut_nodes();
  drop_unused_inputs(graph);
  verify(graph);
  shapes_.validate();
  const Graph tight = tighten(graph, shapes_);
  pipeline_->lap("Autograd and partition");
  symbols_ = symbols_after(tight);
  pass_->graph = pipeline_->compile(tight, shapes_, forward.direction,
                                    weights_of(*trace_, *pipeline_, graph, tight));
  for (TangentSpec& tangent : joint_.tangents)
    link_tangent_spec(tangent, tangent_evaluator_, symbols());
}

void DifferentiableProgram::show_traced(const Forward& forward) const {
  pipeline_->show("traced", forward.graph);
  const BackwardSection& backward = joint_.section;
  if (backward.gradients.empty()) return;
  Graph joint = forward.graph;
  UniqueNames names;
  for (const Label& label : joint.labels) names.take(label.name);
  for (const Tensor& tangent : backward.tangents) {
    joint.inputs.push_back(tangent);
    joint.labels.push_back({names.take("grad")});
  }
  joint.outputs.insert(joint.outputs.end(), backward.gradients.begin(), backward.gradients.end());
  joint.nodes = trace_->recording.cut(joint, forward.effects);
  pipeline_->show("joint", joint);
}

void DifferentiableProgram::name_saved(const Graph& forward) {
  UniqueNames names;
  for (size_t i = 0; i < pass_->saved.size(); ++i) {
    const Recording& recording = trace_->recording;
    backward_names_.push_back(
        names.take(pass_->saved[i].from == Saved::From::Output
                       ? recording[*recording.producer(saved_values_[i])].op->schema.name
                       : forward.labels[pass_->saved[i].position].name));
  }
  for (size_t i = 0; i < joint_.output_edges.size(); ++i)
    backward_names_.push_back(names.take("grad"));
}

void DifferentiableProgram::plan_saving(Graph& forward, const ValueSet& shareable) {
  ValueMap<Saved> known;
  for (size_t i = 0; i < forward.inputs.size(); ++i) {
    const ValueKey key = key_of(forward.inputs[i]);
    known.emplace(
        key, Saved{shareable.contains(key) ? Saved::From::Input : Saved::From::CopyOfInput, i});
  }
  // Equal outputs are one value, and only one of them may be the one that is shareable.
  ValueMap<int> listings;
  for (const Tensor& output : forward.outputs) ++listings[key_of(output)];
  for (size_t i = 0; i < forward.outputs.size(); ++i) {
    const ValueKey key = key_of(forward.outputs[i]);
    if (shareable.contains(key) && listings[key] == 1)
      known.emplace(key, Saved{Saved::From::Output, i});
  }
  if (!saved_values_.empty()) {
    for (const Graph::Write& write : forward.writes) pass_->written_inputs.push_back(write.input);
  }
  for (const Tensor& value : saved_values_) {
    const auto [found, is_new] =
        known.emplace(key_of(value), Saved{Saved::From::Output, forward.outputs.size()});
    if (is_new) forward.outputs.push_back(value);
    if (found->second.from != Saved::From::Output) is_used_[found->second.position] = true;
    pass_->saved.push_back(found->second);
  }
}

void DifferentiableProgram::drop_unused_inputs(Graph& forward) {
  ValueSet read;
  ValueSet made;
  const auto note = [&](const Tensor& value) {
    if (!made.contains(key_of(value))) read.insert(key_of(value));
  };
  for (const Node& node : forward.nodes) {
    for_each_tensor(node.arguments, note);
    for (const Tensor& result : node.results) made.insert(key_of(result));
  }
  for (const Tensor& root : roots_of(forward)) note(root);
  for (const Graph::Write& write : forward.writes) note(forward.inputs[write.input]);

  Tensors inputs;
  std::vector<Label> labels;
  std::vector<size_t> new_positions;
  for (size_t i = 0; i < forward.inputs.size(); ++i) {
    new_positions.push_back(inputs.size());
    if (read.erase(key_of(forward.inputs[i])) == 0) continue;
    is_used_[i] = true;
    pass_->graph_inputs.push_back(i);
    inputs.push_back(forward.inputs[i]);
    labels.push_back(forward.labels[i]);
  }
  if (!read.empty()) fail_for_unsaved_value();
  forward.inputs = std::move(inputs);
  forward.labels = std::move(labels);
  for (Graph::Write& write : forward.writes) write.input = new_positions[write.input];
}

std::shared_ptr<GradNode> DifferentiableProgram::make_node(const Results& saved, Edges inputs,
                                                           std::span<const Word> symbols) {
  const auto node = make_grad_node<CompiledNode>(shared_from_this(), saved, symbols);
  node->inputs = std::move(inputs);
  return node;
}

void DifferentiableProgram::profile_run(std::span<const Tensor> inputs,
                                        std::span<const Word> symbols, Journal& journal) {
  const NoGrad no_grad;
  const Run forward = pass_->run(inputs, symbols);
  journal.saved.clear();
  for (size_t i = 0; i < pass_->saved.size(); ++i) {
    const auto [from, position] = pass_->saved[i];
    const bool is_computed = from == Saved::From::Output;
    const Recording& recording = trace_->recording;
    journal.saved.push_back(
        {backward_names_[i],
         is_computed ? describe(recording[*recording.producer(saved_values_[i])]) : "",
         type_of(forward.saved[i]),
         is_computed ? position >= pass_->output_count : from == Saved::From::CopyOfInput});
  }
  journal.has_backward = !joint_.output_edges.empty();
  if (!journal.has_backward || !journal.backward_error.empty()) return;

  SmallVector<bool, 8> needed;
  for (size_t i = 0; i < joint_.input_edges.size(); ++i) needed.push_back(true);
  try {
    Results grads;
    for (const TangentSpec& tangent : joint_.tangents) {
      const TensorType& type = tangent.type();
      for (const SymInt& size : type.sizes) refuse_ragged_size(size);
      const DefaultDevice device(type.device);
      grads.push_back(ones(evaluated(type.sizes, this->symbols(), forward.symbols), type.dtype));
    }
    journal.lap({});
    make_node(forward.saved, Edges(needed.size()), forward.symbols)->backward(grads, needed);
  } catch (const Error& error) {
    journal.backward_error = error.what();
  }
}

const DifferentiableProgram::Backward& DifferentiableProgram::backward_for(
    const Request& request, std::span<const Word> symbols) {
  const std::scoped_lock lock(trace_->mutex);
  for (auto [known, end] = backwards_.equal_range(request); known != end; ++known) {
    if (known->second->guards.all_hold(symbols)) return *known->second;
  }
  return *backwards_.emplace(request, compile_backward(request, symbols))->second;
}

std::shared_ptr<const DifferentiableProgram::Backward> DifferentiableProgram::compile_backward(
    const Request& request, std::span<const Word> symbols) {
  Trace& trace = *trace_;
  const Trace::Session session(trace);
  // This call's sizes need not be the traced ones, and the forward pass is not to depend on them.
  ShapeEnv shapes(shapes_);
  const std::vector<Scalar>& names = this->symbols();
  for (size_t i = 0; i < symbols.size(); ++i)
    shapes.set_value(names[i], {names[i].dtype(), SymValue(symbols[i])});
  const ScopedValue answers(ShapeEnv::current(), &shapes);
  const ScopedValue draws(trace.draw_count, joint_.forward_draws);
  trace.recording.start_section();
  const size_t begin = trace.recording.size();
  const uint64_t writes_before = writes_to_inputs(trace);

  auto backward = std::make_shared<Backward>();
  Graph graph{.symbols = names, .inputs = saved_values_};
  for (size_t i = 0; i < pass_->saved.size(); ++i) graph.labels.push_back({backward_names_[i]});
  Edges input_edges = joint_.input_edges;
  BackwardPass pass{.targets = Edges(), .retain_graph = true, .create_graph = request.create_graph};
  const Flags plain_flags(request.is_plain.begin(), request.is_plain.end());
  std::span<const bool> is_plain = plain_flags;
  for (size_t i = 0; i < joint_.output_edges.size(); ++i) {
    if (request.tangents[i] == Tangent::Absent) continue;
    pass.roots.push_back(joint_.output_edges[i]);
    pass.seeds.push_back(joint_.tangents[i].make_tangent(trace, is_plain, graph.inputs));
    const std::string& name = backward_names_[pass_->saved.size() + i];
    for (size_t part = 0; graph.labels.size() < graph.inputs.size(); ++part)
      graph.labels.push_back({part == 0 ? name : fmt::format("{}_part{}", name, part)});
    if (request.tangents[i] == Tangent::WithHistory)
      input_edges.push_back(history(pass.seeds.back().requires_grad_()));
  }
  for (size_t i = 0; i < joint_.input_edges.size(); ++i) {
    pass.targets->push_back(request.needed[i] ? joint_.input_edges[i] : Edge());
  }

  Conditions conditions;
  const Tensors gradients = run_backward(pass, conditions);
  if (writes_to_inputs(trace) != writes_before) {
    fail<TraceError>(
        "the backward pass of a compiled function writes to a tensor from outside, in a hook, a "
        "custom Function or a checkpoint. Call backward() inside the compiled function instead.");
  }
  const auto condition_outputs = add_conditions(trace, conditions, gradients.size(), graph.outputs);
  backward->condition_count = graph.outputs.size();
  Edges output_edges;
  Tensors differentiable;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    TangentSpec tangent_spec = TangentSpec::flatten(
        trace, gradients[i], gradient_type(joint_.input_edges[i]), graph.outputs);
    const Edge edge = pass.create_graph ? history(gradients[i]) : Edge();
    backward->gradients.push_back(
        {i, static_cast<bool>(edge), std::move(tangent_spec), condition_outputs[i]});
    if (!edge) continue;
    output_edges.push_back(edge);
    differentiable.push_back(gradients[i]);
  }
  ValueSet shareable;
  for (const Tensor& input : graph.inputs) shareable.insert(key_of(input));
  std::vector<size_t> effects = trace.recording.effects(begin);
  Joint joint = trace_joint(trace, std::move(input_edges), std::move(output_edges), differentiable);
  backward->program = std::make_shared<DifferentiableProgram>(
      trace_, shapes,
      Forward{std::move(graph), std::move(effects), std::move(shareable), begin,
              Direction::Backward},
      std::move(joint), pipeline_);
  for (Backward::Gradient& gradient : backward->gradients)
    link_tangent_spec(gradient.tangent_spec, backward->gradient_evaluator,
                      backward->program->symbols());
  backward->guards =
      runtime::Expressions::of(names, std::span(shapes.guards()).subspan(shapes_.guards().size()));
  return backward;
}

}  // namespace taper::detail

#include "taper/compiler/aot/specialization.h"

#include "taper/compiler/aot/build_boundary.h"
#include "taper/compiler/aot/build_guards.h"
#include "taper/compiler/aot/journal.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/log.h"
#include "taper/core/base/unique_names.h"

namespace taper::detail {
namespace {

FlatValues proxies_for(Trace& trace, const FlatValues& arguments, const DynamicSpec& spec) {
  FlatValues proxies{.constants = arguments.constants};
  for (size_t i = 0; i < arguments.scalars.size(); ++i)
    proxies.scalars.push_back(trace.run_time_scalar(arguments.scalars[i], spec.scalars[i]));
  for (size_t i = 0; i < arguments.tensors.size(); ++i) {
    proxies.tensors.push_back(
        trace.inputs.proxy({Source::Kind::Argument, i}, arguments.tensors[i], spec.tensors[i]));
  }
  return proxies;
}

/// Runs the user's code, and notes which of the user's variables it reads.
template <class Run>
auto watching(Trace& trace, CapturedVariables& variables, const Run& run) {
  auto result = [&] {
    const auto recorded = CapturedVariables::record_reads(true);
    return run();
  }();
  for (const Input& input : trace.inputs.tensors) {
    if (input.source.kind == Source::Kind::Captured)
      variables.refuse_from_other_thread(input.source.captured);
  }
  variables.refuse_assignments();
  return result;
}

/// Traces the backward pass, and from what it reads learns what may be saved without a copy.
Joint trace_joint_of(Trace& trace, const BoundaryBuilder& boundary, ValueSet& shareable) {
  for (const InputBuffer& buffer : trace.inputs.buffers) buffer.contents->was_read = false;
  for (const auto& storage : boundary.output_storages) storage->was_read = false;
  Joint joint = trace_joint(trace, boundary.input_edges, boundary.output_edges,
                            boundary.differentiable_outputs);
  for (size_t i = 0; i < boundary.output_values.size(); ++i) {
    if (boundary.output_storages[i]->was_read) shareable.insert(key_of(boundary.output_values[i]));
  }
  for (const InputBuffer& buffer : trace.inputs.buffers) {
    if (buffer.contents->was_read && !buffer.is_written()) {
      shareable.insert(key_of(buffer.value));
    } else {
      shareable.erase(key_of(buffer.value));
    }
  }
  return joint;
}

/// Gives the graph the trace's symbols and buffers, without those of wrappers.
void add_inputs(const Trace& trace, Graph& graph, runtime::Program& program) {
  UniqueNames names;
  std::vector<size_t> positions;
  for (const InputBuffer& buffer : trace.inputs.buffers) {
    if (buffer.has_new_version()) program.changed_inputs.push_back(buffer.input);
    positions.push_back(graph.inputs.size());
    if (buffer.is_wrapper) continue;
    program.memories.push_back(buffer.memory());
    graph.inputs.push_back(buffer.value);
    graph.labels.push_back({names.take(input_name(trace, buffer.input))});
  }
  for (Graph::Write& write : graph.writes) write.input = positions[write.input];
  graph.symbols = trace.symbols;
}

}  // namespace

Specialization::Specialization(const FlatFunction& function, const FlatValues& arguments,
                               DynamicSpec spec, const std::shared_ptr<const Pipeline>& pipeline)
    : spec_(std::move(spec)) {
  std::optional<CapturedVariables> variables(std::in_place);
  std::optional<BoundaryBuilder> boundary;
  // Recording the boundary may meet more inputs, so it is part of each attempt.
  const std::shared_ptr<Trace> settled = trace_until_settled([&](Trace& attempt) {
    attempt.inputs.takes_wrappers = true;
    attempt.records_locations = pipeline->reveals_graphs();
    const FlatValues proxies = proxies_for(attempt, arguments, spec_);
    const FlatValues results = watching(attempt, *variables, [&] {
      FlatValues returned = function(proxies);
      // A captured tensor that is only returned becomes an input too.
      for (const Tensor& tensor : returned.tensors) resolve(tensor);
      return returned;
    });
    boundary.emplace(attempt, results);
  });
  Trace& trace = *settled;
  pipeline->lap("Tracing");

  DifferentiableProgram::Forward forward;
  Joint joint;
  {
    const Trace::Session session(trace);
    forward.graph.outputs = boundary->output_values;
    forward.graph.writes = trace.writes();
    forward.effects = trace.recording.effects();
    trace.inputs.finish();
    joint = watching(trace, *variables,
                     [&] { return trace_joint_of(trace, *boundary, forward.shareable); });
  }
  trace.follow(*variables);
  variables.reset();
  add_inputs(trace, forward.graph, program_);
  program_.symbol_count = trace.symbols.size();
  program_.seed_symbol = trace.seed_symbol;
  program_.draw_count = trace.draw_count;
  const auto compiled = std::make_shared<DifferentiableProgram>(
      settled, trace.shapes, std::move(forward), std::move(joint), pipeline);
  program_.forward = compiled->forward_pass();
  program_.boundary = boundary->finish(trace, compiled->symbols(), environment_);
  program_.guards =
      build_guards(trace, spec_, arguments, program_.boundary.depends_on_identity(), environment_);

  const bool has_journal = pipeline->journal != nullptr;
  if (has_journal || is_logged(LogTopic::Guards))
    guard_listing_ = list_guards(trace, spec_, program_.guards);
  if (!program_.boundary.history_takers.empty()) environment_.backward = compiled;
  if (has_journal || environment_.backward != nullptr) differentiable_ = compiled;
}

Specialization::~Specialization() {
  if (differentiable_ == nullptr) return;
  // The history of each call owns the trace. A captured tensor with such a history would thus own
  // itself, and only the guards need these references.
  Trace& trace = differentiable_->trace();
  const std::scoped_lock lock(trace.mutex);
  trace.inputs.release_captured();
  trace.assumptions.clear();
}

void Specialization::profile_run(const FlatValues& arguments, Journal& journal) const {
  constexpr size_t fewest_runs = 3;
  constexpr size_t most_runs = 15;
  constexpr double enough_seconds = 0.5;
  runtime::CallFrame frame;
  if (program_.guards.check(environment_, arguments, frame))
    fail<TraceError>("the call no longer fits the program that was just traced for it");
  const auto run_once = [&](Timeline& timeline) {
    const ScopedValue recording(current_timeline(), &timeline);
    Tensors inputs;
    for (const runtime::InputMemory& memory : program_.memories) {
      const Tensor input = memory.argument(frame.tensors[memory.input]);
      inputs.push_back(memory.must_be_apart ? copy_in_same_layout(input) : input);
    }
    differentiable_->profile_run(inputs, {frame.slots.data(), program_.symbol_count}, journal);
  };
  // The first run compiles the backward pass, and warms the caches.
  Timeline first;
  run_once(first);
  const double start = seconds_now();
  for (size_t runs = 1; runs <= most_runs; ++runs) {
    run_once(journal.profile_runs.emplace_back());
    if (runs >= fewest_runs && seconds_now() - start >= enough_seconds) break;
  }
}

}  // namespace taper::detail

#include "taper/compiler/aot/specialization.h"

#include "taper/compiler/aot/journal.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/unique_names.h"
#include "taper/ops/autocast.h"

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

void assume_thread_state(Trace& trace) {
  const Device device = default_device();
  const std::optional<DType> dtype = autocast_dtype();
  trace.assume(
      static_cast<const void*>(&dispatch_state().autocast),
      {fmt::format("autocast is {}{}", dtype ? to_string(*dtype) : "off",
                   device != Device::Cpu ? fmt::format(", and the default device {}", device) : ""),
       [dtype, device] { return autocast_dtype() == dtype && default_device() == device; }});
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
Joint trace_joint_of(Trace& trace, const Boundary& boundary, ValueSet& shareable) {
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

}  // namespace

Specialization::Specialization(const FlatFunction& function, const FlatValues& arguments,
                               DynamicSpec spec, const std::shared_ptr<const Pipeline>& pipeline)
    : spec_(std::move(spec)) {
  std::optional<CapturedVariables> variables(std::in_place);
  // Recording the boundary may meet more inputs, so it is part of each attempt.
  trace_ = trace_until_settled([&](Trace& attempt) {
    attempt.inputs.takes_wrappers = true;
    attempt.records_locations = pipeline->reveals_graphs();
    assume_thread_state(attempt);
    const FlatValues proxies = proxies_for(attempt, arguments, spec_);
    const FlatValues results = watching(attempt, *variables, [&] {
      FlatValues returned = function(proxies);
      // A captured tensor that is only returned becomes an input too.
      for (const Tensor& tensor : returned.tensors) resolve(tensor);
      return returned;
    });
    boundary_.emplace(attempt, results);
  });
  Trace& trace = *trace_;
  pipeline->lap("Tracing");

  DifferentiableProgram::Forward forward;
  Joint joint;
  {
    const Trace::Session session(trace);
    forward.graph.outputs = boundary_->output_values;
    forward.graph.writes = trace.writes();
    forward.effects = trace.recording.effects();
    trace.inputs.finish();
    joint = watching(trace, *variables,
                     [&] { return trace_joint_of(trace, *boundary_, forward.shareable); });
  }
  trace.follow(*variables);
  variables.reset();
  UniqueNames names;
  std::vector<size_t> positions;
  for (const InputBuffer& buffer : trace.inputs.buffers) {
    if (buffer.has_new_version()) changed_inputs_.push_back(buffer.input);
    positions.push_back(buffers_.size());
    if (buffer.is_wrapper) continue;
    buffers_.push_back(buffer);
    forward.graph.inputs.push_back(buffer.value);
    forward.graph.labels.push_back({names.take(input_name(trace, buffer.input))});
  }
  for (Graph::Write& write : forward.graph.writes) write.input = positions[write.input];
  forward.graph.symbols = trace.symbols;
  symbol_count_ = trace.symbols.size();
  seed_symbol_ = trace.seed_symbol;
  draw_count_ = trace.draw_count;
  kernels_ = std::make_shared<DifferentiableProgram>(trace_, trace.shapes, std::move(forward),
                                                     std::move(joint), pipeline);

  evaluator_.emplace(trace.symbols);
  boundary_->link(trace, kernels_->symbols());
  guards_.emplace(trace, arguments, boundary_->depends_on_identity(), *evaluator_);
}

Specialization::~Specialization() {
  // The history of each call owns the trace. A captured tensor with such a history would thus own
  // itself, and only the guards need these references.
  const std::scoped_lock lock(trace_->mutex);
  trace_->inputs.release_captured();
  trace_->assumptions.clear();
}

bool Specialization::try_call(const FlatValues& arguments, FlatValues& results) const {
  Frame frame;
  if (guards_->check(arguments, frame)) return false;
  Edges edges = boundary_->before_run(frame);
  if (seed_symbol_) {
    const Draw first = next_draw(draw_count_);
    frame.slots[*seed_symbol_] = first.seed.value();
    frame.slots[*seed_symbol_ + 1] = first.counter.value();
  }
  SmallVector<Tensor, 8> inputs;
  for (const InputBuffer& buffer : buffers_)
    inputs.push_back(buffer_argument(buffer, frame.tensors[buffer.input]));
  for (const size_t input : changed_inputs_) ++frame.tensors[input].handle()->storage->version;
  // The graph has its casts, so operators that a back end calls must get no more.
  const ScopedValue<Interceptor*> without_autocast(dispatch_state().autocast, nullptr);
  DifferentiableProgram::Run run = kernels_->run(inputs, {frame.slots.data(), symbol_count_});
  boundary_->after_run(frame, *kernels_, run, edges, results);
  return true;
}

std::optional<Explanation> Specialization::explain_miss(const FlatValues& arguments) const {
  Frame frame;
  const std::optional<Mismatch> mismatch = guards_->check(arguments, frame);
  if (!mismatch) return std::nullopt;
  const std::scoped_lock lock(trace_->mutex);
  return explain_mismatch(*mismatch, *trace_, spec_, arguments, frame);
}

std::vector<GuardGroup> Specialization::describe_guards() const {
  const std::scoped_lock lock(trace_->mutex);
  return list_guards(*trace_, spec_, guards_->needs_grad_mode());
}

void Specialization::profile_run(const FlatValues& arguments, Journal& journal) const {
  constexpr size_t fewest_runs = 3;
  constexpr size_t most_runs = 15;
  constexpr double enough_seconds = 0.5;
  Frame frame;
  if (guards_->check(arguments, frame))
    fail<TraceError>("the call no longer fits the program that was just traced for it");
  const auto run_once = [&](Timeline& timeline) {
    const ScopedValue recording(current_timeline(), &timeline);
    Tensors inputs;
    for (const InputBuffer& buffer : buffers_) {
      const Tensor input = buffer_argument(buffer, frame.tensors[buffer.input]);
      inputs.push_back(buffer.is_written() ? copy_in_same_layout(input) : input);
    }
    kernels_->profile_run(inputs, {frame.slots.data(), symbol_count_}, journal);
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

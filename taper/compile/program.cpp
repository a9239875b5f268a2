#include "taper/compile/program.h"

namespace taper::detail {
namespace {

FlatValues proxies_for(Trace& trace, const FlatValues& arguments, const Freedom& freedom) {
  FlatValues proxies{.constants = arguments.constants};
  for (size_t i = 0; i < arguments.scalars.size(); ++i)
    proxies.scalars.push_back(trace.run_time_scalar(arguments.scalars[i], freedom.scalars[i]));
  for (size_t i = 0; i < arguments.tensors.size(); ++i) {
    proxies.tensors.push_back(
        trace.inputs.proxy({Source::Kind::Argument, i}, arguments.tensors[i], freedom.tensors[i]));
  }
  return proxies;
}

/// Traces the backward pass, and from what it reads learns what may be saved without a copy.
Joint trace_joint_of(Trace& trace, const Boundary& boundary, ValueSet& shareable) {
  for (const InputBuffer& buffer : trace.inputs.buffers) buffer.contents->was_read = false;
  for (const auto& storage : boundary.output_storages) storage->was_read = false;
  Joint joint = trace_joint(trace, boundary.input_edges, boundary.output_edges);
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

Program::Program(const FlatFunction& function, const FlatValues& arguments, Freedom freedom)
    : freedom_(std::move(freedom)) {
  // Recording the boundary may meet more inputs, so it is part of each attempt.
  trace_ = trace_until_settled([&](Trace& attempt) {
    const FlatValues results = function(proxies_for(attempt, arguments, freedom_));
    boundary_.emplace(attempt, results);
  });
  Trace& trace = *trace_;

  DifferentiableProgram::Forward forward;
  Joint joint;
  {
    const Trace::Session session(trace);
    forward.graph.outputs = boundary_->output_values;
    forward.graph.writes = trace.writes();
    forward.effects = trace.recording.effects();
    trace.inputs.finish();
    joint = trace_joint_of(trace, *boundary_, forward.shareable);
  }
  buffers_ = trace.inputs.buffers;
  for (const InputBuffer& buffer : buffers_) {
    forward.graph.inputs.push_back(buffer.value);
    if (buffer.has_new_version()) changed_inputs_.push_back(buffer.input);
  }
  forward.graph.symbols = trace.symbols;
  symbol_count_ = trace.symbols.size();
  seed_symbol_ = trace.seed_symbol;
  draw_count_ = trace.draw_count;
  kernels_ = std::make_shared<DifferentiableProgram>(trace_, trace.shapes, std::move(forward),
                                                     std::move(joint));

  evaluator_.emplace(trace.symbols);
  boundary_->link(trace, kernels_->symbols());
  guards_.emplace(trace, arguments, boundary_->depends_on_identity(), *evaluator_);
}

std::optional<FlatValues> Program::try_call(const FlatValues& arguments) const {
  Frame frame;
  if (guards_->check(arguments, frame)) return std::nullopt;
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
  DifferentiableProgram::Run run = kernels_->run(inputs, {frame.slots.data(), symbol_count_});
  return boundary_->after_run(frame, *kernels_, std::move(run), std::move(edges));
}

std::optional<Explanation> Program::explain_miss(const FlatValues& arguments) const {
  Frame frame;
  const std::optional<Mismatch> mismatch = guards_->check(arguments, frame);
  if (!mismatch) return std::nullopt;
  const std::scoped_lock lock(trace_->mutex);
  return explain(*mismatch, *trace_, freedom_, arguments, frame);
}

}  // namespace taper::detail

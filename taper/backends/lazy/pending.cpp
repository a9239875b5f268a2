#include "taper/backends/lazy/pending.h"

#include <algorithm>

#include "taper/autograd/engine.h"
#include "taper/backends/lazy/donation.h"
#include "taper/backends/stablehlo/module.h"
#include "taper/core/base/fail.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/mutation.h"

namespace taper::detail::lazy {

/// Switches the device's wrapping off: operators take values, and become nodes as they are.
class PendingStep::ValueScope {
 public:
  explicit ValueScope(PendingStep& step) : recording_(Slot::Trace, step) {}

 private:
  ScopedValue<DispatchState> state_{dispatch_state(),
                                    {.first_slot = Slot::Trace, .grad_enabled = false}};
  ModeScope recording_;
};

bool PendingStep::keeps(const Operator& op, Arguments arguments) const {
  return device_keeps(op, arguments) && engine_->supports(op);
}

Results PendingStep::intercept(const Operator& op, Arguments arguments) {
  const bool is_copied = op.form == Form::View && !engine_->follows_strides();
  const Operator& recorded = is_copied ? copy_form_of(op) : op;
  return append(recorded, arguments, recorded.infer(arguments));
}

Results PendingStep::append(const Operator& op, Arguments arguments, const TensorTypes& types) {
  if (op.is_check && !first_check_) first_check_ = nodes_.size();
  Node& node = nodes_.emplace_back(&op, ArgumentList(arguments.begin(), arguments.end()));
  node.backward_depth = backward_depth();
  for (const TensorType& type : types)
    node.results.push_back(make_fake(on_device(type, Device::Cpu)));
  return node.results;
}

Contents& PendingStep::join(const Tensor& tensor) {
  const std::shared_ptr<Contents> contents = contents_of(tensor);
  if (contents->first_value.defined()) return *contents;
  const TensorType type = engine_->buffer_type(contents->present->layout);
  if (contents->engine.lock() != engine_) {
    const ScopedValue on_cpu(dispatch_state(), {.grad_enabled = false});
    contents->buffer = engine_->upload(clone(download_as(*contents->buffer, type)));
    contents->engine = engine_;
  }
  const Tensor input = contents->first_value = contents->present->value =
      make_fake(on_device(type, Device::Cpu));
  inputs_.try_emplace(key_of(input), input, contents->buffer);
  storages_.push_back(contents);
  return *contents;
}

Tensor PendingStep::value_of(const Tensor& tensor) {
  Contents& contents = join(tensor);
  const TensorType& type = type_of(tensor);
  return identical(type, contents.present->layout) ? contents.present->value
                                                   : contents.view_for(type).read();
}

Tensor PendingStep::wrap(const Tensor& value, const TensorType& layout) {
  auto contents = std::make_shared<Contents>(layout);
  contents->first_value = contents->present->value = value;
  if (!first_check_) contents->value_before_checks = value;
  storages_.push_back(contents);
  return make_lazy_tensor(std::move(contents));
}

Results PendingStep::record(const Operator& op, Arguments arguments) {
  const TensorTypes types = op.infer(arguments);
  const ValueScope scope(*this);
  if (op.form == Form::Mutation) {
    mutate(op, arguments);
    return {arguments[0].tensor()};
  }
  if (op.form == Form::View) {
    const Tensor& self = arguments[0].tensor();
    Contents& contents = join(self);
    if (!identical(types[0], contents.present->layout))
      contents.remember(types[0], contents.view_for(type_of(self)).then(op, arguments, types[0]));
    return {make_tensor(types[0], self.impl().storage)};
  }
  const ArgumentList values = map_tensors(arguments, [&](const Tensor& x) { return value_of(x); });
  Results results = append(op, values, engine_->follows_strides() ? types : op.infer(values));
  for (size_t i = 0; i < results.size(); ++i) results[i] = wrap(results[i], types[i]);
  return results;
}

void PendingStep::mutate(const Operator& op, Arguments arguments) {
  const Tensor& self = arguments[0].tensor();
  if (&op == &set_layout_operator()) return op.run({}, arguments);
  Storage& storage = *self.impl().storage;
  Contents& contents = join(self);
  if (&op == &write_operator()) {
    auto source = unbox<Operand>(arguments[1]);
    if (source.is_tensor()) source = value_of(source.tensor());
    const Tensor value = conform(source, self);
    contents.view_for(type_of(self)).write(value, type_of(self));
    if (!first_check_) contents.value_before_checks = contents.present->value;
    ++storage.version;
  } else {
    storage.bytes = arguments[1].scalar().to_int();
    grow(*contents.present, storage.bytes);
    ++contents.present->writes;
    contents.has_grown = true;
  }
}

PendingStep::Changed PendingStep::changed() const {
  Changed all;
  for (const std::weak_ptr<Contents>& storage : storages_) {
    std::shared_ptr<Contents> contents = storage.lock();
    if (contents != nullptr && contents->has_changed()) all.push_back(std::move(contents));
  }
  return all;
}

Tensor PendingStep::final_value(const Contents& contents) {
  const ValueScope scope(*this);
  const TensorType type = engine_->buffer_type(contents.present->layout);
  const Tensor& value = contents.present->value;
  return identical(value.strides(), type.strides) ? value
                                                  : convert(value, type.dtype, type.strides);
}

void PendingStep::settle(const Changed& fresh, const Changed& donors, StepCache& cache,
                         taper::lazy::Counters& counters) {
  Tensors outputs;
  for (const auto& contents : fresh) outputs.push_back(contents->present->value);
  std::vector<std::pair<Tensor, Tensor>> writes;
  for (const auto& contents : donors)
    writes.emplace_back(contents->first_value, contents->present->value);
  const Step step(nodes_, std::move(outputs), writes);
  if (step.nodes.empty() && fresh.empty() && donors.empty()) return;

  const StepCache::Found found = cache.find_or_compile(step, *engine_);
  ++(found.is_new ? counters.compilations : counters.cache_hits);
  Buffers inputs;
  for (const Tensor& input : step.inputs) inputs.push_back(inputs_.at(key_of(input)).second);
  const Buffers results = found.program.run(inputs, found.symbols);
  counters.fallbacks += found.program.fallbacks;
  counters.donated_buffers += std::ssize(donors);
  auto next = results.begin();
  for (const Changed* group : {&fresh, &donors}) {
    for (const auto& contents : *group) {
      contents->buffer = *next++;
      contents->engine = engine_;
    }
  }
}

void PendingStep::run(StepCache& cache, taper::lazy::Counters& counters) {
  const Changed all = changed();
  try {
    for (const auto& contents : all) contents->present->value = final_value(*contents);
    const DonationRule rule(nodes_);
    Changed fresh;
    Changed donors;
    for (const auto& contents : all) {
      const bool donates = contents->buffer != nullptr && !contents->has_grown &&
                           rule.allows(contents->first_value, contents->present->value);
      (donates ? donors : fresh).push_back(contents);
    }
    settle(fresh, donors, cache, counters);
  } catch (const std::exception& error) {
    const auto failure = std::make_shared<const std::string>(error.what());
    undo(all, cache, counters);
    for (const auto& contents : all) {
      if (contents->buffer == nullptr || contents->has_grown) contents->failure = failure;
    }
    clear();
    throw;
  }
  clear();
}

void PendingStep::undo(const Changed& changed, StepCache& cache, taper::lazy::Counters& counters) {
  // Without a check the error was the back end's own, and would come again.
  if (!first_check_) return;
  nodes_.resize(*first_check_);
  Changed earlier;
  for (const auto& contents : changed) {
    if (contents->has_grown || !contents->value_before_checks.defined()) continue;
    contents->present->value = contents->value_before_checks;
    contents->present->value = final_value(*contents);
    earlier.push_back(contents);
  }
  try {
    settle(earlier, {}, cache, counters);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first error is reported.
  }
}

void PendingStep::clear() {
  for (const std::weak_ptr<Contents>& storage : storages_) {
    if (const std::shared_ptr<Contents> contents = storage.lock()) contents->leave_step();
  }
  storages_.clear();
  nodes_.clear();
  first_check_.reset();
  inputs_.clear();
}

StableHlo PendingStep::to_stablehlo(const Tensors& results) {
  Tensors outputs;
  {
    const ValueScope scope(*this);
    for (const Tensor& result : results) outputs.push_back(value_of(result));
  }
  std::vector<std::pair<Tensor, Tensor>> writes;
  for (const auto& contents : changed()) {
    if (contents->buffer != nullptr && !contents->has_grown)
      writes.emplace_back(contents->first_value, contents->present->value);
  }
  const Step step(nodes_, std::move(outputs), writes);
  Tensors inputs;
  for (const Tensor& input : step.inputs)
    inputs.push_back(clone(download_as(*inputs_.at(key_of(input)).second, type_of(input))));

  // The generator's state is an input, or each run would repeat this step's draws.
  Graph graph = step.graph();
  std::vector<Word> key;
  for (Node& node : graph.nodes) {
    if (!node.op->traits.is_random) continue;
    Argument& seed = node.arguments.end()[-2];
    Argument& counter = node.arguments.back();
    if (key.empty()) {
      key = {unbox<int64_t>(seed), unbox<int64_t>(counter)};
      graph.symbols = {make_int_symbol("seed"), make_int_symbol("draws")};
    }
    if (unbox<int64_t>(seed) != key[0]) continue;
    seed = graph.symbols[0];
    counter = graph.symbols[1].to_int() + (unbox<int64_t>(counter) - key[1]);
  }
  return stablehlo::export_graph(graph, std::move(inputs), key);
}

}  // namespace taper::detail::lazy

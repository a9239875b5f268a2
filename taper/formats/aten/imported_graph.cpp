#include "taper/formats/aten/imported_graph.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "taper/compiler/trace/trace.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/join.h"
#include "taper/core/base/printable.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/operator.h"
#include "taper/formats/aten/binding.h"
#include "taper/formats/aten/dead_calls.h"
#include "taper/formats/aten/recorded_dtypes.h"
#include "taper/formats/aten/recorded_layouts.h"
#include "taper/formats/aten/transforms.h"
#include "taper/formats/aten/view_copies.h"
#include "taper/ops/autocast.h"

namespace taper::detail::aten {

/// Where a graph stands within the outermost one.
struct ImportedGraph::Context {
  Settings settings;
  bool is_outermost = true;
  bool is_inline = false;
  /// Whether autocast is as the graph has set it, whatever the caller's is.
  bool has_own_autocast = false;
};

/// A value of the graph with positions in a frame in place of its names.
struct ImportedGraph::Expression {
  std::optional<size_t> slot;
  std::optional<std::vector<Expression>> items;
  Value constant;
  std::optional<DType> dtype;

  Value read(const Values& frame) const {
    if (slot) return frame[*slot];
    if (!items) return constant;
    Values values;
    values.reserve(items->size());
    for (const Expression& item : *items) values.push_back(item.read(frame));
    return {std::move(values)};
  }

  void assign(const Value& value, Values& frame) const {
    if (slot) frame[*slot] = value;
    if (!items) return;
    const Values& parts = value.list();
    if (parts.size() != items->size()) {
      fail<ValueError>("gives {} results, but the graph takes {}", parts.size(), items->size());
    }
    for (size_t i = 0; i < parts.size(); ++i) (*items)[i].assign(parts[i], frame);
  }

  /// The first name whose tensor does not have the recorded dtype, or null.
  const Expression* misfit(const Values& frame) const {
    if (dtype) {
      const auto* tensor = frame[*slot].get_if<Tensor>();
      return tensor != nullptr && tensor->dtype() != *dtype ? this : nullptr;
    }
    for (size_t i = 0; items && i < items->size(); ++i) {
      if (const Expression* found = (*items)[i].misfit(frame)) return found;
    }
    return nullptr;
  }
};

struct ImportedGraph::Steps {
  struct Step {
    decltype(Binding::run) run;
    Regions regions;
    Expression arguments;
    Expression result;
    /// The slots that nothing later reads, so that eager runs free them.
    std::vector<size_t> dead;
    /// What errors start with.
    std::string place;
    std::shared_ptr<const fx::Origin> origin;
  };

  class Names;

  void check_dtypes(const Step& step, const Values& frame) const;

  Context context;
  /// The number of steps up to the last one that may write to a tensor.
  size_t writing_steps = 0;
  size_t input_count = 0;
  size_t slot_count = 0;
  std::vector<Step> list;
  Expression outputs;
};

/// Gives each name a slot, and notes the last step that touches it.
class ImportedGraph::Steps::Names {
 public:
  size_t step = 0;
  std::vector<size_t> last_steps;

  Expression use(const Value& value) {
    return convert(value, [&](const std::string& name) {
      const auto found = slots_.find(name);
      if (found == slots_.end()) fail<ValueError>("the graph uses {:?} before defining it", name);
      last_steps[found->second] = step;
      return found->second;
    });
  }

  Expression define(const Value& value) {
    return convert(value, [&](const std::string& name) {
      last_steps.push_back(step);
      return slots_[name] = last_steps.size() - 1;
    });
  }

 private:
  static Expression convert(const Value& value,
                            const std::function<size_t(const std::string&)>& slot_of) {
    if (const auto* name = value.get_if<Name>()) {
      return {.slot = slot_of(name->text), .dtype = name->dtype};
    }
    const auto* list = value.get_if<Values>();
    if (list == nullptr) return {.constant = value};
    std::vector<Expression> items;
    for (const Value& item : *list) items.push_back(convert(item, slot_of));
    return {.items = std::move(items)};
  }

  std::unordered_map<std::string, size_t> slots_;
};

namespace {

using Subgraph = std::shared_ptr<const Graph>;

void refuse_foreign(const Value& value) {
  if (const auto* foreign = value.get_if<Foreign>()) {
    fail<ValueError>("with {}", foreign->description);
  }
  if (const auto* list = value.get_if<Values>()) std::ranges::for_each(*list, refuse_foreign);
}

std::optional<Binding> bind_call(const Call& call) {
  for (const auto bind : {bind_query, bind_operator, bind_foreach, bind_python, bind_higher_order,
                          bind_transform, bind_layout}) {
    if (auto binding = bind(call)) {
      std::ranges::for_each(binding->arguments, refuse_foreign);
      if (binding->op != nullptr) refuse_dtypes_without_rules(*binding->op, call);
      return binding;
    }
  }
  return std::nullopt;
}

void collect_unsupported(const Call& call, std::vector<Unsupported>& found) {
  try {
    if (!bind_call(call)) found.push_back({call.target, call.location});
  } catch (const Error& reason) {
    found.push_back({fmt::format("{} {}", call.target, reason.what()), call.location});
  }
  for (const Value& argument : call.arguments) {
    if (const auto* subgraph = argument.get_if<Subgraph>()) {
      for (const Call& inner : (*subgraph)->calls) collect_unsupported(inner, found);
    }
  }
}

std::vector<Unsupported> unsupported_in(const Graph& graph) {
  std::vector<Unsupported> found;
  for (const Call& call : graph.calls) collect_unsupported(call, found);
  return found;
}

void refuse_unsupported(const Graph& graph) {
  const std::vector<Unsupported> found = unsupported_in(graph);
  if (found.empty()) return;
  constexpr size_t most_lines = 3;
  std::map<std::string, std::vector<std::string>> lines_of;
  for (const auto& [what, location] : found) {
    std::vector<std::string>& lines = lines_of[printable(what)];
    const std::string line = printable(location);
    if (line.empty() || lines.size() > most_lines || std::ranges::count(lines, line) != 0) continue;
    lines.push_back(lines.size() < most_lines ? line : "...");
  }
  std::string list;
  for (const auto& [what, lines] : lines_of) {
    list += fmt::format("\n  {}{}{}", what, lines.empty() ? "" : " at ", join(lines));
  }
  fail<ValueError>(
      "the model has {} unsupported operator{}:{}\nRewrite those lines with other operators.",
      lines_of.size(), lines_of.size() == 1 ? "" : "s", list);
}

/// Tells a running trace where in the model each call is.
class CallOrigins {
 public:
  CallOrigins() = default;
  CallOrigins(const CallOrigins&) = delete;
  CallOrigins& operator=(const CallOrigins&) = delete;
  ~CallOrigins() {
    if (trace_ != nullptr) trace_->origin = outer_;
  }

  void enter(const std::shared_ptr<const fx::Origin>& origin) const {
    if (trace_ != nullptr) trace_->origin = origin != nullptr ? origin : outer_;
  }

 private:
  Trace* trace_ = Trace::current();
  std::shared_ptr<const fx::Origin> outer_ = trace_ != nullptr ? trace_->origin : nullptr;
};

}  // namespace

void ImportedGraph::Steps::check_dtypes(const Step& step, const Values& frame) const {
  const Expression* wrong = step.result.misfit(frame);
  // A caller may choose other dtypes, by converting the model or by its own autocast.
  if (wrong == nullptr || !step.regions.empty() || step.arguments.misfit(frame) != nullptr ||
      (autocast_dtype() && !context.has_own_autocast)) {
    return;
  }
  // An export does not see autocast act inside an operator's kernel, as it does in affine_grid.
  if (wrong->dtype == DType::Float32 && autocast_dtype() == frame[*wrong->slot].tensor().dtype())
    return;
  fail<DTypeError>(
      "gives {} here, but PyTorch recorded {}. Convert the operands to the dtype that you want.",
      frame[*wrong->slot].tensor().dtype(), *wrong->dtype);
}

ImportedGraph::ImportedGraph(const Graph& graph)
    : ImportedGraph(graph, {.settings = graph.settings,
                            .has_own_autocast = graph.settings.autocast.has_value()}) {}

ImportedGraph::ImportedGraph(const Graph& given, const Context& context) {
  std::optional<Graph> pruned;
  if (context.is_outermost && !unsupported_in(given).empty()) {
    pruned = without_dead_unsupported_calls(given);
    refuse_unsupported(*pruned);
  }
  const Graph& graph = pruned ? *pruned : given;
  auto steps = std::make_shared<Steps>();
  steps->context = context;
  Steps::Names names;
  for (const std::string& input : graph.inputs) names.define({Name{input}});
  const std::optional<Graph> laid_out = with_layouts_for_writes(graph);
  for (const Call& call : laid_out ? laid_out->calls : graph.calls) {
    Binding binding = *bind_call(call);
    follow_recorded_dtype(binding, call, context.settings);
    if (context.settings.was_on_gpu && context.has_own_autocast) follow_gpu_autocast(binding, call);
    copy_where_view_fails(binding);
    Steps::Step step{.run = std::move(binding.run)};
    const Context inner{.settings = context.settings,
                        .is_outermost = false,
                        .is_inline = runs_inline(call),
                        .has_own_autocast = context.has_own_autocast || sets_autocast(call)};
    bool writes = binding.op != nullptr ? binding.op->writes_arguments() : binding.writes;
    for (const Value& argument : call.arguments) {
      if (const auto* subgraph = argument.get_if<Subgraph>()) {
        step.regions.push_back(ImportedGraph(**subgraph, inner));
        writes |= step.regions.back().steps_->writing_steps > 0;
      }
    }
    if (writes) steps->writing_steps = names.step + 1;
    step.arguments = names.use({std::move(binding.arguments)});
    step.result = names.define(call.result);
    step.place =
        printable(call.location.empty() ? call.target : call.target + " at " + call.location);
    if (!call.module_path.empty() || !call.location.empty())
      step.origin = std::make_shared<const fx::Origin>(call.module_path, call.location);
    steps->list.push_back(std::move(step));
    ++names.step;
  }
  steps->outputs = names.use({graph.outputs});
  steps->input_count = graph.inputs.size();
  steps->slot_count = names.last_steps.size();
  for (size_t slot = 0; slot < steps->slot_count; ++slot) {
    const size_t last = names.last_steps[slot];
    if (last < steps->list.size()) steps->list[last].dead.push_back(slot);
  }
  // Devices differ in the dtypes of what an operator returns only for its backward pass.
  for (size_t i = 0; i < steps->list.size(); ++i) {
    if (!steps->list[i].result.items) continue;
    for (Expression& part : *steps->list[i].result.items) {
      if (part.slot && names.last_steps[*part.slot] == i) part.dtype.reset();
    }
  }
  steps_ = std::move(steps);
}

Values ImportedGraph::operator()(const Values& inputs) const {
  if (inputs.size() != input_count()) {
    fail<ValueError>("a graph takes {} inputs, but was given {}", input_count(), inputs.size());
  }
  const GradMode restored(is_grad_enabled());
  const Context& context = steps_->context;
  std::optional<Autocast> autocast;
  if (context.is_outermost && context.settings.autocast)
    autocast.emplace(context.settings.autocast);
  std::optional<ViewCopies> own_copies;
  ViewCopies& copies = context.is_inline ? *ViewCopies::current() : own_copies.emplace();
  Values frame = inputs;
  frame.resize(steps_->slot_count);
  const CallOrigins origins;
  OpenTransforms transforms;
  for (const Steps::Step& step : steps_->list) {
    origins.enter(step.origin);
    try {
      step.result.assign(step.run(step.arguments.read(frame).list(), step.regions), frame);
      steps_->check_dtypes(step, frame);
      if (!copies.empty()) {
        copies.synchronize();
        const auto done = static_cast<size_t>(&step - steps_->list.data()) + 1;
        if (own_copies && done >= steps_->writing_steps) copies.release();
      }
    } catch (Error& error) {
      // A call in a subgraph has named itself.
      if (step.regions.empty()) error.set_operator(step.place);
      throw;
    }
    for (const size_t slot : step.dead) frame[slot] = {};
  }
  transforms.check_closed();
  Values outputs = steps_->outputs.read(frame).list();
  if (own_copies && !copies.restore_aliases(inputs, outputs) && context.settings.promises_aliases) {
    fail<ShapeError>(
        "a result is a view that Taper's layout of its base does not allow, and both can be "
        "reached. Use reshape, which copies when it must.");
  }
  return outputs;
}

size_t ImportedGraph::input_count() const { return steps_->input_count; }

std::vector<Unsupported> find_unsupported(const Call& call) {
  std::vector<Unsupported> found;
  collect_unsupported(call, found);
  return found;
}

}  // namespace taper::detail::aten

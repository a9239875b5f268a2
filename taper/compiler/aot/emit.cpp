#include "taper/compiler/aot/emit.h"

#include <algorithm>
#include <unordered_map>

#include "taper/compiler/graph/emulated_values.h"
#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/schedule.h"
#include "taper/compiler/schedule/stage.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/float_environment.h"
#include "taper/ops/linalg/matmul.h"

namespace taper::detail {
namespace {

using schedule::BufferKind;

/// The inputs that matmuls take several times as their right operand, as an unrolled loop's
/// weights.
std::vector<size_t> inputs_worth_packing(const schedule::Plan& plan) {
  constexpr int fewest_uses = 4;
  std::vector<int> uses(plan.input_count);
  std::vector<bool> has_other_use(plan.input_count);
  for (const schedule::Step& step : plan.steps) {
    const auto* call = std::get_if<schedule::Call>(&step);
    for (size_t i = 0; call != nullptr && i < call->operands.size(); ++i) {
      const schedule::BufferId buffer = call->operands[i].buffer;
      const schedule::BufferId owner = plan.buffers[buffer].owner;
      if (std::cmp_greater_equal(owner, plan.input_count)) continue;
      // A later state of the input has the same address, and a convolution would take it as frozen.
      if (buffer != owner || call->op != &matmul_operator()) has_other_use[owner] = true;
      if (i == 1 && schedule::same_count(call->operands[i].type, plan.buffers[owner].type))
        ++uses[owner];
    }
  }
  std::vector<size_t> inputs;
  for (size_t i = 0; i < uses.size(); ++i) {
    if (uses[i] >= fewest_uses && !has_other_use[i]) inputs.push_back(i);
  }
  return inputs;
}

class Emitter {
 public:
  Emitter(const schedule::Plan& plan, Engine engine)
      : plan_(plan), engine_(engine), backend_(backend_of(plan.device)), evaluator_(plan.symbols) {}

  runtime::CompiledGraph run() {
    graph_.device = plan_.device;
    graph_.symbol_count = plan_.symbols.size();
    graph_.input_count = plan_.input_count;
    graph_.written_inputs = plan_.written_inputs;
    graph_.repeated_inputs = inputs_worth_packing(plan_);
    for (const TensorType& type : plan_.outputs)
      graph_.outputs.push_back(slots_of(type, type.device));
    graph_.arena_bytes = evaluator_.add(plan_.arena_bytes);
    add_steps();
    if (engine_ == Engine::MachineCode && !groups_.empty()) add_code();
    graph_.formulas = evaluator_.formulas();
    return std::move(graph_);
  }

 private:
  void add_steps() {
    std::vector<StepLabel> labels;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const schedule::Step& step = plan_.steps[i];
      if (const StepLabel* label = label_of(step)) labels.push_back(*label);
      if (const auto* launch = std::get_if<schedule::Launch>(&step)) {
        const bool is_piece =
            i > 0 && schedule::are_pieces_of_one_buffer(plan_.steps[i - 1], step, plan_);
        if (!is_piece && !launch->joins_previous) {
          graph_.steps.emplace_back(runtime::KernelStep());
          groups_.emplace_back();
        }
        groups_.back().push_back(launch);
        auto& kernel = std::get<runtime::KernelStep>(graph_.steps.back());
        kernel.launches.push_back(launch_of(*launch));
        if (launch->blocking)
          kernel.row_loop = {evaluator_.add(launch->blocking->blocks.extent), plan_.block_bytes,
                             launch->blocking->streams};
        if (engine_ == Engine::Interpreter) kernel.interpreted.push_back(launch->kernel);
      } else if (const auto* call = std::get_if<schedule::Call>(&step)) {
        graph_.steps.emplace_back(call_of(*call));
      } else if (const auto* wait = std::get_if<schedule::Wait>(&step)) {
        graph_.steps.emplace_back(runtime::WaitStep{wait->collective});
      }
    }
    graph_.labels =
        std::make_shared<const ProgramLabels>(ProgramLabels::of(std::move(labels), plan_.symbols));
  }

  void add_code() {
    std::vector<KernelCode> generated = backend_.generate(plan_, groups_);
    auto next = generated.begin();
    for (runtime::Step& step : graph_.steps) {
      auto* kernel = std::get_if<runtime::KernelStep>(&step);
      if (kernel == nullptr) continue;
      kernel->code = std::move(next->code);
      for (const Scalar& size : next++->sizes) kernel->sizes.push_back(evaluator_.add(size));
    }
  }

  runtime::Launch launch_of(const schedule::Launch& planned) {
    runtime::Launch launch{.checks = planned.checks,
                           .parallel_points = evaluator_.add(planned.parallel_points),
                           .points = evaluator_.add(planned.points)};
    for (const schedule::BufferId id : planned.buffers) {
      const schedule::Buffer& buffer = plan_.buffers[id];
      const bool is_local = buffer.kind == BufferKind::Local;
      if (is_local) {
        launch.locals.push_back(
            {launch.addresses.size(), evaluator_.add(schedule::bytes_of(buffer.type))});
      }
      const bool is_in_block = buffer.kind == BufferKind::Block;
      if (is_in_block)
        launch.in_block.push_back({launch.addresses.size(), buffer.arena_offset.value()});
      launch.addresses.push_back(is_local || is_in_block ? 0 : address_of(id));
    }
    launch.is_ordered = planned.blocking && planned.blocking->is_ordered;
    if (const auto& sparse = planned.sparse; sparse && engine_ == Engine::MachineCode)
      launch.sparse = {places_of({sparse->factor}).front(), sparse->list_dims, sparse->term_dims};
    for (const Scalar& argument : planned.arguments)
      launch.parameters.push_back(evaluator_.add(argument));
    for (const loop::Instruction& instruction : planned.kernel.code)
      launch.work_per_point += schedule::cost_of(instruction);
    return launch;
  }

  runtime::CallStep call_of(const schedule::Call& planned) {
    runtime::CallStep call{
        .op = planned.op,
        .uses_library = backend_.library_for(*planned.op, planned.arguments) != nullptr,
        .arguments = map_tensors(planned.arguments,
                                 [](const Tensor& value) { return make_fake({value.dtype()}); }),
        .operands = places_of(planned.operands),
        .results = places_of(planned.results)};
    for (size_t position = 0; position < call.arguments.size(); ++position) {
      Argument& argument = call.arguments[position];
      const auto* scalar = argument.get_if<Scalar>();
      const auto* list = argument.get_if<Shape>();
      if (scalar != nullptr && !scalar->is_constant()) {
        call.run_time_arguments.push_back({position, {evaluator_.add(*scalar)}});
        argument = Scalar(scalar->dtype(), SymValue(Word{0}));
      } else if (list != nullptr && !std::ranges::all_of(*list, &SymInt::is_constant)) {
        auto& slots = call.run_time_arguments.emplace_back(position).slots;
        for (const SymInt& item : *list) slots.push_back(evaluator_.add(item));
        argument = Shape(list->size(), 0);
      }
    }
    return call;
  }

  std::vector<runtime::Place> places_of(const std::vector<schedule::Location>& all) {
    std::vector<runtime::Place> places;
    places.reserve(all.size());
    for (const auto& [buffer, type] : all) {
      places.push_back({address_of(buffer), evaluator_.add(type.offset * itemsize(type.dtype)),
                        slots_of(type, plan_.device)});
    }
    return places;
  }

  runtime::SlotType slots_of(const TensorType& type, Device device) {
    runtime::SlotType slots{type.dtype, device};
    for (int64_t dim = 0; dim < type.dim(); ++dim) {
      const size_t size = evaluator_.add(type.sizes[dim]);
      slots.sizes_and_strides.emplace_back(size, evaluator_.add(type.strides[dim]));
    }
    return slots;
  }

  size_t address_of(schedule::BufferId id) {
    const schedule::Buffer& owner = plan_.buffers[plan_.buffers[id].owner];
    if (owner.kind == BufferKind::Input) return owner.position;
    if (owner.kind == BufferKind::Output) return plan_.input_count + owner.position;
    const auto [found, is_new] = block_numbers_.try_emplace(owner.owner, graph_.blocks.size());
    if (is_new) {
      graph_.blocks.push_back(
          {evaluator_.add(owner.arena_offset), evaluator_.add(schedule::bytes_of(owner.type))});
    }
    return plan_.input_count + plan_.outputs.size() + found->second;
  }

  const schedule::Plan& plan_;
  Engine engine_;
  Backend& backend_;
  Evaluator evaluator_;
  runtime::CompiledGraph graph_;
  std::vector<LaunchGroup> groups_;
  std::unordered_map<schedule::BufferId, size_t> block_numbers_;
};

std::unique_ptr<Executable> compile_with(Engine engine, const Graph& graph) {
  const DefaultFloatEnvironment environment;
  return std::make_unique<runtime::Executor>(emit(plan_for(graph, engine), engine));
}

}  // namespace

Engine& current_engine() {
  thread_local Engine engine = Engine::MachineCode;
  return engine;
}

Device device_of(const Graph& graph) {
  Device device = Device::Cpu;
  const auto visit = [&](const Tensor& value) {
    const Device own = value.handle()->type.device;
    if (own == Device::Cpu || own == device || !has_memory(own)) return;
    if (device != Device::Cpu)
      fail<DeviceError>("a compiled function cannot use both {} and {}", device, own);
    device = own;
  };
  std::ranges::for_each(graph.inputs, visit);
  for (const Node& node : graph.nodes) std::ranges::for_each(node.results, visit);
  return device;
}

schedule::Plan plan_for(const Graph& graph, Engine engine) {
  const std::optional<Graph> native = with_native_values(graph);
  schedule::Plan plan = schedule::make_plan(
      native ? *native : graph, engine == Engine::Interpreter ? Device::Cpu : device_of(graph));
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    const TensorType& type = graph.outputs[i].handle()->type;
    if (!is_native(type.dtype)) plan.outputs[i] = without_offset(type);
    plan.outputs[i].device = has_memory(type.device) ? type.device : Device::Cpu;
  }
  return plan;
}

runtime::CompiledGraph emit(const schedule::Plan& plan, Engine engine) {
  return Emitter(plan, engine).run();
}

std::unique_ptr<Executable> compile_graph(const Graph& graph) {
  return compile_with(current_engine(), graph);
}

std::unique_ptr<Executable> compile_interpreted(const Graph& graph) {
  return compile_with(Engine::Interpreter, graph);
}

}  // namespace taper::detail

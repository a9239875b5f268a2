#include "taper/cpu/backend.h"

#include <algorithm>

#include "taper/base/float_environment.h"
#include "taper/cpu/eager.h"
#include "taper/cpu/library.h"
#include "taper/cpu/program.h"
#include "taper/schedule/schedule.h"

namespace taper::detail {
namespace cpu {
namespace {

RawTensor raw_tensor(const Tensor& tensor) { return {address_of(tensor.impl()), type_of(tensor)}; }

// Runs a call that has no program around it, which a profile counts as a step of its own.
template <class Work>
void run_as_step(const Operator& op, Arguments arguments, const Work& work) {
  if (current_timeline() == nullptr) [[likely]] {
    return work();
  }
  const Node node{&op, {arguments.begin(), arguments.end()}};
  const ProgramLabels labels{.steps = {schedule::label_call(node)}};
  RunTimer timer(std::make_shared<const ProgramLabels>(labels), {});
  work();
  timer.end_steps();
}

// Returns false, having done nothing, if an operand must be copied first.
bool call_directly(const Library& library, Arguments arguments, const Results& results) {
  RawTensors operands;
  for_each_tensor(arguments, [&](const Tensor& tensor) { operands.push_back(raw_tensor(tensor)); });
  if (!std::ranges::all_of(operands, library.can_read, &RawTensor::type)) return false;
  RawTensors raw_results;
  for (const Tensor& result : results) raw_results.push_back(raw_tensor(result));
  run_as_step(library.op(), arguments, [&] { library.run(operands, raw_results, arguments); });
  return true;
}

class CpuBackend final : public schedule::Target {
 public:
  bool keeps(const Operator& op, Arguments arguments) const override {
    return library_for(op, arguments) != nullptr;
  }

  bool can_read(const Operator& op, const TensorType& layout) const override {
    return find_library(op)->can_read(layout);
  }

  Results run(const Operator& op, Arguments arguments, const TensorTypes& types) override {
    Results results;
    for (const TensorType& type : types) results.push_back(allocate_tensor(type));
    if (op.form == Form::Host) {
      run_as_step(op, arguments, [&] { op.run(results, arguments); });
      return results;
    }
    const Library* library = library_for(op, arguments);
    if (library == nullptr || !call_directly(*library, arguments, results)) {
      run_as_program(op, arguments, &results, *this);
    }
    return results;
  }

  void run_in_place(const Operator& op, Arguments arguments) override {
    run_as_program(op, arguments, nullptr, *this);
  }

  std::unique_ptr<Executable> compile(const Graph& graph) override {
    const DefaultFloatEnvironment environment;
    return std::make_unique<Program>(make_plan(graph, *this), current_engine());
  }

 private:
  static const Library* library_for(const Operator& op, Arguments arguments) {
    const Library* library = find_library(op);
    return library != nullptr && library->takes(arguments) ? library : nullptr;
  }
};

// Never destroyed, since other static objects may compute while the process ends.
CpuBackend& cpu_backend() {
  static auto* const backend = new CpuBackend();
  return *backend;
}

}  // namespace

schedule::Plan plan_for(const Graph& graph) { return make_plan(graph, cpu_backend()); }

std::unique_ptr<Executable> compile_interpreted(const Graph& graph) {
  return std::make_unique<Program>(plan_for(graph), Engine::Interpreter);
}

}  // namespace cpu

Backend& default_backend() { return cpu::cpu_backend(); }

}  // namespace taper::detail

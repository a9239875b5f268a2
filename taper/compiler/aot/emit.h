#pragma once

// The last stage of the compiler: from a graph without control flow to data that a device runs.

#include "taper/compiler/graph/graph.h"
#include "taper/compiler/schedule/plan.h"
#include "taper/runtime/executor.h"

namespace taper::detail {

enum class Engine : uint8_t {
  MachineCode,
  Interpreter,  // The loop interpreter, on the CPU. It is the reference for generated code.
};

/// What runs the kernels of this thread's eager calls on the CPU, and of the graphs that it
/// compiles. A test that needs very many kernels sets it with a ScopedValue.
Engine& current_engine();

/// Where a graph runs: the device of those of its values that are not on the CPU. Throws
/// DeviceError if there are two such devices.
Device device_of(const Graph& graph);

schedule::Plan plan_for(const Graph& graph, Engine engine = current_engine());

/// Generates the kernels of a plan, and turns all its sizes into formulas.
runtime::CompiledGraph emit(const schedule::Plan& plan, Engine engine);

/// All of the above, and loading.
std::unique_ptr<Executable> compile_graph(const Graph& graph);
std::unique_ptr<Executable> compile_interpreted(const Graph& graph);

}  // namespace taper::detail

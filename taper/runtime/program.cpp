#include "taper/runtime/program.h"

#include "taper/core/tensor/generator.h"

namespace taper::detail::runtime {

bool Program::try_call(const Environment& environment, const FlatValues& arguments,
                       FlatValues& results) const {
  CallFrame frame;
  if (guards.check(environment, arguments, frame)) return false;
  Edges edges = boundary.before_run(frame);
  if (seed_symbol) {
    const Draw first = next_draw(draw_count);
    frame.slots[*seed_symbol] = first.seed.value();
    frame.slots[*seed_symbol + 1] = first.counter.value();
  }
  SmallVector<Tensor, 8> inputs;
  for (const InputMemory& memory : memories)
    inputs.push_back(memory.argument(frame.tensors[memory.input]));
  for (const size_t input : changed_inputs) ++frame.tensors[input].handle()->storage->version;
  // The graph has its casts, so operators that a back end calls must get no more.
  const ScopedValue<Interceptor*> without_autocast(dispatch_state().autocast, nullptr);
  const ForwardPass::Run run = forward->run(inputs, {frame.slots.data(), symbol_count});
  boundary.after_run(environment, frame, run, edges, results);
  return true;
}

}  // namespace taper::detail::runtime

#include "taper/runtime/forward_pass.h"

#include <unordered_set>

#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {

Tensor copy_in_same_layout(const Tensor& real) {
  const TensorType& type = type_of(real);
  Tensor copy = allocate_tensor(without_offset(type));
  const Storage& storage = *copy.handle()->storage;
  copy_bytes({storage.data, type.device}, {address_of(*real.handle()), type.device},
             storage.bytes.value());
  return copy;
}

namespace runtime {

ForwardPass::Run ForwardPass::run(std::span<const Tensor> inputs,
                                  std::span<const Word> symbols) const {
  Run run;
  run.saved.resize(saved.size());
  for (const Word symbol : symbols) run.symbols.push_back(symbol);
  // Eager mode copies what an in-place operator saves from its own storage, overlapping or not.
  std::unordered_set<const Storage*> written;
  for (const size_t input : written_inputs) written.insert(inputs[input].handle()->storage.get());
  for (size_t i = 0; i < saved.size(); ++i) {
    const auto [from, position] = saved[i];
    if (from == Saved::From::Output) continue;
    const Tensor& input = inputs[position];
    const bool is_copied =
        from == Saved::From::CopyOfInput || written.contains(input.handle()->storage.get());
    run.saved[i] = is_copied ? copy_in_same_layout(input) : shallow_alias(input);
  }
  SmallVector<Tensor, 8> arguments;
  const bool takes_all = graph_inputs.size() == inputs.size();
  if (!takes_all) {
    for (const size_t position : graph_inputs) arguments.push_back(inputs[position]);
  }
  run.outputs = graph.run(takes_all ? inputs : arguments, run.symbols);
  for (size_t i = 0; i < saved.size(); ++i) {
    if (saved[i].from == Saved::From::Output)
      run.saved[i] = shallow_alias(run.outputs[saved[i].position]);
  }
  run.outputs.resize(output_count);
  return run;
}

}  // namespace runtime
}  // namespace taper::detail

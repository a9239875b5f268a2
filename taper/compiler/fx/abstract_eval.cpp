#include "taper/compiler/fx/abstract_eval.h"

#include "taper/compiler/graph/control.h"
#include "taper/compiler/trace/trace.h"

namespace taper::detail {
namespace {

std::vector<Scalar> data_symbols_of(const Recording& recording,
                                    const std::vector<Standin>& results) {
  std::vector<Scalar> symbols;
  SymbolSet seen;
  for (const Standin& result : results) {
    for (const SymInt& size : result.type.sizes) {
      for (const Scalar& symbol : symbols_of(size)) {
        if (recording.definer(symbol) && seen.insert(symbol).second) symbols.push_back(symbol);
      }
    }
  }
  return symbols;
}

}  // namespace

Tensor proxy_for_operand(const Trace& trace, const Standin& operand) {
  constexpr int64_t any_storage_bytes = int64_t{1} << 60;
  const TensorType& type = operand.type;
  const Tensor value = make_fake(without_offset(type));
  Tensor proxy = trace.functionalizer.wrap(value, type, any_storage_bytes);
  trace.functionalizer.storage_of(proxy)->is_partial = true;
  if (operand.requires_grad) proxy.requires_grad_();
  return proxy;
}

fx::TensorFunction call_on_tensors(const Operator& op, Arguments arguments) {
  return [&op, arguments](const Tensors& tensors) {
    auto next = tensors.begin();
    const Results results =
        dispatch(op, map_tensors(arguments, [&](const Tensor&) { return *next++; }));
    return Tensors(results.begin(), results.end());
  };
}

Rehearsal rehearse(const fx::TensorFunction& function, const std::vector<Standin>& operands,
                   const ShapeEnv& shapes) {
  Trace trace({}, shapes);
  const Trace::Session session(trace);
  Tensors proxies;
  std::unordered_map<const Storage*, size_t> first_in_storage;
  for (const Standin& operand : operands) {
    const Tensor& proxy = proxies.emplace_back(proxy_for_operand(trace, operand));
    first_in_storage.emplace(proxy.impl().storage.get(), proxies.size() - 1);
  }

  Rehearsal rehearsal;
  Conduct& conduct = rehearsal.conduct;
  for (const Tensor& result : function(proxies)) {
    if (!result.defined()) {
      rehearsal.results.push_back({.is_absent = true});
      continue;
    }
    const auto [first, is_fresh] = first_in_storage.emplace(
        result.impl().storage.get(), operands.size() + rehearsal.results.size());
    rehearsal.results.push_back({type_of(result), result.requires_grad(),
                                 is_fresh ? std::nullopt : std::optional(first->second)});
    conduct.returns_aliases |= !is_fresh;
  }
  for (const Tensor& proxy : proxies) conduct.writes_operands |= proxy.impl().storage->version != 0;
  conduct.has_effect = conduct.writes_operands || trace.draw_count != 0;
  for (size_t i = 0; i < trace.recording.size(); ++i)
    conduct.has_effect |= has_effect(trace.recording[i]);
  for (const InputBuffer& buffer : trace.inputs.buffers) {
    rehearsal.captured.emplace_back(trace.inputs.tensors[buffer.input].real,
                                    buffer.has_new_version());
  }
  rehearsal.symbols = data_symbols_of(trace.recording, rehearsal.results);
  const std::vector<SymBool>& guards = trace.shapes.guards();
  rehearsal.guards.assign(guards.begin() + std::ssize(shapes.guards()), guards.end());
  return rehearsal;
}

}  // namespace taper::detail

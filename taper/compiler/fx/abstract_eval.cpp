#include "taper/compiler/fx/abstract_eval.h"

#include "taper/compiler/graph/control.h"
#include "taper/compiler/trace/trace.h"

namespace taper::detail {
namespace {

std::vector<Scalar> data_symbols_of(const Recording& recording,
                                    const std::vector<ValueSpec>& results) {
  std::vector<Scalar> symbols;
  SymbolSet seen;
  for (const ValueSpec& result : results) {
    for (const SymInt& size : result.type.sizes) {
      for (const Scalar& symbol : symbols_of(size)) {
        if (recording.definer(symbol) && seen.insert(symbol).second) symbols.push_back(symbol);
      }
    }
  }
  return symbols;
}

}  // namespace

Tensor proxy_for_operand(const Trace& trace, const ValueSpec& operand) {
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

AbstractResult evaluate_abstractly(const fx::TensorFunction& function,
                                   const std::vector<ValueSpec>& operands, const ShapeEnv& shapes) {
  Trace trace({}, shapes);
  const Trace::Session session(trace);
  Tensors proxies;
  std::unordered_map<const Storage*, size_t> first_in_storage;
  for (const ValueSpec& operand : operands) {
    const Tensor& proxy = proxies.emplace_back(proxy_for_operand(trace, operand));
    first_in_storage.emplace(proxy.impl().storage.get(), proxies.size() - 1);
  }

  AbstractResult abstract;
  Effects& effects = abstract.effects;
  for (const Tensor& result : function(proxies)) {
    if (!result.defined()) {
      abstract.results.push_back({.is_absent = true});
      continue;
    }
    const auto [first, is_fresh] = first_in_storage.emplace(
        result.impl().storage.get(), operands.size() + abstract.results.size());
    abstract.results.push_back({type_of(result), result.requires_grad(),
                                is_fresh ? std::nullopt : std::optional(first->second)});
    effects.returns_aliases |= !is_fresh;
  }
  for (const Tensor& proxy : proxies) effects.writes_operands |= proxy.impl().storage->version != 0;
  effects.has_effect = effects.writes_operands || trace.draw_count != 0;
  for (size_t i = 0; i < trace.recording.size(); ++i)
    effects.has_effect |= has_effect(trace.recording[i]);
  for (const InputBuffer& buffer : trace.inputs.buffers) {
    abstract.captured.emplace_back(trace.inputs.tensors[buffer.input].real,
                                   buffer.has_new_version());
  }
  abstract.symbols = data_symbols_of(trace.recording, abstract.results);
  const std::vector<SymBool>& guards = trace.shapes.guards();
  abstract.guards.assign(guards.begin() + std::ssize(shapes.guards()), guards.end());
  return abstract;
}

}  // namespace taper::detail

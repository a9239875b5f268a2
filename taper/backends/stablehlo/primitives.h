#pragma once

// The StableHLO form of a node.

#include <optional>

#include "taper/backends/stablehlo/writer.h"
#include "taper/compiler/graph/graph.h"

namespace taper::detail::stablehlo {

/// The arrays of the values and the symbols that have been defined.
struct Scope {
  /// Keeps `value` alive, since its address identifies it.
  void bind(const Tensor& value, const Value& array) { values[key_of(value)] = {value, array}; }
  const Value& operator[](const Tensor& value) const { return values.at(key_of(value)).second; }

  ValueMap<std::pair<Tensor, Value>> values;
  SymbolMap<Value> symbols;
};

/// The type of a graph's value, whose sizes must be constants.
Value array_type(const Tensor& value);

Value translate_number(Writer& out, const Scope& scope, const Scalar& number);

/// Translates the loops that a Map, View, Reduce or Write primitive lowers to, so that it needs no
/// rule of its own here. Its result has elements.
Value translate_loops(Writer& out, const Scope& scope, const Node& node);

/// For the operators that StableHLO has too: matmul, convolution and sorting.
std::optional<Value> translate_whole(Writer& out, const Scope& scope, const Node& node);

}  // namespace taper::detail::stablehlo

#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "taper/tensor/operator.h"
#include "taper/tensor/tensor_impl.h"

namespace taper::detail {

// A graph's values are fake tensors, told apart by identity. An operator's rules therefore read a
// node's arguments exactly as they read a call's, and graphs cut from one trace share their values.

using ValueKey = const TensorImpl*;
inline ValueKey key_of(const Tensor& value) { return value.handle().get(); }

template <class T>
using ValueMap = std::unordered_map<ValueKey, T>;
using ValueSet = std::unordered_set<ValueKey>;

struct Node {
  const Operator* op = nullptr;
  ArgumentList arguments;
  Results results;
  /// How many backward passes deep the node was traced. Nodes of different depths are never
  /// merged: a gradient rule that recomputes a value does so to save memory.
  int backward_depth = 0;
};

/// A functional program: no node changes a value, and a view is only a map of indices. The
/// strides of inner values are those of eager mode, and a back end may choose others.
struct Graph {
  struct Write {
    size_t input = 0;
    Tensor value;  // Of the input's sizes and dtype.
  };

  /// Scalar inputs. Any size, stride or run-time argument may be an expression of these.
  std::vector<Scalar> symbols;
  /// At offset zero: a program addresses an input from its first element.
  Tensors inputs;
  /// In an order that defines each value before its uses.
  std::vector<Node> nodes;
  /// Each is dense, and is returned in memory of its own with its type's strides, even if it is an
  /// input, a view, or listed twice.
  Tensors outputs;
  /// What inputs hold afterwards, at most one each. All nodes see the inputs' old values.
  std::vector<Write> writes;
};

/// A node with fresh results, typed by the operator's shape rule.
Node make_node(const Operator& op, Arguments arguments);

std::string to_string(const Graph& graph);

/// Throws InternalError, naming the node, if the graph breaks a rule of this file.
void verify(const Graph& graph);

}  // namespace taper::detail

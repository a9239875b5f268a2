#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "taper/compiler/graph/origin.h"
#include "taper/compiler/graph/type.h"
#include "taper/core/base/export.h"
#include "taper/core/base/source_location.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/tensor_impl.h"

TAPER_API_BEGIN
namespace taper::fx {
class Argument;
}
TAPER_API_END

namespace taper::detail {

// A graph's values are fake tensors, told apart by identity. An operator's rules therefore read a
// node's arguments exactly as they read a call's, and graphs cut from one trace share their values.

using ValueKey = const TensorImpl*;
inline ValueKey key_of(const Tensor& value) { return value.handle().get(); }

template <class T>
using ValueMap = std::unordered_map<ValueKey, T>;
using ValueSet = std::unordered_set<ValueKey>;
using SymbolSet = std::unordered_set<Scalar, Structural, Structural>;
template <class T>
using SymbolMap = std::unordered_map<Scalar, T, Structural, Structural>;

struct Graph;

/// What the toolkit in `fx` knows about a value. The compiler's own graphs have no labels.
struct Label {
  std::string name;
  /// Of a value that is not a tensor with a known layout. Its fake tensor is only an identity.
  std::optional<fx::Type> type;

  // These are for inputs.

  /// The symbol that takes the input's value.
  std::optional<Scalar> symbol;
  /// If the graph holds the input itself: its content, and that as a graph if it is one.
  std::shared_ptr<const fx::Argument> attribute;
  std::shared_ptr<const Graph> submodule;
};

/// What a composite or a called function does that its schema does not tell.
struct Effects {
  /// It may draw, write or fail.
  bool has_effect = false;
  bool writes_operands = false;
  bool returns_aliases = false;
};

struct Node {
  const Operator* op = nullptr;
  ArgumentList arguments;
  Results results;
  /// How many backward passes deep the node was traced. Nodes of different depths are never
  /// merged: a gradient rule that recomputes a value does so to save memory.
  int backward_depth = 0;
  /// Scalar results. Later nodes may use them as they use the graph's own symbols.
  std::vector<Scalar> symbols;
  /// The graphs that the node runs; see control.h. A region is closed: it sees only its own
  /// symbols, which must be known at the node, and its inputs, which have the types of the node's
  /// tensor arguments. Those arguments are dense unless they are inputs. A region writes nothing.
  std::vector<std::shared_ptr<const Graph>> regions;
  /// Where the user's program asked for it, if that was recorded.
  SourceLocation location;
  /// May be null. A location in here takes the place of `location`.
  std::shared_ptr<const fx::Origin> origin;
  /// None, or one per result.
  std::vector<Label> labels;
  Effects effects;
};

/// A functional program: no node changes a value, and a view is only a map of indices. The
/// strides of inner values are those of eager mode, and a back end may choose others.
struct Graph {
  struct Write {
    size_t input = 0;
    Tensor value;  // Of the input's sizes and dtype.
  };

  /// Scalar inputs. Any size, stride or run-time argument may be an expression of these, and of
  /// those that earlier nodes define.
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
  /// None, or one per input.
  std::vector<Label> labels;
};

/// A node with fresh results, typed by the operator's shape rule.
TAPER_API Node make_node(const Operator& op, Arguments arguments);

/// The type of `values[position]`, where `labels` are those of the values.
fx::Type labelled_type(std::span<const Tensor> values, const std::vector<Label>& labels,
                       size_t position);

/// With the location as text.
fx::Origin origin_of(const Node& node);

/// As in "%sum (aten::add.Tensor) in blocks.0 at model.cpp:41", with whichever parts are known.
std::string describe(const Node& node);

enum class WithOrigins : bool { No, Yes };
std::string to_string(const Graph& graph, WithOrigins origins = WithOrigins::No);

/// The toolkit's graphs may also hold composites, in-place operators, the nodes of indirect.h,
/// values of any type, and outputs of any layout.
enum class Rules : bool { Compiler, Toolkit };

/// Throws, naming the node, if the graph breaks a rule of this file: InternalError under the
/// compiler's rules, and ValueError under the toolkit's.
void verify(const Graph& graph, Rules rules = Rules::Compiler);

}  // namespace taper::detail

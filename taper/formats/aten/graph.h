#pragma once

// A graph of ATen calls as PyTorch writes it. The `.pt2` reader and the `torch.compile` backend
// both fill this in, and imported_graph.h runs it.

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

namespace taper::detail::aten {

struct Graph;
struct Value;
using Values = std::vector<Value>;

/// An input or an earlier result of the same graph. A subgraph sees only its own.
struct Name {
  std::string text;
  /// Of a tensor, if PyTorch recorded it. A call then gives this dtype or throws.
  std::optional<DType> dtype;
  /// Of a tensor that filled its memory in PyTorch, if that is recorded: its dimensions from the
  /// outermost.
  std::optional<Dims> order;
};

/// Something that Taper has no counterpart for, such as "the dtype complex32". A call that is given
/// one is unsupported.
struct Foreign {
  std::string description;
};

/// An argument in a graph, or a value while it runs, which then holds no Name. The default is None.
///
/// A tuple is a list, a memory format is the number of its MemoryFormat, and a device or a layout
/// is its name: "cpu", "strided". A Tensor in a graph is a constant.
struct Value {
  std::variant<std::monostate, Name, Tensor, Scalar, DType, std::string, Values,
               std::shared_ptr<const Graph>, Foreign>
      content;

  bool is_none() const { return content.index() == 0; }

  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&content);
  }

  // These throw ValueError for a value of another kind.
  const Tensor& tensor() const;  // Undefined for None.
  const Tensor& defined_tensor() const;
  TAPER_API const Scalar& number() const;
  DType dtype() const;
  const std::string& text() const;
  const Values& list() const;
};

/// None for an undefined tensor.
Value value_of(const Tensor& tensor);
Values values_of(const Tensors& tensors);
Tensors tensors_of(const Values& values);

struct Call {
  /// One of these, where `graph` is a subgraph and `operands...` are its inputs:
  ///
  ///   aten.add.Tensor, aten.relu.default    An operator with its overload.
  ///   operator.add, operator.getitem        Python's operators on numbers, tensors and lists.
  ///   torch.sym_max, math.ceil              Functions of numbers.
  ///   torch._set_grad_enabled(enabled)      Holds until its graph ends.
  ///   taper.with_order(tensor, [dims...])   The tensor, laid out with the outermost of those
  ///   first. higher_order.wrap_with_autocast(device, dtype, enabled, cache, graph, operands...)
  ///       It changes nothing unless the device is "cpu".
  ///   higher_order.wrap_with_set_grad_enabled(enabled, graph, operands...)
  ///   higher_order.cond(predicate, graph, graph, [operands...])
  ///   higher_order.while_loop(graph, graph, [carried...], [operands...])
  ///   higher_order.map_impl(graph, [mapped...], [operands...])
  ///   higher_order.scan(graph, [carried...], [scanned...], [operands...])
  ///   higher_order.tag_activation_checkpoint(graph, operands...)
  ///   higher_order.register_hook(tensor, graph, operands...)
  ///       The graph takes the gradient, then the operands, and returns a gradient or None.
  ///   higher_order.autograd_function_apply(forward, backward, operands...,
  ///                                        non_differentiable_idx=[], dirty_idx=[])
  ///       `forward` returns two lists: the results and what it saves. `backward` takes a gradient
  ///       per result, then what was saved, and returns a gradient or None per operand. Both
  ///       keywords hold positions among the results.
  ///
  /// Those that run a graph return the list of its outputs, and `register_hook` returns None.
  std::string target;
  /// Name an operator's arguments where you can. Taper's schemas lack some of ATen's parameters,
  /// such as `non_blocking`, and only a name tells that such an argument changes nothing.
  Values arguments;
  std::vector<std::pair<std::string, Value>> keywords;
  /// A Name for the whole result, a list of Names and Nones that takes it apart, or None.
  Value result;
  /// The model's source line for messages, as in "model.py:41". It may be empty.
  std::string location;
  /// The innermost module that was running, as in "blocks.0.qkv". It may be empty.
  std::string module_path;
};

/// How PyTorch was set while it recorded a graph.
struct Settings {
  DType default_dtype = DType::Float32;
  /// That of an autocast around the whole graph, if the calls leave its casts out.
  std::optional<DType> autocast;
  bool was_on_gpu = false;
  /// Whether the caller relies on which outputs share memory with others, or with inputs.
  bool promises_aliases = false;
};

struct Graph {
  std::vector<std::string> inputs;
  std::vector<Call> calls;
  Values outputs;
  /// Those of the outermost graph hold for its subgraphs too.
  Settings settings;
};

}  // namespace taper::detail::aten

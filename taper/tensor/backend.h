#pragma once

#include <memory>
#include <span>

#include "taper/symbolic/evaluator.h"
#include "taper/tensor/argument.h"
#include "taper/tensor/tensor_type.h"

namespace taper::detail {

struct Graph;
struct Operator;

/// A compiled graph. Any number of threads may run it at once.
class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  /// Takes real tensors with the sizes and strides of the graph's inputs, at any offset, and the
  /// values of its symbols. An input that the graph writes overlaps no other. Returns one fresh
  /// tensor per output, and leaves versions and history to the caller.
  virtual Results run(std::span<const Tensor> inputs, std::span<const Word> symbols) const = 0;
};

/// A device. It sees only real tensors, and never a view or a mutation.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Whether to be given this composite whole, eagerly and in graphs. It has a shape rule and
  /// writes no argument. The tensors may be fake.
  virtual bool keeps(const Operator& op, Arguments arguments) const = 0;

  /// Runs one call eagerly. `types` is what the operator's shape rule gave.
  virtual Results run(const Operator& op, Arguments arguments, const TensorTypes& types) = 0;

  /// Runs a Map or Write primitive whose result replaces the elements of its first argument. That
  /// has the result's sizes and dtype, and overlaps neither itself nor another argument.
  virtual void run_in_place(const Operator& op, Arguments arguments) = 0;

  virtual std::unique_ptr<Executable> compile(const Graph& graph) = 0;
};

/// Defined by the CPU back end, so that users call no `init()`.
Backend& default_backend();

}  // namespace taper::detail

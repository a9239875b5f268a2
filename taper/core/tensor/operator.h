#pragma once

#include "taper/core/loop/builder.h"
#include "taper/core/tensor/argument.h"
#include "taper/core/tensor/lowering.h"
#include "taper/core/tensor/operator_traits.h"
#include "taper/core/tensor/schema.h"
#include "taper/core/tensor/tape.h"

namespace taper::detail {

enum class Form : uint8_t {
  Map,        // Each element of the result is an expression of its index.
  Reduce,     // Each element combines an expression over further axes.
  Write,      // Loop nests store into the result, which may start as a copy of an argument.
  Host,       // Ordinary C++ fills the results, for loops that do not fit the loop IR.
  View,       // The result is another type for the storage of the first argument.
  Mutation,   // Changes the first argument. See mutation.h.
  Composite,  // A function of other operators.
};

/// A call that goes on in the background. Destroying it waits too, but throws nothing.
class Work {
 public:
  Work() = default;
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  virtual ~Work() = default;

  /// Returns once the results are filled, or throws the call's error.
  virtual void wait() = 0;
};

/// An operator with its rules, for code that handles any operator. definition.h makes these.
struct Operator {
  Schema schema;
  Form form = Form::Composite;
  OperatorTraits traits;

  /// The call may fail on its arguments' values, so it runs even if nothing uses the result.
  bool is_check = false;
  /// A view that shares storage but not history.
  bool detaches = false;
  /// A view that may reach any part of the storage, so it has no lowering and is never in a graph.
  bool addresses_storage = false;

  /// Checks the arguments and gives the results' types. A composite has one only if a back end
  /// may keep it whole.
  std::function<TensorTypes(Arguments)> infer;
  /// Null for a composite that is differentiated through its body.
  std::function<void(Tape&, Arguments)> vjp;

  /// Map, Reduce and View.
  loop::Expr (*lower)(Lowering&, const Index&, Arguments) = nullptr;
  /// Write.
  void (*lower_writes)(Lowering&, Arguments) = nullptr;
  /// Host and Mutation: works on real tensors. Host results are allocated as `infer` says.
  std::function<void(const Results&, Arguments)> run;
  /// For a collective: begins `run`, whose operands must stay as they are until it is over. Other
  /// processes make the same calls, so none is merged or moved past another. It is also a check.
  std::function<std::unique_ptr<Work>(const Results&, Arguments)> start;
  /// Composite.
  std::function<Results(Arguments)> body;

  /// For a view that can be written through: the first argument with the view's elements replaced.
  Tensor (*scatter)(const Tensor& source, Arguments) = nullptr;
  /// For a view that some strides forbid: the same values, whatever the strides.
  Tensor (*view_or_copy)(Arguments) = nullptr;

  /// For an in-place form, the operator whose result it writes to its first argument.
  const Operator* in_place_form_of = nullptr;

  bool writes_arguments() const;
  /// Whether Taper has it for its own use, so that it trusts the composites that call it.
  bool is_internal() const;
};

}  // namespace taper::detail

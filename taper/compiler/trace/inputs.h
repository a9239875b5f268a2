#pragma once

// The inputs of a trace: the real tensors that it has met, and their proxies.

#include <deque>
#include <map>
#include <unordered_map>

#include "taper/autograd/history.h"
#include "taper/compiler/trace/argument_symbols.h"
#include "taper/compiler/trace/functionalizer.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/captured_variables.h"
#include "taper/core/tensor/overlap.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/runtime/hidden_bases.h"
#include "taper/runtime/outside_history.h"

namespace taper::detail {

/// How a call finds one of its inputs.
struct Source {
  using Kind = SourceKind;
  Kind kind = Kind::Argument;
  size_t index = 0;  // Of the argument, or of the input whose gradient, base or part this is.
  Tensor captured;
  size_t position = 0;  // Among a wrapper's inner tensors.
  /// The handle that `captured` was read from, whose present tensor each call takes. May be null.
  std::shared_ptr<const Watch> variable;
};

/// Stands for the history that an input has outside the trace.
class InputNode final : public LeafNode {
 public:
  explicit InputNode(bool is_leaf) : is_leaf_(is_leaf) {}

  Results backward(const Results& grads, std::span<const bool> needed) override;
  void note_visit(bool is_target) override;

  /// What the traced function's own backward passes did.
  bool was_reached = false;
  bool was_target = false;
  bool function_has_returned = false;

 private:
  bool is_leaf_;
};

/// A graph input: the elements of one tensor, or a whole storage that several may share.
struct InputBuffer {
  size_t input = 0;  // The first that lies in it.
  Tensor value;
  std::shared_ptr<FunctionalStorage> contents;
  const Storage* proxy_storage = nullptr;
  /// That of a wrapper subclass has no elements, and is no input of the graph.
  bool is_wrapper = false;

  bool is_whole_storage() const { return !contents->is_partial; }
  bool is_written() const { return contents->writes != 0; }
  /// Whether the trace holds only if no other buffer overlaps this one.
  bool must_be_apart() const { return is_wrapper ? has_new_version() : is_written(); }
  /// A change of layout counts too.
  bool has_new_version() const { return proxy_storage->version != 0; }

  /// What a program keeps of it.
  runtime::InputMemory memory() const;
};

struct Input {
  Source source;
  std::string name;  // Of an argument.
  Tensor real;       // Dropped when the trace ends.
  Tensor proxy;
  std::shared_ptr<AutogradState> autograd;  // The proxy's.
  size_t buffer = 0;

  // The state on entry, which may be symbolic.
  TensorType type;
  SymInt storage_bytes;
  std::vector<Binding> bindings;
  std::shared_ptr<const FunctionOverride> function_override;
  std::shared_ptr<InnerTensors> inner;  // The proxy's, if it is a wrapper.
  std::vector<size_t> inner_inputs;
  std::shared_ptr<InputNode> node;  // Null unless it requires a gradient.
  bool is_leaf = true;
  uint64_t epoch = 0;
  std::vector<uint64_t> hooks;
  /// Only inputs in a whole storage are traced as the views that they are.
  std::optional<ViewOrigin> view_origin;

  bool has_new_history() const { return autograd->epoch != epoch; }
};

/// The storages that a trace takes as whole inputs, like AOTAutograd's synthetic bases, and how
/// many bytes each must grow to beforehand. See docs/aliasing.md.
using WholeStorages = std::unordered_map<std::shared_ptr<Storage>, int64_t>;

class Inputs {
 public:
  Inputs(const Functionalizer& functionalizer, WholeStorages whole, ArgumentSymbols& symbols)
      : functionalizer_(functionalizer), whole_(std::move(whole)), symbols_(symbols) {}

  /// The proxy for the tensor that `source` leads to. `spec` says what may change in an argument,
  /// but one in a whole storage always has constant sizes.
  const Tensor& proxy(const Source& source, const Tensor& real, const TensorDynamism& spec = {});

  /// Which storages the next trace must take whole: those where a write overlaps another input,
  /// those that were used beyond an input's own elements, and those where a hidden base matters.
  /// Nothing if this trace is valid as it is.
  std::optional<WholeStorages> storages_for_retry() const;

  /// What the function, which has returned, did to inputs that may be views.
  runtime::HiddenBases hidden_bases() const;
  /// Where the function's backward passes have ended so far.
  runtime::OutsideHistory outside_history() const;
  /// Throws TraceError if a `grad()` so far should have gone on outside.
  void check_outside_history() const;

  /// Makes calls fetch a captured input from `variable`. Returns false if its value is no such
  /// input.
  bool follow(const CapturedVariable& variable);

  /// Lets go of the caller's tensors, and of the hooks copied from them, which from now on run
  /// outside the trace.
  void finish();
  /// Lets go of the captured tensors too. One that lives on still has its proxy.
  void release_captured();

  std::deque<Input> tensors;
  std::vector<InputBuffer> buffers;
  /// Further sources that led to an input met before.
  std::vector<std::pair<Source, size_t>> duplicates;
  /// Inputs whose gradient was read and found absent.
  std::vector<size_t> without_grad;
  /// Wrappers that have one ragged size.
  std::vector<std::pair<size_t, size_t>> equally_ragged;
  /// Whether the trace's owner can take wrapper subclasses apart in each call.
  bool takes_wrappers = false;

 private:
  size_t add(const Source& source, const Tensor& real, const TensorDynamism& spec);
  Results add_inner(size_t index, const TensorDynamism& spec);
  void mirror_subclass(size_t index, Results inner);
  void mirror_ragged_size(size_t index, const Results& inner);
  bool is_in_argument(const Source& source) const;
  const Input* input_differentiated_by(const Source& source) const;
  SymbolicLayout layout_of(const Input& input, const TensorDynamism& spec);
  void place_alone(size_t index, const TensorDynamism& spec);
  void place_in_whole_storage(size_t index);
  void mirror_autograd(size_t index);
  Tensors reals() const;
  std::optional<size_t> input_now_held_as(const Tensor& real) const;

  const Functionalizer& functionalizer_;
  WholeStorages whole_;
  ArgumentSymbols& symbols_;
  std::unordered_map<const TensorImpl*, size_t> by_identity_;
  std::map<std::weak_ptr<TensorImpl>, size_t, std::owner_less<>> captured_;
  std::vector<std::pair<std::shared_ptr<const Watch>, size_t>> followed_;
  std::unordered_map<const Storage*, size_t> first_in_storage_;
  /// For each real ragged size, the first input that has it.
  std::unordered_map<SymInt, size_t, Structural, Structural> first_ragged_;
};

}  // namespace taper::detail

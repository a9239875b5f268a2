#pragma once

// What a Program refers to that is not data, and that only a running process can have.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "taper/autograd/grad_node.h"
#include "taper/core/symbolic/evaluator.h"
#include "taper/core/tensor/captured_variables.h"
#include "taper/core/tensor/subclass_state.h"

namespace taper::detail {

/// Something other than a tensor that a trace has read. See compiler/trace/assume.h.
struct Assumption {
  bool holds() const { return !has_ended() && (!condition || condition()); }
  /// Whether it can never hold again.
  bool has_ended() const { return object != nullptr && !object->is_alive; }

  std::string description;
  // Either may be empty.
  std::function<bool()> condition;
  std::shared_ptr<const Watch> object;
};

namespace runtime {

struct CapturedTensor {
  /// What a call takes.
  Tensor now() const {
    const bool is_same = variable == nullptr || variable->address == tensor.handle().get();
    return is_same ? tensor : variable->tensor();
  }
  bool is_gone() const { return variable != nullptr && !variable->is_alive; }

  Tensor tensor;
  /// The handle that it was read from, which calls follow. May be null.
  std::shared_ptr<const Watch> variable;
  /// Empty unless it was read from a module.
  std::string path;
};

/// Supplies the backward passes of a program whose results have a history.
class GradNodeFactory {
 public:
  GradNodeFactory() = default;
  GradNodeFactory(const GradNodeFactory&) = delete;
  GradNodeFactory& operator=(const GradNodeFactory&) = delete;
  virtual ~GradNodeFactory() = default;

  /// The node for one run, with an edge for each input that takes a gradient. The caller adds the
  /// node's results.
  virtual std::shared_ptr<GradNode> make_node(const Results& saved, Edges inputs,
                                              std::span<const Word> symbols) = 0;
};

/// A Program names these objects by position. A saved one has only captured tensors.
struct Environment {
  // Nothing stands for a plain tensor, and gives null.
  const WrapperSubclass* wrapper_at(std::optional<size_t> position) const {
    return position ? wrappers[*position].get() : nullptr;
  }
  const FunctionOverride* override_at(std::optional<size_t> position) const {
    return position ? overrides[*position]->subclass.get() : nullptr;
  }

  // These return the position, or nothing for null.
  std::optional<size_t> add_wrapper(std::shared_ptr<const WrapperSubclass> subclass);
  std::optional<size_t> add_override(std::shared_ptr<const FunctionOverride> subclass);

  /// Whether an object that the trace read is gone, so that no call will fit again.
  bool has_ended() const;
  /// Whether there is any such object.
  bool may_end() const;

  std::vector<CapturedTensor> captured;
  std::vector<Assumption> assumptions;
  std::vector<std::shared_ptr<const WrapperSubclass>> wrappers;
  std::vector<std::shared_ptr<OverrideState>> overrides;
  /// Null if no result has a history.
  std::shared_ptr<GradNodeFactory> backward;
};

}  // namespace runtime
}  // namespace taper::detail

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/core/tensor/argument.h"
#include "taper/core/tensor/tensor_type.h"

namespace taper::detail {

class AutogradState;
class GradNode;

/// Where a tensor's gradient goes: one result of one node. Empty if it requires none.
struct Edge {
  std::shared_ptr<GradNode> node;
  size_t result = 0;

  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Edge&) const = default;
};

using Edges = SmallVector<Edge, 2>;
using Flags = SmallVector<bool, 8>;

/// For each of a list of gradients, the bool without which it does not exist. Only a trace has any.
/// See conditional_gradient.h.
class Conditions {
 public:
  bool empty() const { return all_.empty(); }
  Tensor operator[](size_t position) const {
    return position < all_.size() ? all_[position] : Tensor();
  }

  void set(size_t position, Tensor condition) {
    if (position >= all_.size() && !condition.defined()) return;
    if (position >= all_.size()) all_.resize(position + 1);
    all_[position] = std::move(condition);
  }

 private:
  Tensors all_;
};

struct Gradients {
  Results values;
  Conditions conditions;
};

/// Hooks by a number that is unique in the process and rises with each registration.
using Hooks = std::map<uint64_t, std::function<Tensor(const Tensor&)>>;

/// A node of the autograd graph, as PyTorch's `grad_fn`. It maps the gradients of its results to
/// those of its inputs. The nodes that a tensor leads to are its *history*.
class TAPER_API GradNode {
 public:
  struct Result {
    TensorType type;
    Hooks hooks;
    /// The tensor whose `grad()` receives this gradient: a leaf, or one that retains it.
    std::weak_ptr<AutogradState> receiver;
  };

  GradNode();
  GradNode(const GradNode&) = delete;
  GradNode& operator=(const GradNode&) = delete;
  virtual ~GradNode() = default;

  virtual std::string_view name() const = 0;

  /// Returns one gradient per input; those not `needed` may be undefined. At least one of `grads`
  /// is defined. The engine then sums over broadcast dimensions and converts dtypes.
  virtual Results backward(const Results& grads, std::span<const bool> needed) = 0;

  /// What the engine calls. By default, the gradients of the inputs exist if any of `grads` does.
  virtual Gradients conditional_backward(const Gradients& grads, std::span<const bool> needed);

  /// Frees the saved tensors.
  virtual void release() {}

  /// Tells the node that a backward pass depends on it, and whether that pass asks for its
  /// gradient.
  virtual void note_visit(bool /*is_target*/) {}

  /// The sequence number, which is larger than that of every node that this one leads to.
  uint64_t sequence() const { return sequence_; }

  Edges inputs;
  SmallVector<Result, 1> results;

 private:
  uint64_t sequence_;
};

/// Destroys a node, and the nodes that only it kept alive, without recursion.
TAPER_API void destroy_grad_node(GradNode* node) noexcept;

template <std::derived_from<GradNode> T, class... Args>
std::shared_ptr<T> make_grad_node(Args&&... args) {
  return {new T(std::forward<Args>(args)...), &destroy_grad_node};
}

/// Adds a result of `type` to a node.
TAPER_API Edge add_result(const std::shared_ptr<GradNode>& node, const TensorType& type);

}  // namespace taper::detail

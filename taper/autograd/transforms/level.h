#pragma once

// What `vmap` and forward mode share.
//
// A running transform is a *level*: a mode in the Subclass slot, together with the wrappers that it
// owns. Levels nest as modes do, and a level's wrappers hold those of the outer levels. A level
// makes each call of other calls on the inner tensors, which enter dispatch at autograd again. So
// there are two histories: `grad` inside the transform follows the wrappers', and `grad` outside
// it the inner tensors'.

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "taper/autograd/function.h"
#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/subclass_state.h"

namespace taper::detail {

class Level;
class Tangent;

/// The subclass of a level's wrappers.
class LevelWrapper final : public WrapperSubclass {
 public:
  LevelWrapper(std::shared_ptr<const Level> level, std::shared_ptr<Tangent> tangent)
      : level(std::move(level)), tangent(std::move(tangent)) {}

  /// Null for any other tensor.
  static const LevelWrapper* of(const Tensor& x);

  std::string name() const override;
  bool equals(const Subclass& other) const override;
  bool accepts(const Subclass& /*other*/) const override { return true; }
  std::vector<std::string> inner_names() const override { return {"values"}; }
  std::optional<Tensors> dispatch(const OperatorCall& call) const override;
  std::optional<Tensors> rewrite(const OperatorCall& call) const override;
  Tensor plain_values(const Tensor& x) const override;

  std::shared_ptr<const Level> level;
  /// Only in forward mode.
  std::shared_ptr<Tangent> tangent;
};

class Level : public Interceptor, public std::enable_shared_from_this<Level> {
 public:
  /// Of the calling thread, or null.
  static Level* innermost();
  /// Whether any of the calling thread's levels is that of a `vmap`, or of a `jvp`.
  static bool is_any_batching();
  static bool is_any_forward();

  /// "vmap" or "jvp".
  virtual std::string_view name() const = 0;
  /// Whether its inner tensors have a further dimension. If not, they are the wrappers' values.
  virtual bool is_batching() const = 0;

  bool is_running() const;
  bool owns(const Tensor& x) const;
  bool owns_any(Arguments arguments) const;
  /// The inner tensor with its history, or `x` itself if this level does not own it.
  Tensor unwrap(const Tensor& x) const;

  /// Runs `action` as if this level, which is running, were not.
  Tensor outside(const std::function<Tensor()>& action) const;

  /// Takes the place of `function->forward`, and applies a Function to the inner tensors too.
  virtual Tensors run_forward(const std::shared_ptr<Function>& function, ForwardContext& context,
                              const Tensors& inputs) = 0;

  using Branch = std::function<Tensors()>;
  /// Calls `choose` outside this level, with branches that give the inner tensors of their results.
  Tensors run_branches(const std::function<Tensors(const Branch&, const Branch&)>& choose,
                       const Branch& first, const Branch& second);

 protected:
  /// Hides a level from the calls in a scope.
  class Outside {
   public:
    explicit Outside(const Level& level);

   private:
    ScopedValue<const ModeScope*> modes_;
  };

  /// Lets autograd see the calls that `intercept` makes in place of one with `arguments`.
  class InnerCalls {
   public:
    InnerCalls(const Level& level, Arguments arguments);

   private:
    ScopedValue<Slot> entry_;
    ScopedValue<const Storage*> overwritten_;
  };

  /// Tensors of the outer levels that stand for `tensors` whatever those depend on, and the
  /// reverse.
  virtual Tensors flatten(const Tensors& tensors) const = 0;
  virtual Tensors unflatten(const Tensors& flat) const = 0;

  /// A wrapper without a history. A view is given the storage of the wrapper that it views.
  Tensor make_wrapper(const Tensor& inner, TensorType type, std::shared_ptr<Storage> storage = {},
                      std::shared_ptr<Tangent> tangent = {}) const;

  /// For the mutations other than a write.
  static void change_layout(const Operator& op, Arguments arguments);
};

/// `tensors`, with each that is among `from` replaced by the one at its position in `to`.
Tensors replaced(Tensors tensors, const Tensors& from, const Tensors& to);

}  // namespace taper::detail

#pragma once

// Tensors that behave in ways of your own, eagerly and compiled. See docs/subclasses.md.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/operator_call.h"

TAPER_API_BEGIN

namespace taper {

/// A kind of tensor: its behaviour, and its metadata as members. Tensors and compiled programs
/// share one object between threads, so it must not change, and it holds no tensors.
class Subclass {
 public:
  virtual ~Subclass() = default;

  /// For messages. It should show the metadata.
  virtual std::string name() const = 0;

  /// Whether `other`, which has the same type, has the same metadata. A compiled program serves
  /// only tensors for which this holds, so a subclass with members must define it.
  virtual bool equals(const Subclass& /*other*/) const { return true; }

  /// Whether to handle calls in which a subclass of another type takes part too. A call goes to
  /// the first of its subclasses that accepts all the others, and throws if there is none.
  virtual bool accepts(const Subclass& /*other*/) const { return false; }

 protected:
  Subclass() = default;
  Subclass(const Subclass&) = default;
  Subclass& operator=(const Subclass&) = default;
};

/// PyTorch's `__torch_function__`: sees the calls that the user makes on a tensor, above autograd.
class FunctionOverride : public Subclass {
 public:
  /// Returns the call's results, as `call.run()` does. No override sees the operators called from
  /// here. Each new result that has no override then gets this one.
  virtual Tensors intercept(const OperatorCall& call) const = 0;
};

/// PyTorch's `__torch_dispatch__`: a tensor with no elements of its own, which stands for its inner
/// tensors. Autograd sees only the wrapper, and compiled graphs only the inner tensors.
class WrapperSubclass : public Subclass, public std::enable_shared_from_this<WrapperSubclass> {
 public:
  virtual std::vector<std::string> inner_names() const = 0;

  /// Runs a primitive on the inner tensors, below autograd. Returning nothing refuses it. For a
  /// view, return a wrapper of views; for `write_`, write to the inner tensors and return any list.
  virtual std::optional<Tensors> dispatch(const OperatorCall& call) const = 0;

  /// Sees each call first, above autograd, and may compute it by other differentiable operators.
  /// Returning nothing lets it take its usual course.
  virtual std::optional<Tensors> rewrite(const OperatorCall& /*call*/) const { return {}; }

  /// The values that `x` stands for, to be read by `item` or `to_vector` or copied into a plain
  /// tensor. An undefined tensor refuses.
  virtual Tensor plain_values(const Tensor& /*x*/) const { return {}; }

  /// For inner tensors that are filled in the background: returns once they have their values.
  /// It runs before `inner_tensors`, printing or a compiled call reads them.
  virtual void settle() const {}

  /// A tensor like the gradients that a compiled function is to expect for its result `output`.
  /// Only its subclass and the types of its inner tensors are used.
  virtual Tensor traced_tangent(const Tensor& output) const { return output; }

  /// Converts a gradient to the type and metadata that a compiled function expects, which is a
  /// plain tensor if `expected` is null. An undefined tensor refuses.
  virtual Tensor coerce_tangent(const Tensor& /*tangent*/,
                                const WrapperSubclass* /*expected*/) const {
    return {};
  }
};

/// A view of `x` with that override, or with none for null. Gradients flow through it.
Tensor with_override(const Tensor& x, std::shared_ptr<const FunctionOverride> subclass);

/// A wrapper that shares the elements of `inner`, but not their histories. Call it in a custom
/// Function to let gradients pass.
Tensor wrap(std::shared_ptr<const WrapperSubclass> subclass, Tensors inner, const OuterType& type);

/// The same, with the dtype and the whole layout of `model`.
Tensor wrap(std::shared_ptr<const WrapperSubclass> subclass, Tensors inner, const Tensor& model);

/// Throws ValueError unless `x` is a wrapper.
Tensors inner_tensors(const Tensor& x);

// Null if `x` has none.
std::shared_ptr<const FunctionOverride> override_of(const Tensor& x);
std::shared_ptr<const WrapperSubclass> wrapper_of(const Tensor& x);

/// The subclass of `x` if it is a `T`, and otherwise null.
template <std::derived_from<Subclass> T>
std::shared_ptr<const T> subclass_of(const Tensor& x) {
  if constexpr (std::derived_from<T, FunctionOverride>) {
    return std::dynamic_pointer_cast<const T>(override_of(x));
  } else {
    return std::dynamic_pointer_cast<const T>(wrapper_of(x));
  }
}

/// PyTorch's nested int: a size that stands for the lengths that the integer tensor `offsets`
/// describes, for a wrapper that has `offsets` among its inner tensors. It is the same for the same
/// tensor, equals no other size, and scales by integers. Using it as a number throws ValueError.
SymInt ragged_size(const Tensor& offsets);

}  // namespace taper

TAPER_API_END

#pragma once

// What a tensor carries for its subclass, and what the layers above need of it.
//
// A wrapper has a storage without memory. Its views share that, so autograd's rules for aliases
// and versions hold for wrappers as they stand.

#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/subclass.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {

/// A wrapper's subclass object and inner tensors. They never change, so aliases share them. A
/// change of layout gives the wrapper new ones.
class InnerTensors final : public Interceptor {
 public:
  InnerTensors(std::shared_ptr<const WrapperSubclass> subclass, Results tensors)
      : subclass(std::move(subclass)), tensors(std::move(tensors)) {}

  bool keeps(const Operator& op, Arguments arguments) const override;
  Results intercept(const Operator& op, Arguments arguments) override;

  std::shared_ptr<const WrapperSubclass> subclass;
  Results tensors;
};

class OverrideState final : public Interceptor {
 public:
  explicit OverrideState(std::shared_ptr<const FunctionOverride> subclass)
      : subclass(std::move(subclass)) {}

  bool keeps(const Operator& /*op*/, Arguments /*arguments*/) const override { return true; }
  Results intercept(const Operator& op, Arguments arguments) override;

  std::shared_ptr<const FunctionOverride> subclass;
};

/// Null unless it is a wrapper.
inline const InnerTensors* inner_of(const TensorImpl& impl) {
  return static_cast<const InnerTensors*>(
      impl.interceptors[static_cast<size_t>(Slot::Subclass)].get());
}
inline const InnerTensors* inner_of(const Tensor& tensor) { return inner_of(tensor.impl()); }

inline const WrapperSubclass* wrapper_subclass_in(const TensorImpl& impl) {
  const InnerTensors* inner = inner_of(impl);
  return inner != nullptr ? inner->subclass.get() : nullptr;
}

inline const FunctionOverride* override_in(const TensorImpl& impl) {
  const Interceptor* state = impl.interceptors[static_cast<size_t>(Slot::Override)].get();
  return state != nullptr ? static_cast<const OverrideState*>(state)->subclass.get() : nullptr;
}

/// Whether both have one type and equal metadata. Null stands for a plain tensor.
inline bool same_subclass(const Subclass* a, const Subclass* b) {
  return a == b || (a != nullptr && b != nullptr && typeid(*a) == typeid(*b) && a->equals(*b));
}

/// "a plain tensor" for null.
std::string describe_subclass(const Subclass* subclass);

/// The storage of a new wrapper around `inner`.
std::shared_ptr<Storage> make_wrapper_storage(SymInt bytes, const Results& inner);

/// `wrap` without its checks.
Tensor assemble_wrapper(std::shared_ptr<const WrapperSubclass> subclass, Results inner,
                        TensorType type, std::shared_ptr<Storage> storage);
/// The same on a new storage, which `type` fills.
Tensor assemble_wrapper(std::shared_ptr<const WrapperSubclass> subclass, Results inner,
                        TensorType type);

/// What the wrappers among `arguments` compute in place of the call, if anything.
std::optional<Results> rewrite_for_wrappers(const Operator& op, Arguments arguments);

/// `WrapperSubclass::plain_values`. Throws ValueError if the subclass refuses.
Tensor plain_values_of(const Tensor& wrapper);

/// Throws TraceError for a wrapper. `place` completes "cannot be ...".
void refuse_wrapper(const Tensor& tensor, std::string_view place);

/// Counts the writes to the tensor's storage and to those of its inner tensors.
uint64_t version_of(const Tensor& tensor);

/// Whether two tensors have one storage, or floating tensors inside them do.
bool share_elements(const Tensor& a, const Tensor& b);

// Ragged sizes.

/// The one in the sizes of `tensor`, or else `ragged_size(tensor)`.
SymInt ragged_size_from(const Tensor& tensor);

/// Makes `size` the ragged size of `offsets`, which describes the same lengths.
void adopt_ragged_size(const Tensor& offsets, const SymInt& size);

/// Which of `inner` the ragged size in `sizes` comes from. Nothing if there is none. Throws
/// ValueError if it comes from none of them.
std::optional<size_t> source_of_ragged_size(const Shape& sizes, const Results& inner);

}  // namespace taper::detail

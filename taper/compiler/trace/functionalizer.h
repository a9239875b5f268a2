#pragma once

// Functionalization: the caller sees tensors with eager mode's layouts, aliasing and mutation, and
// the slots below see only functions of values. Here a *wrapper* is such a tensor, as PyTorch's
// FunctionalTensorWrapper, and not a subclass.

#include <memory>
#include <vector>

#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {

/// The contents of one storage, as a value that each write replaces.
struct FunctionalStorage {
  /// Where the elements of `value` lie.
  TensorType layout;
  Tensor value;
  uint64_t writes = 0;
  bool was_read = false;
  /// The region in which an operator made it, or zero. See `Functionalizer::RegionScope`.
  uint64_t region = 0;

  /// The storage holds more than `value`, because it is that of an input, which may be a view of
  /// something larger.
  bool is_partial = false;
  /// A partial storage was used in a way that needs the rest. The values computed since are wrong,
  /// and the caller must start again with the whole storage.
  bool lacked_elements = false;
};

/// A dense layout for a whole storage of `bytes`: that of `tensor` if it fills it, else a flat one.
TensorType storage_layout(const TensorType& tensor, const SymInt& bytes);

class Functionalizer final : public Interceptor {
 public:
  /// The wrappers will be proxies of that trace, or of none for zero.
  explicit Functionalizer(uint64_t trace_id);

  uint64_t id() const { return id_; }

  /// A wrapper with the type `layout`, alone on a new storage of `bytes` that holds `value` there.
  Tensor wrap(const Tensor& value, const TensorType& layout, const SymInt& bytes) const;
  /// The same, for a dense layout that fills its storage.
  Tensor wrap(const Tensor& value, const TensorType& layout) const;

  /// The same, for the result of a node, which belongs to the innermost open region.
  Tensor wrap_result(const Tensor& value, const TensorType& layout) const;

  /// Another wrapper on the storage of `wrapper`, related to it only by their layouts.
  Tensor wrap_alias(const Tensor& wrapper, const TensorType& layout) const;

  bool owns(const Tensor& tensor) const;

  /// The wrapper's current value. Like `replace`, this runs operators, so it is for use while the
  /// slots from this one down are all that dispatch sees.
  Tensor unwrap(const Tensor& wrapper) const;
  /// Gives the wrapper's elements a value of its sizes and dtype. Its aliases follow.
  void replace(const Tensor& wrapper, const Tensor& value) const;

  const std::shared_ptr<FunctionalStorage>& storage_of(const Tensor& wrapper) const;

  /// The inside of a branch or a loop, which may not run. It cannot write to storages from outside,
  /// and those that it makes cannot be read afterwards, except by its gradient.
  class RegionScope {
   public:
    explicit RegionScope(Functionalizer& owner) : owner_(owner) {
      owner.open_regions_.push_back(++owner.region_count_);
    }
    RegionScope(const RegionScope&) = delete;
    RegionScope& operator=(const RegionScope&) = delete;
    ~RegionScope() { owner_.open_regions_.pop_back(); }

   private:
    Functionalizer& owner_;
  };

  /// Whether this is the gradient of a region, which may read what that region made.
  bool is_in_gradient_region() const;
  /// Throws TraceError for a wrapper that has outlived its region.
  void check_visible(const Tensor& wrapper) const;

  bool keeps(const Operator& op, Arguments arguments) const override;
  Results intercept(const Operator& op, Arguments arguments) override;

 private:
  void mutate(const Operator& op, Arguments arguments) const;
  Tensor read(const Tensor& tensor) const;

  uint64_t id_;
  uint64_t trace_id_;
  std::vector<uint64_t> open_regions_ = {0};
  uint64_t region_count_ = 0;
};

}  // namespace taper::detail

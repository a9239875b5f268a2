#pragma once

#include <unordered_set>
#include <vector>

#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {

/// `reshape` and `contiguous` may copy at most sizes, yet return an alias where a size is 0 or 1. A
/// guard on that would cost a program for each case, and few functions can tell the difference. So
/// a trace first lets them copy without a guard, and starts over with guards if the difference
/// turns out to be observable. See docs/aliasing.md.
class PossibleAliases {
 public:
  /// The calling thread's list, or null where operators must add the guard. Set it with a
  /// ScopedValue.
  static PossibleAliases*& current();
  /// The same, or null if the sizes of `source` are constant, so that no guard is needed, or if a
  /// copy would lose a history that an alias keeps.
  static PossibleAliases* current_for(const Tensor& source);

  /// Returns `copy`, which eager mode might have made an alias of `source`.
  Tensor add(const Tensor& source, Tensor copy);
  /// Notes that the function's caller can reach `tensor`.
  void expose(const Tensor& tensor);

  /// Notes a use that depends on which tensor this is, or on where it lies in its storage.
  static void note_identity_use(const Tensor& tensor);
  /// Notes that its gradient is asked for. A source gets the gradient of its copy either way.
  static void note_gradient_use(const Tensor& tensor);

  /// Whether a copy and its source can be told from aliases: one was written or had such a use, or
  /// the caller can see the difference.
  bool can_be_told_apart() const;

 private:
  struct Snapshot {
    std::shared_ptr<Storage> storage;
    uint64_t version = 0;
  };

  struct Pair {
    Snapshot source;
    Snapshot copy;
    bool source_fills_storage = false;
  };

  std::vector<Pair> pairs_;
  bool had_identity_use_ = false;
  std::unordered_set<const Storage*> exposed_;
};

}  // namespace taper::detail

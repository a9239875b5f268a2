#pragma once

#include <unordered_set>
#include <vector>

#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {

/// `reshape` and `contiguous` copy at most sizes, but return an alias where a size is 0 or 1.
/// Asking which it is would cost a program for each case, and few functions can tell. So a trace
/// first lets them copy without asking, and starts over if the function turns out to be one that
/// can.
class PossibleAliases {
 public:
  /// The calling thread's list, or null where operators must ask. Set it with a ScopedValue.
  static PossibleAliases*& current();
  /// The same, or null if the sizes of `source` are constant, so that asking is free, or if a copy
  /// would lose a history that an alias keeps.
  static PossibleAliases* current_for(const Tensor& source);

  /// Returns `copy`, which eager mode might have made an alias of `source`.
  Tensor add(const Tensor& source, Tensor copy);
  /// Notes that the function's caller can reach `tensor`.
  void expose(const Tensor& tensor);

  /// Notes a use that depends on which tensor this is, or on where it lies in its storage.
  static void note_identity_use(const Tensor& tensor);
  /// Notes that its gradient is asked for. A source gets the gradient of its copy either way.
  static void note_gradient_use(const Tensor& tensor);

  /// Whether one of a pair was written or had such a use since, or the caller can see a difference.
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

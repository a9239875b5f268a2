#pragma once

// A graph's views were made for PyTorch's layouts. Taper's results, and the caller's inputs, may
// have others, and then a view is taken of a copy. Writes go to both, so they keep their meaning.

#include <memory>
#include <vector>

#include "taper/core/base/scoped_value.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/formats/aten/binding.h"

namespace taper::detail::aten {

/// The copies of one run of a graph, on this thread.
class ViewCopies {
 public:
  ViewCopies() = default;

  /// Those of the innermost run, or null.
  static ViewCopies*& current();

  /// A row-major copy of `source` that `synchronize` keeps equal to it.
  Tensor add(const Tensor& source);
  bool empty() const { return pairs_.empty(); }

  /// Passes on the writes since the last time.
  void synchronize();
  /// Frees the tensors, once nothing more is written.
  void release();

  /// Makes the outputs that PyTorch would have given as aliases of each other be so. Returns false
  /// if some cannot be, or cannot be an alias of an input.
  bool restore_aliases(const Values& inputs, Values& outputs) const;

 private:
  struct Side {
    explicit Side(const Tensor& tensor);
    bool was_written() const;

    Tensor tensor;
    uint64_t version;
    std::weak_ptr<TensorImpl> handle;
    std::weak_ptr<Storage> storage;
  };

  struct Pair {
    Side source;
    Side copy;
  };

  std::vector<Pair> pairs_;
  /// How many pairs, from the first, have been released.
  size_t released_ = 0;
  ScopedValue<ViewCopies*> installed_{current(), this};
};

/// Makes a call of a view operator fall back on a copy.
void copy_where_view_fails(Binding& binding);

}  // namespace taper::detail::aten

#pragma once

#include <memory>

#include "taper/core/base/mutex.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/runtime/library.h"

namespace taper::detail::runtime {

/// Tells whether a frozen input may hold other values than on the call before.
class FrozenState {
 public:
  /// Returns true if so. Nothing counts the writes to a host's own memory, so that always may.
  bool update(const Tensor& input) {
    const TensorImpl& tensor = *input.handle();
    const uint64_t version = tensor.storage->version + tensor.storage->exposures;
    const int64_t offset = tensor.type.offset.value();
    const bool is_same = !tensor.storage->is_blob && storage_.lock() == tensor.storage &&
                         version_ == version && offset_ == offset;
    if (is_same) return false;
    storage_ = tensor.storage;
    version_ = version;
    offset_ = offset;
    return true;
  }

 private:
  std::weak_ptr<Storage> storage_;
  uint64_t version_ = 0;
  int64_t offset_ = 0;
};

/// Keeps the packed forms of one input of a program, for as long as nothing can have written to it.
class FrozenInput {
 public:
  std::shared_ptr<PackedForms> forms_of(const Tensor& input) {
    // A weight may be read in slices, and in each direction.
    constexpr size_t most_forms = 256;
    if (input.handle()->storage->is_blob) return nullptr;
    const std::scoped_lock lock(mutex_);
    if (state_.update(input)) forms_ = std::make_shared<PackedForms>(most_forms);
    return forms_;
  }

 private:
  Mutex mutex_;
  FrozenState state_;
  std::shared_ptr<PackedForms> forms_;
};

}  // namespace taper::detail::runtime

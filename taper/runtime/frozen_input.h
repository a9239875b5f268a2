#pragma once

#include <memory>

#include "taper/core/base/mutex.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/runtime/library.h"

namespace taper::detail::runtime {

/// Keeps the packed forms of one input of a program, for as long as nothing can have written to it.
class FrozenInput {
 public:
  std::shared_ptr<PackedForms> forms_of(const Tensor& input) {
    // A weight may be read in slices, and in each direction.
    constexpr size_t most_forms = 256;
    const std::shared_ptr<Storage>& storage = input.impl().storage;
    if (storage->is_blob) return nullptr;
    const uint64_t version = storage->version + storage->exposures;
    const std::scoped_lock lock(mutex_);
    if (storage_.lock() != storage || version_ != version) {
      forms_ = std::make_shared<PackedForms>(most_forms);
      storage_ = storage;
      version_ = version;
    }
    return forms_;
  }

 private:
  Mutex mutex_;
  std::weak_ptr<Storage> storage_;
  uint64_t version_ = 0;
  std::shared_ptr<PackedForms> forms_;
};

}  // namespace taper::detail::runtime

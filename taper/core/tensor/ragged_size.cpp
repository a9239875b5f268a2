// Which ragged size belongs to which tensor of offsets.

#include <algorithm>
#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/ragged.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/subclass_state.h"

namespace taper {
namespace detail {
namespace {

/// A table on the side, so that no other tensor pays for the few that are offsets.
class RaggedSizes {
 public:
  static RaggedSizes& instance() {
    static RaggedSizes sizes;
    return sizes;
  }

  std::optional<SymInt> find(const Tensor& offsets) {
    const TensorImpl* key = &offsets.impl();
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(key);
    return found != entries_.end() ? std::optional(found->second.size) : std::nullopt;
  }

  /// Returns the tensor's size, which an earlier one remains unless this `replaces` it.
  SymInt add(const Tensor& offsets, const SymInt& size, bool replaces) {
    const std::shared_ptr<TensorImpl>& owner = resolve(offsets).handle();
    const std::scoped_lock lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.owner.expired(); });
      sweep_at_ = std::max(fewest_to_sweep, 2 * entries_.size());
    }
    Entry& entry = entries_.try_emplace(owner.get(), Entry{owner, size}).first->second;
    if (replaces) entry.size = size;
    return entry.size;
  }

 private:
  struct Entry {
    /// Tensors lie in their control blocks, so this also keeps the address from being used again.
    std::weak_ptr<TensorImpl> owner;
    SymInt size;
  };

  static constexpr size_t fewest_to_sweep = 64;

  Mutex mutex_;
  std::unordered_map<const TensorImpl*, Entry> entries_;
  size_t sweep_at_ = fewest_to_sweep;
};

}  // namespace

SymInt ragged_size_from(const Tensor& tensor) {
  const std::optional<SymInt> own = ragged_size_in(tensor.sizes());
  return own ? *own : ragged_size(tensor);
}

void adopt_ragged_size(const Tensor& offsets, const SymInt& size) {
  RaggedSizes::instance().add(offsets, size, true);
}

std::optional<size_t> source_of_ragged_size(const Shape& sizes, const Results& inner) {
  const std::optional<SymInt> wanted = ragged_size_in(sizes);
  if (!wanted) return std::nullopt;
  for (const SymInt& size : sizes) {
    if (has_ragged_size(size) && !identical(*ragged_size_in({size}), *wanted))
      fail<ValueError>("a wrapper may have one ragged size, but the sizes {} have two", sizes);
  }
  for (size_t i = 0; i < inner.size(); ++i) {
    std::optional<SymInt> size = ragged_size_in(inner[i].sizes());
    if (!size) size = RaggedSizes::instance().find(inner[i]);
    if (size && identical(*size, *wanted)) return i;
  }
  fail<ValueError>("the ragged size in {} belongs to none of the wrapper's inner tensors", sizes);
}

}  // namespace detail

SymInt ragged_size(const Tensor& offsets) {
  if (!is_integer(offsets.dtype())) {
    detail::fail<DTypeError>("ragged_size: the offsets must be integers, not {}", offsets.dtype());
  }
  detail::RaggedSizes& sizes = detail::RaggedSizes::instance();
  const std::optional<SymInt> known = sizes.find(offsets);
  return known ? *known : sizes.add(offsets, detail::make_ragged_size(), false);
}

}  // namespace taper

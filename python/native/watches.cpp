// Notices writes to PyTorch's memory, many of which raise no version.

#define XXH_INLINE_ALL  // The module then needs no library but Taper's.
#include <xxhash.h>

#include <span>

#include "bindings.h"
#include "taper/backends/cpu/parallel.h"
#include "tracked_pages.h"

namespace taper::python {
namespace {

using Bytes = std::span<const std::byte>;

/// Hashing fewer takes no longer than asking the kernel.
constexpr size_t least_tracked_bytes = 32 << 10;
constexpr size_t bytes_per_digest = 256 << 10;

void add_digests(Bytes bytes, std::vector<uint64_t>& digests) {
  const size_t first = digests.size();
  const size_t count = (bytes.size() + bytes_per_digest - 1) / bytes_per_digest;
  digests.resize(first + count);
  std::optional<nb::gil_scoped_release> released;
  if (count > 1) released.emplace();
  detail::cpu::for_each_task(get_num_threads(), count, [&](int64_t task, int /*thread*/) {
    const Bytes rest = bytes.subspan(task * bytes_per_digest);
    digests[first + task] = XXH3_64bits(rest.data(), std::min(rest.size(), bytes_per_digest));
  });
}

Bytes bytes_of(const Tensor& tensor, bool whole_memory) {
  const detail::TensorImpl& impl = tensor.impl();
  if (whole_memory) return {impl.storage->data, static_cast<size_t>(impl.storage->bytes.value())};
  const int64_t size = detail::span(impl.type).value() * itemsize(impl.type.dtype);
  return {detail::address_of(impl), static_cast<size_t>(size)};
}

/// The kernel tracks whole pages where it can, and the other bytes are hashed at each look.
class Watch {
 public:
  Watch(const Tensor& tensor, bool whole_memory)
      : storage_(tensor.impl().storage), head_(bytes_of(tensor, whole_memory)) {
    track_pages();
    digests_ = digests();
  }

  bool may_have_changed() const {
    return (pages_ != nullptr && pages_->may_be_written()) || digests() != digests_;
  }

 private:
  void track_pages() {
    const Bytes all = head_;
    const uintptr_t page = TrackedPages::page_size();
    const auto address = reinterpret_cast<uintptr_t>(all.data());
    const uintptr_t begin = (address + page - 1) / page * page;
    const uintptr_t end = (address + all.size()) / page * page;
    if (end < begin + least_tracked_bytes) return;
    pages_ = TrackedPages::track(begin, end);
    if (pages_ == nullptr) return;
    head_ = all.first(begin - address);
    tail_ = all.subspan(end - address);
  }

  std::vector<uint64_t> digests() const {
    std::vector<uint64_t> found;
    add_digests(head_, found);
    add_digests(tail_, found);
    return found;
  }

  std::shared_ptr<detail::Storage> storage_;
  Bytes head_;
  std::unique_ptr<TrackedPages> pages_;
  Bytes tail_;
  std::vector<uint64_t> digests_;
};

}  // namespace

void bind_watches(nb::module_& module) {
  nb::class_<Watch>(module, "Watch")
      .def(nb::init<const Tensor&, bool>())
      .def("may_have_changed", &Watch::may_have_changed);
}

}  // namespace taper::python

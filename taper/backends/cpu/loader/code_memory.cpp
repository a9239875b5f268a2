#include "taper/backends/cpu/loader/code_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"

namespace taper::detail::cpu {
namespace {

size_t page_bytes() { return static_cast<size_t>(getpagesize()); }

size_t next_multiple(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

[[noreturn]] void fail_to_map() {
  const std::string reason = std::generic_category().message(errno);
  if (errno == ENOMEM) fail<OutOfMemoryError>("cannot map memory for a kernel: {}", reason);
  fail<Error>("this system does not let Taper run generated code: {}", reason);
}

/// Private memory, so that a forked child adds its own code without disturbing its parent.
class Pages {
 public:
  Pages(size_t bytes, int protection) : bytes_(next_multiple(bytes, page_bytes())) {
    void* start = mmap(nullptr, bytes_, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) fail_to_map();
    data_ = static_cast<std::byte*>(start);
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() {
    if (data_ != nullptr) munmap(data_, bytes_);
  }

  std::byte* data() const { return data_; }
  size_t size() const { return bytes_; }

  /// Makes the pages executable, and puts them in place of those at `target` in one step.
  void install_at(std::byte* target) {
    if (mprotect(data_, bytes_, PROT_READ | PROT_EXEC) != 0 ||
        mremap(data_, bytes_, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, target) == MAP_FAILED)
      fail_to_map();
    data_ = nullptr;
    auto* begin = reinterpret_cast<char*>(target);
    __builtin___clear_cache(begin, begin + bytes_);
  }

 private:
  size_t bytes_;
  std::byte* data_ = nullptr;
};

/// A few pages that are filled from the front, and freed when all their code is.
class CodeBlock {
 public:
  explicit CodeBlock(size_t bytes) : pages_(bytes, PROT_NONE) {}

  bool has_room(size_t bytes) const { return bytes <= pages_.size() - used_; }

  // Other threads may be running the page that is partly filled, so it is never made writable. A
  // longer copy takes its place.
  const std::byte* append(std::string_view code) {
    const size_t kept = used_ % page_bytes();
    std::byte* first_page = pages_.data() + (used_ - kept);
    Pages copy(kept + code.size(), PROT_READ | PROT_WRITE);
    std::memcpy(copy.data(), first_page, kept);
    std::memcpy(copy.data() + kept, code.data(), code.size());
    copy.install_at(first_page);
    used_ += next_multiple(code.size(), code_alignment);
    return first_page + kept;
  }

 private:
  Pages pages_;
  size_t used_ = 0;
};

}  // namespace

std::shared_ptr<const std::byte> map_code(std::string_view code) {
  // About thirty kernels. More would let one that lives long keep too many dead ones.
  constexpr size_t block_bytes = 16384;
  static Mutex mutex;
  static std::weak_ptr<CodeBlock> latest;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<CodeBlock> block = latest.lock();
  if (block == nullptr || !block->has_room(code.size()))
    latest = block = std::make_shared<CodeBlock>(std::max(block_bytes, code.size()));
  return {block, block->append(code)};
}

}  // namespace taper::detail::cpu

#include "taper/backends/cpu/codegen/disk_cache.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <span>
#include <tuple>
#include <vector>

#include "taper/core/base/fail.h"

namespace taper::detail::cpu {
namespace {

namespace fs = std::filesystem;

// An entry is the file kernels/<first two digits of its name>/<name>, holding a checksum and the
// value. Each folder keeps to its share of the capacity, so an insertion lists only that one.
constexpr int64_t folder_count = 256;
constexpr size_t digest_length = 32;

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string_view find_build_id(std::string_view notes) {
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t start = sizeof note + padded(note.n_namesz);
    const size_t end = start + padded(note.n_descsz);
    if (end > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID) return notes.substr(start, note.n_descsz);
    notes.remove_prefix(end);
  }
  return {};
}

// Empty if the library was linked without one.
std::string_view read_build_id() {
  const auto visit = [](dl_phdr_info* image, size_t, void* result) {
    const auto here = reinterpret_cast<uintptr_t>(&read_build_id);
    bool is_ours = false;
    std::string_view id;
    for (const ElfW(Phdr) & segment : std::span(image->dlpi_phdr, image->dlpi_phnum)) {
      const uintptr_t start = image->dlpi_addr + segment.p_vaddr;
      is_ours |= segment.p_type == PT_LOAD && here - start < segment.p_memsz;
      if (segment.p_type == PT_NOTE && id.empty()) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
        id = find_build_id({reinterpret_cast<const char*>(start), segment.p_memsz});
      }
    }
    if (is_ours) *static_cast<std::string_view*>(result) = id;
    return static_cast<int>(is_ours);
  };
  std::string_view id;
  dl_iterate_phdr(visit, &id);
  return id;
}

std::string_view build_id() {
  static const std::string_view id = read_build_id();
  return id;
}

fs::path path_of(const std::string& root, std::string_view key) {
  const std::string name = digest(std::string(build_id()).append(key));
  return fs::path(root) / "kernels" / name.substr(0, 2) / name;
}

// Covers the name too, so that an entry is valid only under its own key.
std::string checksum(const fs::path& path, std::string_view value) {
  return digest(path.filename().string().append(value));
}

class File {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

// Entries are run as code, so nobody else may have been able to write them.
bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Refuses a link, through which trimming would delete files that are not the cache's.
bool make_private_folder(const fs::path& path) {
  mkdir(path.c_str(), S_IRWXU);
  struct stat status = {};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && is_private(status);
}

void trim(const fs::path& folder, int64_t capacity) {
  std::vector<std::tuple<int64_t, int64_t, int64_t, fs::path>> files;
  int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    struct stat status = {};
    if (lstat(it->path().c_str(), &status) != 0) continue;
    files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size, it->path());
    total += status.st_size;
  }
  std::ranges::sort(files);
  for (const auto& [seconds, nanoseconds, size, path] : files) {
    if (total <= capacity) break;
    unlink(path.c_str());
    total -= size;
  }
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

DiskCache::DiskCache(std::string root, int64_t capacity)
    : root_(build_id().empty() ? "" : std::move(root)), capacity_(capacity) {}

std::string DiskCache::default_root() {
  if (std::string root = variable("TAPER_CACHE_DIR"); !root.empty()) return root;
  if (const std::string base = variable("XDG_CACHE_HOME"); !base.empty()) return base + "/taper";
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/taper";
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (root_.empty()) return std::nullopt;
  const fs::path path = path_of(root_, key);
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status = {};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || !is_private(status) ||
      status.st_size < int64_t{digest_length} || status.st_size > capacity_) {
    return std::nullopt;
  }
  std::string contents(status.st_size, '\0');
  if (read(file.get(), contents.data(), contents.size()) != status.st_size) return std::nullopt;
  std::string value = contents.substr(digest_length);
  if (!contents.starts_with(checksum(path, value))) return std::nullopt;
  futimens(file.get(), nullptr);  // Marks the entry as used.
  return value;
}

void DiskCache::insert(std::string_view key, std::string_view value) const {
  if (root_.empty()) return;
  const fs::path path = path_of(root_, key);
  const fs::path folder = path.parent_path();
  std::error_code ignored;
  fs::create_directories(root_, ignored);
  if (!make_private_folder(folder.parent_path()) || !make_private_folder(folder)) return;
  const std::string contents = checksum(path, value).append(value);
  trim(folder, capacity_ / folder_count - std::ssize(contents));

  std::string temporary = path.string() + ".XXXXXX";
  const File file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file.get() < 0) return;
  if (write(file.get(), contents.data(), contents.size()) != std::ssize(contents) ||
      rename(temporary.c_str(), path.c_str()) != 0) {
    unlink(temporary.c_str());
  }
}

}  // namespace taper::detail::cpu

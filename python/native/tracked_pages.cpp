#include "tracked_pages.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

namespace taper::python {
namespace {

// From the headers of Linux 6.7, which the build may not have.

constexpr int user_mode_only = 1;
constexpr uint64_t protects_unpopulated = 1U << 13;
constexpr uint64_t protects_asynchronously = 1U << 15;

constexpr uint64_t page_is_written = 1U << 1;
constexpr uint64_t page_is_file = 1U << 2;
constexpr uint64_t page_is_present = 1U << 3;

constexpr uint64_t scan_protects = 1U << 0;
constexpr uint64_t scan_needs_tracking = 1U << 1;

/// `pm_scan_arg`.
struct PageScan {
  uint64_t size = sizeof(PageScan);
  uint64_t flags = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t walk_end = 0;
  uint64_t vec = 0;
  uint64_t vec_len = 0;
  uint64_t max_pages = 0;
  uint64_t category_inverted = 0;
  uint64_t category_mask = 0;
  uint64_t category_anyof_mask = 0;
  uint64_t return_mask = 0;
};

/// Each range splits a mapping, of which a process may have about 65,000.
constexpr size_t most_tracked_ranges = 8192;

/// Where one could not be opened it is -1, and so each request fails.
struct TrackingFiles {
  pid_t process = 0;
  int faults = -1;
  int pagemap = -1;
};

const TrackingFiles& tracking_files() {
  static TrackingFiles files;
  // Those that a child inherits speak of its parent's memory.
  if (const pid_t process = getpid(); files.process != process) {
    files = {process, static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | user_mode_only))};
    uffdio_api api{
        .api = UFFD_API, .features = protects_asynchronously | protects_unpopulated, .ioctls = 0};
    if (ioctl(files.faults, UFFDIO_API, &api) == 0)
      files.pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  }
  return files;
}

/// It is never destroyed, as Python may free its objects late.
std::vector<TrackedPages*>& all_tracked() {
  static auto* const ranges = new std::vector<TrackedPages*>;
  return *ranges;
}

/// The number of runs of matching pages, or -1.
int scan_pages(PageScan scan) {
  return ioctl(tracking_files().pagemap, _IOWR('f', 16, PageScan), &scan);
}

/// 1 if a page matches, 0 if none does, or -1.
int find_page(PageScan scan) {
  std::array<uint64_t, 3> region{};
  scan.vec = reinterpret_cast<uintptr_t>(region.data());
  scan.vec_len = 1;
  scan.max_pages = 1;
  scan.return_mask = scan.category_mask;
  return scan_pages(scan);
}

/// Whether the mapping at `page` is this process's alone.
bool is_private_mapping(uintptr_t page) {
  const PageScan anonymous{.start = page,
                           .end = page + TrackedPages::page_size(),
                           .category_inverted = page_is_file,
                           .category_mask = page_is_file | page_is_present};
  if (const int found = find_page(anonymous); found != 0) return found > 0;
  // Only the list of all mappings, which is slow to read, tells how a file is mapped.
  std::ifstream mappings("/proc/self/maps");
  uintptr_t begin = 0;
  uintptr_t end = 0;
  char dash = 0;
  std::string permissions;
  while (mappings >> std::hex >> begin >> dash >> end >> permissions) {
    if (begin <= page && page < end) return permissions.ends_with('p');
    mappings.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return false;
}

}  // namespace

uintptr_t TrackedPages::page_size() { return sysconf(_SC_PAGESIZE); }

std::unique_ptr<TrackedPages> TrackedPages::track(uintptr_t begin, uintptr_t end) {
  if (all_tracked().size() >= most_tracked_ranges || !is_private_mapping(begin)) return nullptr;
  auto pages = std::make_unique<TrackedPages>(begin, end);
  // Protecting the pages erases the evidence that others have yet to see.
  for (TrackedPages* other : all_tracked()) {
    if (other != pages.get() && other->overlaps(*pages)) other->may_be_written();
  }
  uffdio_register request{
      .range = {begin, end - begin}, .mode = UFFDIO_REGISTER_MODE_WP, .ioctls = 0};
  const PageScan protection{
      .flags = scan_protects | scan_needs_tracking, .start = begin, .end = end};
  if (ioctl(tracking_files().faults, UFFDIO_REGISTER, &request) != 0 ||
      scan_pages(protection) < 0 || pages->may_be_written()) {
    return nullptr;
  }
  return pages;
}

TrackedPages::TrackedPages(uintptr_t begin, uintptr_t end) : begin_(begin), end_(end) {
  all_tracked().push_back(this);
}

TrackedPages::~TrackedPages() {
  std::erase(all_tracked(), this);
  const auto needs_pages = [&](const TrackedPages* other) { return overlaps(*other); };
  if (std::ranges::any_of(all_tracked(), needs_pages)) return;
  uffdio_range range{begin_, end_ - begin_};
  ioctl(tracking_files().faults, UFFDIO_UNREGISTER, &range);
}

bool TrackedPages::may_be_written() {
  const PageScan written{
      .flags = scan_needs_tracking, .start = begin_, .end = end_, .category_mask = page_is_written};
  may_be_written_ = may_be_written_ || find_page(written) != 0;
  return may_be_written_;
}

}  // namespace taper::python

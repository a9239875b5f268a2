#include "taper/formats/io/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>

#include "taper/backends/cpu/parallel.h"
#include "taper/core/base/fail.h"
#include "taper/formats/io/limits.h"

namespace taper::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot(std::string_view verb, const fs::path& path, std::string_view cause) {
  fail<IoError>("cannot {} {}: {}", verb, path.string(), cause);
}

std::string describe(int error) { return std::generic_category().message(error); }

/// Opening a pipe would block, and renaming over a device would destroy it.
void expect_regular(std::string_view verb, const fs::path& path, const fs::file_status& status) {
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    cannot(verb, path, fs::is_directory(status) ? "it is a folder" : "it is not a regular file");
  }
}

/// Renaming asks only the folder for permission. Root may write anything, but a file that nobody
/// else may write was still meant to be kept.
void expect_replaceable(const fs::path& path, const fs::path& target) {
  std::error_code reported_by_open;
  const fs::file_status status = fs::status(target, reported_by_open);
  if (!fs::exists(status)) return;
  expect_regular("write", path, status);
  constexpr auto writable =
      fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  if ((status.permissions() & writable) == fs::perms::none)
    cannot("write", path, "it is read-only");
  if (faccessat(AT_FDCWD, target.c_str(), W_OK, AT_EACCESS) != 0)
    cannot("write", path, describe(errno));
}

/// Follows symbolic links, also to a file that does not exist yet.
fs::path link_target(const fs::path& path) {
  constexpr int most_links = 40;  // As in Linux.
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  for (int links = 0; !error && links <= most_links; ++links) {
    std::error_code reported_by_open;
    if (!fs::is_symlink(target, reported_by_open)) return target;
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  cannot("write", path, describe(error ? error.value() : ELOOP));
}

/// Gives a new file the owner, group and permissions of the one that it replaces, as far as this
/// user and the file system allow.
void inherit_access(int file, const fs::path& replaced, const struct stat& old) {
  const bool keeps_group = fchown(file, old.st_uid, old.st_gid) == 0 ||
                           fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
  const mode_t mode = old.st_mode & ACCESSPERMS;
  // Another group gets only what everyone had.
  fchmod(file, keeps_group ? mode : (mode & ~S_IRWXG) | ((mode & S_IRWXO) << 3));
  if (!keeps_group) return;
  constexpr const char* access_list = "system.posix_acl_access";
  std::string list(size_t{1} << 16, '\0');  // The most that an attribute holds.
  if (const ssize_t bytes = getxattr(replaced.c_str(), access_list, list.data(), list.size());
      bytes > 0) {
    fsetxattr(file, access_list, list.data(), bytes, 0);
  } else {
    fremovexattr(file, access_list);  // The folder may have given it one.
  }
}

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  std::error_code reported_by_open;
  expect_regular("read", path_, fs::status(path_, reported_by_open));
  file_.reset(std::fopen(path_.c_str(), "rbe"));
  struct stat info = {};
  if (file_ == nullptr || fstat(fileno(file_.get()), &info) != 0) {
    cannot("read", path_, describe(errno));
  }
  size_ = static_cast<uint64_t>(info.st_size);
  try {
    limits::file_bytes.check(size_);
  } catch (const IoError& error) {
    cannot("read", path_, error.what());
  }
}

void InputFile::read(uint64_t offset, void* data, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = pread(fileno(file_.get()), static_cast<char*>(data) + done, bytes - done,
                                static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) cannot("read", path_, count == 0 ? "it ends too early" : describe(errno));
    done += static_cast<size_t>(count);
  }
}

std::string InputFile::read(uint64_t offset, size_t bytes) const {
  std::string text(bytes, '\0');
  read(offset, text.data(), bytes);
  return text;
}

void for_each_piece(size_t bytes, const std::function<void(size_t, size_t)>& work) {
  constexpr size_t piece = size_t{256} << 10;
  const auto count = static_cast<int64_t>((bytes + piece - 1) / piece);
  cpu::for_each_task(get_num_threads(), count, [&](int64_t task, int /*thread*/) {
    const size_t begin = static_cast<size_t>(task) * piece;
    work(begin, std::min(piece, bytes - begin));
  });
}

bool holds_only_bools(const void* data, size_t bytes) {
  const auto* first = static_cast<const uint8_t*>(data);
  return std::all_of(first, first + bytes, [](uint8_t byte) { return byte <= 1; });
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  if (!path_.has_filename()) cannot("write", path_, "the path has no file name");
  expect_replaceable(path_, path_);
  target_ = link_target(path_);
  struct stat old = {};
  const bool replaces = stat(target_.c_str(), &old) == 0;

  temporary_ =
      target_.parent_path() / fmt::format(".taper-{}-{:08x}.tmp", getpid(), std::random_device()());
  // A private file's successor is private from the start.
  const int file = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (file < 0) fail_with(errno);
  if (replaces) inherit_access(file, target_, old);
  file_.reset(fdopen(file, "wb"));
  if (file_ == nullptr) {
    close(file);
    std::remove(temporary_.c_str());
    fail_with(ENOMEM);
  }
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void AtomicFile::write(const void* data, size_t bytes) {
  if (bytes > 0 && std::fwrite(data, 1, bytes, file_.get()) != bytes) fail_with(errno);
}

void AtomicFile::commit() {
  expect_replaceable(path_, target_);  // Writing may have taken long.
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0 ||
      std::fclose(file_.release()) != 0 || std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_with(errno);
  }
  temporary_.clear();
  // The new name must be on the disk before a caller removes what the old file referred to. Not
  // every folder can be opened or flushed, and the file is whole in any case.
  if (DIR* folder = opendir(target_.parent_path().c_str())) {
    fsync(dirfd(folder));
    closedir(folder);
  }
}

void AtomicFile::fail_with(int error) const { cannot("write", path_, describe(error)); }

}  // namespace taper::detail

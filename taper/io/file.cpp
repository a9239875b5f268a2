#include "taper/io/file.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>

#include "taper/base/fail.h"
#include "taper/cpu/parallel.h"
#include "taper/io/limits.h"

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
  std::error_code error;
  target_ = fs::weakly_canonical(path_, error);
  if (error) fail_with(error.value());
  const fs::file_status replaced = fs::status(target_, error);
  expect_regular("write", path_, replaced);

  temporary_ =
      target_.parent_path() / fmt::format(".taper-{}-{:08x}.tmp", getpid(), std::random_device()());
  file_.reset(std::fopen(temporary_.c_str(), "wbxe"));
  if (file_ == nullptr) fail_with(errno);
  // A private file stays private. File systems without permissions refuse this, harmlessly.
  if (fs::exists(replaced)) fs::permissions(temporary_, replaced.permissions(), error);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void AtomicFile::write(const void* data, size_t bytes) {
  if (bytes > 0 && std::fwrite(data, 1, bytes, file_.get()) != bytes) fail_with(errno);
}

void AtomicFile::commit() {
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0 ||
      std::fclose(file_.release()) != 0 || std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_with(errno);
  }
  temporary_.clear();
  // The new name must be on the disk before a caller removes what the old file referred to. Not
  // every folder can be opened or flushed, and the file is whole in any case.
  if (DIR* folder = opendir(fs::absolute(target_).parent_path().c_str())) {
    fsync(dirfd(folder));
    closedir(folder);
  }
}

void AtomicFile::fail_with(int error) const { cannot("write", path_, describe(error)); }

}  // namespace taper::detail

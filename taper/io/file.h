#pragma once

// Files whose every failure is an IoError that names the path and the cause.

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>

namespace taper::detail {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

/// A regular file, read from its start or from where `seek` says.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  uint64_t size() const { return size_; }
  /// Reads exactly that many bytes.
  void read(void* data, size_t bytes);
  void seek(uint64_t offset);

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  uint64_t size_ = 0;
};

/// Writes under a temporary name beside `path`. Until `commit` succeeds, whatever is at `path`
/// stays as it was, even if the process or the machine stops.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* data, size_t bytes);
  /// Flushes the contents to the disk, then gives them their name.
  void commit();

 private:
  [[noreturn]] void fail_with(int error) const;

  std::filesystem::path path_;
  /// `path_` with symbolic links followed, so that they survive.
  std::filesystem::path target_;
  /// Empty once committed.
  std::filesystem::path temporary_;
  std::unique_ptr<std::FILE, CloseFile> file_;
};

}  // namespace taper::detail

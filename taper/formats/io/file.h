#pragma once

// Files whose every failure is an IoError that names the path and the cause.

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "taper/core/base/export.h"

namespace taper::detail {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

/// A regular file, which any number of threads may read at once.
class InputFile {
 public:
  TAPER_API explicit InputFile(std::filesystem::path path);

  uint64_t size() const { return size_; }
  /// Reads exactly that many bytes.
  TAPER_API void read(uint64_t offset, void* data, size_t bytes) const;
  TAPER_API std::string read(uint64_t offset, size_t bytes) const;

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  uint64_t size_ = 0;
};

/// Calls `work(begin, bytes)` for the pieces of that many bytes, on several threads. Filling fresh
/// memory is bound by page faults, and a piece stays in the cache for what follows.
void for_each_piece(size_t bytes, const std::function<void(size_t, size_t)>& work);

/// Whether each byte is 0 or 1, which kernels rely on.
bool holds_only_bools(const void* data, size_t bytes);

/// Writes under a temporary name beside `path`. Until `commit` succeeds, whatever is at `path`
/// stays as it was, even if the process or the machine stops. Only a regular file that may be
/// written is replaced, and its owner and permissions are kept.
class AtomicFile {
 public:
  TAPER_API explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  TAPER_API ~AtomicFile();

  TAPER_API void write(const void* data, size_t bytes);
  /// Flushes the contents to the disk, then gives them their name.
  TAPER_API void commit();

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

#pragma once

// Reads ZIP archives, also one inside another without copying it. Every failure is an IoError whose
// message is a cause and a cure, to which the caller adds the path.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace taper::detail::pt2 {

/// For one thread. What it unpacks, with the archives in it, is limited by the size of the file.
class Zip {
 public:
  /// Of a file that is no archive, the error says what it is instead.
  explicit Zip(const std::filesystem::path& path);
  /// The archive that an entry holds.
  Zip nested(std::string_view name) const;

  /// From now on, names are relative to `folder`, which is empty or ends in a slash.
  void enter(std::string_view folder);
  /// The outermost folder, as `enter` takes it, that holds a file of this name.
  std::optional<std::string> folder_of(std::string_view file) const;
  /// The names of the entries that `accepts`.
  std::vector<std::string> find(const std::function<bool(std::string_view)>& accepts) const;
  bool contains(std::string_view name) const { return entries_.contains(name); }

  /// Counts an entry against the limit, and returns its size. Call it before allocating for `read`.
  uint64_t reserve(std::string_view name) const;
  void read(std::string_view name, void* out) const;
  /// For the entries that describe tensors instead of holding them.
  std::string read_text(std::string_view name) const;

 private:
  struct Source {
    uint64_t size = 0;
    std::function<void(uint64_t offset, void* out, size_t bytes)> copy;

    void check(uint64_t offset, uint64_t bytes) const;
    std::string read(uint64_t offset, uint64_t bytes) const;
  };

  struct Entry {
    uint64_t header_offset = 0;
    uint64_t packed_size = 0;
    uint64_t size = 0;
    uint32_t checksum = 0;
    uint16_t method = 0;
    bool is_encrypted = false;
  };

  Zip(Source source, std::shared_ptr<uint64_t> allowance);

  void read_directory();
  const Entry& entry(std::string_view name) const;
  uint64_t data_offset(const Entry& entry) const;
  bool inflate_into(const Entry& entry, unsigned char* out) const;

  Source source_;
  /// How many more bytes may be unpacked.
  std::shared_ptr<uint64_t> allowance_;
  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace taper::detail::pt2

#include "taper/formats/pt2/zip.h"

#include <zlib.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "taper/core/base/fail.h"
#include "taper/formats/io/file.h"
#include "taper/formats/io/limits.h"
#include "taper/formats/io/safetensors_header.h"
#include "taper/formats/pt2/damaged.h"

namespace taper::detail::pt2 {
namespace {

constexpr uint16_t method_stored = 0;
constexpr uint16_t method_deflated = 8;
constexpr uint64_t mebibyte = uint64_t{1} << 20;

/// Takes little-endian fields from the front of a record.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  std::string_view take(size_t bytes) {
    if (bytes > rest_.size()) damaged("a record of the archive is cut short");
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  template <class T>
  T take() {
    T value{};
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  void expect(std::string_view signature) {
    if (take(signature.size()) != signature) damaged("a record of the archive is out of place");
  }

 private:
  std::string_view rest_;
};

[[noreturn]] void truncated() {
  fail<IoError>("it is truncated: the end of the archive is missing. Copy or download it again.");
}

void expect_archive(std::string_view start) {
  if (start.starts_with("PK")) return;
  if (start.empty()) fail<IoError>("it is empty. Copy or download it again.");
  if (start.starts_with("version https://git-lfs")) {
    fail<IoError>("it is a Git LFS pointer, not the file itself. Run `git lfs pull`.");
  }
  if (starts_as_safetensors(start)) {
    fail<IoError>(
        "it is a safetensors file, which holds only tensors. Read it with load_safetensors, or "
        "save a model with torch.export.save.");
  }
  if (start.starts_with("\x80")) {
    fail<IoError>(
        "it is a bare pickle. Save a model with torch.export.save, and tensors with torch.save.");
  }
  fail<IoError>("it is not a ZIP archive, as torch.export.save and torch.save write.");
}

/// A field that is all ones has its value in the entry's ZIP64 extension.
void widen_fields(Fields extensions, std::initializer_list<uint64_t*> fields) {
  while (std::ranges::any_of(fields, [](const uint64_t* field) { return *field == UINT32_MAX; }) &&
         !extensions.at_end()) {
    const auto kind = extensions.take<uint16_t>();
    Fields wide(extensions.take(extensions.take<uint16_t>()));
    if (kind != 1) continue;
    for (uint64_t* field : fields) {
      if (*field == UINT32_MAX) *field = wide.take<uint64_t>();
    }
    return;
  }
}

}  // namespace

void Zip::Source::check(uint64_t offset, uint64_t bytes) const {
  if (offset > size || bytes > size - offset) damaged("a part of the archive lies past its end");
}

std::string Zip::Source::read(uint64_t offset, uint64_t bytes) const {
  check(offset, bytes);
  std::string text(bytes, '\0');
  copy(offset, text.data(), bytes);
  return text;
}

Zip::Zip(const std::filesystem::path& path) {
  const auto file = std::make_shared<InputFile>(path);
  source_ = {file->size(),
             [file](uint64_t offset, void* out, size_t bytes) { file->read(offset, out, bytes); }};
  allowance_ = std::make_shared<uint64_t>((256 * mebibyte) + (32 * file->size()));
  expect_archive(source_.read(0, std::min<uint64_t>(source_.size, 32)));
  read_directory();
}

Zip::Zip(Source source, std::shared_ptr<uint64_t> allowance)
    : source_(std::move(source)), allowance_(std::move(allowance)) {
  read_directory();
}

Zip Zip::nested(std::string_view name) const {
  const Entry& found = entry(name);
  // Its directory is unpacked too, each time.
  const uint64_t size = reserve(name);
  if (found.method == method_stored) {
    const auto window = [outer = source_.copy, start = data_offset(found)](
                            uint64_t offset, void* out, size_t bytes) {
      outer(start + offset, out, bytes);
    };
    return {{size, window}, allowance_};
  }
  const auto unpacked = std::make_shared<std::string>(size, '\0');
  read(name, unpacked->data());
  const auto in_memory = [unpacked](uint64_t offset, void* out, size_t bytes) {
    unpacked->copy(static_cast<char*>(out), bytes, offset);
  };
  return {{size, in_memory}, allowance_};
}

void Zip::read_directory() {
  constexpr size_t end_bytes = 22;
  constexpr size_t locator_bytes = 20;
  constexpr size_t wide_end_bytes = 56;
  // A comment may follow the last record.
  const uint64_t tail_bytes = std::min(source_.size, locator_bytes + end_bytes + UINT16_MAX);
  const std::string tail = source_.read(source_.size - tail_bytes, tail_bytes);
  const size_t end = tail.rfind("PK\5\6");
  if (end == std::string::npos || tail.size() - end < end_bytes) truncated();
  // The last record of a truncated file may be that of an archive inside it, whose offsets differ.
  uint64_t directory_end = source_.size - tail_bytes + end;
  Fields last(std::string_view(tail).substr(end + 12));
  uint64_t bytes = last.take<uint32_t>();
  uint64_t offset = last.take<uint32_t>();
  if (end >= locator_bytes && tail.compare(end - locator_bytes, 4, "PK\6\7") == 0) {
    const auto at = Fields(std::string_view(tail).substr(end - 12)).take<uint64_t>();
    if (at + wide_end_bytes + locator_bytes != directory_end) truncated();
    directory_end = at;
    const std::string record = source_.read(at, wide_end_bytes);
    Fields wide(record);
    wide.expect("PK\6\6");
    wide.take(36);
    bytes = wide.take<uint64_t>();
    offset = wide.take<uint64_t>();
  }
  if (offset + bytes != directory_end) truncated();

  limits::description_bytes.check(bytes);
  const std::string directory = source_.read(offset, bytes);
  for (Fields fields(directory); !fields.at_end();) {
    Entry found;
    fields.expect("PK\1\2");
    fields.take(4);  // Versions.
    found.is_encrypted = (fields.take<uint16_t>() & 1U) != 0;
    found.method = fields.take<uint16_t>();
    fields.take(4);  // The time.
    found.checksum = fields.take<uint32_t>();
    found.packed_size = fields.take<uint32_t>();
    found.size = fields.take<uint32_t>();
    const auto name_bytes = fields.take<uint16_t>();
    const auto extension_bytes = fields.take<uint16_t>();
    const auto comment_bytes = fields.take<uint16_t>();
    fields.take(8);  // The disk and the attributes.
    found.header_offset = fields.take<uint32_t>();
    std::string name(fields.take(name_bytes));
    widen_fields(Fields(fields.take(extension_bytes)),
                 {&found.size, &found.packed_size, &found.header_offset});
    fields.take(comment_bytes);
    std::ranges::replace(name, '\\', '/');
    if (!name.ends_with('/') && !entries_.emplace(name, found).second) {
      damaged(fmt::format("it has two entries named {:.200?}", name));
    }
  }
}

void Zip::enter(std::string_view folder) {
  decltype(entries_) inside;
  for (const auto& [name, found] : entries_) {
    if (name.starts_with(folder)) inside.emplace(name.substr(folder.size()), found);
  }
  entries_ = std::move(inside);
}

std::optional<std::string> Zip::folder_of(std::string_view file) const {
  const std::vector<std::string> names =
      find([&](std::string_view name) { return name.substr(name.rfind('/') + 1) == file; });
  if (names.empty()) return std::nullopt;
  const std::string& outermost = *std::ranges::min_element(names, {}, &std::string::size);
  return outermost.substr(0, outermost.size() - file.size());
}

std::vector<std::string> Zip::find(const std::function<bool(std::string_view)>& accepts) const {
  std::vector<std::string> names;
  for (const auto& [name, found] : entries_) {
    if (accepts(name)) names.push_back(name);
  }
  return names;
}

const Zip::Entry& Zip::entry(std::string_view name) const {
  const auto position = entries_.find(name);
  if (position == entries_.end()) damaged(fmt::format("it lacks the entry {:.200?}", name));
  const Entry& found = position->second;
  if (found.is_encrypted || (found.method != method_stored && found.method != method_deflated)) {
    fail<IoError>("it is encrypted, or packed by a rare method. Zip it again with plain `zip`.");
  }
  if (found.method == method_stored && found.size != found.packed_size) {
    damaged(fmt::format("the entry {:.200?} has two sizes", name));
  }
  return found;
}

uint64_t Zip::data_offset(const Entry& entry) const {
  constexpr size_t header_bytes = 30;
  const std::string header = source_.read(entry.header_offset, header_bytes);
  Fields fields(header);
  fields.expect("PK\3\4");
  fields.take(22);
  uint64_t offset = entry.header_offset + header_bytes + fields.take<uint16_t>();
  offset += fields.take<uint16_t>();
  source_.check(offset, entry.packed_size);
  return offset;
}

uint64_t Zip::reserve(std::string_view name) const {
  const Entry& found = entry(name);
  data_offset(found);
  // Reading packed bytes takes time even if they unpack to nothing.
  const uint64_t cost = std::max(found.size, found.packed_size);
  if (cost > *allowance_) {
    fail<IoError>(
        "it unpacks to over 32 times its size. If that is as it should be, zip it again without "
        "compression.");
  }
  *allowance_ -= cost;
  return found.size;
}

bool Zip::inflate_into(const Entry& entry, unsigned char* out) const {
  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) fail<OutOfMemoryError>("zlib has no memory");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ended(&stream, inflateEnd);
  const uint64_t start = data_offset(entry);
  std::string packed;
  int status = Z_OK;
  while (status == Z_OK) {
    if (stream.avail_in == 0) {
      packed = source_.read(start + stream.total_in,
                            std::min(mebibyte, entry.packed_size - stream.total_in));
      stream.next_in = reinterpret_cast<unsigned char*>(packed.data());
      stream.avail_in = packed.size();
    }
    stream.next_out = out + stream.total_out;
    stream.avail_out = std::min(mebibyte, entry.size - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  return status == Z_STREAM_END && stream.total_out == entry.size;
}

void Zip::read(std::string_view name, void* out) const {
  const Entry& found = entry(name);
  if (found.size == 0) return;
  auto* const bytes = static_cast<unsigned char*>(out);
  const bool is_stored = found.method == method_stored;
  if (!is_stored && !inflate_into(found, bytes)) {
    damaged(fmt::format("the entry {:.200?} does not unpack", name));
  }
  const uint64_t start = data_offset(found);
  std::atomic<uLong> checksum = 0;
  for_each_piece(found.size, [&](size_t at, size_t count) {
    if (is_stored) source_.copy(start + at, bytes + at, count);
    // A CRC is linear: the whole's is the XOR of its pieces', each advanced past what follows it.
    const auto following = static_cast<z_off_t>(found.size - at - count);
    checksum ^= crc32_combine(crc32_z(0, bytes + at, count), 0, following);
  });
  // PyTorch can be told to leave checksums out.
  if (found.checksum != 0 && checksum != found.checksum) {
    damaged(fmt::format("the entry {:.200?} fails its checksum", name));
  }
}

std::string Zip::read_text(std::string_view name) const {
  limits::description_bytes.check(entry(name).size);
  std::string text(reserve(name), '\0');
  read(name, text.data());
  return text;
}

}  // namespace taper::detail::pt2

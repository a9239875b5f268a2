#include "taper/formats/pt2/storages.h"

#include "taper/core/base/fail.h"
#include "taper/formats/pt2/damaged.h"

namespace taper::detail::pt2 {
namespace {

/// Whether the elements lie within that many bytes, and no count or address overflows.
bool lies_within(const TensorType& type, const SymInt& bytes) try {
  if (type.strides.size() != type.sizes.size() || type.offset < 0) return false;
  SymInt extent = itemsize(type.dtype);
  for (int64_t d = 0; d < type.dim(); ++d) {
    if (type.sizes[d] < 0 || type.strides[d] < 0) return false;
    // Such a stride reaches no element, but would overflow once it is counted in bytes.
    constexpr int64_t beyond_any_memory = int64_t{1} << 48;
    if (type.sizes[d] == 1 && type.strides[d] > beyond_any_memory) return false;
    extent *= max(type.sizes[d], 1);
  }
  const SymInt end = (type.offset + span(type)) * itemsize(type.dtype);
  return numel(type.sizes) == 0 || end <= bytes;
} catch (const ValueError&) {
  return false;
}

}  // namespace

Tensor read_bytes(const Zip& zip, std::string_view entry) {
  Tensor bytes = allocate_tensor(contiguous_type(DType::UInt8, {zip.reserve(entry)}));
  zip.read(entry, bytes.impl().storage->data);
  return bytes;
}

Tensor read_bytes(const InputFile& file, const Storages::Extent& extent) {
  Tensor bytes = allocate_tensor(contiguous_type(DType::UInt8, {extent.bytes}));
  std::byte* const data = bytes.impl().storage->data;
  for_each_piece(extent.bytes,
                 [&](size_t at, size_t count) { file.read(extent.offset + at, data + at, count); });
  return bytes;
}

Storages::Storages(const Zip& zip)
    : read_bytes_([&zip](const std::string& entry) { return read_bytes(zip, entry); }) {}

Storages::Storages(const InputFile& file, std::map<std::string, Extent> extents)
    : read_bytes_([&file, extents = std::move(extents)](const std::string& entry) {
        const auto found = extents.find(entry);
        if (found == extents.end()) damaged(fmt::format("it lacks the storage {:.200?}", entry));
        return read_bytes(file, found->second);
      }) {}

Tensor Storages::view(const std::string& entry, const TensorType& type) {
  std::shared_ptr<Storage>& storage = read_[{entry, type.dtype}];
  if (storage == nullptr) {
    storage = read_bytes_(entry).impl().storage;
    if (type.dtype == DType::Bool && !holds_only_bools(storage->data, storage->bytes.value())) {
      damaged(fmt::format("the bools of {:.200?} are not all 0 or 1", entry));
    }
  }
  if (!lies_within(type, storage->bytes)) {
    if (storage->bytes == 0) {
      fail<IoError>(
          "a tensor has no data in {:.200?}, as if it was saved from the meta device. Save the "
          "model with real weights.",
          entry);
    }
    damaged(fmt::format("a tensor does not fit the {} bytes of {:.200?}", storage->bytes, entry));
  }
  return make_tensor(numel(type.sizes) == 0 ? contiguous_type(type.dtype, type.sizes) : type,
                     storage);
}

void expect_little_endian(const Zip& zip) {
  if (zip.contains("byteorder") && zip.read_text("byteorder") != "little") {
    fail<IoError>("its numbers are big-endian. Save it again on a little-endian machine.");
  }
}

}  // namespace taper::detail::pt2

#pragma once

// The JSON that describes the contents of a safetensors file.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/formats/io/safetensors.h"

namespace taper::detail {

inline constexpr uint64_t max_safetensors_header_bytes = 100'000'000;

struct StoredTensor {
  std::string name;
  DType dtype = DType::Float32;
  Shape sizes;
  // Counted from the end of the header.
  uint64_t begin = 0;
  uint64_t end = 0;
};

struct SafetensorsHeader {
  /// In the order of their bytes, which follow each other without a gap.
  std::vector<StoredTensor> tensors;
  Metadata metadata;
};

/// Whether a file's first nine bytes are a header's length and its opening brace.
inline bool starts_as_safetensors(std::string_view start) {
  return start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

/// Throws IoError, which does not name the file, unless `text` describes exactly `data_bytes`.
SafetensorsHeader parse_safetensors_header(std::string_view text, uint64_t data_bytes);

/// Reads no more than the header of one file, or throws IoError. In safetensors.cpp.
TAPER_API Metadata read_safetensors_metadata(const std::filesystem::path& path);

/// Padded to a multiple of eight bytes. Throws ValueError for what the format cannot hold.
std::string format_safetensors_header(const SafetensorsHeader& header);

}  // namespace taper::detail

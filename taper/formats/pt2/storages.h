#pragma once

#include <functional>
#include <map>
#include <string>

#include "taper/core/tensor/tensor_impl.h"
#include "taper/formats/io/file.h"
#include "taper/formats/pt2/zip.h"

namespace taper::detail::pt2 {

/// The entries of a file that hold the memory of tensors. Each is read once.
class Storages {
 public:
  struct Extent {
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  explicit Storages(const Zip& zip);
  /// For a file that is no archive, in which the entries lie at these places.
  Storages(const InputFile& file, std::map<std::string, Extent> extents);

  /// A new tensor in the memory of an entry. The file chose the type, so it is checked.
  Tensor view(const std::string& entry, const TensorType& type);

 private:
  std::function<Tensor(const std::string& entry)> read_bytes_;
  std::map<std::pair<std::string, DType>, std::shared_ptr<Storage>> read_;
};

// Bytes of a file, as a new vector of uint8.
Tensor read_bytes(const Zip& zip, std::string_view entry);
Tensor read_bytes(const InputFile& file, const Storages::Extent& extent);

/// Throws IoError for an archive of big-endian numbers.
void expect_little_endian(const Zip& zip);

}  // namespace taper::detail::pt2

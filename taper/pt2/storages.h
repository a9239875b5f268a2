#pragma once

#include <map>
#include <string>

#include "taper/pt2/zip.h"
#include "taper/tensor/tensor_impl.h"

namespace taper::detail::pt2 {

/// The entries of an archive that hold the memory of tensors. Each is read once.
class Storages {
 public:
  explicit Storages(const Zip& zip) : zip_(zip) {}

  /// A new tensor in the memory of an entry. The file chose the type, so it is checked.
  Tensor view(const std::string& entry, const TensorType& type);

 private:
  const Zip& zip_;
  std::map<std::pair<std::string, DType>, std::shared_ptr<Storage>> read_;
};

/// Throws IoError for an archive of big-endian numbers.
void expect_little_endian(const Zip& zip);

}  // namespace taper::detail::pt2

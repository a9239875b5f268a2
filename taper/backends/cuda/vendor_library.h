#pragma once

// NVIDIA's optional libraries, which are opened when they are first wanted.

#include <memory>
#include <optional>
#include <string>

#include "taper/core/base/dtype.h"

namespace taper::detail::cuda {

/// Whether TAPER_CUDA_TF32=1 lets them round the factors of float32 products to 10 bits.
bool allows_tf32();

/// It is never closed.
class VendorLibrary {
 public:
  /// Looks where the system's loader does, then in toolkits and pip's packages. Nothing if it is
  /// not found, or with TAPER_CUDA_VENDOR_LIBRARIES=0.
  static std::optional<VendorLibrary> open(const std::string& file);

  template <class Function>
  void bind(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(find(name));
  }

  /// Whether all the functions that `bind` was asked for were there.
  bool is_complete() const { return is_complete_; }

 private:
  explicit VendorLibrary(void* handle) : handle_(handle) {}
  void* find(const char* name);

  void* handle_;
  bool is_complete_ = true;
};

/// A floating dtype in a library's own enumeration.
template <class DataType>
DataType data_type(DType dtype) {
  switch (dtype) {
    case DType::Float16: return DataType::Float16;
    case DType::BFloat16: return DataType::BFloat16;
    case DType::Float32: return DataType::Float32;
    default: return DataType::Float64;
  }
}

/// The `alpha` and `beta` that make a routine on `dtype` just store its result.
struct UnitScales {
  const void* one;
  const void* zero;
};
UnitScales unit_scales(DType dtype);

/// Owns one of their descriptors. The deleter returns a status.
using Descriptor = std::unique_ptr<void, int (*)(void*)>;

}  // namespace taper::detail::cuda

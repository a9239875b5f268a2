#include "taper/runtime/input.h"

#include "taper/core/base/fail.h"
#include "taper/ops/view/mutation.h"

namespace taper::detail {

std::string LayoutField::name_in(std::string_view tensor) const {
  if (kind == Kind::Size) return fmt::format("{}.size({})", tensor, dim);
  if (kind == Kind::Stride) return fmt::format("{}.stride({})", tensor, dim);
  return fmt::format("{}.{}()", tensor, kind == Kind::Offset ? "storage_offset" : "storage_bytes");
}

Tensor runtime::InputMemory::all_of(const Tensor& real) const {
  const SymInt bytes = numel(whole_storage->sizes) * itemsize(whole_storage->dtype);
  if (real.handle()->storage->bytes < bytes) grow_storage(real, bytes);
  return make_tensor(*whole_storage, real.handle()->storage);
}

}  // namespace taper::detail

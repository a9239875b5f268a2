#include "taper/core/tensor/overlap.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/subclass_state.h"

namespace taper::detail {

AddressRange address_range(const TensorImpl& real) {
  // A wrapper has no memory, so it claims its storage object, which only its aliases do too.
  if (inner_of(real) != nullptr) {
    const auto place = reinterpret_cast<uintptr_t>(real.storage.get());
    return {place, place + 1};
  }
  const int64_t bytes = span(real.type).value() * itemsize(real.type.dtype);
  if (bytes == 0) return {};
  const auto begin = reinterpret_cast<uintptr_t>(address_of(real));
  return {begin, begin + static_cast<uintptr_t>(bytes)};
}

AddressRange address_range(const Storage& real) {
  const auto begin = reinterpret_cast<uintptr_t>(real.data);
  return {begin, begin + static_cast<uintptr_t>(real.bytes.value())};
}

std::vector<std::pair<size_t, size_t>> find_conflicts(std::span<Claim> claims) {
  std::sort(claims.begin(), claims.end(),
            [](const Claim& a, const Claim& b) { return a.range.begin < b.range.begin; });
  std::vector<std::pair<size_t, size_t>> conflicts;
  // Of the claims so far, those that reach furthest.
  Claim any;
  Claim written;
  for (const Claim& claim : claims) {
    const Claim& rival = claim.is_written ? any : written;
    if (claim.range.intersects(rival.range)) conflicts.emplace_back(rival.owner, claim.owner);
    if (claim.range.end > any.range.end) any = claim;
    if (claim.is_written && claim.range.end > written.range.end) written = claim;
  }
  return conflicts;
}

void check_no_broadcast(const Tensor& written) {
  const TensorType& type = type_of(written);
  for (size_t d = 0; d < type.sizes.size(); ++d) {
    const SymBool is_repeated = (type.strides[d] == 0) & (type.sizes[d] > 1);
    if (!expect(~is_repeated | (numel(type.sizes) <= 0), Fault::Value)) {
      fail<ValueError>(
          "cannot write to a tensor with sizes {} and strides {}: more than one element refers to "
          "a single memory location. clone() it first.",
          type.sizes, type.strides);
    }
  }
}

void check_no_partial_overlap(const Tensor& written, const Tensor& read) {
  if (!written.is_alias_of(read)) return;
  const TensorType& a = type_of(written);
  const TensorType& b = type_of(read);
  if (!is_dense(a) || !is_dense(b)) return;
  const SymInt a_begin = a.offset * itemsize(a.dtype);
  const SymInt b_begin = b.offset * itemsize(b.dtype);
  const SymInt a_end = a_begin + (numel(a.sizes) * itemsize(a.dtype));
  const SymInt b_end = b_begin + (numel(b.sizes) * itemsize(b.dtype));
  const SymBool are_apart =
      (a_begin == a_end) | (b_begin == b_end) | (a_end <= b_begin) | (b_end <= a_begin);
  SymBool are_same = (a_begin == b_begin) & (a_end == b_end) & (a.dim() == b.dim());
  for (int64_t d = 0; d < std::min(a.dim(), b.dim()); ++d) {
    const SymBool is_single = (a.sizes[d] == 1) & (b.sizes[d] == 1);
    are_same = are_same & ((a.strides[d] == b.strides[d]) | is_single);
  }
  if (expect(are_apart | are_same, Fault::Value)) return;
  fail<ValueError>(
      "some elements of an input with sizes {} and of the written tensor with sizes {} refer to a "
      "single memory location. clone() the input first.",
      b.sizes, a.sizes);
}

}  // namespace taper::detail

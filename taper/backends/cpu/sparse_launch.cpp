#include "taper/backends/cpu/sparse_launch.h"

#include <algorithm>
#include <cstring>

#include "taper/backends/cpu/matmul/matrix.h"

namespace taper::detail::cpu {
namespace {

// In terms of a dense sum: what a listed term costs, and what starting a list and checking the
// other factor's part in a term do.
constexpr double listed_term_cost = 2.5;
constexpr double list_cost = 2;
constexpr double check_cost = 1.5;

/// The offsets of all points of the dimensions from `first` up to `end`, in row-major order.
std::vector<int64_t> offsets_along(const TensorType& type, int64_t first, int64_t end) {
  std::vector<int64_t> offsets = {0};
  for (int64_t dim = first; dim < end; ++dim) {
    for (const int64_t outer : std::exchange(offsets, {})) {
      for (int64_t i = 0; i < type.sizes[dim].value(); ++i)
        offsets.push_back(outer + (i * type.strides[dim].value()));
    }
  }
  return offsets;
}

/// Where the values start, after the starts and the coordinates.
int64_t bytes_before_values(int64_t lists, int64_t coordinates) {
  return round_up((lists + 1 + coordinates) * int64_t{sizeof(int32_t)}, sizeof(double));
}

/// Empty if there are too few zeros.
template <class T>
Allocation list_terms(const RawTensor& factor, int64_t list_dims, int64_t term_dims) {
  const TensorType& type = factor.type;
  const std::vector<int64_t> lists = offsets_along(type, 0, list_dims);
  const std::vector<int64_t> terms = offsets_along(type, list_dims, list_dims + term_dims);
  const std::vector<int64_t> channels = offsets_along(type, list_dims + term_dims, type.dim());
  const auto list_count = static_cast<double>(lists.size());
  const double most_listed =
      (((list_count - check_cost) * static_cast<double>(terms.size())) - (list_cost * list_count)) /
      listed_term_cost;

  std::vector<int32_t> starts = {0};
  std::vector<int32_t> coordinates;
  std::vector<T> values;
  for (const int64_t list : lists) {
    starts.push_back(starts.back());
    for (int64_t term = 0; term < std::ssize(terms); ++term) {
      const T* first = reinterpret_cast<const T*>(factor.data) + list + terms[term];
      if (std::ranges::all_of(channels, [&](int64_t channel) { return first[channel] == 0; }))
        continue;
      if (++starts.back() > most_listed) return {};
      for (int64_t dim = list_dims, inner = std::ssize(terms); dim < list_dims + term_dims; ++dim) {
        inner /= type.sizes[dim].value();
        coordinates.push_back(static_cast<int32_t>(term / inner % type.sizes[dim].value()));
      }
      for (const int64_t channel : channels) values.push_back(first[channel]);
    }
  }
  const int64_t offset = bytes_before_values(std::ssize(lists), std::ssize(coordinates));
  Allocation memory(offset + (values.size() * sizeof(T)));
  std::ranges::copy(coordinates,
                    std::ranges::copy(starts, reinterpret_cast<int32_t*>(memory.data())).out);
  std::ranges::copy(values, reinterpret_cast<T*>(memory.data() + offset));
  return memory;
}

}  // namespace

SparseLaunch::SparseLaunch(runtime::Launch::Sparse sparse, std::span<const std::string> code)
    : sparse_(std::move(sparse)), check_(load_object(code[0])), kernel_(load_object(code[1])) {}

SparseTerms SparseLaunch::find_terms(const runtime::Frame& frame) const {
  const runtime::Place& place = sparse_.factor;
  const RawTensor factor{frame.addresses[place.address] + frame.slots[place.byte_offset],
                         place.type.evaluate(frame.slots), frame.packed_forms[place.address].get()};
  if (factor.packed_forms == nullptr) return {};
  const auto list = factor.type.dtype == DType::Float32 ? list_terms<float> : list_terms<double>;
  auto memory = packed_form(
      factor, PackedFor::SparseTerms,
      [&] { return list(factor, sparse_.list_dims, sparse_.term_dims); },
      (sparse_.list_dims * max_rank) + sparse_.term_dims);
  std::byte* data = memory->data();
  if (data == nullptr) return {};

  const Shape& sizes = factor.type.sizes;
  const int64_t lists = numel(Shape(sizes.begin(), sizes.begin() + sparse_.list_dims)).value();
  auto* starts = reinterpret_cast<int32_t*>(data);
  return {std::move(memory),
          {starts, starts + lists + 1,
           data + bytes_before_values(lists, starts[lists] * sparse_.term_dims)}};
}

bool SparseLaunch::try_run(std::span<void* const> buffers, std::span<const Word> parameters,
                           int64_t block) const {
  loop::Failure failure;
  check_->entry(buffers.data(), parameters.data(), block, 0, &failure);
  if (failure.check >= 0) return false;
  kernel_->entry(buffers.data(), parameters.data(), block, 0, &failure);
  return true;
}

}  // namespace taper::detail::cpu
